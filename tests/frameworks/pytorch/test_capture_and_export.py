"""`passlens capture`, and PyTorch's models through our own compiler."""

import subprocess
import sys

import numpy as np
import torch

import passlens

TRAINING = """
    import sys

    @torch.compile
    def step(x, w):
        return torch.add(x, x @ w, alpha=0.25)

    w = torch.randn(32, 32, requires_grad=True)
    for batch in torch.randn(32, 7).T.split(4):
        step(batch, w).sum().backward()
    torch.compile(torch.mm)(torch.ones(600, 600), torch.ones(600, 1))
    print(sys.argv[1:])
    sys.exit(7)
"""
LINEAR = """
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = torch.nn.Linear(4, 3)
        def forward(self, x):
            y = self.fc(x).relu()
            return y + 1 if torch.onnx.is_in_onnx_export() and {is_wrong} else y
    model, inputs = Model().eval(), (torch.randn(2, 4),)
"""


def test_a_captured_script_keeps_its_status_and_can_be_triaged(script, tmp_path):
    folder = tmp_path / "captured"
    command = ["capture", "--max-mb", "1", "-o", folder, script(TRAINING, "train.py"), "--json", "-o"]
    done = subprocess.run([sys.executable, "-m", "passlens", *command], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "['--json', '-o']\n")
    assert "graph_3 can only be shown" in done.stderr
    assert sorted(each.name for each in folder.iterdir()) == ["inductor.json", "inputs.bin", "model.py"]
    assert passlens.compile(folder).trace["partition"].rewrites
    text = (folder / "model.py").read_text()
    assert "[4, 32], [1, 7])" in text  # the strides of a batch
    assert "with_open_sizes(stored(" in text  # of the last one
    assert '"backward":true' in (folder / "inductor.json").read_text()
    report = passlens.compile(folder).triage()
    assert (report.culprit.rule, report.culprit.lines) == ("addmm", ("train.py:6",))
    assert "graph_3" in report.unchecked[0].reason


def test_a_wrong_export_is_blamed_on_import(script):
    compilation = passlens.compile(script(LINEAR.format(is_wrong=True)), precision="origin")
    gemm = next(node for node in compilation.steps[0].graph if node.op == "Gemm")
    assert (gemm.scope, gemm.line) == (("fc",), "model.py:7")
    culprit = compilation.triage().culprit
    assert (culprit.step, culprit.kind, culprit.lines) == ("import", "unexpected-output", ("model.py:8",))


def test_a_module_and_a_pt2_go_through_our_passes(tmp_path):
    module, inputs = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Tanh()).eval(), (torch.randn(2, 4),)
    torch.export.save(torch.export.export(module, (), {"input": inputs[0]}), tmp_path / "model.pt2")
    for compilation in (passlens.compile(module, inputs=inputs), passlens.compile(tmp_path / "model.pt2")):
        (output,) = compilation.run().values()
        np.testing.assert_allclose(output, module(*inputs).detach(), atol=1e-2)
        assert compilation.simulate()
        assert compilation.triage().verdict == "ok"
