"""One problem under three passes: each node picks an option, and tensors are converted where they disagree.

An option reads each tensor in some form and writes others. The forms are dtypes for `assign_precision`,
host or device for `place`, and formats for `assign_layout`. A tensor is converted once for each form that
is wanted of it, however many nodes want it:

    A ─ t ─┬─ B wants X        cost = A's + B's + C's + D's
  writes W ├─ C wants X               + convert(t, W → X)
           └─ D wants W

`cheapest` finds the least total by dynamic programming. It takes out one variable at a time, and leaves a
table of its best cost for each choice of its neighbours. Networks are long and narrow, so the tables stay
small and the time is linear. A graph that is too tangled for this goes to an integer program.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ..ir import Array, Ref
from ..metadef import Code, Diagnostic, Severity

Form = TypeVar("Form", bound=Hashable)
Picks = dict[int, int]  # for each node, the index of its option
Warn = Callable[[Diagnostic], None]

LARGEST_TABLE = 1 << 18
PROGRAM_SECONDS = 20
OUT_OF_TIME = 1  # a status of SciPy's `milp`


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
        for id, options in self.options.items():
            for index, option in enumerate(options):
                for ref, form in option.reads:
                    if ref.node in self.options:
                        found[ref].setdefault(id, [frozenset()] * len(options))[index] |= {form}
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
    tables = _Tables()
    for id, options in problem.options.items():
        tables.add((id,), [option.cost for option in options])
    for ref in problem.wishes:
        _add_conversions(tables, problem, ref)
    best = tables.minimise()
    if best is None:
        return by_integer_program(problem, warn)
    return {id: best.get(id, 0) for id in problem.options}


def _add_conversions(tables: _Tables, problem: Problem[Form], ref: Ref) -> None:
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


class _Tables:
    """A sum of cost tables, each with one axis for each of its variables."""

    def __init__(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.sizes: dict[int, int] = {}
        self.tables: list[tuple[list[int], Array]] = []  # each with its variables, in ascending order
        self.tables_of: dict[int, dict[int, None]] = defaultdict(dict)
        self.neighbours: dict[int, set[int]] = defaultdict(set)

    def add(self, variables: Sequence[Hashable], costs: Sequence[float] | Sequence[Sequence[float]]) -> None:
        table = np.array(costs, float)
        free = [name for name, size in zip(variables, table.shape, strict=True) if size > 1]
        scope = [self.numbers.setdefault(name, len(self.numbers)) for name in free]
        table = table.squeeze()
        self.sizes.update(zip(scope, table.shape, strict=True))
        self._store(sorted(scope), table if scope == sorted(scope) else table.T)

    def minimise(self) -> dict[Hashable, int] | None:
        """The best value of each variable that has a choice; None if a table would be too large."""
        queue = sorted((len(self.neighbours[variable]), variable) for variable in self.sizes)
        decisions: dict[int, tuple[list[int], Array]] = {}
        while queue:
            degree, variable = heapq.heappop(queue)
            if variable in decisions or degree != len(self.neighbours[variable]):
                continue
            others = sorted(self.neighbours[variable])
            if math.prod(self.sizes[each] for each in (variable, *others)) > LARGEST_TABLE:
                return None
            decisions[variable] = others, self._eliminate(variable, others)
            for other in others:
                heapq.heappush(queue, (len(self.neighbours[other]), other))
        best: dict[int, int] = {}
        for variable, (others, decision) in reversed(decisions.items()):
            best[variable] = int(decision[tuple(best[other] for other in others)])
        return {name: best[number] for name, number in self.numbers.items()}

    def _eliminate(self, variable: int, others: list[int]) -> Array:
        """Replaces a variable's tables by one over its neighbours, and gives its best value for each."""
        scope = sorted([variable, *others])
        total = np.zeros([self.sizes[each] for each in scope])
        for index in list(self.tables_of[variable]):
            own, table = self.tables[index]
            total += table.reshape([self.sizes[each] if each in own else 1 for each in scope])
            for each in own:
                del self.tables_of[each][index]
            self.tables[index] = [], np.zeros(())
        for other in others:
            self.neighbours[other].remove(variable)
        self._store(others, total.min(scope.index(variable)))
        return np.asarray(total.argmin(scope.index(variable)), np.uint16)

    def _store(self, scope: list[int], table: Array) -> None:
        for variable in scope:
            self.tables_of[variable][len(self.tables)] = None
            self.neighbours[variable].update(other for other in scope if other != variable)
        self.tables.append((scope, table))


def by_integer_program(problem: Problem[Form], warn: Warn = lambda warning: None) -> Picks:
    """The same optimum, with a 0-or-1 variable for each option and each conversion. If its time runs out,
    the best that it found."""
    from scipy.optimize import Bounds, LinearConstraint, milp  # slow to import, and rarely needed
    from scipy.sparse import coo_array

    costs: list[float] = []
    first: dict[int, int] = {}
    rows: list[tuple[dict[int, int], float]] = []  # the factors of a sum that is at most 1, and its least
    for id, options in problem.options.items():
        first[id] = len(costs)
        costs += [option.cost for option in options]
        rows.append((dict.fromkeys(range(first[id], len(costs)), 1), 1))
    for ref, wishes in problem.wishes.items():
        written = problem.written(ref)
        conversions: dict[tuple[Form, Form], int] = {}
        for id, wish in wishes.items():
            for have, form in itertools.product(
                dict.fromkeys(written), sorted(frozenset().union(*wish), key=str)
            ):
                if have == form:
                    continue
                if conversions.setdefault((have, form), len(costs)) == len(costs):
                    costs.append(problem.convert(ref, have, form))
                # Written as `have` and read as `form` together force the conversion.
                row = {first[ref.node] + index: 1 for index, each in enumerate(written) if each == have}
                row |= {first[id] + index: 1 for index, forms in enumerate(wish) if form in forms}
                rows.append((row | {conversions[have, form]: -1}, -math.inf))
    cells = np.array([(at, *cell) for at, (row, _) in enumerate(rows) for cell in row.items()])
    matrix = coo_array((cells[:, 2], (cells[:, 0], cells[:, 1])), (len(rows), len(costs)))
    possible = np.isfinite(costs)
    result = milp(
        np.where(possible, costs, 0),
        integrality=np.ones(len(costs)),
        bounds=Bounds(0, possible.astype(float)),
        constraints=LinearConstraint(matrix, [least for _, least in rows], 1),
        options={"time_limit": PROGRAM_SECONDS, "mip_rel_gap": 0},
    )
    if result.status == OUT_OF_TIME:
        message = f"the graph is too tangled to find the best choice for its nodes in {PROGRAM_SECONDS:g} s"
        hint = "The program is correct, but may not be the fastest, nor the same the next time."
        warn(Diagnostic(Code.TIME_LIMIT, message, hint=hint, severity=Severity.WARNING))
    if (found := result.x) is None:
        return greedy(problem)
    picks = {id: int(found[start : start + len(problem.options[id])].argmax()) for id, start in first.items()}
    return min(picks, greedy(problem), key=problem.total)
