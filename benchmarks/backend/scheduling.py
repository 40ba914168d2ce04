"""The gradient scheduler beside the list scheduler, the lower bound, and the exact optimum.

    python -m benchmarks.backend.scheduling [--device NAME] [--graphs N] [--problems N] [MODEL.onnx ...]

Graphs: each scheduler's plan by the cost model, over that model's lower bound; and both in the simulator.
Problems: bare ones of nine tasks, whose optimum an integer program finds.
"""

import argparse
from statistics import geometric_mean

import numpy as np

import passlens
from compiler_core.strategies.gradient_scheduler.descent import descend
from compiler_core.strategies.gradient_scheduler.schedule import DETAILS
from tests.helpers.scheduling import mixed_work, one_by_one, optimum, random_problem

SAMPLES = "residual_net", "attention_block", "side_stream", "tensor_parallel_mlp", "expert_parallel"
FIRST_SEED = 1000  # the descent's constants were chosen on seeds below 100
COLUMNS = "list/bound", "gradient/bound", "list, µs", "gradient, µs", "ratio", "search, s"


def measure(source, device):
    """The gradient scheduler's figures are those of its own best plan, even if that lost."""
    compilation = passlens.compile(source, device=device, scheduler="gradient", search_seconds=600)
    step = compilation.trace["schedule"]
    found, seconds = step.details[DETAILS], step.seconds
    listed = found.listed
    best = min(found.trials, key=lambda each: each.simulated_us, default=listed)
    planned = min((each.planned_us for each in found.trials), default=listed.planned_us)
    bounds = listed.planned_us / found.bound_us, planned / found.bound_us
    return *bounds, listed.simulated_us, best.simulated_us, best.simulated_us / listed.simulated_us, seconds


def show(name, figures):
    print(f"{name:32}", *(f"{each:15.3f}" for each in figures), flush=True)


def family(name, sources, device):
    rows = np.array([measure(source, device) for source in sources])
    show(name, [*map(geometric_mean, rows.T[:-1]), rows[:, -1].mean()])
    ratios = rows[:, -2]
    wins, losses = (ratios < 0.9999).sum(), (ratios > 1.0001).sum()
    print(f"    {wins} faster, {losses} slower (not kept), of {len(rows)}; at best {ratios.min():.3f}")


def against_the_optimum(count):
    ratios = []
    for problem in (random_problem(FIRST_SEED + seed, 9) for seed in range(count)):
        start = one_by_one(problem)
        ratios.append(
            min(descend(problem, start).plans.values(), default=optimum(problem)) / optimum(problem)
        )
    exact = sum(each < 1.0001 for each in ratios)
    print(
        f"Optimum reached in {exact} of {count} problems; mean {np.mean(ratios):.3f}, worst {max(ratios):.3f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--device", default="ascend310p3")
    parser.add_argument("--graphs", type=int, default=20, help="in each random family")
    parser.add_argument("--problems", type=int, default=50)
    arguments = parser.parse_args()
    print(f"{'':32}", *(f"{each:>15}" for each in COLUMNS))
    for source in (*SAMPLES, *arguments.models):
        show(source[-32:], measure(source, arguments.device))
    seeds = range(FIRST_SEED, FIRST_SEED + arguments.graphs)
    for devices in (1, 2, 4):
        graphs = [mixed_work(seed, 24, devices) for seed in seeds]
        family(f"branching, {devices} device{'s' * (devices > 1)}", graphs, arguments.device)
    against_the_optimum(arguments.problems)


if __name__ == "__main__":
    main()
