"""Triages programs written after reports in pytorch/pytorch, by the reports' numbers. It needs torch.

python -m benchmarks.public_bugs.inductor [PYTHON]
"""

import sys
import tempfile
from pathlib import Path

import passlens

# What the function returns, its inputs, and whether the fault is in the gradients.
REPORTS = {
    180164: ("torch.slice_scatter(x, y, 1, 0, 4).sum(1).sum()", "leaf(2, 8, 16), leaf(2, 4, 16)", True),
    183602: ("torch.diagonal_scatter(x, y).sum()", "leaf(5, 5), leaf(5)", True),
    188223: ("torch.take(x.sigmoid_(), torch.randperm(10))", "torch.rand(4, 32).half(), 0", False),
    189518: ("torch.ones(2, 4, dtype=torch.bool).cumsum(1, dtype=torch.bfloat16)", "0, 0", False),
    190764: ("(x @ y + x @ x + (y @ x + y @ y)).sum(1)", "large(2, 2), large(2, 2)", False),
    193265: ("torch.full((), 5.0).cumsum(0)", "0, 0", False),
    194706: (
        "torch.func.jacfwd(lambda x: ((x.prod() + x) @ (x.sum() + x) @ (x.sum() + x)).sum())(x)",
        "torch.arange(1, 10).half().view(3, 3) / 10, 0",
        False,
    ),
}
SCRIPT = """import torch
leaf = lambda *shape: torch.randn(shape, requires_grad=True)
large = lambda *shape: torch.randint(2**30, shape, dtype=torch.int32)
def model(x, y):
    return {}
inputs = {}
"""

if __name__ == "__main__":
    python = next(iter(sys.argv[1:]), None)
    for number, (result, inputs, backward) in REPORTS.items():
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.py")).write_text(SCRIPT.format(result, inputs))
            report = passlens.compile(path, with_="inductor", python=python, backward=backward).triage()
        print(number, report.verdict, report.headline, report.culprit and report.culprit.nodes, flush=True)
