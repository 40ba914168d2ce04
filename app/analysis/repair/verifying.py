"""Measures a choice of regions: in the graph's true types, in the runtime, and last by a whole triage."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from compiler_core.adapters.onnx_tools.runtime import SessionCache
from compiler_core.adapters.onnx_tools.unspecified import zeroing_unspecified
from compiler_core.adapters.protocols import RunError
from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import Graph
from compiler_core.metadef import Trait
from compiler_core.onnx import save_model
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress
from compiler_core.triage.localise.outcomes import Region
from compiler_core.triage.outputs import Outputs, furthest
from compiler_core.triage.repair.hybrids import HybridRuns, Hybrids
from compiler_core.triage.repair.writing import graph_of
from compiler_core.triage.report import Report
from compiler_core.triage.request import Inputs
from compiler_core.triage.runtime import feeds_for, outputs_by_source_name

from ...driver.compilation import Compilation
from ...loading.sources import load_source
from ..triage import triage
from .lowered_source import paired_with
from .result import Errors


class Verifier:
    def __init__(self, pair: Compilation, hybrids: Hybrids, folder: Path, cancel: CancelToken) -> None:
        assert pair.compiler.runtime is not None
        self.pair, self.hybrids, self.cancel = pair, hybrids, cancel
        self.first, self.last, self.file = pair.steps[0], pair.steps[-1], folder / "repaired.onnx"
        self.sessions = SessionCache(pair.compiler.runtime)
        self.graph = self.last.graph  # the one that is in the file
        self.failure = ""  # why the runtime could not run that
        self._random = _random_outputs(self.first.graph, pair)
        self._sources: dict[int, Outputs] = {}
        self._runs: dict[int, HybridRuns] = {}

    def true_error(self, regions: Collection[Region], inputs: Inputs) -> float:
        """By the interpreter, in the types that the graph says."""
        if id(inputs) not in self._runs:
            self._runs = {id(inputs): HybridRuns(self.hybrids, inputs)}  # one set's tensors at a time
        return self._error(self._runs[id(inputs)].outputs(regions, tidy=True, keep=True), inputs)

    def errors(self, regions: Collection[Region], sets: Sequence[Inputs]) -> Errors:
        """The runtime is given the very file that would be written."""
        self._write(regions)
        runtime = max(self.runtime_error(each) for each in sets)
        return Errors(runtime, max(self.true_error(regions, each) for each in sets))

    def runtime_error(self, inputs: Inputs, level: str | None = "all") -> float:
        """Of the file that was last measured."""
        feeds, given = feeds_for(self.last, inputs), self.last.file_names or {}
        needed = (x.attrs["name"] for x in self.graph.input_nodes if "default" not in x.attrs)
        feeds |= {
            name: inputs[name] for name in needed if name not in given.values()
        }  # those that it had lost
        try:
            got = self.sessions.run(self.file, feeds, self.cancel, level)
        except RunError as error:
            if error.lacks_kernel:
                raise PasslensError(f"the repaired model cannot be verified, as {error}") from None
            self.failure = str(error)
            return math.inf
        got = zeroing_unspecified(self.graph, self.pair.registry, feeds, got)
        return self._error({**got, **outputs_by_source_name(self.last, got)}, inputs)

    def triage(self, inputs: Inputs | None, tolerance: float | None, progress: Progress) -> Report:
        """Of that file against the source. It sees what outputs do not, such as a size that was baked in."""
        self.sessions.close()
        self._runs.clear()
        again = paired_with(
            self.pair, ExternalStep("repaired", load_source(self.file).graph, model=self.file)
        )
        again.context = replace(again.context, cancel=self.cancel)
        return triage(again, inputs and dict(inputs), None, tolerance, progress, self.cancel)

    def _write(self, regions: Collection[Region]) -> None:
        graph, stages = graph_of(self.hybrids, regions), self.pair.source.stages
        own = stages[-1].graph.metadata if stages and stages[-1].graph else {}  # a step has the source's
        self.graph, self.failure = replace(graph, metadata={**graph.metadata, **own}), ""
        self.sessions.close()
        save_model(self.graph, self.pair.registry, self.file)

    def _error(self, outputs: Outputs, inputs: Inputs) -> float:
        """As triage has it, so an index or a flag that differs is infinitely far off."""
        if id(inputs) not in self._sources:
            every = self.pair.reference(dict(inputs)).expected(self.cancel).outputs
            self._sources[id(inputs)] = {name: x for name, x in every.items() if name not in self._random}
        source = self._sources[id(inputs)]
        return (
            furthest(outputs, source, whole_numbers=True)[1] if source.keys() <= outputs.keys() else math.inf
        )


def _random_outputs(graph: Graph, pair: Compilation) -> set[str]:
    """They have no one right value, as each runtime draws other numbers."""
    random: set[int] = set()
    for node in graph:
        draws = node.is_operator and Trait.RANDOM in pair.registry.traits(node, graph.input_descs(node))
        if draws or random.intersection(node.predecessors):
            random.add(node.id)
    return {node.attrs["name"] for node in graph.output_nodes if node.id in random}
