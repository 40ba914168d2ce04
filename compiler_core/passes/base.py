"""What a pass is."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from ..context import Context
from ..ir import Node
from ..program import Program
from ..rewrite import Editor, Rule, apply_rules
from ..rewrite.near_misses import Obstacle, near_misses


@dataclass(frozen=True)
class Pass:
    """A step of the pipeline. The first paragraph of its docstring is what the page shows."""

    name: ClassVar[str]
    rules: ClassVar[tuple[Rule, ...]] = ()  # in the order in which they matter
    required: ClassVar[bool] = False  # later steps cannot do without it, so it cannot be switched off
    optional_rules: ClassVar[tuple[Rule, ...]] = ()  # those of a required pass that can be switched off
    after: ClassVar[str] = "fuse_ops"  # for a plug-in's pass: the step that it follows

    extra_rules: tuple[Rule, ...] = ()  # from plug-ins; they have the first pick

    @property
    def summary(self) -> str:
        return " ".join(inspect.cleandoc(self.__doc__ or "").split("\n\n")[0].split())

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        return (*self.extra_rules, *self.rules)

    def run(self, editor: Editor, context: Context) -> Program | None:
        """Changes the graph through the editor. The last passes also give the program so far."""
        apply_rules(editor, self.all_rules, context)
        return None

    def why_apart(self, editor: Editor, producer: Node, user: Node) -> Iterator[Obstacle]:
        """For the page: what keeps its rules from fusing two nodes, where it would record no refusal."""
        return near_misses(editor, self.all_rules, producer, user)
