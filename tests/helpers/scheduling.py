"""Graphs and bare problems to schedule, and a problem's exact optimum from an independent integer program."""

from itertools import combinations, product

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from compiler_core.strategies.gradient_scheduler.problem import Activity, Mode, SchedulePlan
from passlens import Graph, ops


def mixed_work(seed, size, devices=1):
    """Products and softmaxes of mixed sizes, each on an earlier result, perhaps from another device."""
    random = np.random.default_rng(seed)
    with Graph(f"mixed_work_{seed}") as g:
        values = [g.input(f"x{rows}", "float32", [rows, 64]) for rows in (16, 48, 512)]
        unused = set(range(len(values)))
        for _ in range(size):
            source = int(random.integers(len(values)))
            x = values[source]
            if (device := int(random.integers(devices))) != x.device and random.random() < 0.5:
                x = ops.transfer_to(x, device)
            if random.random() < 0.6:
                width = int(random.choice([16, 64, 256, 1024]))
                x = x @ random.normal(0, x.shape[1] ** -0.5, (x.shape[1], width)).astype("float32")
            else:
                x = ops.softmax(x * float(random.uniform(1, 2)))
            unused = unused - {source} | {len(values)}
            values.append(x)
        g.output(*(values[index] for index in sorted(unused)))
    return g


def random_problem(seed, size):
    """Two streams, and two pools of which a task holds all or less than half."""
    random = np.random.default_rng(seed)

    def mode(pool, slowness=1):
        return Mode(float(random.integers(1, 20) * slowness), {pool: float(random.choice([0.4, 1.0]))})

    problem = []
    for task in range(size):
        needs = tuple(other for other in range(task) if random.random() < 0.2)
        pools = random.permutation(["cube", "vector"]).tolist()
        modes = (mode(pools[0]), mode(pools[1], 2)) if random.random() < 0.3 else (mode(pools[0]),)
        problem.append(Activity(needs, (0, 1), tuple(sorted(modes, key=lambda each: each.time_us))))
    return problem


def one_by_one(problem):
    count = len(problem)
    return SchedulePlan(tuple(range(count)), tuple(work.streams[0] for work in problem), (0,) * count)


def optimum(problem):
    """With two streams at most two tasks run at once, so constraints on pairs are exact."""
    columns, rows = {}, []
    horizon = sum(max(mode.time_us for mode in work.modes) for work in problem)

    def require(terms, least, most=np.inf):
        rows.append(
            ([(columns.setdefault(name, len(columns)), factor) for name, factor in terms], least, most)
        )

    def after(later, task):
        lengths = [(("mode", task, index), -mode.time_us) for index, mode in enumerate(problem[task].modes)]
        return [(later, 1), (("start", task), -1), *lengths]

    for task, work in enumerate(problem):
        require(after(("end",), task), 0)
        require([(("mode", task, index), 1) for index in range(len(work.modes))], 1, 1)
        require([(("stream", task, stream), 1) for stream in work.streams], 1, 1)
        for need in work.needs:
            require(after(("start", task), need), 0)
    for a, b in combinations(range(len(problem)), 2):
        apart = [(("before", a, b), 1), (("before", b, a), 1)]
        for first, second in ((a, b), (b, a)):
            require([*after(("start", second), first), (("before", first, second), -horizon)], -horizon)
        for stream in set(problem[a].streams) & set(problem[b].streams):
            require([*apart, (("stream", a, stream), -1), (("stream", b, stream), -1)], -1)
        for (i, x), (j, y) in product(enumerate(problem[a].modes), enumerate(problem[b].modes)):
            if any(share + y.shares.get(pool, 0) > 1 for pool, share in x.shares.items()):
                require([*apart, (("mode", a, i), -1), (("mode", b, j), -1)], -1)

    matrix = np.zeros((len(rows), len(columns)))
    for row, (terms, _, _) in zip(matrix, rows, strict=True):
        for column, factor in terms:
            row[column] += factor
    is_choice = np.array([name[0] not in ("start", "end") for name in columns])
    result = milp(
        [name == ("end",) for name in columns],
        constraints=LinearConstraint(matrix, [row[1] for row in rows], [row[2] for row in rows]),
        integrality=is_choice,
        bounds=Bounds(0, np.where(is_choice, 1, horizon)),
    )
    assert result.success
    return result.fun
