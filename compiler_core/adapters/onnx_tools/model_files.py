"""The files in which models reach a worker, and come back from it."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import onnx

from compiler_core.ir import Graph
from compiler_core.metadef import Registry
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import excerpt_of, external_files, read_model, read_outline, save_model
from compiler_core.onnx.reader import TEXT_SUFFIXES
from compiler_core.onnx.tensors import path_beside_weights
from compiler_core.support.errors import UnsupportedError

from ..workers.scratch import Scratch


class ModelFile:
    """A graph, and the binary ONNX file that a tool is given for it."""

    def __init__(
        self,
        graph: Graph,
        registry: Registry,
        given: Path | onnx.ModelProto | None = None,
        scratch: Scratch | None = None,
    ) -> None:
        """`given` is the model as the user has it. It is preferred, as our export changes some nodes.

        If it is a temporary file, `scratch` is its folder, which must last as long as this object.
        """
        self.graph, self.registry, self._given = graph, registry, given
        self._scratch, self._lock = scratch or Scratch(), threading.Lock()
        self._written: Path | None = None

    @property
    def path(self) -> Path:
        given = self._given
        if isinstance(given, Path) and given.is_file() and given.suffix.lower() not in TEXT_SUFFIXES:
            return path_beside_weights(given, self.graph).absolute()
        with self._lock:
            self._written = self._written or self._write()
            return self._written

    def part(self, cut: Graph) -> ModelFile:
        """For a graph that was cut out of this one. It keeps to the user's own protos where it can."""
        scratch = Scratch()
        if self._outline is not None:
            with suppress(UnsupportedError):
                excerpt = excerpt_of(self._outline, self.graph, validate_graph(cut, self.registry)[0])
                path = scratch.new_path(".onnx")
                path.write_bytes(excerpt.SerializeToString())
                return ModelFile(cut, self.registry, path, scratch)
        return ModelFile(cut, self.registry)

    @cached_property
    def _outline(self) -> onnx.ModelProto | None:
        given = self._given
        if isinstance(given, Path):
            return read_outline(given) if given.is_file() else None
        return given

    def _write(self) -> Path:
        path, given = self._scratch.new_path(".onnx"), self._given
        if isinstance(given, Path):
            given = read_model(given) if given.is_file() and not external_files(self.graph) else None
        if given is None:
            save_model(validate_graph(self.graph, self.registry)[0], self.registry, path)
        else:
            path.write_bytes(given.SerializeToString())
        return path
