"""Other inputs for a few nodes, where the model's own leave a part of them untried.

A rewrite may rely on what comes before it, as when it drops the Relu after a Sigmoid. So the new values go in
further up, and the nodes in between run on them: at the model's inputs if those are near, and else at the
nearest product or norm, whose result may be anything. Only a tensor that is all NaN or empty, and so shows
nothing at all, is exchanged where it stands.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from compiler_core.execute.distances import floats
from compiler_core.execute.reference import WorkLimit
from compiler_core.execute.step_interpreters import restored
from compiler_core.ir import INPUT
from compiler_core.metadef import Family, Tier, Trait, Value
from compiler_core.support.errors import PasslensError

from .draws import Draws
from .terms import Term, TermOutput, upstream
from .values import Read, TriageContext, run_region

MOST_BEFORE = 24  # nodes between the new values and the region
CHEAP = 1 << 18  # elements of the weights among them
MOST_WORK = 20_000  # nodes and loop trips for a probe, as a loop may never end on other values
_UNBOUNDED = (Family.MATRIX, Family.CONVOLUTION, Family.NORMALIZATION)


class RegionProbe(NamedTuple):
    what: str  # its values are
    context: TriageContext
    read: Read
    size: float  # of the values, or infinity if they were chosen to be awkward


def is_idle(value: Value, tensor: TermOutput) -> bool:
    """Whether it is all NaN, or empty by chance. A size that the user has given as 0 is meant."""
    if not isinstance(value, np.ndarray) or not tensor.term.node.is_operator:
        return False
    if value.size:
        return bool(value.flat[0] != value.flat[0] and np.isnan(floats(value)).all())
    shape = tensor.desc.shape or () if tensor.desc else ()
    return 0 not in shape and any(not isinstance(size, int) and size.is_anonymous for size in shape)


@dataclass
class _Lead:
    """What lies before some tensors."""

    terms: dict[Term, None] = field(default_factory=dict)
    roots: list[TermOutput] = field(default_factory=list)  # they can take any value
    is_whole: bool = True  # it goes back to the model's inputs


def probes_for(
    terms: Sequence[Term],
    sides: Sequence[Collection[TermOutput]],
    read: Read,
    context: TriageContext,
    free: Collection[int] | None,
) -> Iterator[RegionProbe]:
    """For `terms`, whose versions read these `sides`. A user can set the inputs whose ids are `free`."""
    leaves = list(dict.fromkeys(x for side in sides for x in side if not x.term.is_fixed))
    lead = _lead(leaves, context, free, whole=True)
    weights = {x.term.node.weight for term in lead.terms for x in term.reads if x.is_constant}
    if not lead.is_whole or sum(each.desc.elements for each in weights) > CHEAP:
        lead = _lead(leaves, context, free, whole=False)
    # What only one version reads may follow from what both do, and must change along with it.
    one_sided = [x for x in leaves if not all(x in side for side in sides)]
    if lead.is_whole or _lead(one_sided, context, free, whole=False).is_whole:
        yield from _probes(lead, terms, leaves, read, context)
    if not one_sided and (idle := [x for x in leaves if is_idle(read(x), x)]):
        yield from _probes(_Lead(roots=idle), terms, leaves, read, context)


def _lead(
    tensors: Sequence[TermOutput], context: TriageContext, free: Collection[int] | None, whole: bool
) -> _Lead:
    lead, waiting = _Lead(), list(tensors)
    for tensor in waiting:  # the list grows while it is read
        term, node = tensor.term, tensor.term.node
        if term.is_fixed or term in lead.terms or tensor in lead.roots:
            continue
        metadef = context.registry.find(node.op, node.opset)
        is_pure = not context.registry.traits(node, term.descs) & (Trait.RANDOM | Trait.EFFECTS)
        is_unbounded = context.registry.family(node) in _UNBOUNDED and "activation" not in node.attrs
        if node.op == INPUT:
            lead.roots += [tensor] if free is None or node.id in free else []
        elif not whole and is_unbounded and not tensor.output:
            lead.roots.append(tensor)
            lead.is_whole = False
        elif (
            metadef
            and metadef.tier is Tier.NATIVE
            and is_pure
            and not node.bodies
            and len(lead.terms) < MOST_BEFORE
        ):
            lead.terms[term] = None
            waiting += term.reads
        else:
            lead.is_whole = False
    return lead


def _probes(
    lead: _Lead, terms: Sequence[Term], leaves: Sequence[TermOutput], read: Read, context: TriageContext
) -> Iterator[RegionProbe]:
    before = upstream(leaves, lead.terms)
    roots = {
        x: value
        for x in lead.roots
        if isinstance(value := read(x), np.ndarray) and x.desc and x.desc.format.is_plain
    }
    for what, size, values in Draws(roots, [*before, *terms], context.registry):
        limited = replace(context, cancel=WorkLimit(context.cancel, MOST_WORK), is_lenient=True)
        with suppress(PasslensError):  # the nodes before the region were not made for these
            results = run_region(limited.interpreter(), before, leaves, partial(_read, values, read))
            packed = {
                x: restored(value, x.desc and x.desc.logical, x.desc)
                for x, value in zip(leaves, results, strict=True)
            }
            yield RegionProbe(what, limited, partial(_read, packed, read), size)


def _read(values: dict[TermOutput, Value], read: Read, tensor: TermOutput) -> Value:
    return values[tensor] if tensor in values else read(tensor)
