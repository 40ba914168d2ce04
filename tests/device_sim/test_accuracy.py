"""A change to a pass or a kernel can undo the calibration. The full figures come from benchmarks/."""

from benchmarks.workloads.measured_models import compile_models
from benchmarks.workloads.other_networks import OTHER_NETWORKS
from device_sim import load_device
from tests.helpers.paths import ROOT

HELD_OUT = ROOT / "benchmarks/simulator/held_out_latencies.csv"


def test_networks_that_were_not_fitted_stay_within_a_quarter(tmp_path):
    header, *rows = HELD_OUT.read_text(encoding="utf-8").splitlines()
    small = [
        row for row in rows if row.startswith(("ResNet-34", "MobileNetV1", "SqueezeNet")) and ",8," in row
    ]
    (tmp_path / "small.csv").write_text("\n".join([header, *small]), encoding="utf-8")
    models = compile_models(tmp_path / "small.csv", OTHER_NETWORKS)
    errors = [abs(each.times_us(load_device(each.device))[0] / each.measured_us - 1) for each in models]
    assert len(errors) == 5
    assert sum(errors) / len(errors) < 0.25
