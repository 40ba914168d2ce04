"""A compilation as a value: every step, rewrite, refusal and diagnostic. Everything else only reads it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from .ir import Graph, Ref
from .metadef import Diagnostic
from .program import Program
from .rewrite import Reason, Refusal, Rewrite, Rule
from .support.errors import PasslensError

GENERATED_CODE = "generated code"  # in a step's details: the code of each kernel, by the name of its node


class Status(StrEnum):
    DONE = "done"
    DISABLED = "disabled"  # switched off
    FAILED = "failed"  # it found or made an error
    SKIPPED = "skipped"  # an earlier step failed


@dataclass(frozen=True)
class RuleCount:
    rule: Rule
    matched: int
    applied: int


@dataclass(frozen=True, repr=False)
class Step:
    """The graph after one pass. A step that did not run has the graph of the step before it."""

    name: str
    summary: str
    graph: Graph
    status: Status = Status.DONE
    reason: str = ""  # why it is not done
    rules: tuple[Rule, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()  # those that are new at this step
    program: Program | None = None
    next_id: int = 0  # ids below this have been used, so that no later node reuses that of a removed one
    seconds: float = 0.0
    details: Mapping[str, Any] = field(default_factory=dict)  # a search's evidence, for the page to show
    # Of another compiler's step: the rules that it says have acted, and what its own file calls each tensor.
    fired: tuple[str, ...] = ()
    file_names: Mapping[Ref, str] | None = None  # an Output node's is under `Ref(its id)`

    @property
    def nodes(self) -> int:
        """How many operators the graph has at its top level."""
        return len(self.graph.operators)

    @property
    def rule_counts(self) -> list[RuleCount]:
        applied = Counter(rewrite.rule for rewrite in self.rewrites)
        refused = Counter(each.rule for each in self.refusals if each.reason is not Reason.NEAR_MISS)
        return [RuleCount(r, applied[r.name] + refused[r.name], applied[r.name]) for r in self.rules]

    def __repr__(self) -> str:
        return f"<Step {self.name}: {self.status}, {self.nodes} nodes, {len(self.rewrites)} rewrites>"


@dataclass(frozen=True)
class Trace:
    """The steps that have finished, in order."""

    steps: tuple[Step, ...]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [diagnostic for step in self.steps for diagnostic in step.diagnostics]

    def index(self, name: str) -> int:
        names = [step.name for step in self.steps]
        if name in names:
            return names.index(name)
        alike = [index for index, each in enumerate(names) if each.lower() == str(name).lower()]
        if len(alike) != 1:
            raise PasslensError(f"there is no step {name!r}; the steps are {', '.join(names)}")
        return alike[0]

    def __getitem__(self, name: str) -> Step:
        return self.steps[self.index(name)]
