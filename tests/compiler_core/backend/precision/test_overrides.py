import pytest

import passlens
from compiler_core.backend.precision.overrides import read_keep_dtype, read_mixlist
from compiler_core.options import KeepDtype, MixList, Options
from compiler_core.support.errors import PasslensError


def saved(tmp_path, text, encoding="utf-8"):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    return tmp_path / "file"


def test_keep_dtype_as_windows_saves_it(tmp_path):
    path = saved(tmp_path, "# the head\r\n/fc/Gemm \r\n\r\nOpType::Conv\r\n/fc/Gemm", "utf-16")
    assert read_keep_dtype(path) == KeepDtype(nodes=("/fc/Gemm",), ops=("Conv",))


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("keep_dtype", "OPTYPE::conv  # the first layer"),
        ("modify_mixlist", '{"Black-List": {"TO-ADD": ["CONV2D"]}}'),
    ],
)
def test_op_types_and_keywords_may_have_any_letter_case(tmp_path, option, text):
    compilation = passlens.compile("conv_bn_relu", **{option: saved(tmp_path, text)})
    assert compilation.diagnostics == []
    assert [str(node.desc().dtype) for node in compilation.trace["assign_precision"].graph.operators] == [
        "float32"
    ]


def test_mixlist(tmp_path):
    text = '{"black-list": {"to-add": ["Add"], "to-remove": ["Pow"]}, "white-list": {"to-add": ["Pow"]}}'
    assert read_mixlist(saved(tmp_path, text)) == MixList({"Add": "black", "Pow": "white"}, {"Pow": "black"})


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_keep_dtype, "OpType::\n", "must be followed by an op type"),
        (read_mixlist, "", "is not JSON"),
        (read_mixlist, "[]", "must be a JSON object"),
        (read_mixlist, '{"blacklist": {}}', "unknown key 'blacklist'"),
        (read_mixlist, '{"black-list": {"add": []}}', "unknown key 'add'"),
        (read_mixlist, '{"black-list": {"to-add": "Add"}}', "must be a list of op types"),
        (read_mixlist, '{"black-list": {}, "black-list": {}}', "black-list appears twice"),
        (
            read_mixlist,
            '{"black-list": {"to-add": ["A"]}, "white-list": {"to-add": ["A"]}}',
            "A is under to-add of both",
        ),
    ],
)
def test_a_bad_file_is_named(tmp_path, read, text, message):
    with pytest.raises(PasslensError, match=message):
        read(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("force_fp16", "fp16"),
        ("allow_mix_precision", "mixed"),
        ("mixed_float16", "mixed"),
        ("must_keep_origin_dtype", "origin"),
    ],
)
def test_atc_names_for_precision(theirs, ours):
    assert Options(precision=theirs).precision == ours


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error_budget": float("nan")}, "error budget must be a number"),
        ({"scheduler": "best"}, "choose from list, gradient"),
        ({"precision": "half"}, "no precision 'half'"),
        ({"layout": "best"}, "choose from optimal, greedy, nd"),
        ({"placement": "none"}, "choose from all, cost"),
        ({"streams": 0}, "at least 1"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(PasslensError, match=message):
        Options(**options)
