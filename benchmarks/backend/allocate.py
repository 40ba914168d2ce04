"""Runs the memory planner on MiniMalloc's hard problems, beside plain greedy-by-size.

    python -m benchmarks.backend.allocate MINIMALLOC/benchmarks/challenging [--seconds 3]

Each file's name holds the capacity that it is known to fit, as in `A.1048576.csv`.
"""

import argparse
import csv
import itertools
import statistics
import tempfile
import time
from pathlib import Path

from compiler_core.backend.memory.buffer_csv import allocate_csv, read_blocks
from compiler_core.backend.memory.packing import first_fit, neighbours_of, peak


def checked_peak(path):
    """The peak of a placed file, which is first checked pair by pair."""
    with path.open() as file:
        rows = [
            [int(row[key]) for key in ("lower", "upper", "offset", "size")] for row in csv.DictReader(file)
        ]
    for (start, end, offset, size), (start2, end2, offset2, size2) in itertools.combinations(rows, 2):
        assert not (start < end2 and start2 < end and offset < offset2 + size2 and offset2 < offset + size)
    return max(offset + size for _, _, offset, size in rows)


def greedy_peak(path):
    blocks = read_blocks(path)
    order = sorted(range(len(blocks)), key=lambda index: -blocks[index].size)
    return peak(blocks, first_fit(blocks, neighbours_of(blocks), order))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=3)
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.*.csv")) or parser.error("the folder holds no NAME.CAPACITY.csv")
    ours, greedy, fitting = [], [], 0
    print(f"{'problem':<16}{'buffers':>8}{'greedy':>8}{'ours':>8}{'fits':>6}{'seconds':>9}")
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            start, placed = time.perf_counter(), Path(folder, "placed.csv")
            result = allocate_csv(path, arguments.seconds, placed)
            seconds, height = time.perf_counter() - start, checked_peak(placed)
        fits = height <= int(path.name.split(".")[1])
        fitting += fits
        ours.append(height / result.lower_bound)
        greedy.append(greedy_peak(path) / result.lower_bound)
        print(
            f"{path.name:<16}{result.buffers:>8}{greedy[-1]:>8.3f}{ours[-1]:>8.3f}{fits!s:>6}{seconds:>9.1f}"
        )
    means = [statistics.geometric_mean(each) for each in (greedy, ours)]
    print(f"peak over bound, geometric mean: greedy {means[0]:.3f}, ours {means[1]:.3f}")
    print(f"{fitting} of {len(paths)} fit their capacity")


if __name__ == "__main__":
    main()
