"""How the new version of a region differs from the old."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from compiler_core.execute.distances import distance
from compiler_core.execute.metrics import number_text
from compiler_core.ir import DType, Graph, Node, Weight
from compiler_core.metadef import Registry, Trait

from .lowering import is_float_cast, is_rounded_weight
from .terms import Check, Term, TermOutput

_SMOOTH = ("Scaler", "Normalizer", "LinearRegressor", "ArrayFeatureExtractor", "FeatureVectorizer")
FEW = 4  # more nodes or differences than this are counted


def what_changed(check: Check, registry: Registry) -> str:
    old, new = ([x for x in terms if x.node.is_operator] for terms in (check.old, check.new))
    was, now = ([x for x in terms if not is_float_cast(x)] for terms in (old, new))
    if was and [x.node.op for x in was] == [x.node.op for x in now]:
        found = [
            f"in {_called(a)}, {text}"
            for a, b in zip(was, now, strict=True)
            for text in _differences(a, b, {*check.old, *check.new}, registry)
        ]
        if found:
            return "; ".join(found[:FEW])
        if len(old) == len(new):
            return f"{_called(was[-1])} is as it was" if len(was) == 1 else f"{_listed(was)} are as they were"
    kept = {(x.node.id, x.node.op) for x in old} & {(x.node.id, x.node.op) for x in new}
    gone, made = ([x for x in terms if (x.node.id, x.node.op) not in kept] for terms in (old, new))
    if made and not gone and len(old) < 2:
        return f"{_named(made)} inserted"
    if gone and not made and (len(old) < 2 or not new) and not check.claims[0].new.is_constant:
        return f"{_named(gone)} removed"
    if not old:
        return f"{check.claims[0].new.name} is read in its place"
    return f"{_listed(old)} became {_listed(new) or 'a constant'}"


def odd_attributes(nodes: Iterable[Node], graph: Graph) -> Iterator[str]:
    """A fused node has nothing in the source to be compared with, but it may have siblings."""
    for node in (each for each in nodes if "." in each.op or each.op == "Attention"):
        others = [each for each in graph if each.op == node.op and each.id != node.id]
        for name, value in node.attrs.items() if len(others) > 1 else ():
            usual = others[0].attrs.get(name, value)
            if usual != value and all(each.attrs.get(name) == usual for each in others):
                yield f"{name} {_shown(usual)} → {_shown(value)} beside the other {_op(node)} nodes"


def changed_lookups(check: Check, registry: Registry) -> list[Node]:
    """The old region's tables, trees and ops on text, if the new one has others.

    Their results jump at their own keys and thresholds, which random values all but never meet.
    """

    def lookups(terms: Sequence[Term]) -> list[Term]:
        return [term for term in terms if term.node.is_operator and _is_lookup(term, registry)]

    def summary(term: Term) -> object:
        values = [
            *term.node.attrs.items(),
            *((None, x.term.node.weight) for x in term.reads if x.is_constant),
        ]
        known = {(name, repr(x.load().tolist() if isinstance(x, Weight) else x)) for name, x in values}
        return term.node.op, frozenset(known)

    old, new = lookups(check.old), lookups(check.new)
    return [] if {*map(summary, old)} == {*map(summary, new)} else [term.node for term in old or new]


def _is_lookup(term: Term, registry: Registry) -> bool:
    reads_text = any(desc and desc.dtype is DType.STRING for desc in term.descs)
    only_moves = registry.traits(term.node) & (Trait.VIEW | Trait.MOVES_DATA | Trait.READS_SHAPE)
    is_table = term.node.op.startswith("ai.onnx.ml.") and not term.node.op.endswith(_SMOOTH)
    return is_table or (reads_text and not only_moves and term.node.op != "Identity" and not term.node.bodies)


def _differences(old: Term, new: Term, inside: set[Term], registry: Registry) -> Iterator[str]:
    a, b = _attributes(old.node, registry), _attributes(new.node, registry)
    for name in (name for name in {**a, **b} if a.get(name) != b.get(name)):
        is_data = isinstance(a.get(name), Graph | Weight)
        yield f"its {name} differs" if is_data else f"{name} {_shown(a.get(name))} → {_shown(b.get(name))}"
    if None not in (old.node.opset, new.node.opset) and old.node.opset != new.node.opset:
        yield f"the opset {old.node.opset} → {new.node.opset}"
    if len(old.reads) != len(new.reads):
        yield f"{len(old.reads)} inputs became {len(new.reads)}"
    elif old.reads != new.reads and set(old.reads) == set(new.reads):
        yield "the inputs are in another order"
    else:
        pairs = [(x, y) for x, y in zip(old.reads, new.reads, strict=True) if x != y]
        yield from filter(None, (_other_input(x, y) for x, y in pairs if inside.isdisjoint(_operators(x, y))))


def _operators(*tensors: TermOutput) -> list[Term]:
    return [each.term for each in tensors if each.term.node.is_operator]


def _other_input(was: TermOutput, now: TermOutput) -> str:
    if not (was.is_constant and now.is_constant):
        return f"{now.name} is read in place of {was.name}"
    old, new = was.term.node.weight, now.term.node.weight
    if is_rounded_weight(old, new):
        return ""
    if old.desc.dtype.is_float != new.desc.dtype.is_float:
        return f"{was.name} was {old.desc}, and {now.name} is {new.desc}"
    if max(old.desc.elements, new.desc.elements) <= 2 * FEW:
        return f"{was.name} {_shown(old.load().tolist())} → {_shown(new.load().tolist())}"
    if old.desc.shape != new.desc.shape:
        return f"the weight {was.name} was {old.desc}, and is {new.desc}"
    a, b = old.load(keep=False), new.load(keep=False)
    count = np.count_nonzero(a != b)
    where = f" (in {count:,} of {a.size:,} elements)" if count < a.size / 2 else ""
    return f"the weight {was.name} differs by {distance(b, a):.2g}{where}"


def _attributes(node: Node, registry: Registry) -> dict[str, object]:
    metadef = registry.find(node.op, node.opset)
    return {**(metadef.defaults if metadef else {}), **node.attrs}


def _shown(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}" if 0.01 <= abs(value) < 1000 else number_text(value)
    return "none" if value is None else str(value)


def _op(node: Node) -> str:
    return str(node.attrs["function"] if node.op == "Call" else node.op).rpartition(".")[2]


def _called(term: Term) -> str:
    return f"{_op(term.node)} {term.node.name}"


def _named(terms: Sequence[Term]) -> str:
    names = ", ".join(map(_called, terms)) if len(terms) <= FEW else _listed(terms)
    return f"{names} {'was' if len(terms) == 1 else 'were'}"


def _listed(terms: Sequence[Term]) -> str:
    ops = [_op(term.node) for term in terms]
    return ", ".join(ops) if len(ops) <= FEW else f"{len(ops)} nodes from {ops[0]} to {ops[-1]}"
