"""What is too large, too deep or endless gets a message. The commands run under a cap on their memory."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import onnx.parser
import pytest

from compiler_core.onnx import importer
from compiler_core.support.errors import PasslensError

CAP = 3 << 30
HEAD = '<ir_version: 10, opset_import: ["" : 18, "f" : 1]>\n'
FUNCTION = '<domain: "f", opset_import: ["" : 18, "f" : 1]> F{} (a) => (b) {{ {} }}\n'
COMMANDS = f"""
import contextlib, io, json, resource, sys
from passlens.cli import main

resource.setrlimit(resource.RLIMIT_AS, ({CAP}, {CAP}))
said = {{}}
for name, words in json.load(sys.stdin).items():
    with contextlib.redirect_stderr(io.StringIO()) as text, contextlib.redirect_stdout(io.StringIO()):
        try:
            main(words)
        except SystemExit as exit:
            said[name] = exit.code, text.getvalue()
json.dump(said, sys.stdout)
"""


def calling(depth, body):
    functions = "".join(FUNCTION.format(level, body.format(level + 1)) for level in range(depth))
    return (
        "g (float[1] x) => (float[1] y) { y = f.F0(x) }\n" + functions + FUNCTION.format(depth, "b = Sin(a)")
    )


def filled(size):
    return f"""g (float[1] x) => (float y) <int64[1] size = {{{size}}}> {{
        [fill] c = ConstantOfShape(size)  d = Add(c, x)  y = ReduceSum <keepdims = 0> (d) }}"""


def relu(shape):
    return f"g (float[{shape}] x) => (float y) {{ r = Relu(x)  y = ReduceSum <keepdims = 0> (r) }}"


def endless(result, outputs):
    return f"""g (float[1] x) => (float[1] y) <bool go = {{1}}> {{
        [spin] {outputs} = Loop("", go, x) <body = step (int64 i, bool c, float[1] s) => ({result}) {{
            t = Add(s, s) }}> }}"""


MODELS = {
    "nodes": (
        calling(40, "c = f.F{0}(a)  b = f.F{0}(c)"),
        "nodes once its functions are inlined, above the limit",
    ),
    "nesting": (calling(60, "b = f.F{0}(a)"), "graphs nested over 48 deep"),
    "nested text": ("g (" + "seq(" * 9999 + "float" + ")" * 9999 + " x) => (float y) {}", "recursion depth"),
    "tensor": (
        filled(10**12),
        "the result of fill (ConstantOfShape) would take 3,725.3 GiB, above the limit",
    ),
    "memory": (filled(CAP // 4), "memory for fill (ConstantOfShape)|fill (ConstantOfShape) would take"),
    "input": (relu("100000,100000"), "generating the input x would take"),
    "elements": (relu("9000000000000000000,9000000000000000000"), "elements, the limit|input x would take"),
    "axes": (relu(",".join("1" * 70)), "64 axes|limit of 64"),
    "listed axes": (
        "g (float[1] x, int64[100000000] s) => (float y) { y = Reshape(x, s) }",
        "shape has 100,000,000 entries, but a tensor has at most 64 axes",
    ),
    "trips": (endless("bool c, float[1] t", "y"), "spin (Loop) would not end within 1,000,000 trips"),
}
FILES = {"large.onnx": "is above 2 GB", "large.onnxtxt": "is above 1 GiB", "large.npz": "cannot read"}


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    """One process for all, as starting it takes longer than they do."""
    pytest.importorskip("resource")
    folder = tmp_path_factory.mktemp("limits")
    commands = {"large.npz": ["run", "conv_bn_relu", "--inputs", "large.npz", "-o", "out.npz"]}
    for name, (text, _) in MODELS.items():
        (folder / f"{name}.onnxtxt").write_text(HEAD + text)
        commands[name] = ["run", f"{name}.onnxtxt", "-o", "out.npz"]
    for name in ("large.onnx", "large.onnxtxt"):
        with (folder / name).open("wb") as file:
            file.truncate(5 << 30)  # a hole, which takes no room on the disk
        commands[name] = ["compile", name]
    with zipfile.ZipFile(folder / "large.npz", "w") as archive, archive.open("image.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f4", "fortran_order": False, "shape": (10**13,)}
        )
    words = [sys.executable, "-c", COMMANDS]
    done = subprocess.run(words, input=json.dumps(commands), cwd=folder, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert not (folder / "out.npz").exists()
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", [*MODELS, *FILES])
def test_a_limit_is_named(said, name):
    status, message = said[name]
    causes = FILES.get(name) or MODELS[name][1]
    assert status in (1, 2) and len(message.splitlines()) == 1
    assert any(cause in message for cause in causes.split("|")), message


def test_the_limit_on_nodes_counts_each_call(monkeypatch):
    model = onnx.parser.parse_model(HEAD + calling(3, "c = f.F{0}(a)  b = f.F{0}(c)"))
    monkeypatch.setattr(importer, "MOST_NODES", 23)  # 15 calls, and 8 Sin
    assert sum(node.is_operator for node in importer.import_model(model).walk()) == 23
    monkeypatch.setattr(importer, "MOST_NODES", 22)
    with pytest.raises(PasslensError, match="has 23 nodes"):
        importer.import_model(model)
