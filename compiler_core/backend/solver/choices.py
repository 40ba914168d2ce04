"""One problem under three passes: each node picks an option, and tensors are converted where they disagree.

An option reads each tensor in some form and writes others. The forms are dtypes for `assign_precision`,
host or device for `place`, and formats for `assign_layout`. A tensor is converted once for each form that
is wanted of it, however many nodes want it:

    A ─ t ─┬─ B wants X        cost = A's + B's + C's + D's
  writes W ├─ C wants X               + convert(t, W → X)
           └─ D wants W

`cheapest` writes the total as a sum of small tables, and cost_tables.py finds its least.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Generic, TypeVar

import numpy as np

from compiler_core.ir import Array, Ref
from compiler_core.metadef import Code, Diagnostic, Severity

from .cost_tables import CostTables, Scope, Values
from .integer_program import by_integer_program

Form = TypeVar("Form", bound=Hashable)
Picks = dict[int, int]  # for each node, the index of its option
Warn = Callable[[Diagnostic], None]

PROGRAM_SECONDS = 20


@dataclass(frozen=True)
class Option(Generic[Form]):
    cost: float
    reads: Sequence[tuple[Ref, Form]]
    writes: Mapping[Ref, Form]


@dataclass(frozen=True)
class Problem(Generic[Form]):
    """A tensor that no node writes, such as a weight, is free in every form."""

    options: Mapping[int, Sequence[Option[Form]]]  # by node, producers first
    convert: Callable[[Ref, Form, Form], float]  # infinite where it cannot be done

    @cached_property
    def wishes(self) -> dict[Ref, dict[int, list[frozenset[Form]]]]:
        """For each tensor and each node that reads it, the forms that each of the node's options wants."""
        found: dict[Ref, dict[int, list[frozenset[Form]]]] = defaultdict(dict)
        joined = cache(lambda forms, form: forms | {form})  # so that equal sets are one object
        for id, options in self.options.items():
            for index, option in enumerate(options):
                for ref, form in option.reads:
                    if ref.node in self.options:
                        wish = found[ref].setdefault(id, [frozenset()] * len(options))
                        wish[index] = joined(wish[index], form)
        return dict(found)

    def written(self, ref: Ref) -> list[Form]:
        return [option.writes[ref] for option in self.options[ref.node]]

    def conversions(self, ref: Ref, have: Form, wanted: frozenset[Form]) -> float:
        return math.fsum(self.convert(ref, have, form) for form in wanted if form != have)

    def total(self, picks: Picks) -> float:
        cost = sum(options[picks[id]].cost for id, options in self.options.items())
        for ref, wishes in self.wishes.items():
            wanted = frozenset(form for id, wish in wishes.items() for form in wish[picks[id]])
            cost += self.conversions(ref, self.written(ref)[picks[ref.node]], wanted)
        return cost


def greedy(problem: Problem[Form]) -> Picks:
    """Each node in turn takes what is cheapest for itself, with no thought for those after it."""
    picks: Picks = {}
    written: dict[Ref, Form] = {}
    paid: set[tuple[Ref, Form]] = set()

    def price(option: Option[Form]) -> float:
        missing = [(ref, form) for ref, form in set(option.reads) - paid if written.get(ref, form) != form]
        return option.cost + math.fsum(problem.convert(ref, written[ref], form) for ref, form in missing)

    for id, options in problem.options.items():
        picks[id] = int(np.argmin([price(option) for option in options]))
        paid.update(options[picks[id]].reads)
        written.update(options[picks[id]].writes)
    return picks


def cheapest(problem: Problem[Form], warn: Warn = lambda warning: None) -> Picks:
    """`warn` is told if time runs out before the least total is certain."""
    is_certain = True

    def last_resort(tangle: Mapping[Scope, Array]) -> Values | None:
        nonlocal is_certain
        values, out_of_time = by_integer_program(tangle, PROGRAM_SECONDS)
        if out_of_time:
            is_certain = False
            warn(_too_tangled())
        return values

    best = _as_tables(problem).minimise(last_resort)
    if best is None:
        return greedy(problem)
    picks = {id: best.get(id, 0) for id in problem.options}
    return picks if is_certain else min(picks, greedy(problem), key=problem.total)


def _too_tangled() -> Diagnostic:
    message = f"the graph is too tangled to find the best choice for its nodes in {PROGRAM_SECONDS:g} s"
    hint = "The program is correct, but may not be the fastest, nor the same the next time."
    return Diagnostic(Code.TIME_LIMIT, message, hint=hint, severity=Severity.WARNING)


def _as_tables(problem: Problem[Form]) -> CostTables:
    tables = CostTables()
    for id, options in problem.options.items():
        tables.add((id,), [option.cost for option in options])
    for ref in problem.wishes:
        _add_conversions(tables, problem, ref)
    return tables


def _add_conversions(tables: CostTables, problem: Problem[Form], ref: Ref) -> None:
    written, wishes = problem.written(ref), problem.wishes[ref]
    certain = frozenset(form for wish in wishes.values() for form in frozenset.intersection(*wish))
    open_wishes = {id: wish for id, wish in wishes.items() if any(forms - certain for forms in wish)}
    variable: Hashable
    if len(open_wishes) == 1:
        [(variable, supplies)] = open_wishes.items()
    else:
        # Several readers share the bill, so the set of forms to supply becomes a variable of its own.
        variable, supplies = ref, [certain]
        for forms in dict.fromkeys(itertools.chain.from_iterable(open_wishes.values())):
            supplies = list(dict.fromkeys([*supplies, *(supply | forms for supply in supplies)]))
        for id, wish in open_wishes.items():
            tables.add((ref, id), [[0 if forms <= each else math.inf for forms in wish] for each in supplies])
    costs = {
        have: [problem.conversions(ref, have, each | certain) for each in supplies] for have in set(written)
    }
    tables.add((ref.node, variable), [costs[have] for have in written])
