"""The input values on which a pass may measure a graph."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..ir import Graph
from ..metadef import Code, Diagnostic, Severity, Value
from ..support.errors import PasslensError


@dataclass(frozen=True)
class Examples:
    sets: tuple[Mapping[str, Value], ...]  # each has a value for every input, by name
    why_generated: str = ""  # empty if they are the user's

    def ordered(self, graph: Graph) -> list[list[Value]]:
        """Each set as the interpreter takes it."""
        return [[values[node.attrs["name"]] for node in graph.input_nodes] for values in self.sets]

    def warnings(self) -> list[Diagnostic]:
        if not self.why_generated:
            return []
        message = f"the graph was measured on generated inputs, as {self.why_generated}"
        hint = "Real data has other ranges. Give some with --calibration or --inputs."
        return [Diagnostic(Code.GENERATED_INPUTS, message, hint=hint, severity=Severity.WARNING)]


def no_examples(graph: Graph) -> Examples:
    raise PasslensError("this pass measures the graph, and was given no inputs to do so")
