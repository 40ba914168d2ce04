"""The editor's text as a file that opens on its own: with the numbers of the weights that were kept out."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper, printer

from compiler_core.ir import Weight
from compiler_core.ir.metadata import Metadata, ModelPart
from compiler_core.onnx import parse_text
from compiler_core.onnx.annotations import annotate
from compiler_core.onnx.random_weights import tensors_in
from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import LARGEST_MODEL

from .kept_weights import KEPT, KeptWeights, key_of
from .onnx_text import tokens

MOST_WRITTEN = 1 << 22  # elements, which make about 50 MB of text


def self_contained(text: str, kept: Mapping[str, Weight], metadata: Metadata) -> str | bytes:
    """The text; or binary ONNX, if there are too many numbers, or ONNX's parser cannot read them back."""
    text = _with_header(text, metadata)
    places = [each for each in _markers(text) if each[2] in kept]
    weights = {key: kept[key] for _, _, key in places}
    if sum(each.desc.elements for each in weights.values()) <= MOST_WRITTEN:
        numbers = {key: _numbers(weight) for key, weight in weights.items()}
        if all(numbers.values()):
            pieces, at = [], 0
            for start, end, key in places:
                pieces += [text[at:start], numbers[key]]
                at = end
            return "".join([*pieces, text[at:]])
    if sum(each.desc.nbytes for each in weights.values()) > LARGEST_MODEL - len(text):
        raise PasslensError("the weights are above 2 GB, ONNX's limit for one file")
    return _binary(text, kept)


def _with_header(text: str, metadata: Metadata) -> str:
    """Puts back what the model says of itself, such as its class names, which the editor leaves out."""
    hidden = ModelProto()
    annotate(hidden, metadata, (ModelPart.MODEL,))
    try:
        for field, _ in parse_text(text).ListFields():
            hidden.ClearField(field.name)
    except PasslensError:
        return text
    first = next(tokens(text))
    if not hidden.ByteSize() or first.text != "<":
        return text
    entries = printer.to_text(hidden).partition("opset_import: [],")[2].rpartition("\n>\n")[0]
    return f"{text[: first.start + 1]}{entries.rstrip()},{text[first.start + 1 :]}"


def _markers(text: str) -> Iterator[tuple[int, int, str]]:
    """The start, the end and the key of each `["kept": "w"]`."""
    found = list(tokens(text))
    for place, word in enumerate(found[1:-3], 1):
        opening, colon, key, closing = found[place - 1], *found[place + 1 : place + 4]
        if (opening.text, word.text, colon.text, closing.text) == ("[", f'"{KEPT}"', ":", "]"):
            yield opening.start, closing.start + 1, key.name


def _numbers(weight: Weight) -> str:
    """Empty if they would not come back bit for bit."""
    array, dtype = np.ascontiguousarray(weight.load(keep=False)), weight.desc.dtype
    if array.dtype.kind in "OUSc":
        return ""
    is_bits = array.dtype.kind == "b" or (dtype.is_float and dtype.bits < 32)  # as ONNX stores them
    listed = array.view(f"u{array.itemsize}") if is_bits else array
    numbers = "{" + ", ".join(map(str, listed.ravel())) + "}"
    kind = TensorProto.DataType.Name(dtype.code).lower()
    with suppress(PasslensError, ValueError):
        model = parse_text(f"g () => () <{kind}[{array.size}] w = {numbers}> {{}}")
        if numpy_helper.to_array(model.graph.initializer[0]).tobytes() == array.tobytes():
            return numbers
    return ""


def _binary(text: str, kept: Mapping[str, Weight]) -> bytes:
    model, reader = parse_text(text), KeptWeights(kept)
    for name, tensor in tensors_in(model):
        if key_of(tensor) is not None:
            tensor.CopyFrom(numpy_helper.from_array(reader.read(tensor, name).load(keep=False), tensor.name))
    data: bytes = model.SerializeToString()
    return data
