"""The two versions of a guilty region, as graphs of their own.

Triage has already found where two graphs part ways and where they should meet again. A smaller cut would make
a difference of its own, as by comparing a Conv with the Conv that has since absorbed a BatchNorm.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

import numpy as np

from compiler_core.execute.step_interpreters import restored
from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Array, Graph, Node, Ref, TensorDesc, Weight
from compiler_core.ir.names import Names

from ..localise.recorded import RecordedTerm
from ..regions.terms import Check, Term, TermOutput, upstream
from ..regions.values import Read
from .cuts import ReductionCase

HEAVY = 1 << 20  # bytes


def pair_case(check: Check, read: Read) -> ReductionCase | None:
    """None if a tensor at the cut has no value that a file can hold."""
    check, record = _without_side_jobs(check), check.claims[0].new
    sides = (True,) if isinstance(record.term, RecordedTerm) else (True, False)
    leaves = dict.fromkeys(leaf for old in sides for leaf in check.leaves(old))
    result = check.claims[0].old.name
    names = Names(x for term in (*check.old, *check.new) for x in term.node.tensor_names)
    result = result if check.old else names.take(f"{result}_after")
    fed = {x: names.take(x.name) for x in leaves if not x.term.is_fixed}
    if not all(isinstance(read(x), np.ndarray) for x in leaves if not x.is_constant):
        return None
    graphs = tuple(_graph_of(check, old, fed, read, result) for old in sides)
    inputs = {name: _as_read(check, True, x, read) for x, name in fed.items()}
    return ReductionCase(graphs, inputs, {} if graphs[1:] else {result: _as_recorded(read(record))})


def _without_side_jobs(check: Check) -> Check:
    """A fused embedding also sums the mask for each attention, whose case should not hold the vocabulary."""
    ends = [check.claims[0].new]
    read = {*ends, *(tensor for term in check.new for tensor in term.reads)}

    def is_side_job(term: Term) -> bool:
        weights = sum(x.term.node.weight.desc.nbytes for x in term.reads if x.is_constant)
        return TermOutput(term, 0) not in read and term is not ends[0].term and weights > HEAVY

    needed = {term for term in check.new if not is_side_job(term)}
    return check if len(needed) == len(check.new) else replace(check, new=upstream(ends, needed))


def _as_recorded(record: Array) -> Array:
    """In float16 if that loses nothing, as infinities alone would not tell what the runtime computes in."""
    with np.errstate(all="ignore"):
        half = record.astype(np.float16) if record.dtype.kind == "f" else record
    return half if record.dtype.kind == "f" and np.array_equal(half, record, equal_nan=True) else record


def _graph_of(check: Check, old: bool, fed: Mapping[TermOutput, str], read: Read, result: str) -> Graph:
    terms, ends = check.side(old)
    ids = count(1 + max((x.id for term in terms for x in _with_inner(term.node)), default=0))
    nodes, refs = list[Node](), dict[TermOutput, Ref]()
    for leaf in dict.fromkeys([*fed, *check.leaves(old)]):
        refs[leaf] = Ref(id := next(ids))
        if leaf in fed:
            desc = replace(TensorDesc.of(_as_read(check, old, leaf, read)), value=None)
            nodes.append(Node(id, fed[leaf], INPUT, (), {"name": fed[leaf], "desc": desc}, (fed[leaf],)))
        else:
            weight = (
                leaf.term.node.weight if leaf.is_constant else Weight.of(_as_read(check, old, leaf, read))
            )
            nodes.append(Node(id, leaf.name, CONSTANT, (), {"value": weight}, (leaf.name,)))
    for term in terms:
        inputs = tuple(each and refs[each] for each in term.inputs)
        nodes.append(replace(term.node, inputs=inputs, after=(), declared=()))
        refs |= {tensor: ref for ref, tensor in term.tensors.items()}
    nodes.append(Node(next(ids), result, OUTPUT, (refs[ends[0]],), {"name": result}))
    return Graph(
        "reduced", {node.id: node for node in nodes}, tuple(refs[x].node for x in fed), (nodes[-1].id,)
    )


def _as_read(check: Check, old: bool, leaf: TermOutput, read: Read) -> Array:
    """In the type in which this version reads it."""
    pairs = (pair for term in check.side(old)[0] for pair in zip(term.inputs, term.descs, strict=True))
    wanted = next((desc for tensor, desc in pairs if tensor == leaf), None)
    return np.asarray(restored(read(leaf), leaf.desc, wanted))


def _with_inner(node: Node) -> list[Node]:
    return [node, *(each for body in node.bodies.values() for each in body.walk())]
