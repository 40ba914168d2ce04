"""A file that cannot be read gets a message that names the cause."""

import io
import json
import pickle
import zipfile

import pytest

from compiler_core.onnx import import_model, parse_text, read_model
from compiler_core.support.errors import PasslensError

TEXT = """<ir_version: 10, opset_import: ["" : 18]>
g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
    y = Add(x, w)
}
"""


def zipped(member):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(member, "contents")
    return data.getvalue()


def safetensors():
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(4)


NOT_ONNX = {
    "is empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML": b"\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "a PyTorch checkpoint, .*torch.onnx.export": zipped("archive/data.pkl"),
    "a Keras model.*model.export": zipped("metadata.json"),
    "NumPy arrays.*--inputs": zipped("x.npy"),
    "tar archive": b"model.onnx".ljust(257, b"\0") + b"ustar\0",
    "XML page": b"<!-- cached -->\n<html>",
    "TensorFlow graph as text": b'node {\n  name: "x"\n  op: "Placeholder"\n}',
    "ONNX as JSON": b'{\n  "irVersion": "10"}',
    "UTF-16 text.*suffix": TEXT.encode("utf-16"),
    "zip archive": zipped("model.onnx"),
    "pickle": pickle.dumps({"weight": [1.0]}),
    "safetensors": safetensors(),
    "TensorFlow Lite.*only source": b"\x1c\0\0\0TFL3" + bytes(20),
    "TensorFlow graph": b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder",
    "suffix .onnxtxt": b"# a comment\n" + TEXT.encode(),
    "not an ONNX model: it starts with b'a,b": b"a,b\n1,2\n",
}


@pytest.mark.parametrize("cause", NOT_ONNX)
def test_another_kind_of_file_is_named(tmp_path, cause):
    (tmp_path / "m.onnx").write_bytes(NOT_ONNX[cause])
    with pytest.raises(PasslensError, match=cause):
        read_model(tmp_path / "m.onnx")


def test_a_model_cut_off_anywhere_says_so(tmp_path):
    data = parse_text(TEXT).SerializeToString()
    for length in range(2, len(data)):
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(PasslensError, match="cut off"):
            import_model(read_model(tmp_path / "m.onnx"))


def test_a_name_that_is_not_text(tmp_path):
    (tmp_path / "m.onnx").write_bytes(parse_text(TEXT).SerializeToString().replace(b"Add", b"A\xffd"))
    with pytest.raises(PasslensError, match="not UTF-8"):
        import_model(read_model(tmp_path / "m.onnx"))


def test_a_folder_and_a_missing_file(tmp_path):
    with pytest.raises(PasslensError, match="is a folder"):
        read_model(tmp_path)
    with pytest.raises(PasslensError, match="does not exist"):
        read_model(tmp_path / "m.onnx")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "m.onnxtxt").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert read_model(tmp_path / "m.onnxtxt") == parse_text(TEXT)


def test_a_syntax_error_shows_its_line():
    with pytest.raises(PasslensError, match=r"line 3, column \d+: .*`y = Add\(x w\)`"):
        parse_text(TEXT.replace("x, w", "x w"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT.replace("1, 2", "1, 1e999"), "not valid ONNX text|line 2"),
        (TEXT.replace("Add", "Ädd"), "line 3"),
        (TEXT.replace("\n}", ""), "line 3.*closing `}` is missing"),
        (TEXT + "z = Relu(y)", "line 5"),
        ("# only a comment", "line 1"),
    ],
)
def test_no_text_ends_in_a_traceback(text, cause):
    with pytest.raises(PasslensError, match=cause):
        parse_text(text)


def test_types_are_read_in_any_letter_case_and_names_keep_theirs():
    named = TEXT.replace("Add(x, w)", 'Add <_note = "FLOAT[2]"> (x, Float)').replace(" w =", " Float =")
    assert parse_text(named.replace("float[", "FLOAT[")) == parse_text(named)
