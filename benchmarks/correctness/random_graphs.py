"""Compiles many random graphs, and compares every step with ONNX Runtime.

python -m benchmarks.correctness.random_graphs [COUNT [FIRST_SEED]]
"""

import itertools
import sys
from collections import Counter

from tests.helpers.differential import check_random_graph


def main(count=10_000, first_seed=0):
    checked = passed_over = 0
    failures, applied, refused = [], Counter(), Counter()
    for seed in itertools.count(first_seed):
        if checked == count:
            break
        try:
            compilation = check_random_graph(seed)
        except Exception as error:
            failures.append(seed)
            checked += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:300]}", flush=True)
            continue
        checked += compilation is not None
        passed_over += compilation is None
        for step in compilation.steps if compilation else ():
            applied.update(each.rule for each in step.rewrites)
            refused.update(each.rule for each in step.refusals)
    for rule in sorted(applied | refused):
        print(f"{rule:32} applied {applied[rule]:7,}  refused {refused[rule]:7,}")
    print(f"{checked:,} graphs checked, {len(failures)} wrong; {passed_over:,} more had no trusted answer")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
