"""How many live faults of torch.compile triage explains. It needs torch 2.13.

    python -m benchmarks.public_bugs.inductor [PYTHON]

Each program was written after a report in pytorch/pytorch, and differs from eager mode. It is explained if
triage names the stage at fault, a line, and a rule without which it is right. Dynamo has no rules.
"""

import sys
from pathlib import Path

import passlens

PROGRAMS = Path(__file__).with_name("programs")
# How the guilty step's name ends, model-labelled from the reports.
STAGES = {
    "add_into_broadcast": "reinplace_inplaceable_ops",
    "any_of_bytes": "kernels",
    "copy_after_update": "remove_noop_ops",
    "flip_fused_with_copy": "kernels",
    "foreach_reads_itself": "kernels",
    "gradient_of_each_row": "reinplace_inplaceable_ops",
    "integer_range_wraps": "kernels",
    "margin_in_bfloat16": "kernels",
    "region_reused": "import",
    "remainder_in_bfloat16": "kernels",
    "scatter_then_clear": "reinplace_inplaceable_ops",
    "snapshot_is_the_input": "reinplace_inplaceable_ops",
    "write_through_dropout": "decomposition",
}


def is_explained(name: str, python: str | None) -> bool:
    path, stage = PROGRAMS / f"{name}.py", STAGES[name]
    backward = "requires_grad" in path.read_text()
    report = passlens.compile(path, with_="inductor", python=python, backward=backward).triage()
    found = report.culprit
    is_right = bool(
        found and found.step.endswith(stage) and found.lines and (found.rules or stage == "import")
    )
    print(
        f"{name:23} {'explained' if is_right else 'MISSED':10} {report.verdict}: {report.headline}",
        flush=True,
    )
    return is_right


if __name__ == "__main__":
    explained = [is_explained(name, next(iter(sys.argv[1:]), None)) for name in STAGES]
    print(f"\nExplained: {sum(explained)} of {len(explained)}")
