"""Puts nodes into other dtypes or formats, and converts tensors at the border of what changed.

Precision and layout share this. Nodes that change and touch each other make a region, which changes in
one rewrite: no part of it would be valid alone.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ..context import Context
from ..ir import CONSTANT, INPUT, OUTPUT, DType, Format, Graph, Node, Placement, Ref, TensorDesc
from ..ir.devices import output_device
from ..rewrite.editor import WIDE, Editor
from ..target import VIEW, Inputs, KernelChoice
from .variants import NodeVariant, placed, runs_kernel
from .views import bytes_agree

COST = " Cost: "


class Storage(NamedTuple):
    """How a tensor is stored."""

    dtype: DType
    format: Format
    groups: int

    @staticmethod
    def of(desc: TensorDesc) -> "Storage":
        return Storage(desc.dtype, Format.ND if desc.format.is_plain else desc.format, desc.groups)

    def applied_to(self, desc: TensorDesc) -> TensorDesc:
        return desc.lower(self.dtype, self.format, self.groups)


def editors(editor: Editor) -> Iterator[Editor]:
    """An editor for each nested graph, innermost first, and then this one."""
    for id, body in editor.bodies():
        with editor.inside(id, body) as inner:
            yield from editors(inner)
    yield editor


def regions(changed: Mapping[int, NodeVariant], graph: Iterable[Node] = ()) -> list[dict[int, NodeVariant]]:
    """All that feeds one wide node of the graph is one region too, so that the node changes once."""
    edges = [(id, other) for id, variant in changed.items() for other in variant.node.predecessors]
    for node in (node for node in graph if len(node.inputs) > WIDE):
        edges += pairwise(filter(changed.__contains__, node.predecessors))
    neighbours: dict[int, list[int]] = defaultdict(list)
    for id, other in edges:
        if other in changed:
            neighbours[id].append(other)
            neighbours[other].append(id)
    found: dict[int, dict[int, NodeVariant]] = defaultdict(dict)
    first: dict[int, int] = {}
    for start, variant in changed.items():
        waiting = [start]
        while waiting:
            if (id := waiting.pop()) not in first:
                first[id] = start
                waiting += neighbours[id]
        found[first[start]][start] = variant
    return list(found.values())


def conversion(have: TensorDesc, want: TensorDesc) -> Node:
    """The Cast or TransData between two descriptors, not yet in any graph."""
    node = Node(-1, "conversion", "Cast", (Ref(-1),), {"to": want.dtype.code}, ("converted",), (want,))
    if have.dtype is not want.dtype:
        return node
    groups = {"groups": want.groups} if want.groups > 1 else {}
    return replace(node, op="TransData", attrs={"format": Storage.of(want).format.value, **groups})


def place_conversion(have: TensorDesc, want: TensorDesc, context: Context) -> Placement | None:
    """How the device would convert a tensor; None if it cannot."""
    if bytes_agree(have, want):
        return Placement(VIEW, reason="both formats put its bytes in the same order")
    kernel = context.target.kernel_for(conversion(have, want), [have])
    return placed(kernel) if isinstance(kernel, KernelChoice) else None


def with_cost(note: str, placement: Placement | None) -> str:
    """A conversion's note, ending in what it costs where it now runs."""
    why = note.partition(COST)[0]
    if not why or placement is None:
        return why
    return (
        why
        + COST
        + (f"{placement.time_us:.1f} µs." if placement.time_us else f"none, as {placement.reason}.")
    )


class Converter:
    """Installs regions in one graph. Each conversion is made once, and shared by all who want it."""

    def __init__(
        self,
        editor: Editor,
        context: Context,
        because: Callable[[Node], str] = lambda node: "",
        place: Callable[[Ref, TensorDesc, TensorDesc], Placement | None] | None = None,
    ) -> None:
        """`because` says why a node stayed as it was. Without `place`, conversions are left unplaced."""
        self.editor, self.context = editor, context
        self._because, self._place = because, place
        self._made: dict[tuple[Ref, Storage], Ref] = {}

    def install(self, region: Mapping[int, NodeVariant]) -> None:
        editor = self.editor
        outside = [user for id in region for user in editor.users(id) if user.id not in region]
        wanted: dict[int, Inputs] = {id: variant.inputs for id, variant in region.items()}
        wanted |= {user.id: editor.input_descs(user) for user in {user.id: user for user in outside}.values()}
        for id, variant in region.items():
            editor.put(replace(variant.node, inputs=editor[id].inputs))
        self._lower_weights_in_place(wanted)
        for id, descs in wanted.items():
            node = editor[id]
            inputs = [
                ref and desc and self._as(ref, desc, node)
                for ref, desc in zip(node.inputs, descs, strict=True)
            ]
            editor.update(id, inputs=tuple(inputs))

    def revert(self, region: Collection[int], original: Graph) -> None:
        """Undoes `install` for these nodes. `original` is the graph as it was before any region."""
        editor = self.editor
        outside = (user for id in region for user in original.users[id] if user not in region)
        wanted = {id: editor.input_descs(editor[id]) for id in outside}
        for id in region:
            editor.put(replace(original[id], inputs=editor[id].inputs))
        for node in map(original.__getitem__, region):
            inputs = (ref and self._as_before(ref, node, region, original) for ref in node.inputs)
            editor.update(node.id, inputs=tuple(inputs))
        for id, descs in wanted.items():
            ports = zip(original[id].inputs, editor[id].inputs, descs, strict=True)
            inputs = (
                self._as(old, desc, editor[id]) if old and desc and old.node in region else now
                for old, now, desc in ports
            )
            editor.update(id, inputs=tuple(inputs))

    def _as_before(self, ref: Ref, reader: Node, region: Collection[int], original: Graph) -> Ref:
        """A weight comes from the original, as no conversion brings back the digits that it has lost."""
        editor, source = self.editor, original[ref.node]
        if source.op != CONSTANT:
            return self._as(ref, original.desc(ref), reader)
        if source.id in editor.nodes:
            is_only_here = all(user.id in region for user in editor.users(source.id))
            if is_only_here or editor.desc(ref) == source.desc():
                editor.put(source)
                return ref
        if (key := (ref, Storage.of(source.desc()))) not in self._made:
            name = f"{source.name}/{source.desc().dtype}"
            self._made[key] = Ref(editor.add_constant(source.weight, near=source, name=name).id)
        return self._made[key]

    def _lower_weights_in_place(self, wanted: Mapping[int, Inputs]) -> None:
        """A weight keeps its node, and its name, if all its users want the same of it."""
        editor = self.editor
        wishes: dict[int, dict[int, set[Storage]]] = defaultdict(lambda: defaultdict(set))
        for id, descs in wanted.items():
            for ref, desc in zip(editor[id].inputs, descs, strict=True):
                if ref and desc and editor[ref.node].op == CONSTANT:
                    wishes[ref.node][id].add(Storage.of(desc))
        for id, by_user in wishes.items():
            storage, *others = set().union(*by_user.values())
            node = editor[id]
            if not others and storage != Storage.of(node.desc()) and len(by_user) == len(editor.users(id)):
                weight = node.weight.lowered(storage.applied_to(node.desc()))
                editor.put(replace(node.with_attrs(value=weight), outputs=(weight.desc,)))

    def _as(self, ref: Ref, want: TensorDesc, reader: Node) -> Ref:
        have, storage = self.editor.desc(ref), Storage.of(want)
        if Storage.of(have) == storage:
            return ref
        if (ref, storage) not in self._made:
            self._made[ref, storage] = Ref(self._convert(ref, have, storage.applied_to(have), reader).id)
        return self._made[ref, storage]

    def _convert(self, ref: Ref, have: TensorDesc, want: TensorDesc, reader: Node) -> Node:
        editor, producer = self.editor, self.editor[ref.node]
        if producer.op == CONSTANT:
            name = f"{producer.name}/{_difference(want, have)}"
            return editor.add_constant(producer.weight.lowered(want), near=producer, name=name)
        node = conversion(have, want)
        placement = self._place(ref, have, want) if self._place else None
        note = with_cost(
            self._why(producer, have, reader, want), placement or place_conversion(have, want, self.context)
        )
        if placement:
            placement = replace(
                placement, subgraph=_subgraph([producer, reader]), device=output_device(producer, ref.output)
            )
        near = producer if producer.is_operator else reader
        name = f"{producer.name}/{node.op}"
        return editor.add(
            node.op,
            [ref],
            node.attrs,
            near=near,
            name=name,
            outputs=node.outputs,
            device=output_device(producer, ref.output),
            placement=placement,
            note=note,
        )

    def _why(self, producer: Node, have: TensorDesc, reader: Node, want: TensorDesc) -> str:
        gives, reads = _difference(have, want), _difference(want, have)
        source = (
            f"the input {producer.attrs['name']} is" if producer.op == INPUT else f"{producer.name} gives"
        )
        sink = f"The output {reader.attrs['name']} must be" if reader.op == OUTPUT else f"{reader.name} reads"
        reasons = [f" {node.name} {why}." for node in (producer, reader) if (why := self._because(node))]
        return f"{sink} {reads}, but {source} {gives}.{''.join(reasons)}"


def _difference(desc: TensorDesc, other: TensorDesc) -> str:
    return str(desc.dtype if desc.dtype is not other.dtype else desc.format)


def _subgraph(nodes: Sequence[Node]) -> int | None:
    return next((node.placement.subgraph for node in nodes if node.placement and runs_kernel(node)), None)
