"""What a model says of itself stays in its exports, and out of what people share."""

import gzip
import re
from base64 import b64decode

import numpy as np
import onnx
import pytest
from onnx import helper

import passlens
from passlens.editing.drafts import draft_of, edited
from passlens.loading.model_source import Source
from tests.helpers.support import assert_same_outputs, parse, run_onnxruntime

TEXT = """<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
g (float[1,2,2,2] x, bool c) => (float[1,2,2,2] y, float[2] b)
    <float[2,2,1,1] w = {1, 2, -3, 4}, float[1,2,2,2] r> {
    [conv] t = Conv <group = 1> (x, w)  [relu] r = Relu(t)  [call] s = f.Wave(r)
    [choice] y = If(c) <then_branch = yes () => (float[1,2,2,2] p) { [neg] p = Neg(s) },
                        else_branch = no () => (float[1,2,2,2] q) { q = Abs(s) }>
    b = Constant <value = float[2] {1, 2}> ()
}
<domain: "f", opset_import: ["" : 18]> Wave (a) => (z) { [sin] u = Sin(a)  z = Cos(u) }"""
WRONG_RULE = """
from passlens.plugin import op, rule

@rule(op.Relu("x"), step="simplify")
def relu_as_abs(g, x):
    "Wrong below zero."
    return g.add("Abs", x)
"""
INPUTS = {"x": np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2), "c": np.array(True)}
NAMES = "{0: 'cat', 1: \"dog's\\\\bone\",\n 2: '猫'}"


def named(protos, name):
    return next(each for each in protos if each.name == name)


def parts(model):
    graph, function = model.graph, model.functions[0]
    branch = named(named(graph.node, "choice").attribute, "then_branch").g
    return {
        "model": model,
        "graph": graph,
        "input": graph.input[0],
        "output": graph.output[0],
        "inner": named(graph.value_info, "r"),
        "weight": named(graph.initializer, "w"),
        "conv": named(graph.node, "conv"),
        "relu": named(graph.node, "relu"),
        "call": named(graph.node, "call"),
        "branch": branch,
        "branch output": branch.output[0],
        "neg": named(branch.node, "neg"),
        "function": function,
        "sin": named(function.node, "sin"),
        "function value": named(function.value_info, "u"),
    }


def says(proto):
    return proto.doc_string, {each.key: each.value for each in proto.metadata_props}


def header(model):
    return model.producer_name, model.producer_version, model.domain, model.model_version, says(model)


def denotations(info):
    return [info.type.denotation, *(each.denotation for each in info.type.tensor_type.shape.dim)]


@pytest.fixture
def model():
    model = parse(TEXT)
    model.functions[0].value_info.append(helper.make_tensor_value_info("u", 1, None))
    for name, proto in parts(model).items():
        proto.doc_string = f"secret doc of {name}"
        proto.metadata_props.add(key=f"secret key of {name}", value=f"secret value of {name}")
    model.metadata_props.add(key="names", value=NAMES)
    model.producer_name, model.producer_version = "secret exporter", "8.1"
    model.domain, model.model_version = "com.secret", 7
    model.graph.node[0].attribute[0].doc_string = "secret doc of group"
    model.graph.node[-1].doc_string = "secret doc of a constant"
    for info in (model.graph.input[0], model.graph.output[0], model.graph.value_info[0]):
        info.type.denotation = "IMAGE"
        info.type.tensor_type.shape.dim[1].denotation = "DATA_CHANNEL"
    return model


def test_the_import_step_keeps_everything(model):
    exported = passlens.compile(model).export(after="import")
    onnx.checker.check_model(exported, full_check=True)
    assert header(exported) == header(model)
    assert {name: says(x) for name, x in parts(exported).items()} == {
        name: says(x) for name, x in parts(model).items()
    }
    for name in ("input", "output", "inner"):
        assert denotations(parts(exported)[name]) == ["IMAGE", "", "DATA_CHANNEL", "", ""]
    assert parts(exported)["conv"].attribute[0].doc_string == "secret doc of group"
    assert named(exported.graph.node, "").attribute[0].t.doc_string == "secret doc of a constant"


@pytest.mark.parametrize("step", ["normalize", "fuse_ops", "fold_shapes"])
def test_later_steps_keep_what_still_applies(model, step):
    exported = passlens.compile(model).export(after=step)
    onnx.checker.check_model(exported, full_check=True)
    assert_same_outputs(run_onnxruntime(exported, INPUTS), run_onnxruntime(model, INPUTS))
    assert header(exported) == header(model)
    source, graph = parts(model), exported.graph
    kept = {"graph": graph, "input": graph.input[0], "output": graph.output[0]}
    kept |= {"weight": named(graph.initializer, "w"), "inner": named(graph.value_info, "r")}
    assert {name: says(x) for name, x in kept.items()} == {name: says(source[name]) for name in kept}
    assert says(named(graph.node, "call/sin"))[1] == says(source["call"])[1] | says(source["sin"])[1]


def test_a_fused_node_has_the_properties_of_its_parts(model):
    fused = named(passlens.compile(model).export().graph.node, "conv")
    assert fused.op_type == "FusedConv"
    assert says(fused) == ("secret doc of conv", says(model.graph.node[0])[1] | says(model.graph.node[1])[1])


def test_our_functions_do_not_take_the_text_of_a_namesake():
    model = parse("g (float[2] x) => (float[2] y) { [Mul_3] a = Mul(x, x)  [Add_4] y = Add(a, x) }")
    for node in model.graph.node:
        node.doc_string = "secret"
    [function] = passlens.compile(model).export().functions
    assert [each.name for each in function.node] == ["Mul_3", "Add_4"]
    assert "secret" not in str(function)


@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt"])
@pytest.mark.parametrize("outputs", [None, ["r"]])
def test_a_file_keeps_the_header(cli, model, tmp_path, suffix, outputs):
    passlens.compile(model, outputs=outputs).export(tmp_path / f"m{suffix}")
    assert header(passlens.compile(tmp_path / f"m{suffix}").export()) == header(model)


def test_another_compilers_steps_keep_the_header(cli, model, tmp_path):
    onnx.save(model, tmp_path / "a.onnx")
    passlens.compile(model).export(tmp_path / "b.onnx", after="normalize")
    assert header(passlens.compile([tmp_path / "a.onnx", tmp_path / "b.onnx"]).export(after="b")) == header(
        model
    )


def test_a_quantisation_annotation_stays_as_long_as_its_tensors():
    model = parse("g (float[2] x) => (float[2] y) <float s = {0.5}> { y = Relu(x) }")
    entry = model.graph.quantization_annotation.add(tensor_name="y")
    entry.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="s")
    compilation = passlens.compile(model)
    assert list(compilation.export(after="import").graph.quantization_annotation) == [entry]
    assert not compilation.export(after="prune").graph.quantization_annotation


def test_text_that_is_not_utf_8_is_kept_as_far_as_it_can_be(model):
    corrupted = onnx.ModelProto.FromString(
        model.SerializeToString().replace(b"doc of model", b"doc of m\xffdel")
    )
    assert passlens.compile(corrupted).export().doc_string == "secret doc of m\ufffddel"


def test_dumps_keep_the_header(cli, model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    assert cli("compile", tmp_path / "m.onnx", "--dump", tmp_path / "steps")[0] == 0
    headers = [header(onnx.load(path)) for path in (tmp_path / "steps").glob("*.onnx")]
    assert len(headers) > 5
    assert all(each == header(model) for each in headers)


def test_an_edit_keeps_the_header(model):
    source = Source.of(model, "m")
    new = edited(source, draft_of(source).text.replace("Relu", "Tanh"))
    assert header(passlens.compile(new).export()) == header(model)


def test_a_report_has_none_of_it(model, tmp_path):
    passlens.compile(model).report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_bytes()
    page += b"".join(gzip.decompress(b64decode(each)) for each in re.findall(rb"H4sI[\w+/=]+", page))
    assert b"call/sin" in page
    assert not re.search(rb"secret (doc|key|value|exporter)|com\.secret", page)


def test_a_reduced_case_has_none_of_it(cli, model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "wrong.py").write_text(WRONG_RULE)
    words = ["triage", tmp_path / "m.onnx", "--plugin", tmp_path / "wrong.py", "--reduce", tmp_path / "case"]
    assert cli(*words)[0] == 1
    assert [each.op_type for each in onnx.load(tmp_path / "case" / "reduced.onnx").graph.node] == ["Relu"]
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "case").rglob("*.*"))
