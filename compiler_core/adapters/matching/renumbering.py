"""Gives a graph's nodes the ids and names of their matches in the graph before it.

A node that goes on keeps its id and its name, so a rename is no change. One that has not changed at all is
the very same object, as it is between two of our own passes.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref, Weight
from compiler_core.ir.graph import in_order, input_descs
from compiler_core.ir.names import Names
from compiler_core.metadef import Diagnostic, Registry, Tier
from compiler_core.metadef.validation import same_outputs, validate_node
from compiler_core.support.errors import CancelToken

from .node_matching import match_nodes, plain_attributes

_NOTHING = Graph("", {}, (), ())


class Renumberer:
    """Renumbers each step of one model. No id or node name is ever given out twice."""

    def __init__(self, first: Graph, registry: Registry, cancel: CancelToken, is_described: bool) -> None:
        self.registry, self.cancel = registry, cancel
        self.is_described = is_described  # the graphs come with their descriptors, so none is inferred
        self.is_traced = False  # the origins in the present step are complete, so none is handed on
        self.next_id = 1 + max((node.id for node in first.walk()), default=0)
        self.names = Names()
        for node in first.walk():
            self.names.take(node.name)

    def renumber(
        self, old: Graph, new: Graph, is_traced: bool = False
    ) -> tuple[Graph, list[Diagnostic], dict[Ref, str]]:
        """`new` restated, what is wrong with the nodes that have changed, and its tensors' own names."""
        self.is_traced = is_traced
        restater = _Restater(self, old, new, is_top=True)
        return restater.run(), restater.diagnostics, file_names(new, restater.ids)

    def name_for(self, node: Node, before: Node | None = None) -> str:
        """A dump's diagnostics use its own names, so those stay."""
        if self.is_described:
            return node.name
        goes_on = before is not None and (before.op == node.op or before.name == node.name)
        return before.name if before and goes_on else self.names.take(node.name)

    def new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1


def file_names(graph: Graph, ids: Mapping[int, int] | None = None) -> dict[Ref, str]:
    """The names of its inputs, outputs and computed tensors, by the ids that its nodes have been given."""
    return {
        Ref(node.id if ids is None else ids[node.id], index): name
        for node in graph
        if node.op != CONSTANT and (ids is None or node.id in ids)
        for index, name in enumerate(node.tensor_names if node.is_operator else [node.attrs["name"]])
        if name
    }


def has_own_origins(node: Node) -> bool:
    """Whether the file said where the node comes from, or that its compiler inserted it."""
    return node.origins != (node.name,) if node.origins else bool(node.note)


def _uninferred(node: Node) -> Node:
    """Inference would take a new dtype for our own lowering, if it could see the old one."""
    bodies = {
        name: replace(body, nodes={each.id: _uninferred(each) for each in body})
        for name, body in node.bodies.items()
    }
    return replace(node, attrs={**node.attrs, **bodies}, outputs=None)


def _with_known_format(node: Node, before: Node, registry: Registry) -> Node:
    """ONNX Runtime's ops do not say that an image stays NCHW, so their readers would seem changed."""
    was, now = (each.outputs[0] if each.outputs else None for each in (before, node))
    if not was or not now or registry.of(node).tier is not Tier.FALLBACK or ".nchwc." in node.op:
        return node
    desc = replace(now, format=was.format)
    return replace(node, outputs=(desc, *(node.outputs or ())[1:])) if desc == was else node


class _Restater:
    def __init__(self, renumberer: Renumberer, old: Graph, new: Graph, is_top: bool) -> None:
        self.renumberer, self.old, self.new, self.is_top = renumberer, old, new, is_top
        self.registry = renumberer.registry
        self.infers = is_top and not renumberer.is_described  # a nested graph is inferred with its owner
        self.pairs = match_nodes(old, new, self.registry, renumberer.is_traced)
        self.diagnostics: list[Diagnostic] = []
        self.nodes: dict[int, Node] = {}
        self.ids: dict[int, int] = {}  # for each id in `new`
        self.constants = {node.weight: node for node in reversed(list(old)) if node.op == CONSTANT}
        self.kept_tensors = {name: id for id in self.pairs.values() for name in old[id].tensor_names}

    def run(self) -> Graph:
        if self.is_top:  # a tool may drop an input that nothing reads; the caller still gives it
            self.nodes = {node.id: node for node in self.old.input_nodes}
        for node in self.new:
            self.renumberer.cancel.check()
            if not self._weight_of(node):
                self.ids[node.id] = self._store(self._restated(node))
            elif not self.new.users[node.id]:
                self._constant(node, None)
        inputs = [self.ids[id] for id in self.new.inputs if id in self.ids]
        outputs = [self.ids[id] for id in self.new.outputs]
        if self.is_top:
            inputs = list(dict.fromkeys([*self.old.inputs, *inputs]))
            outputs = list(dict.fromkeys([*filter(self.nodes.__contains__, self.old.outputs), *outputs]))
        name = self.old.name or self.new.name
        graph = Graph(name, in_order(self.nodes), tuple(inputs), tuple(outputs), self.old.metadata)
        return self.old if graph == self.old else graph

    def _weight_of(self, node: Node) -> Weight | None:
        """A constant's, or that of a new input with a default, as old files list every weight as an input."""
        if node.op == INPUT and node.id not in self.pairs:
            return node.attrs.get("default")
        return node.weight if node.op == CONSTANT else None

    def _store(self, node: Node) -> int:
        before = self.old.nodes.get(node.id)
        is_unchanged = before is not None and replace(node, declared=before.declared) == before
        if (
            before
            and is_unchanged
            and same_outputs(input_descs(node, self.nodes), self.old.input_descs(before))
        ):
            node = before
        elif self.infers:
            node, found = validate_node(_uninferred(node), input_descs(node, self.nodes), self.registry)
            node = _with_known_format(node, before, self.registry) if before else node
            self.diagnostics += found
        self.nodes[node.id] = node
        return node.id

    def _constant(self, node: Node, was: Ref | None) -> int:
        """The constant that the reader had before if its value is the same, or else any with that value."""
        weight = self._weight_of(node)
        assert weight is not None
        if was and self.old[was.node].op == CONSTANT and self.old[was.node].weight is weight:
            return self._store(self.old[was.node])
        if weight not in self.constants:
            name = self.renumberer.name_for(node)
            fresh = replace(node, id=self.renumberer.new_id(), name=name, op=CONSTANT, tensor_names=(name,))
            id = self._store(replace(fresh, attrs={"value": weight}, inputs=(), after=()))
            self.constants[weight] = self.nodes[id]
        self.nodes[self.constants[weight].id] = self.constants[weight]
        return self.constants[weight].id

    def _input(self, ref: Ref, was: Ref | None) -> Ref:
        if ref.node in self.ids:
            return Ref(self.ids[ref.node], ref.output)
        return Ref(self._constant(self.new[ref.node], was))

    def _restated(self, node: Node) -> Node:
        before = self.old[self.pairs[node.id]] if node.id in self.pairs else None
        slots = zip(
            node.inputs,
            itertools.chain(before.inputs if before else (), itertools.repeat(None)),
            strict=False,
        )
        bodies = {
            name: _Restater(
                self.renumberer, (before.bodies if before else {}).get(name, _NOTHING), body, False
            ).run()
            for name, body in node.bodies.items()
        }
        moved = replace(
            node,
            id=before.id if before else self.renumberer.new_id(),
            inputs=tuple(ref and self._input(ref, was) for ref, was in slots),
            after=tuple(self.ids[id] for id in node.after if id in self.ids),
            attrs={**node.attrs, **bodies},
        )
        if before and before.op == node.op:
            return self._continued(moved, before)
        name = self.renumberer.name_for(node, before)
        origins = node.origins if self._has_origins(node) else (name,)
        return replace(moved, name=name, origins=origins, tensor_names=self._tensor_names(moved))

    def _continued(self, node: Node, before: Node) -> Node:
        if node.op == INPUT:
            return self._continued_input(node, before)
        same_attributes = node.op == OUTPUT or (
            (node.opset, node.bodies) == (before.opset, before.bodies)
            and plain_attributes(node, self.registry) == plain_attributes(before, self.registry)
        )
        same_ports = list(map(bool, node.tensor_names)) == list(map(bool, before.tensor_names))
        is_same = same_attributes and same_ports and node.inputs == before.inputs
        return replace(
            node,
            name=self.renumberer.name_for(node, before),
            attrs=before.attrs if same_attributes else node.attrs,
            tensor_names=before.tensor_names if is_same else self._tensor_names(node),
            outputs=node.outputs if self.renumberer.is_described else before.outputs,
            origins=node.origins if self._has_origins(node) else before.origins,
            scope=before.scope,
            note=node.note or before.note,
        )

    def _has_origins(self, node: Node) -> bool:
        return self.renumberer.is_traced or has_own_origins(node)

    def _continued_input(self, node: Node, before: Node) -> Node:
        was, now = before.attrs.get("desc"), node.attrs.get("desc")
        if self.renumberer.is_described:
            return replace(before, attrs={**node.attrs, "name": before.attrs["name"]}, outputs=node.outputs)
        if not self.is_top or not was or not now:
            return before
        default = {name: x for name, x in node.attrs.items() if name == "default" and name in before.attrs}
        return before.with_attrs(
            desc=replace(now, format=was.format) if now.shape == was.shape else now, **default
        )

    def _tensor_names(self, node: Node) -> tuple[str, ...]:
        """Its own, unless another node has kept that name from an earlier step."""
        return tuple(
            name if not name or self.kept_tensors.get(name, node.id) == node.id else f"{name}_{node.id}"
            for name in node.tensor_names
        )
