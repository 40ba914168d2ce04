"""What a pass may know besides its graph."""

from collections.abc import Callable
from dataclasses import dataclass, field

from .execute.examples import Examples, no_examples
from .execute.reference import Reference
from .ir import Graph
from .metadef import Diagnostic, Registry
from .options import Options
from .program import Program
from .support.errors import CancelToken
from .target import Target


@dataclass(frozen=True)
class Context:
    registry: Registry
    target: Target
    options: Options = field(default_factory=Options)
    cancel: CancelToken = field(default_factory=CancelToken)
    program: Program | None = None  # as the previous step left it
    examples: Callable[[Graph], Examples] = no_examples  # inputs that fit a graph, for a pass that measures
    references: Callable[[Graph], list[Reference]] = lambda graph: []  # the user's own values that fit it
    progress: Callable[[float, str], None] = lambda share, doing: None  # for a pass that takes long
    warn: Callable[[Diagnostic], None] = lambda warning: None  # adds to the step's diagnostics

    def is_enabled(self, name: str) -> bool:
        return name not in self.options.disable and name.lower() not in self.target.disabled_rules
