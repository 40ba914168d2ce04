"""The arena without its assertions."""

import numpy as np
import pytest

import passlens
from passlens.analysis.corruption import measure
from passlens.panels.memory.arena_run import _shrunk
from tests.helpers.paths import ROOT

BUG = ROOT / "sample_graphs/bugs/02_short_inferer"


@pytest.mark.parametrize(
    "sample", ["residual_net", "branch_and_loop", "tensor_parallel_mlp", "value_dependent_sizes"]
)
def test_a_sound_program_has_no_corruption(sample):
    compilation = passlens.compile(sample)
    corruption = measure(compilation)
    assert (corruption.faults, corruption.corrupted) == ([], 0) and corruption.elements
    np.testing.assert_equal(corruption.outputs, compilation.run())


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("plan_all_at_zero", "premature reuse"),
        ("plan_buffers_too_small", "overrun"),
        ("events_dropped", "missing event"),
    ],
)
def test_the_run_goes_on_past_each_kind_of_fault(fault, kind):
    compilation = passlens.compile("residual_net", plugin=ROOT / f"benchmarks/faults/{fault}.py")
    corruption, stopped = measure(compilation), measure(compilation, assertions=True)
    assert str(corruption.faults[0]).startswith(kind) and not corruption.stopped
    assert list(map(str, stopped.faults)) == [str(corruption.faults[0])] and not stopped.outputs
    differing = sum((corruption.outputs[name] != x).sum() for name, x in compilation.run().items())
    assert corruption.corrupted == differing
    assert (differing > 0) == (kind != "overrun")  # those buffers are only said to be smaller


def test_the_command_writes_the_corruption_and_reports_it(cli, tmp_path):
    def run(graph, plugin):
        files = [str(BUG / graph), "--plugin", str(BUG / plugin), "-o", str(tmp_path / plugin) + ".npz"]
        status, _, error = cli("run", *files, "--arena", "--no-assertions")
        return status, error

    assert run("wide.onnxtxt", "fixed.py") == (0, "")
    status, error = run("wide.onnxtxt", "running_total.py")
    assert status == 1
    assert "corrupt mean" in error and "1,536 of the outputs' 2,048 elements" in error
    [a, b] = (np.load(tmp_path / f"{name}.py.npz")["y"] for name in ("running_total", "fixed"))
    assert (a != b).sum() == 1536


def test_only_the_arena_has_assertions():
    with pytest.raises(passlens.PasslensError, match="arena=True"):
        passlens.compile("conv_bn_relu").run(assertions=False)


def test_one_corrupted_element_shows_in_a_large_map():
    marks = np.zeros((1000, 3001), np.uint8)
    marks[999, 3000] = 1
    cells, _ = _shrunk(marks)
    assert cells.size <= 64 * 256 and cells.sum() == cells[-1, -1] == 1
