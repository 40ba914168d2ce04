"""The least of a sum of cost tables, each with one axis for each of its variables.

Dynamic programming takes out one variable at a time, and leaves a table of its best cost for each choice
of its neighbours:

    f(a, b) + g(b, c)    →    h(a, c) = the least of f(a, b) + g(b, c) over b

Networks are long and narrow, so the tables stay small and the time is linear. In a tangled graph they would
grow exponentially. There we first strike out each value that another beats whatever the neighbours do
(Goldstein's dead-end elimination). A variable with one value left joins nothing, so the tangle falls apart.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from compiler_core.ir import Array

Scope = tuple[int, ...]  # a table's variables, in ascending order
Values = dict[int, int]
Solver = Callable[[Mapping[Scope, Array]], Values | None]

LARGEST_TABLE = 1 << 18
MOST_ROUNDS = 50  # of untangling; 50,000 nodes joined at random need about ten


class CostTables:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._sizes: dict[int, int] = {}  # of the variables that are still to be decided
        self._tables: dict[Scope, Array] = {}
        self._scopes_of: dict[int, dict[Scope, None]] = defaultdict(dict)
        self._decisions: list[tuple[int, Scope, Array]] = []  # a variable's best value, by its neighbours'

    def add(self, variables: Sequence[Hashable], costs: Sequence[float] | Sequence[Sequence[float]]) -> None:
        """A table over one variable or two. A variable with one value is no choice, and is left out."""
        table = np.array(costs, float)
        free = [name for name, size in zip(variables, table.shape, strict=True) if size > 1]
        scope = [self._numbers.setdefault(name, len(self._numbers)) for name in free]
        table = table.squeeze()
        self._sizes.update(zip(scope, table.shape, strict=True))
        self._store(tuple(sorted(scope)), table if scope == sorted(scope) else table.T)

    def minimise(self, last_resort: Solver) -> dict[Hashable, int] | None:
        """The best value of each variable. `last_resort` gets what stays too tangled, and may give up."""
        self._eliminate_all_or_none()
        if self._sizes:
            self._untangle()
            self._eliminate_all_or_none()
        best = last_resort(self._tables) if self._sizes else {}
        if best is None:
            return None
        for variable, others, decision in reversed(self._decisions):
            best[variable] = int(decision[tuple(best[other] for other in others)])
        return {name: best[number] for name, number in self._numbers.items()}

    # Dynamic programming

    def _eliminate_all_or_none(self) -> None:
        order = self._order(lambda scope: math.prod(self._sizes[each] for each in scope) <= LARGEST_TABLE)
        for variable in order if len(order) == len(self._sizes) else ():
            self._eliminate(variable)

    def _order(self, allows: Callable[[Scope], bool]) -> list[int]:
        """The variable with the fewest neighbours goes first, for as long as its table is allowed."""
        neighbours = {variable: self._neighbours(variable) for variable in self._sizes}
        queue = sorted((len(others), variable) for variable, others in neighbours.items())
        order = []
        while queue:
            degree, variable = heapq.heappop(queue)
            if variable not in neighbours or degree != len(neighbours[variable]):
                continue
            others = neighbours.pop(variable)
            if not allows((variable, *others)):
                break
            order.append(variable)
            for other in others:
                neighbours[other] |= others
                neighbours[other] -= {variable, other}
                heapq.heappush(queue, (len(neighbours[other]), other))
        return order

    def _eliminate(self, variable: int) -> None:
        others = tuple(sorted(self._neighbours(variable)))
        scope = sorted([variable, *others])
        total = np.zeros([self._sizes[each] for each in scope])
        for own, table in self._take(variable):
            total += table.reshape([total.shape[i] if each in own else 1 for i, each in enumerate(scope)])
        axis = scope.index(variable)
        self._store(others, total.min(axis))
        self._decisions.append((variable, others, np.asarray(total.argmin(axis), np.uint16)))

    # Untangling. It keeps every table to two variables.

    def _untangle(self) -> None:
        for variable, size in self._sizes.items():
            self._store((variable,), np.zeros(size))  # where a value is struck out, as an infinite cost
        for _ in range(MOST_ROUNDS):
            for variable in self._order(lambda scope: len(scope) <= 3):
                self._eliminate(variable)
            if not sum(map(self._strike_out, list(self._sizes))):
                return

    def _strike_out(self, variable: int) -> bool:
        """Gives the values that can never win an infinite cost, and says whether there were any."""
        own, lost = self._tables[variable,], self._least_loss(variable)
        values = np.flatnonzero(np.isfinite(own)).tolist()
        count = len(values)
        for value in values[::-1]:  # of two equals, the first stays
            if any(lost[value, rival] >= 0 for rival in values if rival != value):
                values.remove(value)
                own[value] = math.inf
        if len(values) <= 1:
            self._fix(variable, int(own.argmin()))
        return len(values) < max(count, 2)

    def _least_loss(self, variable: int) -> Array:
        """At [a, b], the least that value a costs more than value b, whatever the neighbours choose."""
        own = self._tables[variable,]
        with np.errstate(invalid="ignore"):  # inf − inf is NaN, which strikes out nothing
            loss: Array = own[:, None] - own
            for other in self._neighbours(variable):
                table = self._tables[variable, other] if variable < other else self._tables[other, variable].T
                possible = np.isfinite(self._tables[other,]) & np.isfinite(table[:, None])
                loss += (table[:, None] - table).min(2, initial=math.inf, where=possible)
        return loss

    def _fix(self, variable: int, value: int) -> None:
        for scope, table in self._take(variable):
            others = tuple(each for each in scope if each != variable)
            self._store(others, table.take(value, scope.index(variable)))
        self._decisions.append((variable, (), np.array(value)))

    # The tables

    def _neighbours(self, variable: int) -> set[int]:
        return {other for scope in self._scopes_of[variable] for other in scope if other != variable}

    def _store(self, scope: Scope, table: Array) -> None:
        if scope:  # a table over nothing is the same for every choice
            self._tables[scope] = self._tables[scope] + table if scope in self._tables else table
        for variable in scope:
            self._scopes_of[variable][scope] = None

    def _take(self, variable: int) -> list[tuple[Scope, Array]]:
        """Removes a variable, and gives its tables."""
        scopes = list(self._scopes_of[variable])
        for scope in scopes:
            for each in scope:
                del self._scopes_of[each][scope]
        del self._sizes[variable], self._scopes_of[variable]
        return [(scope, self._tables.pop(scope)) for scope in scopes]
