"""A model that has been read, with all that its files have brought along."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import onnx

from compiler_core.adapters.ge.reader import GeReader
from compiler_core.adapters.protocols import Conversion
from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import Graph
from compiler_core.metadef import Op, Registry
from compiler_core.onnx import external_files, import_model
from compiler_core.onnx.reader import TEXT_SUFFIXES
from compiler_core.support.errors import PasslensError

from .measurements import Measurements
from .settings import Settings
from .torch_sources import CODE_SUFFIXES

if TYPE_CHECKING:
    from compiler_core.adapters.pytorch.exporting import Export
    from compiler_core.adapters.pytorch.session import TorchSession
    from compiler_core.adapters.xla.script import JaxScript

    from .weights import WeightsLike

MODEL_SUFFIXES = (".onnx", *TEXT_SUFFIXES)


@dataclass(frozen=True)
class Source:
    """A model that has been read. Compilations with other settings share it, and so its weights."""

    name: str
    graph: Graph
    stages: tuple[ExternalStep, ...] = ()  # another compiler's graphs, of which `graph` is the first
    paths: tuple[Path, ...] = ()  # the files or the folder that it was read from
    modules: tuple[Path, ...] = ()  # those beside a script that it imports
    model: onnx.ModelProto | None = None  # for a tool, if there is no file to give it
    opaque_ops: Registry | None = None  # another compiler's own, in place of ONNX's
    limit: str = ""  # what therefore cannot be done with it
    torch: TorchSession | None = None  # where its script is to be compiled; until then `graph` is empty
    jax: JaxScript | None = None  # likewise, for XLA
    export: Export | None = None  # if PyTorch has exported `graph`
    conversion: Conversion | None = None  # if `graph` was made from another framework's files
    ops: tuple[type[Op], ...] = ()  # that a built graph brings with it
    weights: WeightsLike | None = None  # that a script gives its graph, unless the options give others
    settings: Settings | None = None  # those that a script shows it with
    order: str = ""  # why a pair is this way round, if that was our choice
    swapped_from: Source | None = None  # an upload's files live as long as that does
    graphs: Mapping[str, tuple[ExternalStep, ...]] = field(default_factory=dict)  # if it has several, by name
    original: Source | None = None  # the model that opaque steps were made from, which can be run
    measured: Measurements = field(default_factory=Measurements)  # by a real chip and its compiler
    # Shared with its edited and reloaded versions, between which the page keeps its place.
    lineage: object = field(default_factory=object)

    @property
    def is_opaque(self) -> bool:
        """Whether its graphs can be shown but not run."""
        return self.opaque_ops is not None

    @property
    def is_for_chip(self) -> bool:
        """Whether its steps are what an Ascend chip's own compiler has made."""
        return self.limit == GeReader.limit

    @property
    def as_given(self) -> Path | onnx.ModelProto | None:
        """Its one model as the user has it, if that is ONNX."""
        return self.model_file or self.model

    @property
    def script(self) -> Path | None:
        return next((path for path in self.paths if path.suffix.lower() in CODE_SUFFIXES), None)

    @property
    def model_file(self) -> Path | None:
        return self.paths[0] if self.paths and not (self.script or self.conversion) else None

    @property
    def files(self) -> list[Path]:
        """All that it would be read from again."""
        weights = [Path(self.weights)] if isinstance(self.weights, str | os.PathLike) else []
        return [*self.paths, *self.modules, *weights]

    @property
    def parts(self) -> list[Path]:
        """The files that `paths` lead to: a folder's steps, and external weights."""
        inner = (each for path in self.paths if path.is_dir() for each in path.rglob("*"))
        steps = [each for each in inner if each.suffix.lower() in (*MODEL_SUFFIXES, ".txt", ".pbtxt")]
        graphs = [self.graph, *(stage.graph for stage in self.stages if stage.graph)]
        return [*steps, *(file for graph in graphs for file in external_files(graph))]

    def with_graph(self, name: str | None) -> Source:
        """The stages of one of its graphs. A name may also be the graph's number."""
        if not name or (self.conversion and self.conversion.signature == name):
            return self
        known = self.graphs or {self.stages[-1].graph_name: self.stages} if self.stages else {}
        spellings = (name.lower(), f"graph_{name}", f"aclop_{name.lower()}", f"aclop_graph_{name}")
        stages = next((known[each] for wish in spellings for each in known if each.lower() == wish), None)
        parts = {name, f"module_{name:0>4}"}  # of XLA's module_0007.jit_f
        stages = stages or next((known[each] for each in known if parts & set(each.split("."))), None)
        if stages is None:
            others = f"its graphs are {', '.join(known)}" if any(known) else "only dumps have several"
            raise PasslensError(f"{self.name} has no graph {name!r}; {others}")
        return replace(self, graph=stages[0].graph or self.graph, stages=stages)

    @staticmethod
    def of(model: onnx.ModelProto, name: str, folder: Path | None = None) -> Source:
        """`folder` holds the model's external weights."""
        return Source(name, import_model(model, folder), model=None if folder else model)

    @staticmethod
    def of_stages(name: str, stages: Sequence[ExternalStep], paths: Sequence[Path] = ()) -> Source:
        assert stages[0].graph is not None
        return Source(name, stages[0].graph, tuple(stages), tuple(paths))
