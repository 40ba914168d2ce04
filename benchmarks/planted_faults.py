"""Plants faults in real models, and counts how often triage names the right step and rule.

    python -m benchmarks.planted_faults FOLDER [--only NAME ...] [--skip-clean]

FOLDER holds the models and inputs that benchmarks/make_corpus.py writes. Each file in benchmarks/faults is a
plug-in with one fault, and says which model it is for and what the culprit is: its step, rule and kind.
Then each model is checked as it is, under `origin` and `auto`, where any verdict but `ok` is a false alarm.
"""

import argparse
import runpy
from functools import lru_cache
from pathlib import Path

import passlens
from passlens.loading.sources import load_source

FAULTS = Path(__file__).with_name("faults")

source_of = lru_cache(1)(load_source)


def triage(path, **options):
    return passlens.compile(source_of(path), **{"inputs": path.with_suffix(".npz"), **options}).triage()


def planted(folder, only):
    faults = {
        file: runpy.run_path(file) for file in sorted(FAULTS.glob("*.py")) if not only or file.stem in only
    }
    named = kinds = 0
    for file, fault in sorted(faults.items(), key=lambda each: each[1]["MODEL"]):
        report = triage(folder / f"{fault['MODEL']}.onnx", plugin=file, **fault.get("OPTIONS", {}))
        found = report.culprit and (report.culprit.step, report.culprit.rule, report.culprit.kind)
        is_right = bool(found) and found[:2] == fault["CULPRIT"][:2]
        named, kinds = named + is_right, kinds + (found == fault["CULPRIT"])
        print(
            f"{'right' if is_right else 'WRONG'}  {file.stem} in {fault['MODEL']}: {report.headline}",
            flush=True,
        )
    print(f"The step and rule are right for {named} of {len(faults)} faults, and the kind too for {kinds}.")


def clean(folder):
    alarms = runs = 0
    for path in sorted(folder.glob("*.onnx")):
        for precision in ("origin", "auto"):
            report = triage(path, precision=precision)
            alarms, runs = alarms + (report.verdict != "ok"), runs + 1
            print(f"{report.verdict}  {path.stem} under {precision}: {report.headline}", flush=True)
    print(f"{alarms} false alarms in {runs} runs.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these faults, and no others")
    parser.add_argument("--skip-clean", action="store_true")
    arguments = parser.parse_args()
    planted(arguments.folder, arguments.only)
    if not arguments.skip_clean:
        clean(arguments.folder)


if __name__ == "__main__":
    main()
