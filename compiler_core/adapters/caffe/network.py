"""Wires a network's layers into a graph.

A layer that works in place writes the blob that it reads, so one blob's name stands for several tensors.
The last of them gets that name, as it is the one that Caffe leaves there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref
from compiler_core.ir.names import Names
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

from ..protocols import Conversion
from .blobs import Blobs, read_blobs
from .definition import Definition, Fields, Layer, UnknownFieldError, read_definition
from .emitter import Draft, Emitter, Tensor
from .layers import LAYERS

DOMAIN = "caffe."  # of the layers that we do not know, so that a plug-in can define them
_FEEDS = ("input", "dummydata", "memorydata", "data", "imagedata", "windowdata", "hdf5data")
_SINKS = ("accuracy", "hdf5output")  # and every loss

Shapes = Mapping[str, tuple[int, ...]]


def read_network(prototxt: Path, caffemodel: Path | None, shapes: Shapes) -> Conversion:
    """`shapes` take the place of the file's own, as Caffe lets its user reshape any input."""
    definition = read_definition(prototxt)
    network = _Network(definition, read_blobs(caffemodel) if caffemodel else None, shapes, prototxt.name)
    for layer in definition.layers:
        network.add(layer)
    return Conversion(network.graph(), warnings=tuple(network.warnings))


class _Network:
    def __init__(self, definition: Definition, trained: Blobs | None, shapes: Shapes, file: str) -> None:
        self.name, self.trained, self.shapes, self.file = definition.name, trained, shapes, file
        self.draft = Draft(Names(layer.name for layer in definition.layers))
        self.warnings: list[Diagnostic] = []
        self.unread: dict[str, None] = {}  # the blobs that are outputs so far
        # None for an input whose shape is not given, such as a label. It is an error only if it is read.
        self.blobs: dict[str, Tensor | None] = {}
        for name, shape in definition.inputs.items():
            self._add_input(name, shape)

    def add(self, layer: Layer) -> None:
        for name in (each for each in layer.bottoms if each not in self.blobs):
            raise layer.error(
                f"reads {name}, which no layer before it writes{did_you_mean(name, self.blobs)}"
            )
        for name in (each for each in layer.tops if each in self.blobs and each not in layer.bottoms):
            raise layer.error(f"writes {name}, which it does not read and which an earlier layer has written")
        if layer.kind in _FEEDS or (not layer.bottoms and self.shapes.keys() & layer.tops):
            self._add_feed(layer)
        elif layer.kind == "silence":
            self._take_bottoms(layer, must_exist=False)
        elif layer.kind in _SINKS or layer.kind.endswith("loss"):
            self._warn(
                Code.NO_EFFECT, f"the {layer.type} layer {layer.name} is for training, and is left out"
            )
        else:
            self._add_computation(layer)

    def graph(self) -> Graph:
        names = {tensor.ref: name for name, tensor in self.blobs.items() if tensor}
        taken = Names(self.blobs)
        nodes = {id: _with_blob_names(node, names, taken) for id, node in self.draft.nodes.items()}
        if not self.unread:
            raise PasslensError(f"{self.file} has no layer that computes an output at test time")
        for name in self.unread:
            tensor, id = self.blobs[name], len(nodes)
            assert tensor
            name = nodes[tensor.ref.node].tensor_names[tensor.ref.output]
            nodes[id] = Node(id, self.draft.names.take(name), OUTPUT, (tensor.ref,), {"name": name})
        read = {id for node in nodes.values() for id in node.predecessors}
        nodes = {id: node for id, node in nodes.items() if id in read or node.op not in (INPUT, CONSTANT)}
        inputs, outputs = (tuple(id for id, x in nodes.items() if x.op == op) for op in (INPUT, OUTPUT))
        return Graph(self.name, nodes, inputs, outputs)

    def _add_input(self, name: str, shape: tuple[int, ...] | None) -> None:
        shape = self.shapes.get(name, shape)
        self.blobs[name] = None if shape is None else self.draft.input(name, shape)

    def _add_feed(self, layer: Layer) -> None:
        shapes = _fed_shapes(layer)
        if layer.kind == "input" and len(shapes) not in (0, 1, len(layer.tops)):
            raise layer.error("takes one `shape`, or one for each `top`")
        for index, name in enumerate(layer.tops):
            is_shared = len(shapes) == 1 and layer.kind in ("input", "dummydata")
            self._add_input(name, next(iter(shapes[0 if is_shared else index :]), None))
        if layer.kind != "input":
            message = (
                f"the {layer.type} layer {layer.name} is replaced by an input, which it does not transform"
            )
            self._warn(Code.NO_EFFECT, message, hint="Its shape can be changed with --input-shape.")

    def _take_bottoms(self, layer: Layer, must_exist: bool = True) -> list[Tensor]:
        for name in layer.bottoms:
            if must_exist and self.blobs[name] is None:
                raise layer.error(
                    f"reads {name}, whose shape is not given. Add --input-shape {name}:N,C,H,W."
                )
            self.unread.pop(name, None)
        return [tensor for name in layer.bottoms if (tensor := self.blobs[name])]

    def _add_computation(self, layer: Layer) -> None:
        emit = Emitter(layer, self._take_bottoms(layer), self.draft, self.trained)
        tops = self._translated(emit) if layer.kind in LAYERS else _as_unknown(emit)
        if len(tops) != len(layer.tops):
            raise layer.error(f"gives {len(tops)} `top`, but names {len(layer.tops)}")
        self.blobs |= zip(layer.tops, tops, strict=True)
        self.unread |= dict.fromkeys(layer.tops)
        if layer.tops and not layer.bottoms:  # such as a Python layer that loads the data
            hint = f"To put an input in its place, add --input-shape {layer.tops[0]}:N,C,H,W."
            self._warn(Code.UNKNOWN_OP, f"the {layer.type} layer {layer.name} feeds the network", hint=hint)

    def _translated(self, emit: Emitter) -> Sequence[Tensor]:
        layer = emit.layer
        if not layer.bottoms or not layer.tops:
            raise layer.error("needs a `bottom` and a `top`")
        try:
            tops = LAYERS[layer.kind](emit)
        except (UnknownFieldError, NotImplementedError) as error:
            tops = _as_unknown(emit)
            node = self.draft.nodes[tops[0].ref.node].name
            self._warn(Code.ATTRIBUTE_UNKNOWN, f"{layer.name} is not translated: {error}", node)
            return tops
        emit.require_all_blobs_used()
        return tops if isinstance(tops, list) else [tops]

    def _warn(self, code: Code, message: str, node: str | None = None, hint: str = "") -> None:
        self.warnings.append(Diagnostic(code, message, node, hint=hint, severity=Severity.WARNING))


def _as_unknown(emit: Emitter) -> list[Tensor]:
    """A node that validation will report, with the plain fields of the layer's parameters."""
    layer = emit.layer
    blocks = (layer.block.message(name) for name in layer.block.fields if name.endswith("_param"))
    attrs = {
        name: ", ".join(block.texts(name))
        for block in blocks
        for name, values in block.fields.items()
        if all(isinstance(each, str) for each in values)
    }
    return emit.ops(DOMAIN + layer.type, emit.bottoms, len(layer.tops), "", attrs)


def _fed_shapes(layer: Layer) -> list[tuple[int, ...]]:
    """Those that a layer which feeds the network tells. A database's images are taken to be in colour."""
    names = [name for name in layer.block.fields if name == "input_param" or name.endswith("data_param")]
    fields, transform = (Fields(layer.block.message(x)) for x in (*(names or [""])[:1], "transform_param"))
    if "shape" in fields:
        return fields.shapes("shape")
    batch = fields.integer("batch_size" if "batch_size" in fields else "num", 1, 1)
    if "channels" in fields:
        return [(batch, *(fields.integer(each, least=1) for each in ("channels", "height", "width")))]
    crop = transform.integer("crop_size", fields.integer("crop_size", 0))
    sizes = [crop or fields.integer(each, 0) for each in ("new_height", "new_width")]
    is_colour = fields.flag("is_color", True) and not transform.flag("force_gray", False)
    return [(batch, 3 if is_colour else 1, *sizes)] if all(sizes) else []


def _with_blob_names(node: Node, blobs: Mapping[Ref, str], taken: Names) -> Node:
    """An input keeps its name even if a layer then writes its blob."""
    if node.op == INPUT:
        return replace(node, tensor_names=(taken.take(node.tensor_names[0], owned=True),))
    wishes = ((blobs.get(Ref(node.id, index)), own) for index, own in enumerate(node.tensor_names))
    return replace(node, tensor_names=tuple(taken.take(blob or own, bool(blob)) for blob, own in wishes))
