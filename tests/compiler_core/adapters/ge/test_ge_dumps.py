import re
from dataclasses import replace

import numpy as np
import pytest
from google.protobuf import text_format
from onnx import ModelProto

import passlens
from compiler_core.adapters.ge.dumps import ge_registry, is_ge_dump, read_ge_dumps
from compiler_core.adapters.ge.names import NameSplitter
from compiler_core.adapters.protobuf.text import parse
from compiler_core.adapters.steps import steps_of
from compiler_core.ir import DType, Format, Ref
from compiler_core.ir.printer import print_graph
from compiler_core.metadef import Family
from compiler_core.support.errors import PasslensError
from compiler_core.triage.localise.ge_edges import ge_report
from tests.helpers.ge_writer import Desc, GeOp, onnx_text, proto_text, small_network, write_stages

X = Desc((1, 8))
both_forms = pytest.mark.parametrize("write", [proto_text, onnx_text])


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "ge_proto_00001_Stage.txt").write_text(text)
        [stage] = read_ge_dumps(tmp_path)
        return stage

    return read


def chain(given=X, taken=None):
    return [
        GeOp("x", "Data", [], [given]),
        GeOp("relu", "Relu", ["x:0"], [X], takes={0: taken or given}),
        GeOp("out", "NetOutput", ["relu:0"]),
    ]


def report_of(folder):
    return ge_report(list(steps_of(read_ge_dumps(folder), ge_registry(), is_described=True)))


def test_descriptors_provenance_scopes_and_streams(tmp_path):
    graph = read_ge_dumps(write_stages(tmp_path, small_network()))[-1].graph
    conv = graph.find("conv")
    desc = conv.desc()
    assert (desc.dtype, desc.shape, desc.format) == (DType.FLOAT16, (1, 1, 32, 32, 16), Format.NC1HWC0)
    assert (desc.origin.dtype, desc.origin.shape) == (DType.FLOAT32, (1, 16, 32, 32))
    assert (conv.op, conv.origins, conv.attrs["pads"]) == ("ge.Conv2D", ("conv", "bn"), (1, 1, 1, 1))
    [kernel] = [node for node in graph if node.op == "FusedKernel"]
    assert [node.name for node in kernel.attrs["body"].operators] == ["conv", "relu", "add"]
    assert kernel.origins == ("conv", "bn", "relu", "add")
    assert graph.find("trans_TransData_2").inputs == (Ref(kernel.id),)
    assert (kernel.placement.stream, graph.find("pool").placement.stream) == (0, 1)


def test_both_forms_read_alike(tmp_path):
    proto, onnx_form = (
        read_ge_dumps(write_stages(tmp_path / str(x), small_network(), x)) for x in (False, True)
    )
    for a, b in zip(proto, onnx_form, strict=True):
        assert (a.name, print_graph(a.graph), a.diagnostics) == (b.name, print_graph(b.graph), b.diagnostics)
        assert [node.outputs for node in a.graph.walk()] == [node.outputs for node in b.graph.walk()]


@pytest.mark.parametrize(
    "restyle",
    [
        lambda text: text.replace("\n", " "),
        lambda text: text.replace(" {", ": {"),
        lambda text: text.replace("{", "<").replace("}", ">"),
        lambda text: text.replace('"', "'"),
        lambda text: re.sub(r'(?<=["\d}])\n', ", # a { comment\n", text),
        lambda text: re.sub(r"(dim: \d+ )+", lambda m: f"dim: {[int(x) for x in m[0].split()[1::2]]} ", text),
        lambda text: text.replace('"Conv2D"', '"Conv"\n  "\\062\\x44"'),
        lambda text: text.replace("0.001", "1e-3f").replace('groups" value { i: 1', 'groups" value { i: 0x1'),
        lambda text: (
            'name: "m" version: 1\n' + text.replace("op {", "op { new { a: [{b: -inf}, {}] 7: 1 } [x.y]: 2")
        ),
        lambda text: re.sub(r'input: "(\S+):(\d)"', r'src_name: "\1" src_index: \2', text).replace(
            'input: ""', 'src_name: "" src_index: 0'
        ),
        lambda text: re.sub(r'(input: "\S+")', r'\1 src_name: "stale" src_index: 0', text),
    ],
)
def test_other_styles_of_the_text_format(read, restyle):
    text = proto_text(small_network()["PreRunBegin"])
    assert restyle(text) != text
    assert print_graph(read(restyle(text)).graph) == print_graph(read(text).graph)


@pytest.mark.parametrize(
    "style",
    [
        {"as_one_line": True},
        {"pointy_brackets": True},
        {"use_short_repeated_primitives": True},
        {"force_colon": True, "as_utf8": False},
    ],
)
def test_the_parser_agrees_with_protobuf(style):
    ops = [GeOp("卷积", "Const", [], [X], {"s": "a\"b'\\\n#}", "f": [1e-30, -2.5]}, data=bytes(range(256)))]
    model = text_format.Parse(onnx_text(ops), ModelProto())
    tree = parse(text_format.MessageToString(model, **style), "file")
    assert text_format.Parse("\n".join(tree.lines()), ModelProto()) == model
    [node] = tree.message("graph").messages("node")
    assert node.text("name") == "卷积"
    assert [b"".join(each.blobs("s")) for each in node.messages("attribute")] == [
        each.s for each in model.graph.node[0].attribute
    ]


@both_forms
@pytest.mark.parametrize(
    ("desc", "shown", "origin"),
    [
        (Desc((-1, 8), layout="ND"), "f32 ?×8", "f32 ?×8"),
        (Desc((-2,), "DT_BF16"), "bf16 any rank", "bf16 any rank"),
        (Desc((), "DT_RESOURCE", "ND"), "resource scalar", "resource scalar"),
        (Desc((3, 3, 8, 8), "DT_QINT8", "HWCN"), "qint8 3×3×8×8 HWCN", "qint8 3×3×8×8 HWCN"),
        (
            Desc((1, 4, 1, 2, 2, 16), "DT_FLOAT16", "NDC1HWC0", Desc((1, 4, 2, 2, 3), layout="NDHWC")),
            "f16 1×4×1×2×2×16 NDC1HWC0",
            "f32 1×4×2×2×3 NDHWC",
        ),
    ],
)
def test_descriptors_that_onnx_lacks_are_shown_as_they_are(read, write, desc, shown, origin):
    stage = read(write(chain(desc)))
    found = stage.graph.find("x").desc()
    assert (str(found), str(found.origin), stage.diagnostics) == (shown, origin, ())


@both_forms
def test_control_edges_unconnected_inputs_and_weights(read, write):
    values = np.arange(8, dtype=np.float32).reshape(1, 8)
    graph = read(
        write(
            [
                GeOp("out", "NetOutput", ["a:b:0", "x:0", "wait:-1"]),
                GeOp("a:b", "MatMulV2", ["held:0", "", "absent:0", "wait:-1"], [X]),
                GeOp("x", "Data", [], [X]),
                GeOp("wait", "NoOp", ["x:-1"]),
                GeOp("held", "Const", [], [X], data=values.tobytes()),
                GeOp("absent", "Const", [], [X]),
            ]
        )
    ).graph
    product, held, absent = map(graph.find, ("a:b", "held", "absent"))
    assert (product.inputs, product.after) == ((Ref(held.id), None, Ref(absent.id)), (graph.find("wait").id,))
    assert [graph[ref.node].name for ref in graph.results] == ["a:b", "x"]
    np.testing.assert_array_equal(held.weight.load(), values)
    with pytest.raises(PasslensError, match="left out of the dump"):
        absent.weight.load()


@both_forms
def test_subgraphs_are_nested_and_checked(read, write):
    main = [GeOp("x", "Data", [], [X]), GeOp("if", "If", ["x:0"], [X], subgraphs=["yes", "no"])]
    stage = read(write(main, yes=chain(), no=chain(taken=replace(X, dtype="DT_INT32"))))
    bodies = {name: body for node in stage.graph for name, body in node.bodies.items()}
    assert list(bodies) == (["yes", "no"] if write is proto_text else ["graph"])
    nodes = list(stage.graph.walk())
    assert len({node.name for node in nodes}) == len({node.id for node in nodes}) == len(nodes)
    assert sum(node.op == "ge.Relu" for node in nodes) == 2
    [mismatch] = stage.diagnostics
    assert "input_desc:0" in stage.graph.find(mismatch.node).attrs


def test_a_scope_that_is_left_and_entered_again_stays_apart_and_a_loop_is_opened(read):
    ops = [
        GeOp("a", "Merge", ["next:0"], [X], {"fusion_scope": 2}),
        GeOp("b", "Relu", ["a:0"], [X]),
        GeOp("c", "Add", ["a:0", "b:0"], [X], {"fusion_scope": 2}),
        GeOp("next", "NextIteration", ["c:0"], [X]),
    ]
    graph = read(proto_text(ops)).graph
    assert [node.name for node in graph] == ["a", "b", "c", "next"]
    assert graph.find("a").attrs["back edge to input 0"] == "next"


@pytest.mark.parametrize(
    ("op", "family"),
    [
        ("DepthwiseConv2D", Family.CONVOLUTION),
        ("BatchMatMulV2", Family.MATRIX),
        ("TransData", Family.CONVERSION),
        ("TransposeD", Family.SHAPE),
        ("AscendDequant", Family.CONVERSION),
        ("BNInferenceD", Family.NORMALIZATION),
        ("LogSoftmaxV2", Family.NORMALIZATION),
        ("RandomStandardNormal", Family.OTHER),
        ("LeakyRelu", Family.ACTIVATION),
        ("ExpandDims", Family.SHAPE),
        ("MyOwnOp", Family.OTHER),
    ],
)
def test_every_op_is_known(op, family):
    assert ge_registry().find(f"ge.{op}").op.family is family


def test_files_are_ordered_by_index_within_each_graph(tmp_path):
    folder = tmp_path / "pid_71_deviceid_0"
    folder.mkdir()
    names = [
        "proto_10_graph_1_B.txt",
        "proto_9_graph_1_A.txt",
        "proto_11_graph_0_A.txt",
        "proto_100_graph_1_B.txt",
    ]
    for name in [*names, "onnx_9_graph_1_A.pbtxt", "onnx_12_graph_1_OnlyTwin.pbtxt"]:
        (folder / f"ge_{name}").write_text((onnx_text if "onnx" in name else proto_text)(chain()))
    (folder / "notes.txt").write_text("not a dump")
    assert is_ge_dump(tmp_path) and not is_ge_dump(folder / "notes.txt")
    stages = read_ge_dumps(tmp_path)
    assert [f"{stage.graph_name}_{stage.name}" for stage in stages] == [
        f"graph_{x}" for x in ("1_A", "1_B", "1_OnlyTwin", "1_B_1", "0_A")
    ]
    assert "ge_proto" in stages[0].summary
    write_stages(tmp_path / "pid_72_deviceid_1", {"A": chain()})
    with pytest.raises(PasslensError, match=r"2 processes .*name one of them"):
        read_ge_dumps(tmp_path)


def test_a_renamed_file_is_known_by_its_content(tmp_path):
    (path := tmp_path / "bad one.txt").write_bytes(proto_text(chain()).replace("\n", "\r\n").encode("utf-16"))
    assert is_ge_dump(path)
    assert [stage.name for stage in read_ge_dumps(path)] == ["bad one"]


def test_a_file_cut_off_anywhere_says_so(read):
    text = proto_text(chain()).rstrip()
    for end in range(len("graph {"), len(text)):
        line = text[:end].rstrip().count("\n") + 1
        with pytest.raises(PasslensError, match=rf"Stage.txt, line {line}: the file is cut off"):
            read(text[:end])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('type: "Relu"', 'type = "Relu"', "line 10: expected `name: value`"),
        ('type: "Relu"', 'type: "Relu', "line 10: expected"),
        ('type: "Relu"', "", "line 8: this op has no name or no type"),
        ('type: "Relu"', "type { }", "line 8: `type` in this block should be a plain value"),
        ("dim: 8", "dim: eight", "line 6: `dim` in this block is not a whole number"),
        ('"x:0"', '"y:0"', "line 8: relu reads y, which is not an op"),
        ('"x:0"', '"x:3"', "line 8: relu reads output 3 of x, which has only 1"),
        ('"x:0"', '"relu:0"', "line 8: the ops relu are part of a cycle"),
        ('name: "out"', 'name: "x"', "line 15: this is the second op named x"),
        ("graph {", "} graph {", "line 1: this } closes nothing"),
        ("graph {", "other {", "line 1: this is not a GE dump"),
        ("graph {", "a {" * 200, "line 1: blocks are nested more than"),
    ],
)
def test_malformed_files_name_file_and_line(read, old, new, message):
    with pytest.raises(PasslensError, match=re.escape(f"ge_proto_00001_Stage.txt, {message}")):
        read(proto_text(chain()).replace(old, new))


@both_forms
@pytest.mark.parametrize(
    ("taken", "differs"),
    [
        (replace(X, dtype="DT_FLOAT16"), "dtype"),
        (replace(X, dims=(8, 2)), "shape"),
        (replace(X, dims=(1, 8, 1, 1)), None),
        (replace(X, layout="NHWC", origin=X), "format"),
        (Desc((1, 1, 16, 16), layout="FRACTAL_NZ"), "shape, format"),
        (Desc((-1, 8), layout="ND"), None),
        (Desc((-2,)), None),
        (Desc((), "DT_UNDEFINED", "FORMAT_RESERVED"), None),
    ],
)
def test_edges(read, write, taken, differs):
    found = [
        (x.code, x.node, x.is_error, x.message.split(" in ")[-1])
        for x in read(write(chain(X, taken))).diagnostics
    ]
    assert found == ([("edge-mismatch", "relu", True, differs)] if differs else [])


def test_a_healthy_compilation_is_unchecked_and_never_ok(tmp_path):
    stages = read_ge_dumps(write_stages(tmp_path, small_network()))
    assert [len(stage.diagnostics) for stage in stages] == [0, 0, 3, 0, 0]
    assert {(x.severity, x.until) for x in stages[2].diagnostics} == {("warning", "AfterInsertTransOp")}
    report = report_of(tmp_path)
    assert (report.verdict, report.culprit) == ("unchecked", None)


def test_stages_before_inference_and_dropped_reshapes_are_no_fault(tmp_path):
    flat = Desc((8,))
    reshaped = chain(taken=flat)
    reshaped[1].inputs = ["flat:0"]
    reshaped.append(GeOp("flat", "Reshape", ["x:0"], [flat]))
    write_stages(
        tmp_path, {"Parsed": chain(taken=Desc(())), "Inferred": reshaped, "Built": chain(taken=flat)}
    )
    assert [stage.diagnostics for stage in read_ge_dumps(tmp_path)] == [(), (), ()]


def test_triage_names_the_stage_where_a_lasting_mismatch_starts(tmp_path):
    passing, lasting = chain(taken=replace(X, dims=(2, 5))), chain(taken=replace(X, dtype="DT_INT8"))
    write_stages(tmp_path, {"A": chain(), "B": passing, "C": chain(), "D": lasting, "E": lasting})
    culprit = report_of(tmp_path).culprit
    assert (culprit.step, culprit.kind, culprit.tensor) == ("D", "descriptor-mismatch", "x:0")
    assert culprit.nodes == ("x", "relu")


IMAGE = Desc((1, 3, 4, 4), "DT_FLOAT16")
PACKED = Desc((1, 1, 4, 4, 16), "DT_FLOAT16", "NC1HWC0")


@pytest.mark.parametrize(
    ("producer", "given", "taken", "is_error"),
    [
        ("Aipp", PACKED, Desc((1, 1, 4, 4, 4), "DT_FLOAT16", "NC1HWC0_C04"), False),
        ("Relu", PACKED, Desc((1, 1, 4, 4, 4), "DT_FLOAT16", "NC1HWC0_C04"), True),
        ("RequantHostCpuOp", X, replace(X, dtype="DT_FLOAT16"), False),
        ("ConvBnFilterHost", X, replace(X, dims=(1, 9)), True),
        ("Relu", Desc((1, 2, 1, 1, 16), layout="NC1HWC0"), Desc((1, 32, 1, 1)), False),
        ("Relu", PACKED, replace(IMAGE, dims=(1, 16, 4, 4)), True),  # as many elements, in another order
        ("Relu", IMAGE, Desc((1, 4, 4, 3), "DT_FLOAT16", "NHWC"), True),
        ("Relu", IMAGE, Desc((3, 16), "DT_FLOAT16", "NHWC"), False),
        ("Relu", IMAGE, Desc((48,)), True),
    ],
)
def test_what_ge_allows_on_an_edge_and_what_needs_a_conversion(read, producer, given, taken, is_error):
    ops = [GeOp("a", producer, [], [given]), GeOp("b", "Conv2D", ["a:0"], [X], takes={0: taken})]
    assert [each.is_error for each in read(proto_text(ops)).diagnostics] == [True] * is_error


@pytest.mark.parametrize("taken", [replace(IMAGE, layout="NHWC"), Desc((), "DT_FLOAT16")])
def test_other_names_for_the_axes_or_no_sizes_yet_are_a_warning(read, taken):
    assert [each.severity for each in read(proto_text(chain(IMAGE, taken))).diagnostics] == ["warning"]


@pytest.mark.parametrize("lost", ["trans_Cast_0", "trans_TransData_1", "trans_TransData_2", "trans_Cast_3"])
def test_a_lost_conversion_is_an_error(read, lost):
    ops = {op.name: op for op in small_network()["Build"]}
    gone = ops.pop(lost)
    for op in (op for op in ops.values() if f"{lost}:0" in op.inputs):
        op.takes, op.inputs = {0: gone.outputs[0]}, [*gone.inputs, *op.inputs[1:]]
    assert any(each.is_error for each in read(proto_text(list(ops.values()))).diagnostics)


def named(prefix, **changes):
    return [GeOp(f"{prefix}x", "Data", [], [X]), GeOp(f"{prefix}y", "Relu", [f"{prefix}x:0"], [X], **changes)]


def test_twins_are_one_step_and_unrelated_graphs_are_never_diffed(tmp_path):
    (folder := tmp_path / "370_0").mkdir()
    graphs = {1: named("init/"), 11: [*named("train/"), GeOp("z", "Abs", ["train/y:0"], [X])]}
    for index, (id, ops) in enumerate(graphs.items()):
        (folder / f"ge_proto_{index:08}_Build.txt").write_text(proto_text(ops))
        (folder / f"ge_onnx_{index:08}_graph_{id}_Build.pbtxt").write_text(onnx_text(ops))
    largest = passlens.compile(tmp_path)
    assert [(step.nodes, step.rewrites) for step in largest.steps] == [(2, ())]
    assert "ge_proto" in largest.steps[0].summary
    assert [(x.code, x.is_error) for x in largest.diagnostics] == [("other-graphs", False)]
    other = passlens.compile(folder, graph="1")
    assert ([x.name for x in other.steps[0].graph.operators], other.diagnostics) == (["init/y"], [])
    with pytest.raises(PasslensError, match="no graph '2'; its graphs are graph_1, graph_11"):
        passlens.compile(folder, graph="2")


def test_a_graph_with_an_error_is_opened_first_and_single_ops_are_graphs(tmp_path):
    broken = named("b/", takes={0: replace(X, dtype="DT_INT8")})
    for index, ops in enumerate([[*named("a/"), *named("c/")], broken]):
        (tmp_path / f"ge_proto_{index:08}_aclop_graph_{index}_Build.txt").write_text(proto_text(ops))
    compilation = passlens.compile(tmp_path)
    assert list(compilation.source.graphs) == ["aclop_graph_0", "aclop_graph_1"]
    assert compilation.triage().culprit.nodes == ("b/x", "b/y")


@pytest.mark.parametrize(
    ("attrs", "kernels"), [({}, [["a", "b"], ["d", "e"]]), ({"tvm_magic": "compiled"}, [])]
)
def test_a_scope_that_recurs_is_another_kernel(read, attrs, kernels):
    scopes = {"a": 1, "b": 1, "c": -1, "d": 1, "e": 1}
    ops = [
        GeOp(name, "Relu", [f"{before}:0"], [X], {"fusion_scope": scope, **attrs})
        for before, (name, scope) in zip("xabcd", scopes.items(), strict=True)
    ]
    graph = read(proto_text([GeOp("x", "Data", [], [X]), *ops])).graph
    assert [[x.name for x in body.operators] for node in graph for body in node.bodies.values()] == kernels


def test_a_compiled_kernel_shows_its_members(read):
    attrs = {"_datadump_original_op_names": ["res2", "bn2", "res2_relu"], "pass_name": "TbeConvPass"}
    ops = [GeOp("x", "Data", [], [X]), GeOp("res2res2_relu", "Conv2D", ["x:0", ""], [X], attrs)]
    [kernel] = read(proto_text(ops)).graph.operators
    assert (kernel.op, kernel.origins) == ("FusedKernel", ("res2", "bn2", "res2_relu"))
    members = [(each.name, each.origins) for each in kernel.attrs["body"].operators]
    assert members == [("res2", ("res2", "bn2")), ("res2_relu", ("res2_relu",))]


@both_forms
def test_a_partition_has_inputs_weights_and_outputs(read, write):
    ops = [
        GeOp("PlaceHolder0", "PlaceHolder", [], [X], {"parentOpType": "Data"}),
        GeOp("PlaceHolder1", "PlaceHolder", [], [X], {"parentOpType": "Const"}),
        GeOp("add", "Add", ["PlaceHolder0:0", "PlaceHolder1:0"], [X]),
        GeOp("End2", "End", ["add:0"]),
    ]
    assert [node.op for node in read(write(ops)).graph] == ["Input", "Constant", "ge.Add", "Output"]


def test_an_inserted_op_has_no_origin_and_says_who_needs_it(tmp_path):
    *_, built = passlens.compile(write_stages(tmp_path, small_network())).steps
    cast, back = built.graph.find("trans_Cast_0"), built.graph.find("trans_TransData_2")
    assert (cast.origins, cast.attrs["dst_type"]) == ((), "float16")
    assert "pool" in cast.note and "read float16, but the input image is float32" in cast.note
    assert "Node_Output reads NCHW, but convreluadd gives NC1HWC0" in back.note


def test_aipps_settings_and_dtype_numbers_are_spelled_out(read):
    attrs = {"aipp": {"mean_chn_0": 104, "csc_switch": True}, "SrcT": 0, "dst_type": 27, "output_format": 3}
    text = proto_text([GeOp("a", "Aipp", [], [X], attrs | {"T": 99})]).replace("i: 99", "dt: 3")
    assert read(text).graph.find("a").attrs == {
        "aipp": ("csc_switch=True", "mean_chn_0=104"),
        "SrcT": "float32",
        "dst_type": "bfloat16",
        "output_format": "NC1HWC0",
        "T": "int32",
    }


def test_twenty_ports_keep_their_descriptors(read):
    parts = [Desc((1, size)) for size in range(1, 21)]
    join = GeOp("join", "ConcatD", [f"split:{n}" for n in range(20)], [X], takes={19: X})
    stage = read(onnx_text([GeOp("split", "SplitVD", [], parts), join]))
    assert [desc.shape for desc in stage.graph.find("split").outputs] == [each.dims for each in parts]
    assert [each.where for each in stage.diagnostics] == ["split:19"]


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("/m.0/Conv/m.0/Add_1/m.0/Add", ["/m.0/Conv", "/m.0/Add_1", "/m.0/Add"]),
        ("/m.0/Add/m.0/Div/Muls/m.0/Add_1", ["/m.0/Add", "/m.0/Div", "/m.0/Add_1"]),
        ("PartitionedCall_/m.0/Div_Relu_1", ["/m.0/Div"]),
        ("Relu_1Relu_12trans_Cast_1", ["Relu_1", "Relu_12", ""]),
        ("images_0_huawei_aipp/m.0/Conv/m.0/Add", ["", "/m.0/Conv", "/m.0/Add"]),
        ("Relu_1.dequantRelu_12", ["Relu_1", "Relu_12"]),
        ("Relu_13", []),
        ("/other/m.0/Conv", []),
    ],
)
def test_joined_names_are_split(name, nodes):
    splitter = NameSplitter(["/m.0/Conv", "/m.0/Add", "/m.0/Add_1", "/m.0/Div", "Relu_1", "Relu_12"])
    assert [each.node for each in splitter.split(name)] == nodes
