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
