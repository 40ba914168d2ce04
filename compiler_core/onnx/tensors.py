"""Makes lazy weights of ONNX's tensors: stored in the model, in a file beside it, or sparse."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from ..ir import Array, DType, Format, Graph, TensorDesc, Weight
from ..support.errors import MalformedModelError, MissingWeightsError, PasslensError
from ..support.file_kinds import HEAD_BYTES, STAND_INS, kind_of


def external_files(graph: Graph) -> list[Path]:
    """The files from which the graph's weights are read. Each is as the model names it, so may be a link."""
    values = (value for node in graph.walk() for value in node.attrs.values())
    items = (item for value in values for item in (value if isinstance(value, tuple) else (value,)))
    return list(dict.fromkeys(file for item in items if isinstance(item, Weight) for file in item.files))


def path_beside_weights(model: Path, graph: Graph) -> Path:
    """The model's path along its links from which other programs, which follow none, find its weights."""
    files = external_files(graph)
    homes = [each for each in _link_chain(model) if files and files[0].is_relative_to(each.parent)]
    return max(homes, key=lambda each: len(each.parts), default=model)


def _link_chain(path: Path) -> Iterator[Path]:
    """The path, then what it links to, and so on to the real file."""
    seen = set()
    while (path := Path(os.path.realpath(path.parent)) / path.name) not in seen:
        yield path
        seen.add(path)
        if path.is_symlink():
            path = path.parent / path.readlink()


class WeightReader:
    """Checks each weight's size at once, so that asking for its value later cannot fail."""

    def __init__(self, folder: Path | None, in_memory: Mapping[str, Array] | None = None) -> None:
        """`in_memory` has the bytes of external data that have been read already, by their location."""
        self._folders = [Path(os.path.realpath(folder))] if folder else []
        self._data = dict(in_memory or {})
        self._files: dict[str, tuple[Path, ...]] = {}

    @staticmethod
    def beside(model: Path | None, in_memory: Mapping[str, Array] | None = None) -> WeightReader:
        """Looks beside the model's path first, as ONNX Runtime does, and then beside what that links to."""
        reader = WeightReader(None, in_memory)
        reader._folders = list(dict.fromkeys(each.parent for each in _link_chain(model))) if model else []
        return reader

    def read(self, tensor: TensorProto | SparseTensorProto, name: str, format: Format = Format.ND) -> Weight:
        dense = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
        shape = tuple(tensor.dims)
        try:
            desc = TensorDesc(
                DType.from_code(dense.data_type), shape, format if len(shape) == 4 else Format.ND
            )
            if min(shape, default=0) < 0:
                raise ValueError(f"its shape {list(shape)} has a negative size")
            if isinstance(tensor, SparseTensorProto):
                return self._sparse(tensor, desc, name)
            return self._dense(tensor, desc, name)
        except ValueError as error:
            raise MalformedModelError(f"the weight {name} is corrupted: {error}", name) from None

    def _dense(self, tensor: TensorProto, desc: TensorDesc, name: str) -> Weight:
        files: tuple[Path, ...] = ()
        if tensor.data_location == TensorProto.EXTERNAL:
            data, files = self._external(tensor, desc, name)
        elif tensor.HasField("raw_data") and desc.dtype is not DType.STRING:
            data = np.frombuffer(tensor.raw_data, np.uint8)  # a copy, so the model can be let go or changed
        else:
            array = _from_fields(tensor, desc)
            return Weight(desc, lambda: array)
        if len(data) != desc.nbytes:
            raise ValueError(f"{desc} takes {desc.nbytes:,} bytes, but it has {len(data):,}")
        return Weight(desc, lambda: _from_bytes(data, desc), files=files)

    def _sparse(self, tensor: SparseTensorProto, desc: TensorDesc, name: str) -> Weight:
        parts = self.read(tensor.values, name), self.read(tensor.indices, name)
        values, indices = (part.load() for part in parts)
        if indices.ndim == 2:
            indices = np.ravel_multi_index(tuple(indices.T), desc.sizes)
        fits = indices.dtype.kind == "i" and np.all((indices >= 0) & (indices < desc.elements))
        if indices.shape != values.shape or not fits:
            raise ValueError(f"its indices do not place {values.size} values in {desc}")

        def scatter() -> Array:
            dense = np.full(desc.sizes, "" if desc.dtype is DType.STRING else 0, desc.dtype.numpy)
            dense.reshape(-1)[indices] = values
            return dense

        return Weight(desc, scatter, files=parts[0].files + parts[1].files)

    def _external(self, tensor: TensorProto, desc: TensorDesc, name: str) -> tuple[Array, tuple[Path, ...]]:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        offset, length = int(entries.get("offset") or 0), int(entries.get("length") or 0) or desc.nbytes
        if offset < 0 or length < 0:
            raise ValueError(f"its place in {location} is negative")
        if location not in self._data:
            path = self._find(location, name)
            data = _map_file(path)
            if kind := kind_of(data[:HEAD_BYTES].tobytes(), *STAND_INS):
                raise MissingWeightsError(f"{location} {kind.in_place_of('the weights')}")
            self._data[location], self._files[location] = data, (path,)
        data = self._data[location]
        if offset + length > len(data):
            needed = f"the weight {name} needs {offset + length:,} bytes of it, but it has {len(data):,}"
            raise MissingWeightsError(f"{location} is cut off: {needed}")
        return data[offset : offset + length], self._files.get(location, ())

    def _find(self, location: str, name: str) -> Path:
        where = f"the weight {name} is stored in {location or 'a file with no name'}"
        if not self._folders:
            raise MissingWeightsError(
                f"{where}, beside the model. Open the model by its path, so that it is found."
            )
        allowed = [folder / location for folder in self._folders if _stays_inside(folder, location)]
        if found := next(filter(os.path.isfile, allowed), None):
            return found
        if len(allowed) < len(self._folders):
            raise PasslensError(f"{where}, which leads out of the model's folder. Copy it beside the model.")
        raise MissingWeightsError(f"{where}, which is missing from {' and '.join(map(str, self._folders))}")


def _stays_inside(folder: Path, location: str) -> bool:
    path = folder / location
    return Path(os.path.realpath(path)).is_relative_to(folder) or _is_cached_blob(path, folder)


def _is_cached_blob(link: Path, folder: Path) -> bool:
    """Hugging Face's cache keeps a model's files in `blobs`, and links to them from `snapshots`."""
    if not link.is_symlink() or not link.parent.resolve().is_relative_to(folder):
        return False
    store = Path(os.path.normpath(link.parent.resolve() / link.readlink())).parent
    return store.name == "blobs" and folder.is_relative_to(store.parent / "snapshots")


def _map_file(path: Path) -> Array:
    try:
        return np.asarray(np.memmap(path, np.uint8, "r")) if path.stat().st_size else np.zeros(0, np.uint8)
    except OSError as error:
        raise PasslensError(f"{path} cannot be read: {error.strerror}") from None


def _from_bytes(data: Array, desc: TensorDesc) -> Array:
    if desc.dtype.bits % 8:  # several elements share a byte
        packed = TensorProto(data_type=desc.dtype.code, dims=desc.sizes, raw_data=data.tobytes())
        return numpy_helper.to_array(packed)
    array = data.view(desc.dtype.numpy).reshape(desc.sizes)
    return array if array.flags.aligned else array.copy()  # BLAS cannot take a misaligned array


def _from_fields(tensor: TensorProto, desc: TensorDesc) -> Array:
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        fields = (tensor.float_data, tensor.int32_data, tensor.int64_data, tensor.double_data)
        stored = sum(map(len, (*fields, tensor.uint64_data, tensor.string_data)))
        if stored == prod(desc.sizes):
            raise ValueError(f"its values are not those of {desc}: {error}") from None
        raise ValueError(f"{desc} takes {desc.elements:,} values, but it has {stored:,}") from None
