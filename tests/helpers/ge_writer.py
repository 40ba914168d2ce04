"""Writes GE dumps for the tests, in both forms. `python -m tests.ge_writer FOLDER` writes the sample."""

import json
import sys
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path

from google.protobuf import text_encoding, text_format
from onnx import AttributeProto, GraphProto, ModelProto, helper


@dataclass(frozen=True)
class Desc:
    dims: tuple[int, ...]
    dtype: str = "DT_FLOAT"
    layout: str = "NCHW"
    origin: "Desc | None" = None
    source: str = ""  # the node of the source whose first output it is


@dataclass
class GeOp:
    name: str
    type: str
    inputs: list[str] = field(default_factory=list)
    outputs: list[Desc] = field(default_factory=list)
    attrs: dict = field(default_factory=dict)
    takes: dict[int, Desc] = field(default_factory=dict)  # by port; otherwise what the producer gives
    stream: int = 0
    subgraphs: list[str] = field(default_factory=list)
    data: bytes = b""
    offsets: list[int] = field(default_factory=list)  # of its outputs, in a finished graph
    workspaces: dict[int, int] = field(default_factory=dict)  # sizes by offset


def input_descs(op: GeOp, ops: list[GeOp]) -> list[Desc]:
    made = {f"{each.name}:{index}": desc for each in ops for index, desc in enumerate(each.outputs)}
    data = [name for name in op.inputs if not name.endswith(":-1")]
    unused = Desc((), "DT_UNDEFINED", "FORMAT_RESERVED")
    return [op.takes.get(port) or made.get(name, unused) for port, name in enumerate(data)]


def _scalar(value) -> str:
    if isinstance(value, bool):
        return f"b: {str(value).lower()}"
    if isinstance(value, str):
        return f's: "{text_encoding.CEscape(value.encode(), False)}"'
    return f"{'f' if isinstance(value, float) else 'i'}: {value}"


def _attr(key: str, value) -> str:
    if isinstance(value, dict):
        return f'attr {{ key: "{key}" value {{ func {{ {" ".join(_attr(*x) for x in value.items())} }} }} }}'
    text = (
        f"list {{ {' '.join(map(_scalar, value))} }}" if isinstance(value, list | tuple) else _scalar(value)
    )
    return f'attr {{ key: "{key}" value {{ {text} }} }}'


def planned_size(desc: Desc) -> int:
    """Rounded up to 32 bytes, plus 32."""
    return -(-prod(desc.dims) * {"DT_FLOAT16": 2, "DT_INT64": 8}.get(desc.dtype, 4) // 32) * 32 + 32


def _desc(name: str, desc: Desc, is_planned: bool = False) -> list[str]:
    dims = "".join(f"dim: {size} " for size in desc.dims)
    head = f'{name} {{ dtype: {desc.dtype} shape {{ {dims}}} layout: "{desc.layout}"'
    head += f" size: {planned_size(desc)}" * is_planned
    head += f" {_attr('_datadump_origin_name', desc.source)}" * bool(desc.source)
    if desc.origin is None:
        return [f"{head} }}"]
    origin = {"shape": desc.origin.dims, "format": desc.origin.layout, "data_type": desc.origin.dtype}
    return [head, *(f"  {_attr(f'origin_{key}', value)}" for key, value in origin.items()), "}"]


def proto_text(ops: list[GeOp], **subgraphs: list[GeOp]) -> str:
    lines = []
    for name, graph in {"main": ops, **subgraphs}.items():
        lines += ["graph {", f'  name: "{name}"']
        for op in graph:
            fields = [f'name: "{op.name}"', f'type: "{op.type}"', *(f'input: "{x}"' for x in op.inputs)]
            fields += [_attr(*each) for each in op.attrs.items()]
            if op.data:
                data = text_encoding.CEscape(op.data, False)
                fields += [f'attr {{ key: "value" value {{ t {{ data: "{data}" }} }} }}']
            fields += [line for desc in input_descs(op, graph) for line in _desc("input_desc", desc)]
            fields += [line for desc in op.outputs for line in _desc("output_desc", desc, bool(op.offsets))]
            fields += [f"output_i: {each}" for each in op.offsets]
            fields += [f"workspace: {at} workspace_bytes: {size}" for at, size in op.workspaces.items()]
            fields += [f"stream_id: {op.stream}"] if op.stream else []
            fields += [f'subgraph_name: "{each}"' for each in op.subgraphs]
            lines += ["  op {", *(f"    {each}" for each in fields), "  }"]
        lines.append("}")
    return "\n".join(lines) + "\n"


def _json_desc(name: str, desc: Desc) -> AttributeProto:
    fields = {}
    for prefix, each in (("", desc), ("origin_", desc.origin or desc)):
        fields |= {f"{prefix}dtype": each.dtype, f"{prefix}shape": each.dims, f"{prefix}layout": each.layout}
    return helper.make_attribute(name, json.dumps(fields))


def _onnx_graph(name: str, ops: list[GeOp]) -> GraphProto:
    graph = GraphProto(name=name)
    for id, op in enumerate(ops):
        attrs = {**op.attrs, "id": id, "stream_id": op.stream, **({"value_data": op.data} if op.data else {})}
        node = helper.make_node(f"ge:{op.type}", op.inputs, [f"{op.name}:0"], op.name, **attrs)
        for side, descs in (("input", input_descs(op, ops)), ("output", op.outputs)):
            node.attribute.append(helper.make_attribute(f"{side}_desc_nums", len(descs)))
            if len(descs) >= 20:
                node.attribute.extend(_json_desc(f"{side}_desc_{n}", each) for n, each in enumerate(descs))
            for index, stored in enumerate(descs if len(descs) < 20 else ()):
                for prefix, desc in (("", stored), ("origin_", stored.origin or stored)):
                    key = f"{side}_desc_{prefix}{{}}:{index}".format
                    node.attribute.add(name=key("dtype"), s=desc.dtype.encode(), type="STRING")
                    node.attribute.add(name=key("shape"), ints=desc.dims, type="INTS")
                    node.attribute.add(name=key("layout"), s=desc.layout.encode(), type="STRING")
        graph.node.append(node)
    return graph


def onnx_text(ops: list[GeOp], **subgraphs: list[GeOp]) -> str:
    """Printed by protobuf itself."""
    graph = _onnx_graph("main", ops)
    for name, each in subgraphs.items():
        graph.node.append(helper.make_node("subgraph", [], [], name, graph=_onnx_graph(name, each)))
    return text_format.MessageToString(ModelProto(ir_version=4, graph=graph))


def small_network() -> dict[str, list[GeOp]]:
    """A residual block at five stages: as parsed, fused, with formats chosen, converted, and built."""
    image, maps, channels = Desc((1, 16, 32, 32)), Desc((1, 16, 32, 32)), Desc((16,), layout="ND")
    filters = Desc((16, 16, 3, 3))
    packed = Desc((1, 1, 32, 32, 16), "DT_FLOAT16", "NC1HWC0", maps)
    half = replace(maps, dtype="DT_FLOAT16", origin=maps)
    window = {"strides": [1, 1, 1, 1], "pads": [1, 1, 1, 1], "groups": 1}
    statistics = [f"bn/{name}" for name in ("scale", "offset", "mean", "variance")]
    parsed = [
        GeOp("image", "Data", [], [image], {"index": 0}),
        GeOp("conv/filter", "Const", [], [filters]),
        *(GeOp(name, "Const", [], [channels]) for name in statistics),
        GeOp("conv", "Conv2D", ["image:0", "conv/filter:0", ""], [maps], window),
        GeOp("bn", "BatchNorm", ["conv:0", *(f"{x}:0" for x in statistics)], [maps], {"epsilon": 0.001}),
        GeOp("relu", "Relu", ["bn:0"], [maps]),
        GeOp("pool", "MaxPoolV3", ["image:0"], [maps], {"ksize": [1, 1, 3, 3]}),
        GeOp("add", "Add", ["relu:0", "pool:0"], [maps]),
        GeOp("Node_Output", "NetOutput", ["add:0"]),
    ]
    fused = {op.name: op for op in parsed if not op.name.startswith("bn")}
    fused["conv/bias"] = GeOp("conv/bias", "Const", [], [channels])
    fused = _changed(fused, relu={"inputs": ["conv:0"]})
    provenance = {**window, "_datadump_original_op_names": ["conv", "bn"]}
    fused = _changed(fused, conv={"inputs": ["image:0", "conv/filter:0", "conv/bias:0"], "attrs": provenance})
    chosen = _changed(
        fused,
        conv={"outputs": [packed], "takes": {0: packed}},
        relu={"outputs": [packed]},
        pool={"outputs": [packed], "takes": {0: packed}},
        add={"outputs": [packed]},
        Node_Output={"takes": {0: maps}},
        **{
            "conv/filter": {"outputs": [Desc((9, 1, 16, 16), "DT_FLOAT16", "FRACTAL_Z", filters)]},
            "conv/bias": {"outputs": [replace(channels, dtype="DT_FLOAT16", origin=channels)]},
        },
    )
    conversions = [
        GeOp("trans_Cast_0", "Cast", ["image:0"], [half], {"dst_type": 1}),
        GeOp("trans_TransData_1", "TransData", ["trans_Cast_0:0"], [packed], {"dst_format": "NC1HWC0"}),
        GeOp("trans_TransData_2", "TransData", ["add:0"], [half], {"dst_format": "NCHW"}),
        GeOp("trans_Cast_3", "Cast", ["trans_TransData_2:0"], [maps], {"dst_type": 0}),
    ]
    converted = _changed(
        chosen | {op.name: op for op in conversions},
        conv={"inputs": ["trans_TransData_1:0", "conv/filter:0", "conv/bias:0"]},
        pool={"inputs": ["trans_TransData_1:0"]},
        Node_Output={"inputs": ["trans_Cast_3:0"]},
    )
    scoped = {
        name: {"attrs": {**converted[name].attrs, "fusion_scope": 1}} for name in ("conv", "relu", "add")
    }
    built = _changed(converted, **scoped, pool={"stream": 1})
    stages = {
        "PreRunBegin": parsed,
        "AfterGraphFusion": fused.values(),
        "AfterFormatSelection": chosen.values(),
        "AfterInsertTransOp": converted.values(),
        "Build": built.values(),
    }
    return {name: list(ops) for name, ops in stages.items()}


def _changed(ops: dict[str, GeOp], **changes: dict) -> dict[str, GeOp]:
    return {name: replace(op, **changes.get(name, {})) for name, op in ops.items()}


def write_stages(
    folder: Path, stages: dict[str, list[GeOp]], onnx_form: bool = False, graph: int = 0
) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for index, (stage, ops) in enumerate(stages.items()):
        name = f"{index:08}_graph_{graph}_{stage}"
        path = folder / (f"ge_onnx_{name}.pbtxt" if onnx_form else f"ge_proto_{name}.txt")
        path.write_text(onnx_text(ops) if onnx_form else proto_text(ops))
    return folder


SAMPLE_SUMMARY = (
    "# Five stages of a residual block in the form of GE's dumps; written by us, and not by GE.\n"
)

if __name__ == "__main__":
    first = min(write_stages(Path(sys.argv[1]), small_network()).iterdir())
    first.write_text(SAMPLE_SUMMARY + first.read_text())
