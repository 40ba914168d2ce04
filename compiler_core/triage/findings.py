"""What the checks have found so far, and where in the trace each thing comes from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..ir import Node
from ..rewrite import Rewrite
from ..trace import Step
from .report import Culprit, Kind, Unchecked

ADVICE = {
    Kind.OVERFLOW: "Keep these nodes in float32 with --keep-dtype, or use --precision mixed or bf16.",
    Kind.UNDERFLOW: "Keep these nodes and their readers in float32 with --keep-dtype, or scale them up.",
    Kind.ROUNDING: "No rewrite is wrong. Keep the nodes that lose most in float32 with --keep-dtype (the "
    "Precision tab finds them), or raise --tolerance.",
    Kind.DESCRIPTOR_MISMATCH: "The op's inferer and its evaluation disagree. Mend the one that is wrong.",
    Kind.MEMORY_TRAMPLED: "The graph is right, but not its program. Try --no-memory-reuse and --streams 1.",
}


@dataclass(frozen=True, order=True)
class Origin:
    """A step, or one of its rewrites. Earlier ones sort first."""

    position: int
    rewrite: int = -1
    step: str = field(default="", compare=False)
    rule: str | None = field(default=None, compare=False)
    source: str = field(default="", compare=False)  # the rule's file and line
    switch: str = field(default="", compare=False)  # what --disable takes to do without it


@dataclass(frozen=True)
class Change:
    origin: Origin
    rewrite: Rewrite
    by_pattern: bool  # a rule's function gave a replacement for the root of its pattern


def changes_of(step: Step, position: int) -> list[Change]:
    rules = {rule.name: rule for rule in step.rules}
    return [
        Change(
            Origin(position, index, step.name, each.rule, each.source, each.rule if rule else step.name),
            each,
            by_pattern=bool(rule and rule.pattern),
        )
        for index, each in enumerate(step.rewrites)
        for rule in [rules.get(each.rule)]
    ]


def source_names(nodes: Iterable[Node]) -> tuple[str, ...]:
    """The operators of the source that these nodes stand for; or else the weights and inputs among them."""
    nodes = list(nodes)
    operators = [node for node in nodes if node.is_operator]
    return tuple(dict.fromkeys(name for node in operators or nodes for name in node.origins or (node.name,)))


class Findings:
    """Of several culprits it keeps the earliest, as the others may only follow from it."""

    def __init__(self) -> None:
        self.culprit: Culprit | None = None
        self.notes: list[str] = []
        self._first: Origin | None = None
        self._unchecked: dict[tuple[str, str], dict[str, None]] = {}

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        return tuple(Unchecked(*key, tuple(names)) for key, names in self._unchecked.items())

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
    ) -> None:
        """`shown` is the node for the page to select; the last of `nodes` unless told."""
        if not self.could_be_first(origin):
            return
        self._first, shown = origin, shown or (nodes[-1] if nodes else None)
        self.culprit = Culprit(
            origin.step,
            origin.rule,
            kind,
            source_names(nodes),
            tensor,
            message,
            advice or ADVICE.get(kind) or mending(origin),
            origin.rewrite if origin.rewrite >= 0 else None,
            shown.name if shown else None,
        )

    def skip(self, origin: Origin, reason: str, nodes: Iterable[Node] = ()) -> None:
        self._unchecked.setdefault((origin.step, reason), {}).update(dict.fromkeys(source_names(nodes)))


def mending(origin: Origin) -> str:
    where = f" ({origin.source})" if origin.source else ""
    way_round = f" Until then, --disable {origin.switch} compiles without it." if origin.switch else ""
    return f"Mend {origin.rule or origin.step}{where}.{way_round}"
