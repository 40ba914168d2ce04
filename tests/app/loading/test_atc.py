import json

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.ir import DType
from passlens import PasslensError
from passlens.cli import main
from passlens.loading.settings import Settings
from passlens.session.setting_changes import checked_changes
from tests.helpers.chip import small_model
from tests.helpers.support import json_of, parse

MODEL, INPUTS = small_model()
TWO_INPUTS = """g (float[n,s,8] a, float[n,s,8] b) => (float[n,s,4] y, float[n,s,4] z) {
    [add] c = Add(a, b)  [split] y, z = Split <axis = 2, num_outputs = 2> (c)
}"""


def dtypes(compilation):
    """By the source's nodes."""
    nodes = compilation.trace["assign_precision"].graph.operators
    return {name: node.desc().dtype for node in nodes if not node.note for name in node.origins}


def test_a_whole_command_line_is_honoured_or_named(tmp_path, capsys):
    onnx.save(MODEL, tmp_path / "m.onnx")
    (tmp_path / "keep.cfg").write_text("/b/Add")
    ours = ["--device", "ascend910b", "--precision", "fp16", "--input-shape", "x:8,3,6,6", "--outputs", "s"]
    ours += ["--keep-dtype", str(tmp_path / "keep.cfg"), "--no-memory-reuse"]
    theirs = [
        f"--model={tmp_path / 'm.onnx'}",
        "--framework",
        "5",
        "--output=out",
        "--soc_version=Ascend910B3",
    ]
    theirs += ["--input_shape=x:-1,3,6,6", "--dynamic_batch_size=1,8,4", "--precision_mode_v2", "fp16"]
    theirs += ["--out_nodes=/b/Add:0", f"--keep_dtype={tmp_path / 'keep.cfg'}", "--disable_reuse_memory=1"]
    theirs += ["--log=error", "--input_format=NCHW"]
    assert json_of("simulate", *theirs) == json_of("simulate", str(tmp_path / "m.onnx"), *ours)
    capsys.readouterr()
    with pytest.raises(SystemExit, match="0"):
        main(["triage", "atc", *theirs])
    warnings = capsys.readouterr().err
    assert "--output=out, --log=error had no effect" in warnings and "only the largest gear" in warnings


def test_the_start_of_a_name_and_a_single_dash_will_do():
    theirs = ["-soc_version=Ascend910B3", "--precision_mode_v=fp16", "--op_precision=modes.ini"]
    ours = ["--device", "ascend910b", "--precision", "fp16"]
    assert json_of("simulate", "tour", *theirs) == json_of("simulate", "tour", *ours)


def test_the_page_takes_a_command_line_but_reads_none_of_its_files():
    line = """$ /opt/bin/atc --model=other.onnx --soc_version Ascend310B4 \\\r
        --input_shape="x:-1,3,6,6" --dynamic_batch_size=2,4 --keep_dtyp=keep.cfg  # the usual"""
    changes = checked_changes({"atc": line}, Settings(), Settings())
    assert changes.pop("unhonoured")[0][0] == "--keep_dtype=keep.cfg was not read"
    assert changes == {"device": "ascend310b4", "input_shape": "x:4,3,6,6"}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("atc", "has no options"),
        ("atc --input_shape='x:1", "no closing quotation"),
        ("atc --log=error --plugin=code.py", "'--plugin=code.py' is not an option of atc"),
    ],
)
def test_the_page_refuses_what_is_no_command_line(line, message):
    with pytest.raises(PasslensError, match=message):
        checked_changes({"atc": line}, Settings(), Settings())


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ("a:1~64,16,8", (64, 16, 8)),
        ("a:-1,16,8;b:4,-1,-1", (4, 16, 8)),
        ("a:[2~-1, 1 ~ 300, 8];b:-1,5~9,8", (2, 9, 8)),
        ({"a": (-1, -1, 8)}, (1, 128, 8)),
    ],
)
def test_open_sizes_get_the_largest_of_their_range_or_a_default(given, sizes):
    compilation = passlens.compile(parse(TWO_INPUTS), input_shape=given)
    assert [node.desc().shape for node in compilation.trace["specialize"].graph.input_nodes] == [sizes] * 2
    assert "default-size" in {each.code for each in compilation.diagnostics}


def test_inputs_settle_an_open_size_and_must_lie_in_its_range():
    inputs = dict.fromkeys("ab", np.ones((3, 5, 8), np.float32))
    compilation = passlens.compile(parse(TWO_INPUTS), input_shape="a:1~4,-1,8", inputs=inputs)
    assert (compilation.open_sizes["a"][1], compilation.option_warnings) == ((3, 5, 8), [])
    with pytest.raises(PasslensError, match=r"given as 1~2,-1,8, but it has \(3, 5, 8\)"):
        passlens.compile(parse(TWO_INPUTS), input_shape="a:1~2,-1,8", inputs=inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shape": "a:8~2,1,8"}, "the range 8~2, which holds no size"),
        ({"input_shape": "a:-1,1,9"}, "the model takes"),
        ({"input_shape": "c:-1,1,8"}, "no input 'c'"),
        ({"soc_version": "Kirin9000"}, "no device like --soc_version=Kirin9000"),
        ({"precision_mode": "force_fp16", "precision_mode_v2": "origin"}, "set the same thing"),
        ({"precision_mode": "fast"}, "there is no --precision_mode 'fast'"),
        ({"out_nodes": "split:2"}, "split has no output 2"),
        ({"atc": {"dynamic_dims": "1,2"}, "input_shape": "a:-1,4,8"}, "a number for each -1"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(PasslensError, match=message):
        passlens.compile(parse(TWO_INPUTS), **options)


def test_out_nodes_count_a_nodes_outputs():
    graph = passlens.compile(parse(TWO_INPUTS), out_nodes="split:1;add:0").steps[0].graph
    assert [node.attrs["name"] for node in graph.output_nodes] == ["z", "c"]


@pytest.mark.parametrize(
    ("chip", "device", "is_exact"),
    [
        ("Ascend310", "ascend310", True),
        ("ascend310B4", "ascend310b4", True),
        ("Ascend310P1", "ascend310p3", False),
        ("Ascend910B3", "ascend910b", True),
        ("Ascend910_9391", "ascend910b", False),
    ],
)
def test_a_chip_that_is_only_similar_is_said_to_be(chip, device, is_exact):
    compilation = passlens.compile(parse(TWO_INPUTS), soc_version=chip)
    assert (compilation.settings.device, not compilation.option_warnings) == (device, is_exact)


@pytest.mark.parametrize(
    ("mode", "cube", "vector", "is_exact"),
    [
        ("force_fp16", DType.FLOAT16, DType.FLOAT16, True),
        ("must_keep_origin_dtype", DType.FLOAT32, DType.FLOAT32, True),
        ("allow_fp32_to_fp16", DType.FLOAT16, DType.FLOAT32, True),
        ("allow_mix_precision_bf16", DType.BFLOAT16, DType.BFLOAT16, True),
        ("cube_fp16in_fp32out", DType.FLOAT16, DType.FLOAT32, False),
        ("allow_fp32_to_bf16", DType.FLOAT32, DType.FLOAT32, False),
        ("mixed_hif8", DType.FLOAT16, DType.FLOAT16, False),
    ],
)
def test_precision_modes(mode, cube, vector, is_exact):
    compilation = passlens.compile(MODEL, precision_mode=mode, soc_version="Ascend910B3", inputs=INPUTS)
    found = dtypes(compilation)
    assert (found["/fc"], found["/pool"], not compilation.option_warnings) == (cube, vector, is_exact)
    assert compilation.triage().verdict == "ok"


GE_NAMES = """g (float[1,4,8,8] x) => (float[1,4,8,1] y) <float[4] s = {1, 2, 3, 4}, int64[1] last = {3}> {
    [norm] n = InstanceNormalization(x, s, s)
    [flip] t = Transpose <perm = [0, 1, 3, 2]> (n)
    [scores] q = MatMul(n, t)  [soft] p = Softmax(q)  [mix] a = MatMul(p, n)
    [mean] y = ReduceMean(a, last)
}"""


@pytest.mark.parametrize(
    ("op", "node"), [("InstanceNorm", "norm"), ("SoftmaxV2", "soft"), ("ReduceMeanD", "mean")]
)
def test_ges_op_names_count_in_both_files_even_inside_a_fused_op(tmp_path, op, node):
    (keep := tmp_path / "keep.cfg").write_text(f"OpType::{op}")
    (mixlist := tmp_path / "ops.json").write_text(json.dumps({"black-list": {"to-add": [op]}}))
    model = parse(GE_NAMES)
    assert dtypes(passlens.compile(model, precision="fp16"))[node] is DType.FLOAT16
    kept = passlens.compile(model, precision="fp16", keep_dtype=keep)
    assert (dtypes(kept)[node], kept.diagnostics) == (DType.FLOAT32, [])
    listed = passlens.compile(model, precision="mixed", modify_mixlist=mixlist)
    assert dtypes(listed)[node] is DType.FLOAT32
    assert not any("Nothing in the graph" in each.hint for each in listed.diagnostics)


def test_a_real_pass_that_we_lack_is_not_taken_for_a_slip(tmp_path):
    (tmp_path / "off.cfg").write_text("ASoftmaxFusionPass:off\nMulAddFusionPas:off")
    lacking, slip = passlens.compile(
        MODEL, fusion_switch_file=tmp_path / "off.cfg", inputs=INPUTS
    ).diagnostics
    assert "not among the passes of GE" in lacking.message and "did you mean" not in lacking.message
    assert "did you mean MulAddFusionPass" in slip.message
