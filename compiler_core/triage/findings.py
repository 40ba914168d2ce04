"""What the checks have found so far, and where in the trace each thing comes from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..ir import Node
from ..rewrite import Rewrite
from ..trace import Step
from .report import Culprit, Kind, Unchecked

OF_PRECISION = (Kind.OVERFLOW, Kind.UNDERFLOW, Kind.ROUNDING)
ADVICE = {
    Kind.OVERFLOW: "Keep these nodes in float32 with --keep-dtype; --write-keep-dtype finds them all.",
    Kind.UNDERFLOW: "Keep these nodes and their readers in float32 with --keep-dtype, or scale them up.",
    Kind.ROUNDING: "No rewrite is wrong. Raise --tolerance, or keep some nodes in float32: "
    "--write-keep-dtype and the Precision tab find out which.",
    Kind.MEMORY_CORRUPTED: "The graph is right, but not its program. Try --no-memory-reuse and --streams 1.",
}
KEEP_WIDER = "--repair FIXED.onnx restores the least that meets the tolerance, and lists those nodes."
SEND_A_CASE = "--reduce FOLDER writes a small case that you can send to the compiler's makers."
WRONG_INFERER = "The op's inferer and its evaluation disagree. Fix the one that is wrong."


@dataclass(frozen=True, order=True)
class Origin:
    """A step, or one of its rewrites. Earlier ones sort first."""

    position: int
    rewrite: int = -1
    step: str = field(default="", compare=False)
    rule: str | None = field(default=None, compare=False)
    source: str = field(default="", compare=False)  # the rule's file and line


@dataclass(frozen=True)
class StepChange:
    origin: Origin
    rewrite: Rewrite
    by_pattern: bool  # a rule's function gave a replacement for the root of its pattern


def changes_of(step: Step, position: int) -> list[StepChange]:
    by_pattern = {rule.name for rule in step.rules if rule.pattern}
    is_ours = step.file_names is None  # the names of derived rewrites are no rules
    return [
        StepChange(
            Origin(position, index, step.name, each.rule if is_ours else None, each.source),
            each,
            each.rule in by_pattern,
        )
        for index, each in enumerate(step.rewrites)
    ]


def source_names(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The operators of the source that these nodes stand for; or else the weights and inputs among them."""
    nodes = list(nodes)
    operators = [node for node in nodes if node.is_operator]
    return tuple(dict.fromkeys(name for node in operators or nodes for name in node.origins or (node.name,)))


class TriageFindings:
    """Of several culprits it keeps the earliest, as the others may only follow from it."""

    def __init__(self, switchable: Collection[str] | None) -> None:
        self._switchable = switchable  # the names that --disable takes; None for another compiler
        self.culprit: Culprit | None = None
        self.hidden: TriageFindings | None = None  # with a culprit that only a region's own inputs show
        self.region: tuple[Any, Any] | None = None  # the culprit's `Check`, and how to read its inputs
        self.notes: list[str] = []
        self._first: Origin | None = None
        self._unchecked: dict[tuple[str, str], dict[str, None]] = {}

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        """What the culprit explains is left out."""
        found = (Unchecked(*key, tuple(names)) for key, names in self._unchecked.items())
        guilty = set(self.culprit.nodes if self.culprit else ())
        return tuple(each for each in found if not (each.nodes and guilty.issuperset(each.nodes)))

    @property
    def position(self) -> int | None:
        """Of the culprit's step."""
        return self._first.position if self._first else None

    def apart(self) -> "TriageFindings":
        """For a check whose findings may not count."""
        return TriageFindings(self._switchable)

    def could_be_first(self, origin: Origin) -> bool:
        return self._first is None or origin < self._first

    def blame(
        self,
        origin: Origin,
        kind: Kind,
        message: str,
        nodes: Sequence[Node] = (),
        tensor: str | None = None,
        shown: Node | None = None,
        advice: str = "",
        lead: str = "",
        region: tuple[Any, Any] | None = None,
    ) -> None:
        """`shown` is the node for the page to select; by default, the last of `nodes`.

        Without `advice` it gives that of the kind, or else `lead` and how to switch the rule off.
        """
        if not self.could_be_first(origin):
            return
        self._first, shown = origin, shown or (nodes[-1] if nodes else None)
        self.region = region
        if self._switchable is None:
            advice = advice or (KEEP_WIDER if kind in OF_PRECISION else SEND_A_CASE)
        self.culprit = Culprit(
            origin.step,
            origin.rule,
            kind,
            source_names(nodes),
            tensor,
            message,
            advice or ADVICE.get(kind) or self._fix_advice(origin, lead),
            origin.rewrite if origin.rewrite >= 0 else None,
            shown.name if shown else None,
            () if advice or kind in ADVICE else tuple(filter(None, [self._switch(origin)])),
        )

    def adopt(self, other: "TriageFindings", note: str = "") -> None:
        if other._first and self.could_be_first(other._first):
            self.culprit, self._first, self.region = other.culprit, other._first, other.region
            self.notes += filter(None, [*other.notes, note])

    def name_rules(self, rules: Sequence[str]) -> None:
        if self.culprit and rules:
            self.culprit = replace(self.culprit, rule=rules[0], others=tuple(rules[1:]))

    def skip(self, origin: Origin, reason: str, nodes: Iterable[Node] = ()) -> None:
        self._unchecked.setdefault((origin.step, reason), {}).update(dict.fromkeys(source_names(nodes)))

    def _fix_advice(self, origin: Origin, lead: str) -> str:
        where = f" ({origin.source})" if origin.source else ""
        switch = self._switch(origin)
        workaround = f" Until then, --disable {switch} compiles without it." if switch else ""
        return f"{lead} Fix {origin.rule or origin.step}{where}.{workaround}".strip()

    def _switch(self, origin: Origin) -> str:
        return (
            next((name for name in (origin.rule, origin.step) if name in (self._switchable or ())), None)
            or ""
        )
