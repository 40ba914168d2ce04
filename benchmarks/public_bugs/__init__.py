"""Bugs from the public trackers of ONNX tools, each as a small graph with the cause that triage must name.

A case is TOOL/NAME.onnxtxt, with NAME.npz where it needs particular inputs, and NAME.after.onnxtxt for a
pair. The graphs were written for this project from the reports. The causes are model-labelled without
passlens: against onnx.reference or NumPy, and by switching the tool's rules off. A case starts with
comments: a sentence on the bug, then these keys, whose lists are separated by commas.

    report     the repository and number; in brackets, how the case departs from it
    with       the tool, or `pair`
    version    the ONNX Runtime that has the bug, if the current one does not
    verdict    the verdicts that count
    kind       the culprit's kind, where only one is right
    rules      the answers that count; `A + B` is one answer, of rules that must be off together.
               For onnxscript and onnxslim each is a fragment of the name, in either case
    nodes      the guilty nodes, of which at least one must be named
    innocent   nodes that must not be named
    held_out   `no` if triage was developed against the case
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import passlens

FOLDER = Path(__file__).parent
NAMED_BY_FRAGMENT = ("onnxscript", "onnxslim")


@dataclass(frozen=True)
class Case:
    path: Path
    report: str
    tool: str | None  # None for a pair
    version: str | None
    verdicts: list[str]
    kind: str | None
    rules: list[list[str]]
    nodes: list[str]
    innocent: list[str]
    is_held_out: bool

    @property
    def name(self) -> str:
        return self.path.stem

    @staticmethod
    def read(path: Path) -> "Case":
        header = dict(re.findall(r"^# (\w+): (.+)$", path.read_text(encoding="utf-8"), re.MULTILINE))

        def listed(key: str) -> list[str]:
            return header[key].split(", ") if key in header else []

        return Case(
            path=path,
            report=header["report"],
            tool=None if header["with"] == "pair" else header["with"],
            version=header.get("version"),
            verdicts=listed("verdict"),
            kind=header.get("kind"),
            rules=[answer.split(" + ") for answer in listed("rules")],
            nodes=listed("nodes"),
            innocent=listed("innocent"),
            is_held_out=header.get("held_out") != "no",
        )


def cases() -> list[Case]:
    paths = sorted(FOLDER.glob("*/*.onnxtxt"))
    return [Case.read(path) for path in paths if not path.stem.endswith(".after")]


def triage(case: Case, old_python: str | None = None) -> dict[str, Any]:
    """Triage's JSON. A case with a `version` needs `old_python`, an interpreter with that ONNX Runtime."""
    options: dict[str, Any] = {}
    if (inputs := case.path.with_suffix(".npz")).exists():
        options["inputs"] = str(inputs)
    if case.version:
        if old_python is None:
            raise ValueError(f"{case.name} needs an interpreter with ONNX Runtime {case.version}")
        options["python"] = old_python
    if case.tool:
        return passlens.compile(str(case.path), with_=case.tool, **options).triage().to_json()
    pair = [str(case.path), str(case.path.with_suffix(".after.onnxtxt"))]
    return passlens.compile(pair, **options).triage().to_json()


def judge(case: Case, report: Mapping[str, Any]) -> list[str]:
    """Where triage's JSON falls short: nowhere, if the case is explained in full."""
    faults = []
    if report["verdict"] not in case.verdicts:
        faults.append(f"the verdict is {report['verdict']}, not {' or '.join(case.verdicts)}")
    if not (culprit := report.get("culprit")):
        return faults or ["there is no culprit"]
    rules, nodes = culprit.get("rules") or [], culprit["nodes"]
    if case.kind and culprit["kind"] != case.kind:
        faults.append(f"the kind is {culprit['kind']}, not {case.kind}")
    if case.rules and not any(_are_same_rules(case, answer, rules) for answer in case.rules):
        answers = " or ".join(" + ".join(answer) for answer in case.rules)
        faults.append(f"names {' + '.join(rules) or 'no rule'}, not {answers}")
    if not set(nodes) & set(case.nodes):
        faults.append(f"names none of {', '.join(case.nodes)}")
    if blamed := [node for node in nodes if node in case.innocent]:
        faults.append(f"blames {', '.join(blamed)}")
    return faults


def _are_same_rules(case: Case, answer: Sequence[str], named: Sequence[str]) -> bool:
    if case.tool not in NAMED_BY_FRAGMENT:
        return set(answer) == set(named)
    found = [(part, rule) for part in answer for rule in named if part.lower() in rule.lower()]
    return {part for part, _ in found} == set(answer) and {rule for _, rule in found} == set(named)
