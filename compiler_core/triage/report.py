"""What triage finds, for our compiler or anyone's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

INTERPRETER = "the passlens interpreter"
# The advice when the expected outputs are missed on inputs that the user did not give.
RANDOM_INPUTS = "The inputs are random. Give those that the expected outputs are for, with --inputs."


class Verdict(StrEnum):
    OK = "ok"
    DIVERGED = "diverged"
    INVALID = "invalid"  # a graph is not valid, or a pass raised
    UNCHECKED = "unchecked"  # nothing was found, but not everything could be checked


class Kind(StrEnum):
    WRONG_REWRITE = "wrong-rewrite"
    KERNEL = "kernel"  # the graph is right, and the runtime computes a node of it wrongly
    OVERFLOW = "overflow"
    UNDERFLOW = "underflow"
    ROUNDING = "accumulated-rounding"
    DESCRIPTOR_MISMATCH = "descriptor-mismatch"
    MEMORY_CORRUPTED = "memory-trampled"
    INVALID_GRAPH = "invalid-graph"
    CRASH = "crash"  # a rule, a pass or another tool raised or died
    UNEXPECTED_OUTPUT = "unexpected-output"  # the source itself does not give the expected outputs


@dataclass(frozen=True)
class Culprit:
    step: str
    rule: str | None
    kind: Kind
    nodes: tuple[str, ...]  # their names in the (first) source
    tensor: str | None
    message: str
    advice: str = ""  # what to do now
    # For the page: the rewrite's index among those of its step, and a node's name in that step's graph.
    rewrite: int | None = None
    node: str | None = None
    switches: tuple[str, ...] = ()  # the names that --disable takes to do without the fault, all together
    others: tuple[str, ...] = ()  # rules that would make the same mistake in the place of `rule`
    lines: tuple[str, ...] = ()  # where the source is Python, those that made the nodes: "model.py:12"
    workaround: str = ""  # the code that `advice` ends by announcing
    kernel: str | None = None  # its name on a device that has dumped its tensors
    files: Mapping[str, str] = field(default_factory=dict)  # the texts of files to try, by their options
    partners: tuple[str, ...] = ()  # other rules that the fault needs too; it is enough to switch one off

    @property
    def rules(self) -> tuple[str, ...]:
        """All that must be switched off together. `rule` is the first."""
        return (self.rule, *self.others) if self.rule else ()

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "rule": self.rule,
            "rules": list(self.rules),
            **({"partners": list(self.partners)} if self.partners else {}),
            "kind": self.kind.value,
            "nodes": list(self.nodes),
            "tensor": self.tensor,
            "message": self.message,
            "lines": list(self.lines),
            "advice": f"{self.advice}\n{self.workaround}" if self.workaround else self.advice,
            **({"kernel": self.kernel, "files": dict(self.files)} if self.kernel or self.files else {}),
        }


def verdict_of(culprit: Culprit) -> Verdict:
    return Verdict.INVALID if culprit.kind in (Kind.INVALID_GRAPH, Kind.CRASH) else Verdict.DIVERGED


@dataclass(frozen=True)
class Unchecked:
    """Something that triage could not vouch for."""

    step: str
    reason: str
    nodes: tuple[str, ...] = ()  # their names in the (first) source

    def to_json(self) -> dict[str, Any]:
        return {"step": self.step, "reason": self.reason, "nodes": list(self.nodes)}


@dataclass(frozen=True)
class Share:
    """A lowered region, and its share of the outputs' error."""

    nodes: tuple[str, ...]  # their names in the (first) source
    share: float
    reason: str  # given for the largest only
    bytes: int  # that restoring it adds to the model
    is_measured: bool  # alone, and not only in a group
    node: str  # for the page: a name in the lowered graph

    def to_json(self) -> dict[str, Any]:
        details = {"reason": self.reason, "bytes": self.bytes, "measured": self.is_measured}
        return {"nodes": list(self.nodes), "share": self.share, **details}


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    culprit: Culprit | None = None
    unchecked: tuple[Unchecked, ...] = ()
    notes: tuple[str, ...] = ()  # worth knowing, though no fault
    checked: int = 0  # how many rewrites were checked
    distance: float | None = None  # of the worst output from the source's: relative, Euclidean
    tolerance: float | None = None
    is_strict: bool = False  # the user has chosen the tolerance
    engine: str = INTERPRETER  # what computed the numbers
    # The inputs that show the fault, if they are not the compilation's own.
    inputs: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    # For `--reduce`: the guilty region of another compiler, before and after, as a `ReductionCase`.
    case: Any = field(default=None, compare=False, repr=False)
    # Gives the `Ranking`, if there is one. It takes many runs, and is measured when first asked for.
    rank: Callable[[], Any] = field(default=lambda: None, compare=False, repr=False)

    @property
    def ranking(self) -> tuple[Share, ...]:
        """The lowered regions, the largest share of the outputs' error first."""
        return tuple(ranking.shares) if (ranking := self.rank()) else ()

    @staticmethod
    def of(culprit: Culprit | None, unchecked: tuple[Unchecked, ...] = (), **others: Any) -> "Report":
        """A report with the verdict that these findings call for."""
        verdict = verdict_of(culprit) if culprit else Verdict.UNCHECKED if unchecked else Verdict.OK
        return Report(verdict, culprit, unchecked, **others)

    @property
    def headline(self) -> str:
        if self.culprit:
            rules = self.culprit.rules
            rule = f", rule{'s' * (len(rules) > 1)} {', '.join(rules)}" if rules else ""
            kind = "wrong kernel" if self.culprit.kind is Kind.KERNEL else self.culprit.kind.replace("-", " ")
            if self.culprit.kernel:
                return f"{kind} {'' if self.culprit.kind is Kind.KERNEL else 'in '}{self.culprit.kernel}"
            partners = " and ".join(self.culprit.partners)
            return f"{kind} in {self.culprit.step}{rule}" + f", together with {partners}" * bool(partners)
        count = f"{self.checked:,} rewrite{'' if self.checked == 1 else 's'}"
        found = f"no fault in {count}" if self.checked else "no fault was found"
        if self.distance is not None:
            found += f"; the outputs are {self.distance:.2g} from the source's"
            found += "" if self.tolerance is None else f" (tolerance {self.tolerance:g})"
        return found + ("; not everything could be checked" if self.unchecked else "")

    def to_json(self) -> dict[str, Any]:
        is_finite = self.distance is not None and self.distance < float("inf")  # JSON has no NaN
        return {
            "verdict": self.verdict.value,
            "culprit": self.culprit.to_json() if self.culprit else None,
            "unchecked": [each.to_json() for each in self.unchecked],
            "notes": list(self.notes),
            "checked": self.checked,
            "distance": self.distance if is_finite else None,
            "tolerance": self.tolerance,
            "engine": self.engine,
            "ranking": [each.to_json() for each in self.ranking],
        }
