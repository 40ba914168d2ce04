"""Another compiler's steps in the page."""

import passlens
from tests.helpers.paths import ROOT

SPOILED = ROOT / "sample_graphs/other_compilers/spoiled_maxpool"


def test_a_tool_is_chosen_and_then_several_files_are_opened(show):
    tab = show("conv_bn_relu")
    tab.at("import")
    tab.page.click("#compiler-menu")
    tab.page.get_by_role("menuitem", name="onnxruntime").click()
    tab.page.wait_for_selector("[data-name=basic]")
    tab.press("ArrowRight")
    tab.has_ops(["Conv", "Relu"])
    tab.page.set_input_files("#file", sorted(SPOILED.iterdir(), reverse=True))
    tab.has_ops(["MaxPool", "Pad"])
    tab.press("ArrowRight")
    tab.at("1_onnxoptimizer")
    tab.has_ops(["MaxPool"])


def test_a_kernel_of_inductor_leads_to_its_code(show):
    kernel = passlens.compile("inductor_attention").steps[-1].rewrites[0].rule
    tab = show("inductor_attention", f"?step=kernels&node={kernel}")
    tab.shows("#inspector", "strides 96, 16, 1")
    tab.page.get_by_title("Read them in the Rule tab").click()
    tab.shows("#rule", "A kernel that Inductor has generated")
    tab.shows("#rule", 'extern "C"')
