"""Cost tables that are too tangled for dynamic programming, as an integer program.

Each cell of each table has a variable, which is 1 if that cell is chosen. A table over one variable has one
chosen cell. A table over two has its chosen cell in the row and the column that those two have chosen.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from compiler_core.ir import Array

from .cost_tables import Scope, Values

OUT_OF_TIME = 1  # a status of SciPy's `milp`
Equation = tuple[dict[int, int], int]  # the factor of each cell in a sum, and what the sum must be


def by_integer_program(tables: Mapping[Scope, Array], seconds: float) -> tuple[Values | None, bool]:
    """The best values that it found, and whether its time ran out. Each variable has a table of its own."""
    from scipy.optimize import Bounds, LinearConstraint, milp  # slow to import, and rarely needed
    from scipy.sparse import coo_array

    costs = np.concatenate([table.ravel() for table in tables.values()])
    parts = np.split(np.arange(len(costs)), np.cumsum([table.size for table in tables.values()]))
    cells = {scope: part.reshape(tables[scope].shape) for scope, part in zip(tables, parts, strict=False)}
    rows, sums = zip(*_equations(cells), strict=True)
    at, cell, factor = np.array([(at, *term) for at, row in enumerate(rows) for term in row.items()]).T
    possible = np.isfinite(costs)
    result = milp(
        np.where(possible, costs, 0),
        integrality=np.concatenate([np.full(table.size, table.ndim == 1) for table in tables.values()]),
        bounds=Bounds(0, possible.astype(float)),
        constraints=LinearConstraint(coo_array((factor, (at, cell))), sums, sums),
        options={"time_limit": seconds, "mip_rel_gap": 0},
    )
    if result.x is None:
        return None, result.status == OUT_OF_TIME
    values = {scope[0]: int(result.x[own].argmax()) for scope, own in cells.items() if len(scope) == 1}
    return values, result.status == OUT_OF_TIME


def _equations(cells: Mapping[Scope, Array]) -> Iterator[Equation]:
    for scope, own in cells.items():
        if len(scope) == 1:
            yield dict.fromkeys(own.tolist(), 1), 1
            continue
        for variable, lines in zip(scope, (own, own.T), strict=True):
            for line, chosen in zip(lines.tolist(), cells[variable,].tolist(), strict=True):
                yield dict.fromkeys(line, 1) | {chosen: -1}, 0
