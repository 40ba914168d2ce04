"""What a repair has restored, and how near that came."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from compiler_core.backend.precision.overrides import keep_dtype_text
from compiler_core.execute.metrics import json_number, number_text
from compiler_core.options import KeepDtype
from compiler_core.support.text_files import atomic_path
from compiler_core.triage.repair.tool_lists import ToolList

from ...drawing.labels import count
from ...loading.settings import PathLike

LEAST_SAVING = 1024  # bytes; a few constants that have gone are none


class Errors(NamedTuple):
    """Of the output that is furthest from the source's."""

    runtime: float
    true: float  # in the interpreter, which computes half floats as a GPU or an NPU does

    @property
    def worst(self) -> float:
        return max(self)


@dataclass(frozen=True)
class Repair:
    nodes: tuple[str, ...]  # that were restored, by their names in the source
    errors: Errors
    tolerance: float
    engine: str
    sizes: tuple[int, int, int]  # bytes of weights: in the source, before the repair and after it
    tool_list: ToolList | None
    held_out: int = 0  # how many sets of inputs the errors are from, if the choice has not seen them
    missed: float | None = None  # the error of a first choice on those, if they then took part
    fault: str = ""  # what else is wrong with the repaired model
    unchecked: tuple[str, ...] = ()  # why triage cannot vouch for all of it
    path: Path | None = None  # None if nothing was written

    @property
    def meets(self) -> bool:
        return self.errors.worst <= self.tolerance and not self.fault

    @property
    def distance(self) -> float:
        return self.errors.worst

    @property
    def given_back(self) -> float | None:
        """The share of the saving in size that the repair costs. None if there was no saving."""
        source, lowered, repaired = self.sizes
        has_saved = source - lowered > max(0.05 * source, LEAST_SAVING)
        return max(repaired - lowered, 0) / (source - lowered) if has_saved else None

    @property
    def outcome(self) -> str:
        runtime, true, goal = map(number_text, (*self.errors, self.tolerance))
        figures = f"{runtime} off in {self.engine.partition(',')[0]} and {true} in the graph's true types"
        if self.distance > self.tolerance:
            head = f"Nothing was written: with all restored, the outputs are still {figures}, above {goal}."
            return f"{head} {self.fault}".strip()
        if self.fault:
            return f"Nothing was written, though the outputs are only {figures}. {self.fault}"
        if self.held_out:
            figures += f" on {count(self.held_out, 'set')} of inputs that the choice has not seen"
        head = f"With {count(len(self.nodes), 'node')} restored, the outputs are {figures}, within {goal}."
        return " ".join([head, *self._remarks()])

    def _remarks(self) -> Iterator[str]:
        if self.given_back is not None:
            yield f"That gives back {self.given_back:.1%} of the saving in size."
        if self.missed is not None:
            yield (
                f"A first choice was {number_text(self.missed)} off on the inputs that were held out, so "
                "they took part in the second. Other inputs may be further off."
            )
        if self.unchecked:
            yield f"Not everything could be checked: {'; '.join(self.unchecked)}."

    @property
    def summary(self) -> str:
        """What was done, and then what to give the user's own tool."""
        head = f"Wrote {self.path}. {self.outcome}" if self.path else self.outcome
        return "\n  ".join([head, *(self.tool_list.lines if self.meets and self.tool_list else ())])

    @property
    def text(self) -> str:
        """The `keep_dtype` file."""
        names = self.tool_list.names if self.tool_list else self.nodes
        return keep_dtype_text(KeepDtype(nodes=names), self.outcome)

    def write(self, path: PathLike) -> None:
        """Writes the `keep_dtype` file."""
        with atomic_path(Path(path)) as partial:
            partial.write_text(self.text, encoding="utf-8")

    def to_json(self) -> dict[str, Any]:
        listed = {self.tool_list.keyword: list(self.tool_list.names)} if self.tool_list and self.meets else {}
        return {
            "path": self.path and str(self.path),
            "nodes": list(self.nodes),
            "distance": json_number(self.distance),
            "meets": self.meets,
            "runtime_distance": json_number(self.errors.runtime),
            "true_distance": json_number(self.errors.true),
            "given_back": self.given_back,
            "held_out": self.held_out,
            "outcome": self.outcome,
            **listed,
        }
