"""The files in which models reach a worker, and come back from it."""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from itertools import count
from pathlib import Path

import onnx

from compiler_core.ir import Graph
from compiler_core.metadef import Registry
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import external_files, read_model, save_model
from compiler_core.onnx.reader import TEXT_SUFFIXES
from compiler_core.onnx.tensors import path_beside_weights


class Scratch:
    """A temporary folder, which is made when it is first needed and goes with this object."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._numbers = count()
        self._lock = threading.Lock()

    def new_path(self, suffix: str = "") -> Path:
        with self._lock:
            if self._folder is None:
                self._folder = Path(tempfile.mkdtemp(prefix="passlens-"))
                weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
            return self._folder / f"{next(self._numbers)}{suffix}"

    def holds(self, path: Path) -> bool:
        return self._folder is not None and path.is_relative_to(self._folder)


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

    def _write(self) -> Path:
        path, given = self._scratch.new_path(".onnx"), self._given
        if isinstance(given, Path):
            given = read_model(given) if given.is_file() and not external_files(self.graph) else None
        if given is None:
            save_model(validate_graph(self.graph, self.registry)[0], self.registry, path)
        else:
            path.write_bytes(given.SerializeToString())
        return path
