"""Choosing and dropping inputs and expected outputs."""

import numpy as np
import onnx
from playwright.sync_api import expect

from compiler_core.onnx import parse_text
from tests.helpers.tensor_writers import pb
from tests.helpers.two_inputs import TEXT, A, B, Y


def test_files_are_named_in_a_dialog_and_outlast_a_change(open_tab, tmp_path):
    for name, array in {"p": B, "q": A, "wrong": -Y}.items():
        np.save(tmp_path / f"{name}.npy", array)
    tab = open_tab(parse_text(TEXT), "?tab=triage")
    page = tab.page
    with page.expect_file_chooser() as chooser:
        page.click("#triage .button:has-text('Inputs')")
    chooser.value.set_files([tmp_path / "p.npy", tmp_path / "q.npy"])
    tab.shows("#values-dialog", "Which input is each file for?")
    page.get_by_label("p.npy").select_option("b")
    page.get_by_label("q.npy").select_option("a")
    page.click("#values-dialog .primary")
    tab.shows("#triage", "p.npy, q.npy")

    held = []
    page.route("**/api/values*", lambda route: held.append(route))
    with page.expect_request("**/api/values*"):
        tab.drop([tmp_path / "wrong.npy"], on="#triage .button:has-text('Expected')")
    page.click("#precision-menu")  # while the upload is on its way
    page.click(".choice:has-text('origin')")
    held[0].continue_()
    tab.shows("#precision-menu", "origin")
    other = open_tab(beside=tab, query=page.evaluate("location.search"))
    other.page.click("#triage .primary")
    other.shows("#triage .verdict", "diverged")
    page.click("[title='Do without the expected outputs']")
    expect(page.locator("#triage")).not_to_contain_text("wrong.npy")


def test_a_dropped_test_case_gives_the_model_its_inputs_and_its_outputs(show, tmp_path):
    (data := tmp_path / "case" / "test_data_set_0").mkdir(parents=True)
    onnx.save(parse_text(TEXT), tmp_path / "case" / "model.onnx")
    for name, array in {"input_0": A, "input_1": B, "output_0": -Y}.items():
        (data / f"{name}.pb").write_bytes(pb(array))
    (tmp_path / "output_0.pb").write_bytes(pb(Y))
    tab = show("conv_bn_relu", "?tab=triage")
    tab.at("import")
    for dropped, verdict in (
        (data.parent, "diverged"),
        (tmp_path / "output_0.pb", "✓ ok"),
        (data, "diverged"),
    ):
        tab.drop([dropped])
        name = "output_0.pb" if dropped.is_file() else data.name
        tab.shows("#triage", f"Expected{name}")
        tab.page.click("#triage-button")
        tab.shows("#triage .verdict", verdict)


def test_dropped_folders_keep_their_weights_apart(show, tmp_path):
    text = TEXT.replace("Neg(t)", "Mul(t, w)").replace("y) {", "y) <float[1] w = {1}> {")
    files = []
    for value in (1, 2):
        (folder := tmp_path / str(value) / "onnx").mkdir(parents=True)
        model = parse_text(text)
        model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([value]), "w"))
        onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
        files += [folder / "m.onnx", folder / "w.bin"]
    for name, array in {"a": A, "b": B}.items():
        np.save(tmp_path / f"{name}.npy", array)
    tab = show("conv_bn_relu", "?tab=triage")
    tab.at("import")
    tab.drop(files)
    tab.shows("#toast", "Several files are called m.onnx")
    tab.drop([*files[:2], tmp_path / "a.npy", tmp_path / "b.npy"])
    tab.shows("#triage", "Inputsa.npy, b.npy")
    tab.drop([files[0].parent, files[2].parent])
    tab.shows("#model-menu", "m.onnx → m.onnx")
    tab.page.click("#triage-button")
    tab.shows("#triage .verdict", "diverged")
