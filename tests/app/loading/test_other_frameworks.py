"""What happens to other frameworks' files where those frameworks are not installed."""

import io
from importlib.util import find_spec

import pytest
from werkzeug.datastructures import FileStorage

import passlens
from passlens.session.uploads import read_upload

GRAPH = b"\n\x10\n\x01x\x12\x0bPlaceholder"
TENSORFLOW = {"m.tflite": b"\x1c\0\0\0TFL3" + bytes(20), "frozen.pb": GRAPH, "saved_model.pb": b"\x08\x01"}
UNREAD = {
    "an OpenVINO model": ("m.xml", '<?xml version="1.0" ?>\r\n<net name="m" version="11">\n<layers/></net>'),
    "an HTML or XML page": ("m.onnx", '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'),
    "an ncnn model": ("m.param", "7767517\n3 3\nInput data 0 1 data\n"),
    "a Darknet network": ("m.cfg", "# yolo\n[net]\nbatch=1\n"),
    "MLIR, such as StableHLO": ("m.mlir", "module @jit_f attributes {a = 1} {\n}"),
    "a Core ML model": ("m.mlmodel", "\x08\x04\x12\x00"),
    "a PaddlePaddle model": ("m.pdmodel", "\n\x02ab"),
    "a PaddlePaddle model.*paddle2onnx": ("m.json", '{"base_code":{"magic":"pir"}}'),
    "a Caffe network.*suffix .prototxt": ("deploy.txt", 'name: "n"\ninput: "data"\nlayer {\n}'),
    "an HLO module.*suffix .hlo": ("m.txt", "HloModule m\n"),
}


@pytest.mark.parametrize("kind", UNREAD)
def test_a_format_is_named_for_what_it_is(tmp_path, kind):
    name, text = UNREAD[kind]
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(passlens.PasslensError, match=f"^{name} is {kind}"):
        passlens.compile(tmp_path / name)
    if not name.endswith(".onnx"):
        with pytest.raises(passlens.PasslensError, match=f"but with {name}, which is {kind}"):
            passlens.compile(tmp_path)


@pytest.mark.parametrize("name", TENSORFLOW)
def test_a_tensorflow_model_is_never_taken_from_the_browser(name):
    with pytest.raises(
        passlens.PasslensError, match="can hold code, so it is opened only from the command line"
    ):
        read_upload([FileStorage(io.BytesIO(TENSORFLOW[name]), name)])


@pytest.mark.parametrize(("name", "extra"), [("frozen.pb", "tensorflow"), ("model.py", "jax")])
def test_a_missing_framework_gets_one_message(cli, tmp_path, name, extra):
    if find_spec(extra):
        pytest.skip(f"{extra} is installed")
    (tmp_path / name).write_bytes(TENSORFLOW.get(name, b"import jax\nmodel, inputs = abs, (1,)"))
    status, _, errors = cli("compile", tmp_path / name)
    assert status == 2 and errors.count("\n") == 1 and f"passlens[{extra}]" in errors and "--python" in errors
