"""A change to a pass or a kernel can undo the calibration. The full figures come from benchmarks/."""

import numpy as np
import pytest

import passlens
from benchmarks.simulator.fit_devices import GUESS, LEAST, MOST, PARAMETERS, START, Slopes, likely_range
from benchmarks.workloads.measured_kernels import read_rows
from benchmarks.workloads.measured_models import LATENCIES, compile_model
from benchmarks.workloads.networks import NETWORKS
from compiler_core.ir import CONSTANT
from device_sim import load_device

ROWS = {(row["model"], row["chip"], int(row["batch"])): row for row in read_rows(LATENCIES)}


def test_every_row_has_a_network_and_every_network_a_row():
    assert {model for model, _, _ in ROWS} == NETWORKS.keys()


def test_unlike_networks_stay_near_their_published_latencies():
    chosen = [
        ("ResNet-34", "310P3", 8),
        ("MobileNetV1", "310B1", 1),
        ("SqueezeNet-1.1", "310", 8),
        ("GoogLeNet", "310P3", 1),
        ("EfficientNet-B0", "310P3", 4),
    ]
    models = [compile_model(ROWS[key]) for key in chosen]
    errors = [abs(each.times_us(load_device(each.device))[0] / each.measured_us - 1) for each in models]
    assert np.mean(errors) < 0.15


def test_yolov8n_keeps_the_concats_that_its_real_profile_has():
    """Of its 19 Concats and 8 Splits, a 310B4 ran ten Concats: the C2f blocks', and two in the head."""
    program = compile_model(ROWS["YOLOv8n", "310B4", 1]).program
    ops = [program.graph[task.node].op for task in program.tasks if task.kind == "kernel"]
    assert (ops.count("Concat"), ops.count("Split")) == (10, 0)


@pytest.mark.parametrize(
    ("name", "published"),
    [("MobileNetV3-L", 5.48), ("GhostNet", 5.18), ("ConvNeXt-T", 28.59), ("YOLOX-s", 8.97)],
)
def test_a_network_has_its_published_millions_of_parameters(name, published):
    graph = passlens.compile(NETWORKS[name](1), disable="place", precision="origin").steps[0].graph
    weights = sum(node.desc().elements for node in graph if node.op == CONSTANT)
    assert weights / 1e6 == pytest.approx(published, rel=0.005)


def test_a_fit_learns_nothing_from_the_family_that_is_left_out():
    """Only the first family depends on the first parameter, and its times are right at 2,000 cycles."""
    slopes = np.zeros((2, len(PARAMETERS)))
    slopes[0, 0] = 2e-4
    ratios = np.array([1 + 2e-4 * (START[0] - 2000), 1])
    problem = Slopes(ratios, slopes, np.full(2, 1000), np.array(["first", "second"]))
    assert problem.fit()[0] == pytest.approx(2000, abs=5)
    assert (abs(problem.fit(without="first") - GUESS) < 0.01 * (MOST - LEAST)).all()


def test_the_range_holds_four_in_five_measurements():
    measured = np.linspace(0.5, 1.5, 101)  # for a prediction of 1
    assert likely_range(1 / measured - 1) == pytest.approx([0.6, 1.4])
