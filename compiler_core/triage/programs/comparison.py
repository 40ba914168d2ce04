"""Compares a program's results with its reference's, and tells rounding from wrongness by float64."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from compiler_core.adapters.protocols import WholeProgram
from compiler_core.execute.distances import describe, distance, floats, max_relative_error, output_error
from compiler_core.ir import TensorDesc
from compiler_core.metadef import Value

from ..localise.recorded import ONE_ELEMENT
from ..regions.comparator import SLACK
from ..regions.values import TriageContext
from ..report import Kind

OTHER_ATTEMPTS = (1, 2)
VARIES = "they vary from run to run, and so have no one right value"
NOISE = "the last bits of the inputs move the reference as much, so rounding decides it"


@dataclass(frozen=True)
class Difference:
    name: str
    kind: Kind
    message: str


@dataclass
class Comparison:
    """Of one run."""

    differences: list[Difference] = field(default_factory=list)
    distance: float = 0.0  # the largest, of those that rounding does not explain
    excused: list[str] = field(default_factory=list)  # too far off, but so is the reference from float64
    unchecked: dict[str, list[str]] = field(default_factory=dict)  # the results, by the reason


@dataclass
class ResultComparator:
    program: WholeProgram
    context: TriageContext
    is_strict: bool

    def compare(self, results: Mapping[str, Value], names: list[str] | None = None) -> Comparison:
        """By default, all that either side has."""
        found, reference = Comparison(), self.program.reference(0, self.context.cancel)
        for name in names or dict.fromkeys([*reference, *results]):
            if name not in results or name not in reference:
                where = "is missing" if name in reference else "exists only in the compiled run"
                found.differences.append(Difference(name, Kind.DESCRIPTOR_MISMATCH, f"{name} {where}"))
            elif reason := self._compare(name, results[name], reference[name], found):
                found.unchecked.setdefault(reason, []).append(name)
        return found

    def is_near(self, new: Value, old: Value) -> bool:
        """One wrong border or column is lost in the distance of a large tensor, so each element counts."""
        tolerance = self.context.tolerance
        return output_error(new, old) <= tolerance and (
            self.is_strict or max_relative_error(new, old) <= ONE_ELEMENT * tolerance
        )

    def _compare(self, name: str, new: Value, old: Value, found: Comparison) -> str | None:
        """Gives the reason if there is no telling."""
        if isinstance(old, list) and isinstance(new, list):
            found.differences += _new_sharing(name, new, old)
            return None
        if not isinstance(old, np.ndarray) or not isinstance(new, np.ndarray):
            return "we cannot compare values of this type"
        is_alike = (new.dtype, new.shape) == (old.dtype, old.shape)
        if is_alike and self.is_near(new, old):
            found.distance = max(found.distance, output_error(new, old))
            return "on these inputs the reference itself gives only NaN" if _is_all_nan(old) else None
        if new.dtype == old.dtype and self._varies(name, old):
            return VARIES
        if not is_alike:
            message = f"{name} was {TensorDesc.of(old)}, and is now {TensorDesc.of(new)}"
            found.differences.append(Difference(name, Kind.DESCRIPTOR_MISMATCH, message))
            return None
        is_rounding = self._is_rounding(name, new, old)
        if is_rounding is None:
            return "the reference itself gives other integers, infinities or NaNs in float64"
        if is_rounding and not self.is_strict:
            found.excused.append(name)
            return None
        if not is_rounding and self._is_noise(name, new, old):
            return NOISE
        found.distance = max(found.distance, output_error(new, old))
        kind = Kind.ROUNDING if is_rounding else Kind.WRONG_REWRITE
        found.differences.append(Difference(name, kind, f"{name} {describe(new, old)}"))
        return None

    def _varies(self, name: str, old: Value) -> bool:
        """A parallel sum may vary in its last bits, and that does not count."""
        others = (self.program.reference(each, self.context.cancel).get(name) for each in OTHER_ATTEMPTS)
        return any(not self.is_near(other, old) for other in others)

    def _is_noise(self, name: str, new: Value, old: Value) -> bool:
        """A residual is rounding and nothing else, and the reference may be near to float64 by luck."""
        others = (each.get(name, old) for each in self.program.perturbed(self.context.cancel))
        moved = (distance(other, old) for other in others if not self.is_near(other, old))
        return any(distance(new, old) <= SLACK * apart < math.inf for apart in moved)

    def _is_rounding(self, name: str, new: Value, old: Value) -> bool | None:
        """Whether it is about as near to float64 as the reference is. None if that says nothing."""
        truth = (self.program.exact(self.context.cancel) or {}).get(name)
        if not isinstance(truth, np.ndarray) or truth.shape != old.shape or old.dtype == np.float64:
            return False
        if truth.dtype.kind == "f":
            new, old = (floats(each).astype(truth.dtype) for each in (new, old))
        if self.is_near(new, truth):
            return True
        if output_error(old, truth) == math.inf and np.any(truth):
            return None
        if truth.dtype.kind == "f" and not np.any(truth):  # nothing is relative to zero
            return bool(np.abs(new).max() <= SLACK * np.abs(old).max())
        return all(how(new, truth) <= SLACK * how(old, truth) for how in (output_error, max_relative_error))


def _new_sharing(name: str, new: list[str], old: list[str]) -> list[Difference]:
    """A copy in the place of a view does no harm to a caller who then writes to it. The reverse does."""
    return [
        Difference(name, Kind.WRONG_REWRITE, f"{name} is now that of {other}, so a write to one changes both")
        for other in new
        if other not in old
    ][:1]


def _is_all_nan(value: Value) -> bool:
    return bool(value.size and value.dtype.kind in "fV" and np.isnan(floats(value)).all())
