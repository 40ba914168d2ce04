import numpy as np
import pytest
from onnx import helper

import passlens
from compiler_core.ir import CONSTANT, Format, Sym
from compiler_core.onnx import cut_graph, import_model
from compiler_core.support.errors import PasslensError, UnsupportedError
from tests.helpers.support import assert_same_outputs, assert_sound_trace, parse, run_onnxruntime

X = {"x": np.array([-1, 2], np.float32)}


def chain(nodes, opset=18):
    return parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }}", opset)


def test_nodes_out_of_order_are_sorted():
    graph = import_model(chain("y = Neg(a) a = Relu(x)"))
    assert [node.op for node in graph.operators] == ["Relu", "Neg"]


def test_names_become_unique_and_the_first_owner_keeps_its_own():
    graph = import_model(chain("a = Relu(x) [Relu_1] b = Neg(a) [y] c = Neg(b) [y] y = Neg(c)"))
    assert [node.name for node in graph.operators] == ["Relu_2", "Relu_1", "y", "y_1"]
    assert [node.origins for node in graph.operators] == [(node.name,) for node in graph.operators]
    assert len({node.name for node in graph}) == len(graph.nodes)
    assert graph.output_nodes[0].attrs["name"] == "y"


def test_scopes_come_from_either_exporter():
    model = chain('["/encoder/layer.0/Relu"] a = Relu(x) y = Neg(a)')
    scopes = "['', 'encoder', 'encoder.layer.1', 'neg']"
    model.graph.node[1].metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    assert [node.scope for node in import_model(model).operators] == [
        ("encoder", "layer.0"),
        ("encoder", "layer.1"),
    ]


def test_sizes_without_a_real_name_are_never_taken_for_equal():
    model = chain("y = Relu(x)")
    sizes = ["N", "N", 3, None, -1, "?", "?", "", "-1", "None", "None"]
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, sizes))
    shape = import_model(model).input_nodes[0].attrs["desc"].shape
    assert shape[:3] == (Sym.named("N"), Sym.named("N"), 3)
    assert len(set(shape[3:])) == 8 and all(size.is_anonymous for size in shape[3:])


@pytest.mark.parametrize(("ir_version", "inputs"), [(3, ["x"]), (4, ["x", "w"])])
def test_a_weight_listed_as_an_input_can_be_overridden_from_ir_version_4(ir_version, inputs):
    model = parse("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    model.ir_version = ir_version
    assert [node.attrs["name"] for node in import_model(model).input_nodes] == inputs


def test_what_a_convolution_reads_is_nchw():
    text = """g (float[1,1,2,2] x, float[1,1,2,2] z) => (y) <float[1,1,1,1] w = {2}> {
        c = Conv(x, w)  y = Add(c, z) }"""
    x, z, w, *_ = import_model(parse(text))
    assert (x.attrs["desc"].format, z.attrs["desc"].format) == (Format.NCHW, Format.ND)
    assert w.weight.desc.format is Format.NCHW


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [
        ("value_float = 1.5", np.float32(1.5)),
        ("value_ints = [1, 2]", np.array([1, 2], np.int64)),
        ('value_strings = ["a"]', np.array(["a"], object)),
        ("value = int8[1] {3}", np.array([3], np.int8)),
    ],
)
def test_every_spelling_of_a_constant(attribute, expected):
    node, _ = import_model(parse(f"g () => (y) {{ y = Constant <{attribute}> () }}"))
    assert (node.op, node.opset) == (CONSTANT, None)
    np.testing.assert_array_equal(node.weight.load(), expected, strict=True)


def test_domains():
    graph = import_model(chain("a = com.microsoft.Gelu(x) b = ai.onnx.Relu(a) y = passlens.MulAdd(b, b, b)"))
    found = [(node.op, node.opset) for node in graph.operators]
    assert found == [("com.microsoft.Gelu", 1), ("Relu", 18), ("MulAdd", None)]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("[p] a = Add(x, y) [q] y = Relu(a)", r"cycle: q \(Relu\) → p \(Add\) → q"),
        ("hidden = Relu(x) [q] y = Neg(hiden)", r"q \(Neg\) reads hiden, which nothing defines.*mean hidden"),
        ("a = Relu(x)", "the output y, which nothing defines"),
        ("y = Relu(x) y = Neg(x)", "y is defined twice"),
        ("x = Relu(y) y = Neg(x)", "x is defined twice: as an input"),
        ("y = Constant()", "must have one output and one attribute"),
    ],
)
def test_broken_wiring_is_named(nodes, cause):
    with pytest.raises(PasslensError, match=cause):
        import_model(chain(nodes))


def test_opsets_out_of_range():
    with pytest.raises(UnsupportedError, match="opset 999"):
        import_model(chain("y = Relu(x)", 999))
    with pytest.raises(UnsupportedError, match=r"Add of opset 6.*version_converter"):
        import_model(chain("y = Add(x, x)", 6))
    assert import_model(chain("y = Relu(x)", 6)).operators[0].opset == 7  # the same op then as later


def test_a_long_chain_given_backwards_does_not_exhaust_the_stack():
    nodes = " ".join(f"t{i + 1} = Neg(t{i})" for i in reversed(range(3000)))
    graph = import_model(chain(f"y = Neg(t3000) {nodes} t0 = Neg(x)"))
    assert len(cut_graph(graph, ["t2000"]).operators) == 2001


def test_a_cut_drops_what_is_not_needed():
    text = "g (float[2] x, float[2] z) => (float[2] y) { [first] hidden = Relu(x) y = acme.Magic(hidden, z) }"
    graph = import_model(parse(text))
    for name in ("hidden", "first"):
        cut = cut_graph(graph, [name])
        assert [node.op for node in cut] == ["Input", "Relu", "Output"]
        assert cut.output_nodes[0].attrs["name"] == "hidden"
    with pytest.raises(PasslensError, match="did you mean hidden"):
        cut_graph(graph, ["hiden"])


FUNCTIONS = """
<ir_version: 10, opset_import: ["" : 18, "f" : 1]>
g (float[2] x) => (float[2] y, float[2] z) <float low = {0.5}> {
    [one] a = f.Twice <slope = 0.5> (x)
    [two] b = f.Twice(a)
    [three] y = f.Bound(b, low)
    [four] z = f.Bound(b)
}
<domain: "f", opset_import: ["" : 18, "f" : 1]>
Twice <slope: float = 0.25> (x) => (y) { t = f.Leak <a: float = @slope> (x)  y = f.Leak(t) }
<domain: "f", opset_import: ["" : 18]>
Leak <a> (x) => (y) { y = LeakyRelu <alpha: float = @a> (x) }
<domain: "f", opset_import: ["" : 18]>
Bound (x, low) => (y) { y = Clip(x, low) }
"""


def test_local_functions_take_attributes_defaults_and_missing_inputs():
    compilation = passlens.compile(parse(FUNCTIONS), precision="origin")
    assert {node.op for node in compilation.trace["import"].graph.operators} == {"Call"}
    inlined = compilation.trace["normalize"].graph.operators
    assert sorted((node.op, node.origins) for node in inlined) == [
        ("Clip", ("four",)),
        ("Clip", ("three",)),
        *[("LeakyRelu", ("one",))] * 2,
        *[("LeakyRelu", ("two",))] * 2,
    ]
    assert inlined[0].scope[0] == "one"
    assert_sound_trace(compilation)
    expected = {"y": np.float32([0.5, 2]), "z": np.float32([-0.5 * 0.01 * 0.25 * 0.01, 2])}
    for step in ("import", None):
        np.testing.assert_allclose(list(compilation.run(X, step).values()), list(expected.values()), 1e-6)
    assert_same_outputs(run_onnxruntime(compilation.export(after="import"), X), expected)


def test_a_function_that_calls_itself():
    with pytest.raises(PasslensError, match="call itself"):
        import_model(parse(FUNCTIONS.replace("Clip(x, low)", "f.Bound(x, low)")))
