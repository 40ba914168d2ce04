"""Gives each of our readers corrupted input, and lists every exception that is not a message for the user.

python -m benchmarks.correctness.fuzz [--count N] [--first SEED] [READER ...]
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from compiler_core.support.source_lines import describe_exception
from tests.helpers.fuzzing import fuzz, readers


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("readers", nargs="*", default=list(readers()))
    parser.add_argument("--count", type=int, default=2000, help="for each reader")
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    has_failed = False
    for name in arguments.readers:
        with tempfile.TemporaryDirectory() as folder:
            outcomes = dict(
                fuzz(name, Path(folder), range(arguments.first, arguments.first + arguments.count))
            )
        counts = Counter(each if isinstance(each, str) else "failed" for each in outcomes.values())
        print(
            f"{name:20}", *(f"{counts[each]:6} {each}" for each in ("read", "refused", "failed")), flush=True
        )
        faults = {describe_exception(x): seed for seed, x in outcomes.items() if not isinstance(x, str)}
        for fault, seed in faults.items():
            print(f"    seed {seed}: {fault[:150]!a} {fault[150:][-100:]!a}")
        has_failed |= bool(faults)
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
