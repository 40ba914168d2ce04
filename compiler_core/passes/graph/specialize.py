"""`specialize`: symbolic sizes become numbers, as tiling and memory planning need them to be.

    x: batch×seq×384   ──►   x: 1×128×384

Sizes come from the user or, with a warning, from defaults. Sizes that depend on values stay dynamic.
"""

import ast
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from compiler_core.context import Context
from compiler_core.ir import Dim, Graph, Node, Shape, Sym, TensorDesc
from compiler_core.ir.dims import format_shape, shapes_conflict
from compiler_core.ir.handles import CALL_SUBGRAPH, SUBGRAPH
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.ops.sizes import MaybeEmpty
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Rule
from compiler_core.support.errors import PasslensError
from compiler_core.support.source_lines import parse_python
from compiler_core.support.text_files import did_you_mean

Sizes = tuple[int, ...]
DEFAULT_BATCH, DEFAULT_CHANNELS, DEFAULT_SIDE, DEFAULT_LENGTH = 1, 3, 224, 128


@dataclass(frozen=True)
class SizeBinding:
    shapes: Mapping[str, Sizes]  # of every input that has a rank, by name
    defaulted: Mapping[str, Shape]  # the inputs with a size that nobody gave, and their open shapes


def given_sizes(graph: Graph, given: Mapping[str, Sizes]) -> dict[Dim, int]:
    """What these shapes make each size. Raises `PasslensError` if they do not fit the graph's inputs."""
    inputs = {node.attrs["name"]: node for node in graph.input_nodes}
    known: dict[Dim, tuple[int, str]] = {}
    for name, sizes in given.items():
        if name not in inputs:
            hint = did_you_mean(name, inputs) or f"; its inputs are {', '.join(inputs) or 'none'}"
            raise PasslensError(f"the model has no input {name!r}{hint}")
        _learn(name, _open_shape(inputs[name]), sizes, known)
    return {symbol: size for symbol, (size, _) in known.items()}


def bind_sizes(
    graph: Graph, given: Mapping[str, Sizes], named: Mapping[Dim, int] | None = None
) -> SizeBinding:
    """`named` are for the sizes that no given shape has."""
    inputs = {node.attrs["name"]: node for node in graph.input_nodes}
    shapes = {name: shape for name, node in inputs.items() if (shape := _open_shape(node)) is not None}
    values = {**(named or {}), **given_sizes(graph, given)}
    for name, node in inputs.items():
        if name in shapes and name not in given and "default" in node.attrs:
            values = dict(zip(shapes[name], node.attrs["default"].desc.sizes, strict=False)) | values
    defaulted = {
        name: shape for name, shape in shapes.items() if any(_is_open(size, values) for size in shape)
    }
    for formulas in (False, True):  # a size named "past + 1" waits for "past"
        for shape in defaulted.values():
            _fill_defaults(shape, values, formulas)
    bound = {
        name: tuple(size if isinstance(size, int) else values[size] for size in shape)
        for name, shape in shapes.items()
    }
    return SizeBinding({**bound, **given}, defaulted)


def empty_sizes(graph: Graph, given: Mapping[str, Sizes]) -> set[Sym]:
    """The named sizes that these shapes make 0."""
    shapes = ((_open_shape(node) or (), given.get(node.attrs["name"], ())) for node in graph.input_nodes)
    pairs = (pair for shape, sizes in shapes for pair in zip(shape, sizes, strict=False))
    return {name for name, size in pairs if size == 0 and isinstance(name, Sym) and not name.is_anonymous}


def allowing_empty(graph: Graph, given: Mapping[str, Sizes]) -> Graph:
    """The graph, to be inferred anew without taking its `empty_sizes` to be at least 1."""
    marked: dict[Dim, Dim] = {size: Sym.named(MaybeEmpty(repr(size))) for size in empty_sizes(graph, given)}
    if not marked:
        return graph
    nodes = {node.id: replace(node, outputs=None) for node in graph}
    for node in graph.input_nodes:
        if shape := _open_shape(node):
            desc = replace(node.attrs["desc"], shape=tuple(marked.get(size, size) for size in shape))
            nodes[node.id] = nodes[node.id].with_attrs(desc=desc)
    return replace(graph, nodes=nodes)


def _open_shape(node: Node) -> Shape | None:
    desc: TensorDesc | None = node.attrs.get("desc")
    return None if desc is None or desc.container else desc.shape


def _is_open(size: Dim, values: Mapping[Dim, int]) -> bool:
    return isinstance(size, Sym) and size not in values


def _learn(name: str, shape: Shape | None, sizes: Sizes, known: dict[Dim, tuple[int, str]]) -> None:
    if shapes_conflict(shape, sizes):
        raise PasslensError(
            f"input {name} is given as {format_shape(sizes)} but the model takes {format_shape(shape)}"
        )
    for symbol, size in zip(shape or (), sizes, strict=False):
        earlier, where = known.setdefault(symbol, (size, name))
        if earlier != size:
            raise PasslensError(
                f"the model's size {symbol} is given as {earlier} in {where} and as {size} in {name}"
            )


def _fill_defaults(shape: Shape, values: dict[Dim, int], formulas: bool) -> None:
    is_image = len(shape) == 4 and all(isinstance(size, Sym) for size in shape[2:])
    usual = [
        DEFAULT_BATCH,
        *([DEFAULT_CHANNELS, DEFAULT_SIDE, DEFAULT_SIDE] if is_image else [DEFAULT_LENGTH] * len(shape)),
    ]
    for size, default in zip(shape, usual, strict=False):
        if _is_open(size, values) and (formulas or repr(size).isidentifier()):
            values[size] = _formula(repr(size), values) or default


_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def _formula(name: str, values: Mapping[Dim, int]) -> int | None:
    """The value of a size that an exporter named after others, such as "past_length + length"."""

    def value(tree: ast.expr) -> int:
        if isinstance(tree, ast.BinOp):
            return int(_OPERATORS[type(tree.op)](value(tree.left), value(tree.right)))
        return (
            int(ast.unparse(tree)) if isinstance(tree, ast.Constant) else values[Sym.named(ast.unparse(tree))]
        )

    try:
        [formula] = parse_python(name).body
        return max(value(formula.value), 0) if isinstance(formula, ast.Expr) else None
    except (SyntaxError, KeyError, ValueError, ZeroDivisionError):
        return None


def bind_input_sizes(editor: Editor, binding: SizeBinding) -> None:
    """Gives the inputs their sizes, and infers every descriptor after them again."""
    for node in editor.freeze().input_nodes:
        sizes = binding.shapes.get(node.attrs["name"])
        if sizes is not None and sizes != node.attrs["desc"].shape:
            editor.put(node.with_attrs(desc=replace(node.attrs["desc"], shape=sizes)))


def with_value(node: Node, value: int) -> Node:
    """An input of one element, whose value inference then knows."""
    desc: TensorDesc = node.attrs["desc"]
    return node.with_attrs(desc=replace(desc, value=np.full((1,) * desc.rank, value, desc.dtype.numpy)))


def bind_input_values(editor: Editor, values: Mapping[str, int]) -> None:
    """For the inputs that sizes depend on: a decoder's total length, or its choice of branch."""
    for node in editor.freeze().input_nodes:
        if (value := values.get(node.attrs["name"])) is not None:
            editor.put(with_value(node, value))


def bind_subgraph_sizes(editor: Editor, subgraph: Node, arguments: list[TensorDesc | None]) -> None:
    """Gives a subgraph's inputs the sizes that its calls now have. All its calls agree on them."""
    body: Graph = subgraph.attrs["body"]
    bound = {
        node.id: node.with_attrs(desc=replace(desc, value=None))
        for node, desc in zip(body.input_nodes, arguments, strict=False)
        if desc and desc != node.attrs["desc"]
    }
    if bound:
        editor.put(subgraph.with_attrs(body=replace(body, nodes={**body.nodes, **bound})))


def _bind_subgraphs(editor: Editor) -> None:
    """One subgraph's results may size the next one's arguments, so it takes up to a round for each."""
    subgraphs = {node.name: node.id for node in editor.nodes.values() if node.op == SUBGRAPH}
    for _ in subgraphs:
        graph, before = editor.freeze(), len(editor.log.rewrites)
        arguments: dict[str, list[TensorDesc | None]] = {}
        for each in (graph, *(body for node in graph.walk() for body in node.bodies.values())):
            for call in (node for node in each if node.op == CALL_SUBGRAPH):
                given = each.input_descs(call)[1:]
                if _open_sizes(given) < _open_sizes(arguments.setdefault(call.attrs["subgraph"], given)):
                    arguments[call.attrs["subgraph"]] = given
        for name, given in arguments.items():
            bind_subgraph_sizes(editor, editor[subgraphs[name]], given)
        editor.commit(BIND_SUBGRAPH.name, BIND_SUBGRAPH.source)
        if len(editor.log.rewrites) == before:
            return


def _open_sizes(descs: list[TensorDesc | None]) -> float:
    if any(desc is None or desc.shape is None for desc in descs):
        return math.inf
    return sum(isinstance(size, Sym) for desc in descs if desc for size in desc.dims)


BIND, BIND_SUBGRAPH = Rule.of(bind_input_sizes), Rule.of(bind_subgraph_sizes)


class Specialize(Pass):
    """Binds symbolic sizes to numbers, which the device passes need."""

    name = "specialize"
    rules = (BIND, BIND_SUBGRAPH)
    required = True

    def run(self, editor: Editor, context: Context) -> None:
        graph = editor.freeze()
        binding = bind_sizes(graph, context.options.input_shape)
        for node in graph.input_nodes:
            if node.attrs["name"] in binding.defaulted:
                editor.report(default_warning(node, binding))
        bind_input_sizes(editor, binding)
        bind_input_values(editor, context.options.input_values)
        editor.commit(BIND.name, BIND.source)
        _bind_subgraphs(editor)
        if binding.defaulted:
            _blame_defaults(editor, binding)


def _blame_defaults(editor: Editor, binding: SizeBinding) -> None:
    """The graph passed validation, so what fails now fails because of the sizes."""
    hint = f"The default sizes of {', '.join(binding.defaulted)} do not suit this model. Give the real ones."
    for found in editor.log.diagnostics.values():
        found[:] = [replace(each, hint=hint) if each.is_error else each for each in found]


def default_warning(node: Node, binding: SizeBinding) -> Diagnostic:
    name = node.attrs["name"]
    shape, sizes = format_shape(binding.defaulted[name]), binding.shapes[name]
    return Diagnostic(
        Code.DEFAULT_SIZE,
        f"no size was given for {name} ({shape}), so it is taken to be {format_shape(sizes)}",
        node.name,
        node.id,
        expected=shape,
        actual=format_shape(sizes),
        hint=f'Set it with --input-shape "{name}:{",".join(map(str, sizes))}", or with --inputs.',
        severity=Severity.WARNING,
    )
