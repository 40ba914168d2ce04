"""`call`: any finished graph can be a subgraph of another, where it is compiled once for all its calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from compiler_core import ir
from compiler_core.builder.errors import BuildError
from compiler_core.builder.freezing import freeze
from compiler_core.builder.graph import Graph, current
from compiler_core.builder.prefixes import declare
from compiler_core.builder.staging import stage_node, tensor
from compiler_core.builder.value import Value
from compiler_core.ir import CONSTANT, INPUT, Dim, Node, Ref, Sym, TensorDesc
from compiler_core.ir.devices import devices_of
from compiler_core.ir.dims import Quotient
from compiler_core.ir.external_weights import prefixed
from compiler_core.ir.graph import in_order
from compiler_core.ir.handles import BUFFER, CALL_SUBGRAPH, SUBGRAPH, is_buffer
from compiler_core.metadef import Trait


class Use(NamedTuple):
    """Calls that agree on all this share one body."""

    subgraph: Graph
    takes: tuple[TensorDesc, ...]
    device: int | None  # where a subgraph that was built for one device runs; None for one that spans several
    side_stream: int = 0


def call(graph: Graph, *args: Value, prefix: str = "") -> list[Value]:
    """The results of another graph for these arguments. `prefix` goes before its weights' names.

    The subgraph is compiled once for all the calls that give it the same types.
    """
    if not isinstance(graph, Graph):
        raise BuildError(f"call needs a graph, such as one from add_subgraph, not {graph!r}")
    if not isinstance(prefix, str):
        raise BuildError(f"a prefix is a string, not {prefix!r}")
    if graph._outputs is None or graph._parent:
        raise BuildError(f"the graph {graph.name} cannot be called until it has ended with output()")
    caller = current(*args)
    root = caller._lineage()[-1]
    takes = tuple(replace(tensor(each, "call").desc, value=None) for each in args)
    use = Use(graph, takes, _device_for(graph, args), caller._shared.region.side_stream)
    handle = _defined(root, use)
    for weight in graph._shared.externals.values():
        declare(caller._shared.externals, prefixed(weight, prefix))
    subgraph = root._nodes[handle.ref.node]
    devices = [each.device if use.device is None else use.device for each in graph._results]
    attrs = {
        "subgraph": subgraph.name,
        "prefix": prefix,
        "effects": subgraph.attrs.get("effects"),
        "result_devices": devices if use.device is None and devices else None,
        "devices": sorted(_devices(graph)) if use.device is None else None,
    }
    return stage_node(
        CALL_SUBGRAPH, [handle, *args], attrs, len(devices), device=subgraph.device, result_devices=devices
    )


def _device_for(graph: Graph, args: Sequence[Value]) -> int | None:
    """A subgraph on one device follows its arguments. One on several needs each where it was declared."""
    if len(args) != len(graph.inputs):
        raise BuildError(f"{graph.name} takes {len(graph.inputs)} inputs but is given {len(args)}")
    own, given = _devices(graph), {each.device for each in args}
    if len(own) <= 1 and len(given) <= 1:
        return min(given or own or {0})
    for index, (value, declared) in enumerate(zip(args, graph.inputs, strict=True)):
        if value.device != declared.device:
            where = f"on device {declared.device}, not {value.device}"
            raise BuildError(f"input {index} of {graph.name} must be {where}; move it with ops.transfer_to")
    return None


def _devices(graph: Graph) -> set[int]:
    nodes = [node for node in freeze(graph).walk() if node.op != CONSTANT]
    return {device for node in nodes for device in devices_of(node)}


def _defined(root: Graph, use: Use) -> Value:
    """The handle of the Subgraph node for this use. They all stand in the outermost graph."""
    known: dict[Use, Value] = root._shared.subgraphs
    if use in known:
        return known[use]
    sizes, mark = _sizes(use), next(root._shared.ids)
    inner = {
        handle.ref.node: _defined(root, _seen_from(use, each, sizes, mark))
        for each, handle in use.subgraph._shared.subgraphs.items()
    }
    name = root._shared.names.take(use.subgraph.name or "subgraph")
    first = next((root._nodes[v.ref.node].name for k, v in known.items() if k.subgraph is use.subgraph), name)
    body = _Copier(root, use, name, first, inner).body()
    traits = [root._shared.registry.traits(node, body.input_descs(node)) for node in body]
    attrs = {"body": body, "effects": any(each & (Trait.EFFECTS | Trait.RANDOM) for each in traits) or None}
    with root, root._region(scope=(), side_stream=0):
        [handle] = stage_node(SUBGRAPH, [], attrs, captures=list(inner.values()), device=use.device or 0)
    node = root._nodes[handle.ref.node]
    root._nodes[node.id] = replace(node, name=name, tensor_names=(name,), origins=(name,))
    known[use] = handle
    return handle


def _sizes(use: Use) -> dict[str, Dim]:
    """What the named sizes of the subgraph's inputs are in this use. Arguments that do not fit are raised."""
    pairs = list(zip((each.desc for each in use.subgraph.inputs), use.takes, strict=True))
    sizes: dict[str, Dim] = {}
    for declared, given in pairs:
        for size, actual in zip(declared.dims, given.shape or (), strict=False):
            if isinstance(size, Sym) and repr(size).isidentifier():
                sizes.setdefault(repr(size), actual)
    for index, (declared, given) in enumerate(pairs):
        if (wanted := _resized(declared, sizes)) != given:
            kind = "a buffer" if is_buffer(wanted) else "a tensor"
            raise BuildError(f"input {index} of {use.subgraph.name} must be {kind}, {wanted}, not {given}")
    return sizes


def _resized(
    desc: TensorDesc, sizes: Mapping[str, Dim], other: Callable[[str], Dim] = Sym.named
) -> TensorDesc:
    """With `sizes` in the place of their names. `other` says what becomes of any other symbol."""

    def symbol(name: str) -> Dim:
        if isinstance(name, Quotient):
            return size(name.size) // size(name.divisor)
        return sizes[name] if name in sizes else other(name)

    def size(old: Dim) -> Dim:
        if not isinstance(old, Sym):
            return old
        total: Dim = sum(prod(map(symbol, names), start=factor) for names, factor in old.terms)
        return total

    return replace(desc, shape=desc.shape and tuple(map(size, desc.shape)))


def _seen_from(outer: Use, inner: Use, sizes: Mapping[str, Dim], mark: int) -> Use:
    """A call inside a subgraph, as it is in one use of that subgraph.

    A size such as `min(2,n)` may differ from use to use. It gets the use's `mark`, so they share no body.
    """
    device = inner.device if outer.device is None else outer.device
    takes = tuple(_resized(each, sizes, lambda name: Sym.named(f"?{mark}:{name}")) for each in inner.takes)
    return Use(inner.subgraph, takes, device, inner.side_stream or outer.side_stream)


class _Copier:
    """Copies a subgraph into the ids and names of the outermost graph. Those that it calls become inputs."""

    def __init__(self, root: Graph, use: Use, name: str, owner: str, inner: Mapping[int, Value]) -> None:
        self.root, self.use, self.name, self.owner, self.inner = root, use, name, owner, inner
        self.source = freeze(use.subgraph)
        self.ids = {node.id: next(root._shared.ids) for node in self.source.walk()}
        self.callees = {self.source[id].name: root._nodes[each.ref.node].name for id, each in inner.items()}

    def body(self) -> ir.Graph:
        nodes, inputs = dict(self.source.nodes), (*self.source.inputs, *self.inner)
        for id, desc in zip(inputs, (*self.use.takes, *(x.desc for x in self.inner.values())), strict=True):
            attrs = {"name": nodes[id].name, "desc": desc}
            nodes[id] = replace(nodes[id], op=INPUT, inputs=(), captures=0, attrs=attrs, origins=())
        return self._graph(
            ir.Graph(self.name, in_order(nodes, [*inputs, *nodes]), inputs, self.source.outputs)
        )

    def _graph(self, graph: ir.Graph) -> ir.Graph:
        nodes = {self.ids[node.id]: self._node(node) for node in graph}
        inputs, outputs = (tuple(self.ids[id] for id in ends) for ends in (graph.inputs, graph.outputs))
        return ir.Graph(graph.name, nodes, inputs, outputs)

    def _node(self, node: Node) -> Node:
        names, device = self.root._shared.names, node.device if self.use.device is None else self.use.device
        name = names.take(f"{self.name}/{node.name}")
        attrs = {**node.attrs, **{key: self._graph(body) for key, body in node.bodies.items()}}
        if node.op == CALL_SUBGRAPH:
            attrs["subgraph"] = self.callees[attrs["subgraph"]]
        elif node.op == BUFFER:  # one buffer for each prefix and device, whichever body a call runs
            attrs["name"] = f"{self.owner}/{attrs['name']}" + (f" on device {device}" if device else "")
        return replace(
            node,
            id=self.ids[node.id],
            name=name,
            inputs=tuple(ref and Ref(self.ids[ref.node], ref.output) for ref in node.inputs),
            attrs=attrs,
            tensor_names=tuple(
                names.take(f"{name}:{i}") if i else name for i in range(len(node.tensor_names))
            ),
            after=tuple(self.ids[id] for id in node.after),
            origins=(name,) if node.origins else (),
            scope=(self.name, *node.scope),
            device=device,
            side_stream=node.side_stream or (self.use.side_stream if node.origins else 0),
        )
