import json

import numpy as np
import onnx

from tests.helpers.chip import Chip, small_model
from tests.helpers.ge_writer import Desc, GeOp, small_network, write_stages


def test_a_fusion_scope_is_one_kernel(show):
    tab = show("ge_stages")
    tab.has_ops(["Conv2D", "BatchNorm", "Relu", "MaxPoolV3", "Add"])
    tab.press("ArrowRight", len(small_network()) - 1)
    tab.at("Build")
    assert tab.ops() == ["Cast", "Cast", "FusedKernel", "MaxPoolV3", "TransData", "TransData"]


def test_what_only_ge_has_is_drawn_and_inspected(show, tmp_path):
    odd = Desc((1, 4, 1, 2, 2, 16), "DT_QINT8", "NDC1HWC0", Desc((-2,), layout="NDHWC"))
    ops = [
        GeOp("x", "Data", [], [odd]),
        GeOp("w", "Const", ["x:-1"], [Desc((3, 3, 3, 8, 8), layout="DHWCN")]),
        GeOp("conv", "Conv3D", ["x:0", "w:0", ""], [odd], {"strides": [1, 2, 2, 2, 1]}),
        GeOp("bare", "MyOwnOp", ["conv:0"]),
        GeOp("out", "NetOutput", ["bare:0", "conv:0", "w:-1"]),
    ]
    tab = show(write_stages(tmp_path, {"A": ops, "B": ops}), "?step=B&node=conv")
    tab.at("B")
    assert tab.ops() == ["Const", "Conv3D", "MyOwnOp"]
    tab.shows("body", "qint8 · 1×4×1×2×2×16 · NDC1HWC0")


def test_a_chips_files_are_dropped_together(open_tab, tmp_path):
    model, inputs = small_model()
    chip = Chip({"/fc": np.negative}).run(model, inputs)
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **inputs)
    (tmp_path / "op_summary.csv").write_text(chip.profile())
    counts = {"ub_fusion": {"TbeTestFusionPass": {"match_times": "3", "effect_times": "2"}}}
    (tmp_path / "fusion_result.json").write_text(json.dumps(counts))
    chip.om(tmp_path / "model.om"), chip.dump(tmp_path / "dump")
    tab = open_tab("ge_stages")
    tab.at("import")
    tab.drop(tmp_path.iterdir())
    tab.shows(".verdict-line", "/fc computes m wrongly")
    tab.shows("#fusion-counts", "TbeTestFusionPass2/3")
    tab.shows("#timeline", "66.0 µs measured")
    tab.shows("#legend", "≥ 10 µs")


def test_an_atc_command_line_is_pasted(open_tab):
    tab = open_tab("tour")
    tab.at("import")
    tab.page.click("#options-menu")
    tab.page.get_by_role("menuitem", name="Paste an atc command line").click()
    tab.page.fill("#atc-form textarea", "atc --soc_version=Ascend910B3 \\\n --log=error")
    tab.page.click("#atc-form >> text=Compile")
    tab.shows("#device-menu", "ascend910b")
    tab.shows("#tab-body", "--log=error had no effect")


def test_another_graph_of_a_folder_is_chosen_in_the_header(show, tmp_path):
    write_stages(tmp_path, small_network(), graph=1)
    write_stages(tmp_path, {"Init": [GeOp("seed", "Variable", [], [Desc((1,))])]}, graph=2)
    tab = show(tmp_path, "?step=Build")
    tab.page.click("#graph-menu")
    tab.page.get_by_role("menuitem", name="graph_2").click()
    tab.has_ops(["Variable"])
