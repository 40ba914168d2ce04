"""Whether a caller of the source could call another compiler's step in the same way."""

from collections.abc import Collection, Iterator

import numpy as np

from ..ir import DType, Node, Ref, Sym, TensorDesc, Weight
from ..ir.dims import shapes_conflict
from ..ir.dtypes import HALVES
from ..onnx.bound_sizes import bound_sizes
from ..trace import Step
from .findings import Origin, TriageFindings
from .regions.lowering import is_rounded_weight
from .report import Kind

ADVICE = "Callers of the source would have to change."
_EQUIVALENT = (HALVES | {DType.FLOAT32}, {DType.INT32, DType.INT64})  # as converters exchange them


def check_ends(first: Step, step: Step, origin: Origin, may_convert: bool, findings: TriageFindings) -> None:
    """Blames a lost output, or an input or output that cannot stand for the source's."""
    for node in (each for each in first.graph.output_nodes if each.id not in step.graph.nodes):
        makers, name = [first.graph[id] for id in node.predecessors], node.attrs["name"]
        findings.blame(
            origin, Kind.DESCRIPTOR_MISMATCH, f"the output {name} is gone", makers, name, None, ADVICE
        )
    for node, was, now in _ends(first, step):
        is_converted = may_convert and any({was.dtype, now.dtype} <= each for each in _EQUIVALENT)
        is_resized = not node.inputs and shapes_conflict(was.shape, now.shape)  # a run shows an output's
        if is_resized or not (was.dtype is now.dtype or is_converted):
            _blame(node, f"was {was}, and is now {now}", first, origin, findings)
        elif (old := node.attrs.get("default")) and not _is_kept(old, step.graph[node.id].attrs["default"]):
            readers = [first.graph[id] for id in first.graph.users[node.id]]
            message = f"the input {node.attrs['name']} has another default"
            findings.blame(origin, Kind.WRONG_REWRITE, message, readers, node.attrs["name"])


def _is_kept(old: Weight, new: Weight) -> bool:
    return is_rounded_weight(old, new) or np.array_equal(old.load(keep=False), new.load(keep=False))


def check_open_sizes(
    first: Step, step: Step, origin: Origin, bound: Collection[str], findings: TriageFindings
) -> None:
    """Blames an input that accepts fewer shapes than before, unless the user or the model means it."""
    meant = bound_sizes(step.graph)
    symbols: dict[Sym, Sym] = {}  # for each size that the step names, the source's
    for node, was, now in _ends(first, step):
        if node.inputs or node.attrs["name"] in bound or now.shape is None:
            continue
        if meant.get(name := node.attrs["name"]) == list(now.shape):
            findings.notes.append(f"the input {name} is bound to {now} on purpose, as the metadata says")
            continue
        pairs = [(a, b) for a, b in zip(was.shape or (), now.shape, strict=False) if isinstance(a, Sym)]
        named = [(a, b) for a, b in pairs if isinstance(b, Sym) and not (a.is_anonymous or b.is_anonymous)]
        is_tied = any(symbols.setdefault(b, a) != a for a, b in named)
        if was.shape is None or is_tied or any(isinstance(b, int) for _, b in pairs):
            advice = f"{ADVICE} If these sizes are meant, give them with --input-shape."
            _blame(
                node, f"accepts fewer shapes: it was {was}, and is now {now}", first, origin, findings, advice
            )


def pairing(first: Step, step: Step) -> list[str]:
    """Notes on the inputs and outputs that are not simply the source's."""
    names, notes = step.file_names or {}, []
    for node, was, now in _ends(first, step):
        name, own = node.attrs["name"], names.get(Ref(node.id))
        if own and (own != name or was.dtype is not now.dtype):
            dtypes = f" ({now.dtype}, converted from {was.dtype})" if was.dtype is not now.dtype else ""
            notes.append(f"{own}{dtypes} with {name}")
    ends = [*first.graph.inputs, *first.graph.outputs]
    places = {ref.node: place for place, ref in enumerate(names)}
    for side, ids in (("inputs", first.graph.inputs), ("outputs", first.graph.outputs)):
        order = [places[id] for id in ids if id in places]
        if order != sorted(order):
            notes.append(f"the {side}, which are in another order, by name or else by shape and neighbours")
    return [f"in {step.name}, triage paired {'; '.join(notes)}"] if notes and ends else []


def _ends(first: Step, step: Step) -> Iterator[tuple[Node, TensorDesc, TensorDesc]]:
    """The source's inputs and outputs, as each of the two steps describes them."""
    for node in (*first.graph.input_nodes, *first.graph.output_nodes):
        if node.id in step.graph.nodes:
            was, now = (
                each.graph.input_descs(each.graph[node.id])[0]
                if node.inputs
                else each.graph[node.id].attrs.get("desc")
                for each in (first, step)
            )
            if was and now:
                yield node, was, now


def _blame(
    node: Node, what: str, first: Step, origin: Origin, findings: TriageFindings, advice: str = ADVICE
) -> None:
    name, side = node.attrs["name"], "output" if node.inputs else "input"
    nodes = [first.graph[id] for id in node.predecessors] or [node]
    findings.blame(origin, Kind.DESCRIPTOR_MISMATCH, f"the {side} {name} {what}", nodes, name, None, advice)
