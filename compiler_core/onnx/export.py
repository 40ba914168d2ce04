"""Writes a graph as a standard ONNX model."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO

import onnx.printer
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    helper,
    numpy_helper,
)

from ..ir import CONSTANT, UNKNOWN, DType, Graph, Node, Ref, Sym, TensorDesc, Weight
from ..ir.dims import shapes_conflict
from ..ir.metadata import Metadata, ModelPart
from ..ir.names import Names
from ..metadef import Registry
from ..metadef.onnx_types import ir_version_for, make_node, write_attribute, write_type
from ..ops import builtin_registry
from ..support.errors import PasslensError, UnsupportedError
from ..support.limits import LARGEST_MODEL
from ..support.text_files import atomic_path
from .annotations import annotate, annotate_quantization
from .opsets import OWN_DOMAIN
from .random_weights import tensors_in
from .reader import TEXT_SUFFIXES
from .standardize import standardize
from .subgraphs import with_functions
from .versions import version_of

INLINE_BYTES = LARGEST_MODEL - (64 << 20)  # more weights than this go in a file of their own
ALIGNMENT = 4096  # of each weight in that file, so that it can be mapped
REPACKING_HINT = ". If its operands are constants, the steps from fold_constants on do without it."


def export_model(graph: Graph, registry: Registry) -> ModelProto:
    """The graph as a model that holds its weights. Above 2 GB, only `save_model` can store it."""
    return _ModelWriter(graph, registry).model


def save_model(graph: Graph, registry: Registry, path: Path, spared: Collection[Path] = ()) -> None:
    """Writes the model, as text if the suffix says so.

    Weights above 2 GB go beside it, in NAME.data; or in NAME.1.data, if that would replace a `spared` file.
    """
    weights = {x for node in graph.walk() for x in node.attrs.values() if isinstance(x, Weight)}
    with atomic_path(path) as partial, ExitStack() as drafts:  # neither is replaced until both are written
        if sum(each.desc.nbytes for weight in weights for each in weight.each) <= INLINE_BYTES:
            model = export_model(graph, registry)
        else:
            location = _data_file_name(path, spared)
            with drafts.enter_context(atomic_path(path.with_name(location))).open("wb") as file:
                model = _ModelWriter(graph, registry, (location, file)).model
        is_text = path.suffix.lower() in TEXT_SUFFIXES
        partial.write_bytes(_as_text(model) if is_text else model.SerializeToString())


def _as_text(model: ModelProto) -> bytes:
    """ONNX's printer writes "..." for the elements that it has no form for."""
    for name, tensor in tensors_in(model):
        dtype = DType.from_code(tensor.data_type)
        if dtype.bits < 8 or dtype.numpy.kind == "c":
            raise PasslensError(f"ONNX text cannot hold the {dtype} weight {name}. Export to a .onnx file.")
    return str(onnx.printer.to_text(model)).encode()


def _data_file_name(path: Path, spared: Collection[Path]) -> str:
    taken = {each.resolve() for each in spared}
    names = (f"{path.name}{f'.{number}' if number else ''}.data" for number in count())
    return next(name for name in names if path.with_name(name).resolve() not in taken)


def _require_unlowered(graph: Graph) -> None:
    for node in graph.walk():
        is_lowered = any(desc and desc.lowered_from for desc in node.outputs or ())
        if is_lowered or node.placement or node.op in ("TransData", "FusedKernel"):
            raise PasslensError(
                f"this step has been lowered for a device ({node.name} is), and ONNX cannot say that. "
                "Export fuse_ops or an earlier step."
            )


def _require_standard(graph: Graph, registry: Registry) -> None:
    """A file's own ops go back as they came. Ours and a built graph's would make a model that none loads."""
    ours = builtin_registry().native
    for node in graph.walk():
        may_be_ours = node.is_operator and node.op != "Call" and (node.line or node.op in ours)
        if may_be_ours and version_of(node) is None and registry.on_host(node) is None:
            where = f"{node.name}, {node.line}" if node.line else node.name
            hint = REPACKING_HINT if node.op.startswith("Repack") else ""
            raise PasslensError(
                f"this graph cannot be exported, as ONNX has no op like {node.op} ({where}){hint}"
            )


class _ModelWriter:
    def __init__(
        self, graph: Graph, registry: Registry, external: tuple[str, BinaryIO] | None = None
    ) -> None:
        _require_unlowered(graph)
        source_opsets = {node.opset for node in graph.walk()}
        graph, opset = standardize(with_functions(graph), registry)
        self.has_source_opset = opset in source_opsets
        _require_standard(graph, registry)
        self.registry, self.external = registry, external
        self.opsets = {"": opset}
        self.model = ModelProto(ir_version=ir_version_for(opset), producer_name="passlens")
        annotate(self.model, graph.metadata, (ModelPart.MODEL,))
        self._functions: dict[bytes, str] = {}
        self._function_names = Names()
        _Scope(self, graph.metadata, in_function=False).write_model(graph, self.model.graph)
        imports = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        for holder in (self.model, *self.model.functions):
            holder.opset_import.extend(imports)

    def function(self, node: Node, metadata: Metadata) -> str:
        """The name of a local function with this call's body. Like bodies share one."""
        proto, wish, body = FunctionProto(domain=OWN_DOMAIN), node.attrs["function"], node.attrs["body"]
        if (ModelPart.FUNCTION, node.name) not in metadata:  # we made it, so its names are not the source's
            metadata = {}
        annotate(proto, metadata, (ModelPart.FUNCTION, node.name))
        paths = zip(*(each.name.split("/")[:-1] for each in body), strict=False)
        call = takewhile(lambda parts: len(set(parts)) == 1, paths)  # the names start with their call's
        prefix = "".join(f"{parts[0]}/" for parts in call)
        _Scope(self, metadata, in_function=True, prefix=prefix).write_function(body, proto)
        key = proto.SerializeToString()
        if key not in self._functions:
            proto.name = self._functions[key] = self._function_names.take(wish.replace(".", "_"))
            self.model.functions.append(proto)
        return self._functions[key]

    def store(self, weight: Weight, name: str, proto: TensorProto) -> None:
        tensor = numpy_helper.from_array(weight.load(keep=False), name)
        if self.external and weight.desc.value is None and weight.desc.dtype is not DType.STRING:
            location, file = self.external
            file.write(bytes(-file.tell() % ALIGNMENT))
            place = {"location": location, "offset": file.tell(), "length": file.write(tensor.raw_data)}
            tensor = TensorProto(name=name, dims=tensor.dims, data_type=tensor.data_type)
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
        proto.CopyFrom(tensor)


class _Scope:
    """One space of tensor names: the model's graph or a function, with the graphs nested in it."""

    def __init__(self, writer: _ModelWriter, metadata: Metadata, in_function: bool, prefix: str = "") -> None:
        self.writer, self.metadata, self.in_function, self.prefix = writer, metadata, in_function, prefix
        self.names = Names()
        self.tensors: dict[Ref, str] = {}
        self.large_weights: dict[Weight, str] = {}

    def write_model(self, graph: Graph, proto: GraphProto) -> None:
        proto.name = graph.name or "graph"
        annotate(proto, self.metadata, (ModelPart.GRAPH,))
        for node in graph.input_nodes:
            name = self.tensors[Ref(node.id)] = self.names.take(node.attrs["name"])
            self._declare(proto.input.add(name=name), node.attrs.get("desc"), name)
            if default := node.attrs.get("default"):
                self._store(node, default, name, proto.initializer.add())
        inputs = {name: ref for ref, name in self.tensors.items()}
        results: dict[str, Ref] = {}
        for node, ref in zip(graph.output_nodes, graph.results, strict=True):
            name = node.attrs["name"]
            desc = _promised(graph.input_descs(node)[0], node.declared)
            desc = _undisputed(desc, node.declared) if self.writer.has_source_opset else desc
            self._declare(proto.output.add(name=name), desc, name)
            if name not in inputs and name not in results:
                results[self.names.take(name)] = ref
            elif inputs.get(name, ref) != ref:
                raise UnsupportedError(f"exporting an output that has the name of the input {name}")
        self._write_nodes(graph, proto, results)

    def write_function(self, graph: Graph, proto: FunctionProto) -> None:
        proto.input.extend(self._name(graph, Ref(id)) for id in graph.inputs)
        proto.output.extend(self._write_body(graph, proto))

    def _write_nested(self, graph: Graph, captures: Sequence[str], proto: GraphProto) -> None:
        proto.name = graph.name or "body"
        own = graph.input_nodes[: len(graph.inputs) - len(captures)]
        self.tensors |= dict(zip(map(Ref, graph.inputs[len(own) :]), captures, strict=True))
        for node in own:
            info = proto.input.add(name=self._name(graph, Ref(node.id)))
            self._declare(info, node.attrs.get("desc"), node.tensor_names[0])
        for (name, ref), node in zip(self._write_body(graph, proto).items(), graph.output_nodes, strict=True):
            desc = graph.input_descs(node)[0]
            tensor = graph[ref.node].tensor_names[ref.output]
            self._declare(proto.output.add(name=name), desc and replace(desc, shape=None), tensor)

    def _write_body(self, graph: Graph, proto: GraphProto | FunctionProto) -> dict[str, Ref]:
        results = {self._fresh(graph[ref.node].tensor_names[ref.output]): ref for ref in graph.results}
        self._write_nodes(graph, proto, results)
        return results

    def _write_nodes(
        self, graph: Graph, proto: GraphProto | FunctionProto, results: Mapping[str, Ref]
    ) -> None:
        """A result takes its name from the start if it can, and else through an Identity."""
        for name, ref in results.items():
            self.tensors.setdefault(ref, name)
        for node in graph:
            if node.op == CONSTANT:
                self._write_constant(graph, node, proto)
            elif node.is_operator:
                self._write_operator(graph, node, proto.node.add())
        for name, ref in results.items():
            if self.tensors[ref] != name:
                proto.node.append(make_node("Identity", [self.tensors[ref]], [name]))
        if self.metadata:
            self._annotate_tensors(graph, proto, results)

    def _annotate_tensors(
        self, graph: Graph, proto: GraphProto | FunctionProto, results: Mapping[str, Ref]
    ) -> None:
        """Those within. A graph's inputs and outputs have theirs already, but a function's are bare names."""
        declared: set[str] = set()
        if isinstance(proto, GraphProto):
            annotate_quantization(proto, self.metadata)
            declared = {*results, *(self.tensors[Ref(id)] for id in graph.inputs)}
        for node in graph:
            for index, tensor in enumerate(node.tensor_names):
                if (ModelPart.VALUE, tensor) not in self.metadata:
                    continue
                if (name := self.tensors[Ref(node.id, index)]) not in declared:
                    declared.add(name)
                    desc = node.outputs[index] if node.outputs else None
                    # The sizes stay open, as ONNX's checker would compare them with its own inference.
                    desc = desc and replace(desc, shape=desc.shape and (UNKNOWN,) * desc.rank)
                    self._declare(proto.value_info.add(name=name), desc, tensor)

    def _declare(self, info: onnx.ValueInfoProto, desc: TensorDesc | None, tensor: str) -> None:
        if desc:
            info.type.CopyFrom(write_type(desc))
        annotate(info, self.metadata, (ModelPart.VALUE, tensor))

    def _store(self, node: Node, weight: Weight, name: str, proto: TensorProto) -> None:
        self.writer.store(weight, name, proto)
        annotate(proto, self.metadata, (ModelPart.WEIGHT, node.tensor_names[0]))

    def _write_constant(self, graph: Graph, node: Node, proto: GraphProto | FunctionProto) -> None:
        ref, weight = Ref(node.id), node.weight
        if self.in_function or isinstance(proto, FunctionProto) or ref in self.tensors:
            constant = proto.node.add(op_type=CONSTANT, output=[self._name(graph, ref)])
            self._store(node, weight, "", constant.attribute.add(name="value", type=AttributeProto.TENSOR).t)
        elif weight.desc.value is not None:
            self._store(node, weight, self._name(graph, ref), proto.initializer.add())
        elif weight in self.large_weights:
            self.tensors[ref] = self.large_weights[weight]
        else:  # stored once, where every nested graph can read it
            name = self.large_weights[weight] = self._name(graph, ref)
            self._store(node, weight, name, self.writer.model.graph.initializer.add())

    def _write_operator(self, graph: Graph, node: Node, proto: NodeProto) -> None:
        inputs = [self._name(graph, ref) if ref else "" for ref in node.inputs]
        outputs = [name and self._name(graph, Ref(node.id, i)) for i, name in enumerate(node.tensor_names)]
        name = node.name.removeprefix(self.prefix)
        if node.op == "Call":
            function = self.writer.function(node, self.metadata)
            proto.CopyFrom(make_node(f"{OWN_DOMAIN}.{function}", inputs, list(filter(None, outputs)), name))
        else:
            is_ours = node.opset is None and "." not in node.op and version_of(node) is None
            own = len(inputs) - node.captures
            proto.CopyFrom(
                make_node(f"{OWN_DOMAIN}.{node.op}" if is_ours else node.op, inputs[:own], outputs, name)
            )
            self._write_attributes(node, inputs[own:], proto)
        sources = (*node.origins, node.name)  # a fused node has the annotations of all that it stands for
        annotate(proto, self.metadata, *((ModelPart.NODE, each) for each in sources))
        for attribute in proto.attribute:
            annotate(attribute, self.metadata, (ModelPart.ATTRIBUTE, node.name, attribute.name))
        if proto.domain:
            metadef = self.writer.registry.find(node.op) if "." in node.op else None
            version = node.opset or (metadef.schema.version if metadef else 1)
            self.writer.opsets[proto.domain] = max(self.writer.opsets.get(proto.domain, 1), version)

    def _write_attributes(self, node: Node, captures: Sequence[str], proto: NodeProto) -> None:
        metadef = self.writer.registry.find(node.op, node.opset)
        schemas = metadef.schema.attributes if metadef else {}
        for name, value in sorted(node.attrs.items()):
            if isinstance(value, Graph):
                body = proto.attribute.add(name=name, type=AttributeProto.GRAPH).g
                self._write_nested(value, captures, body)
                annotate(body, self.metadata, (ModelPart.GRAPH, node.name, name))
            elif name.startswith("__") or not name.startswith("_"):  # ONNX allows a tool's notes only so
                proto.attribute.append(write_attribute(name, value, schemas.get(name)))

    def _name(self, graph: Graph, ref: Ref) -> str:
        if ref not in self.tensors:
            self.tensors[ref] = self._fresh(graph[ref.node].tensor_names[ref.output])
        return self.tensors[ref]

    def _fresh(self, wish: str) -> str:
        return self.names.take(wish.removeprefix(self.prefix) or "tensor")


def _undisputed(desc: TensorDesc | None, claims: Sequence[TensorDesc | None]) -> TensorDesc | None:
    """Leaves open what ONNX infers wrongly at the source's opset, or its checker would refuse the model."""
    claimed = claims[0].shape if claims and claims[0] else None
    if desc is None or claimed is None or len(claimed) != len(desc.shape or ()):
        return desc
    pairs = zip(desc.dims, claimed, strict=True)
    return replace(desc, shape=tuple(UNKNOWN if claim == UNKNOWN else size for size, claim in pairs))


def _promised(inferred: TensorDesc | None, claims: Sequence[TensorDesc | None]) -> TensorDesc | None:
    """An output's type: what inference found, with the source's names for the sizes that are still open."""
    declared = claims[0] if claims else None
    if inferred is None or declared is None:
        return inferred or declared
    if inferred.shape is None or declared.shape is None or shapes_conflict(inferred.shape, declared.shape):
        return replace(inferred, shape=declared.shape) if inferred.shape is None else inferred
    pairs = zip(inferred.shape, declared.shape, strict=True)
    sizes = [
        ours if isinstance(ours, int) or (isinstance(x, Sym) and x.is_anonymous) else x for ours, x in pairs
    ]
    return replace(inferred, shape=tuple(sizes))
