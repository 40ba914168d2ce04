"""A node's tensors and attributes, before and after the step."""

import re
from collections.abc import Mapping

from dash import html

from compiler_core.ir import CONSTANT, INPUT, DType, Graph, Node, Ref, TensorDesc
from compiler_core.ir.diff import desc_fields
from compiler_core.ir.printer import format_attribute
from compiler_core.metadef import Attribute, Port, Tier

from ...drawing.labels import shorten
from ...session.state import Page
from ..base import Children
from ..widgets.elements import and_more, link, section
from .weight_summary import summary_of

MOST_TENSORS = 16
SIDE_BY_SIDE = 20  # characters


def outputs(page: Page, node: Node) -> Children:
    """A replacement keeps its root's id, and so its results are compared with the root's."""
    metadef = page.compilation.registry.find(node.op, node.opset)
    old = page.position.before.index.by_id.get(node.id)
    blocks = []
    for index, name in enumerate(node.tensor_names[:MOST_TENSORS]):
        if name:
            port = metadef.primitive.output_port(index) if metadef else None
            head = [
                _port_name(port, index),
                html.Span(shorten(name, 34, keep_end=True), title=name, className="muted"),
            ]
            values = _weight_summary(page, node) if node.op == CONSTANT else {}
            blocks.append(_tensor(head, _output(old, index), _output(node, index), values))
    return section("Outputs", *blocks, and_more(len(node.tensor_names), MOST_TENSORS)) if blocks else None


def inputs(page: Page, node: Node) -> Children:
    metadef = page.compilation.registry.find(node.op, node.opset)
    graph = page.position.after.index.graph_of(node)
    blocks = []
    for index, ref in enumerate(node.inputs[:MOST_TENSORS]):
        if ref:
            producer = graph[ref.node]
            port = metadef.primitive.input_port(index) if metadef else None
            is_weight = producer.op == CONSTANT
            name = shorten(producer.name, 26 if is_weight else 34, keep_end=True)
            source = (
                html.Span(name, className="muted", title=producer.name)
                if is_weight
                else link(name, producer.name, node=producer.name)
            )
            head = [
                _port_name(port, index),
                source,
                html.Span("weight", className="tag") if is_weight else None,
            ]
            values = _weight_summary(page, producer) if is_weight else {}
            blocks.append(
                _tensor(head, input_before(page, node, index, ref), _output(producer, ref.output), values)
            )
    return section("Inputs", *blocks, and_more(len(node.inputs), MOST_TENSORS)) if blocks else None


def attributes(page: Page, node: Node) -> Children:
    """Those of the schema, with defaults for what the node leaves out, and then any that the schema lacks."""
    if node.op in (INPUT, CONSTANT) or not node.is_operator:
        return None
    metadef = page.compilation.registry.find(node.op, node.opset)
    has_schema = metadef is not None and metadef.tier is not Tier.EXTERNAL
    schema = metadef.schema.attributes if metadef else {}
    changes = page.position.diff.changed.get(node.id, ())
    before = {each.field: each.before for each in changes if each.part == "attribute"}
    faulty = {each.where for each in page.positions.problems(page.position) if each.node == node.name}
    rows = []
    for name in sorted(
        {*schema, *node.attrs, *before}, key=lambda name: (name.startswith("_"), name not in node.attrs, name)
    ):
        if not isinstance(node.attrs.get(name), Graph):
            kind = "error" if name in faulty else "changed" if name in before else ""
            value = _attribute(node, name, schema.get(name), has_schema)
            was = html.S(shorten(before[name], 40)) if before.get(name) else None
            rows += [
                html.Dt(name, title=_describe(schema.get(name)), className=kind),
                html.Dd([was, *value], className=kind),
            ]
    return section("Attributes", html.Dl(rows, className="facts attributes")) if rows else None


def _weight_summary(page: Page, constant: Node) -> Mapping[str, Children]:
    if page.compilation.compiler.binding.may_be_made_up(constant.weight):
        return {"values": "not given"}
    return summary_of(constant.weight)


def _attribute(node: Node, name: str, declared: Attribute | None, has_schema: bool) -> list[Children]:
    if name in node.attrs:
        value = format_attribute(node.attrs[name])
        is_default = (
            declared is not None
            and declared.default is not None
            and value == format_attribute(declared.default)
        )
        remark = "not in the schema" if has_schema and declared is None else "= default" if is_default else ""
        remark = remark or _dtype_named(name, node.attrs[name])
        return [shorten(value, 200), html.Small(remark) if remark else None]
    if declared is None or declared.default is None:
        return [html.Small("missing" if declared and declared.required else "not set")]
    return [html.Span(format_attribute(declared.default), className="muted"), html.Small("default")]


def _describe(declared: Attribute | None) -> str:
    if declared is None:
        return "The schema has no such attribute"
    words = [
        declared.type_name,
        "required" if declared.required else "",
        declared.range.text if declared.range else "",
    ]
    return ", ".join(filter(None, words))


def _port_name(port: Port | None, index: int) -> html.Strong:
    return html.Strong(
        str(index) if port is None else f"{port.name}[{index}]" if port.variadic else port.name
    )


def _output(node: Node | None, index: int) -> TensorDesc | None:
    return node.outputs[index] if node and node.outputs and index < len(node.outputs) else None


def input_before(page: Page, node: Node, index: int, ref: Ref) -> TensorDesc | None:
    """What the same port read before or, for a new node, what the same tensor was."""
    earlier = page.position.before.index
    if node.id in earlier.by_id and node.id not in page.position.diff.added:
        old = earlier.by_id[node.id]
        return next(iter(earlier.graph_of(old).input_descs(old)[index:]), None)
    return _output(earlier.by_id.get(ref.node), ref.output)


def _tensor(
    head: list[Children], before: TensorDesc | None, after: TensorDesc | None, more: Mapping[str, Children]
) -> html.Div:
    return html.Div(
        [html.Div(head, className="tensor-head"), descriptors(before, after, more)], className="tensor"
    )


def descriptors(
    before: TensorDesc | None, after: TensorDesc | None, more: Mapping[str, Children]
) -> html.Div:
    old, new = desc_fields(before), desc_fields(after)
    if after is not None and after.is_static and after.origin.is_static and after.padding_bytes > 0:
        more = {"padding": f"{after.padding_bytes / after.nbytes:.0%} of the bytes", **more}
    if before is not None and old != new:
        return _comparison(old, new, more)
    return html.Div(_summary(new, more), className="fields")


def _summary(fields: Mapping[str, str], more: Mapping[str, Children]) -> list[Children]:
    if not fields:
        return ["not inferred"]
    line = [html.Span(_wrapping(" · ".join(fields[name] for name in ("dtype", "shape", "format"))))]
    size = [html.Dfn(f"{fields['bytes']}\N{NBSP}B")] if fields["bytes"] else []
    rest = {name: fields.get(name) for name in ("origin", "strides", "device", "minor to major")} | dict(more)
    remarks = [f"{name}\N{NBSP}{value}" for name, value in rest.items() if value and isinstance(value, str)]
    drawn = [value for value in more.values() if not isinstance(value, str)]
    words = html.Dfn(" · ".join(remarks)) if remarks else None
    return [html.Div([*line, *size], className="fields-line"), words, *drawn]


def _comparison(old: Mapping[str, str], new: Mapping[str, str], more: Mapping[str, Children]) -> html.Div:
    cells: list[Children] = [html.Dfn(), html.Dfn("before"), html.Dfn("after")]
    for name in {**old, **new}:
        was, now = old.get(name, ""), new.get(name, "")
        if was or now:
            cells += [html.Dfn(name, className="changed" if was != now else ""), *_values(was, now)]
    for name, value in more.items():
        cells += [html.Dfn(name), html.Span(value, className="wide")]
    return html.Div(cells, className="fields compared")


def _values(was: str, now: str) -> list[Children]:
    """Side by side if they fit, and else one above the other."""
    old, new = _wrapping(was or "–"), _wrapping(now or "–")
    if len(was) + len(now) <= SIDE_BY_SIDE:
        return [html.Span(old), (html.Span if was == now else html.Mark)(new)]
    if was == now:
        return [html.Span(old, className="wide")]
    return [
        html.Span(old, className="wide"),
        html.Dfn("→", className="becomes"),
        html.Mark(new, className="wide"),
    ]


def _wrapping(text: str) -> Children:
    """A shape that is too long for its line wraps between its sizes, and never inside one."""
    return [html.Span(each, className="size") for each in re.split("(?<=×)", text)] if "×" in text else text


def _dtype_named(name: str, value: object) -> str:
    """ONNX gives dtypes by number."""
    names = (str(each) for each in DType if type(value) is int and each.code == value)
    return next(names, "") if name in ("to", "dtype", "output_dtype") else ""
