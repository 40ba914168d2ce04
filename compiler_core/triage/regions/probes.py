"""Inputs for one region alone, where the model's own leave a part of it untried.

A rewrite may rely on what comes before it, as when it drops the Relu after a Sigmoid. So only a tensor that
could hold any value is exchanged, unless the real one is all NaN or empty and shows nothing at all.
"""

from collections.abc import Callable, Iterator
from enum import Enum

import numpy as np

from compiler_core.execute.distances import floats
from compiler_core.ir import INPUT, Array, DType, Node
from compiler_core.ir.dtypes import FLOATS
from compiler_core.metadef import Family, Registry, Trait, Value

from .terms import Check, TermOutput
from .values import Read

LARGE = 8  # times a standard normal; any more, and scores would outgrow the masks of attention
DEPTH = 8  # how many nodes are searched for what bounds a tensor
_UNBOUNDED = (Family.MATRIX, Family.CONVOLUTION, Family.NORMALIZATION)
_HANDING_ON = ("Add", "Sub", "Sum", "Mul", "Div", "Neg", "Cast", "ReduceMean", "ReduceSum")

Probe = tuple[str, dict[TermOutput, Value]]  # what kind of values they are, and those that are exchanged


class Reach(Enum):
    ANY = "any value"
    POSITIVE = "any value from 0 on"


def is_idle(value: Value, tensor: TermOutput) -> bool:
    """Whether it is all NaN, or empty by chance."""
    if not isinstance(value, np.ndarray) or not tensor.term.node.is_operator:
        return False
    if not value.size:
        return _is_empty_by_chance(tensor)
    return bool(value.flat[0] != value.flat[0] and np.isnan(floats(value)).all())


def _is_empty_by_chance(tensor: TermOutput) -> bool:
    """Whether the size depends on values. One that the user has given as 0 is meant."""
    shape = tensor.desc.shape or () if tensor.desc else ()
    return 0 not in shape and any(not isinstance(size, int) and size.is_anonymous for size in shape)


def probes_for(check: Check, read: Read, registry: Registry, draws: int = 0) -> Iterator[Probe]:
    """With `draws`, so many sets of ordinary random values follow."""
    old, new = ({x for x in check.leaves(side) if not x.term.is_fixed} for side in (True, False))
    values = {x: read(x) for x in check.leaves(old=True) + check.leaves(old=False) if x in old | new}
    for flag in (x for x in values if _is_condition(x, check)):
        yield "with the other condition", {flag: np.asarray(~values[flag])}
    if old != new:  # what only one of them reads may follow from what both do
        return
    reaches = {x: Reach.ANY if is_idle(value, x) else _reach(x, registry) for x, value in values.items()}
    free = [x for x, reach in reaches.items() if reach and x.desc and _is_plain_float(x, values[x])]
    random = np.random.default_rng(0)

    def drawn(change: Callable[[Array], Array]) -> dict[TermOutput, Value]:
        made = {
            x: change(np.asarray(random.standard_normal([n or 3 for n in values[x].shape]))) for x in free
        }
        made = {x: np.abs(made[x]) if reaches[x] is Reach.POSITIVE else made[x] for x in free}
        return {x: np.asarray(made[x]).astype(values[x].dtype) for x in free}

    if free:
        yield "large", drawn(lambda x: LARGE * x)
        yield "negative", drawn(lambda x: -np.abs(x))
        if not any(_has_scores(term.node, registry) for term in (*check.old, *check.new)):
            yield "very large", drawn(lambda x: x * 10 ** random.uniform(1, 3, x.shape))
        yield from (("random", drawn(lambda x: x)) for _ in range(draws))


def _is_plain_float(tensor: TermOutput, value: Value) -> bool:
    desc = tensor.desc
    return bool(desc and desc.dtype in FLOATS and desc.format.is_plain and isinstance(value, np.ndarray))


def _is_condition(tensor: TermOutput, check: Check) -> bool:
    desc, terms = tensor.desc, (*check.old, *check.new)
    is_flag = desc is not None and desc.dtype is DType.BOOL and desc.value is None and not desc.container
    return is_flag and any(x.node.op in ("If", "Where") and x.inputs[0] == tensor for x in terms)


def _has_scores(node: Node, registry: Registry) -> bool:
    return "Softmax" in node.op or "Attention" in node.op or bool(node.bodies)


def _reach(tensor: TermOutput, registry: Registry, depth: int = DEPTH) -> Reach | None:
    """None if the tensor may be bounded."""
    term, node = tensor.term, tensor.term.node
    if term.is_fixed or not depth or tensor.desc is None or tensor.desc.value is not None:
        return None
    if node.op == INPUT:
        return Reach.ANY if tensor.desc.dtype in FLOATS else None
    metadef = registry.find(node.op, node.opset)
    if metadef is None or tensor.output:
        return None
    if metadef.op.family in _UNBOUNDED:
        return None if "activation" in node.attrs or _has_scores(node, registry) else Reach.ANY
    variables = [each for each in term.reads if not each.term.is_fixed]
    moves = metadef.op.traits & (Trait.VIEW | Trait.MOVES_DATA) or metadef.op.family is Family.POOLING
    if not (moves or node.op in (*_HANDING_ON, "Relu")) or (node.op in ("Mul", "Div") and variables[1:]):
        return None
    reaches = [_reach(each, registry, depth - 1) for each in (variables[:1] if moves else variables)]
    if node.op == "Relu":
        return Reach.POSITIVE if reaches[0] else None
    return reaches[0] if moves else Reach.ANY if Reach.ANY in reaches else None
