"""How many public bugs in ONNX tools triage explains in full: the verdict, the rule and the nodes.

    python -m benchmarks.public_bugs [--python PATH_OF_OLD_RUNTIME] [NAME ...]

Without --python, the cases that only an older ONNX Runtime has are skipped.
"""

import argparse

from . import Case, cases, judge, triage


def faults_of(case: Case, old_python: str | None) -> list[str]:
    try:
        report = triage(case, old_python)
    except Exception as error:  # that is a miss, and the other cases still count
        return [f"raised {type(error).__name__}: {' '.join(str(error).split())[:200]}"]
    return judge(case, report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the cases to run; all unless told")
    parser.add_argument("--python", metavar="PATH", help="an interpreter that has ONNX Runtime 1.22")
    arguments = parser.parse_args()
    known = {case.name: case for case in cases()}
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"there is no case {', '.join(unknown)}")

    held_out: list[bool] = []
    others: list[bool] = []
    for name in arguments.names or known:
        case = known[name]
        if case.version and not arguments.python:
            outcome = f"skipped: needs --python with ONNX Runtime {case.version}"
        else:
            faults = faults_of(case, arguments.python)
            (held_out if case.is_held_out else others).append(not faults)
            outcome = f"MISSED: {'; '.join(faults)}" if faults else "explained"
        group = "held out" if case.is_held_out else ""
        print(f"{case.path.parent.name:21} {name:26} {group:8}  {outcome}", flush=True)

    print(f"\nExplained in full: {sum(held_out + others)} of {len(held_out + others)}")
    print(f"Of those held out: {sum(held_out)} of {len(held_out)}")


if __name__ == "__main__":
    main()
