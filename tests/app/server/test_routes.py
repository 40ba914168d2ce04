"""The routes, the guard and the sessions."""

import gc
import io
import socket
import tempfile
from contextlib import closing
from urllib.parse import urlsplit
from urllib.request import urlopen

import numpy as np
import onnx
import pytest

import passlens
from passlens.server.application import create_app
from passlens.server.serving import start
from passlens.session import sessions as sessions_module
from passlens.session.sessions import ExpiredError, Sessions
from tests.helpers.page import SHARED_CONV
from tests.helpers.support import parse


@pytest.fixture
def sessions():
    with closing(Sessions(passlens.compile("tour"))) as sessions:
        yield sessions


@pytest.fixture
def client(sessions):
    return create_app(sessions, loopback_only=True).server.test_client()


def upload(client, **files):
    parts = [(io.BytesIO(data), name) for name, data in files.items()]
    return client.post("/api/upload", data={"files": parts}).json


def recompile(client, model="", **changes):
    return client.post("/api/recompile", json={"view": {"model": model}, "changes": changes}).json


def with_external_weights(location):
    model = parse("g (float[2048] x) => (float[2048] y) { y = Add(x, w) }")
    values = np.arange(2048, dtype=np.float32)
    weight = onnx.numpy_helper.from_array(values, "w")
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    model.graph.initializer.append(weight)
    return model.SerializeToString(), values


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:8050"}, 200),
        ({"Host": "[::1]:8050"}, 200),
        ({"Host": "127.0.0.1:8050", "Origin": "http://127.0.0.1:8050"}, 200),
        ({"Host": "other.test:8050"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Host": "localhost:8050", "Origin": "http://other.test"}, 403),
        ({"Host": "localhost:8050", "Origin": "http://localhost:9999"}, 403),
        ({"Host": "localhost:8050", "Origin": "null"}, 403),
    ],
)
def test_only_the_page_itself_is_answered(client, headers, status):
    assert client.post("/api/status", json={}, headers=headers).status_code == status


@pytest.mark.parametrize("setting", ["device", "plugin", "inputs", "keep_dtype", "fusion_switch_file"])
def test_the_browser_cannot_name_a_file_as_a_setting(client, tmp_path, setting):
    assert "cannot set" in recompile(client, **{setting: str(tmp_path / "file")})["error"]


def test_the_browser_cannot_name_a_file_as_a_sample(client, tmp_path):
    onnx.save(parse(SHARED_CONV), tmp_path / "model.onnx")
    assert (
        "no file or sample"
        in client.post("/api/sample", json={"name": str(tmp_path / "model.onnx")}).json["error"]
    )


def test_recompiling_leaves_other_tabs_alone(client, sessions):
    off = recompile(client, switch="conv_batchnorm")["model"]
    on_again = recompile(client, off, switch="conv_batchnorm")["model"]
    disabled = [sessions[key].compilation.settings.disabled for key in ("", off, on_again)]
    assert disabled == [set(), {"conv_batchnorm"}, set()]


@pytest.mark.parametrize(("sizes", "message"), [("two", "must be sizes such as"), ("1, 3", "image")])
def test_a_bad_shape_is_refused_with_its_cause(client, sizes, message):
    assert message in recompile(client, input_shape={"image": sizes})["error"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (parse(SHARED_CONV).SerializeToString()[:-60], "cut off"), (b"<html></html>", "HTML")],
)
def test_a_bad_upload_is_named_with_its_cause(client, data, cause):
    error = upload(client, **{"my model.onnx": data})["error"]
    assert error.startswith("my model.onnx ")
    assert cause in error


def option_file(client, setting, name, text, model=""):
    query = {"setting": setting, "name": name, "model": model}
    return client.post("/api/option-file", query_string=query, data=text.encode()).json


def test_option_files_are_uploaded_and_carry_over(client, sessions):
    key = option_file(client, "device", "mine.toml", 'base = "toy"\ndisabled_rules = ["silu"]')["model"]
    key = option_file(client, "fusion_switch_file", "off.cfg", "ConvBatchnormFusionPass:off", key)["model"]
    context = sessions[recompile(client, key, precision="fp16")["model"]].compilation.context
    assert context.target.name == "mine"
    assert not context.is_enabled("silu") and not context.is_enabled("conv_batchnorm")
    dropped = sessions[recompile(client, key, fusion_switch_file=None)["model"]]
    assert dropped.compilation.context.is_enabled("conv_batchnorm")


def test_a_bad_option_file_is_named_and_a_plug_in_is_no_option_file(client):
    assert option_file(client, "device", "mine.toml", "clock_mhz = ")["error"].startswith("mine.toml is not")
    assert "cannot set plugin" in option_file(client, "plugin", "evil.py", "print(1)")["error"]


def test_an_uploaded_script_is_never_run(client, tmp_path):
    trace = tmp_path / "ran"
    assert upload(client, **{"model.py": f"open({str(trace)!r}, 'w')".encode()})["error"]
    assert not trace.exists()


def test_external_weights_come_along_and_go_with_the_session(client, sessions, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model, values = with_external_weights("m.data")
    key = upload(client, **{"m.data": values.tobytes(), "../m.onnx": model})["model"]
    assert np.array_equal(sessions[key].compilation.run({"x": 0 * values}, "import")["y"], values)
    assert sorted(path.name for path in tmp_path.rglob("m.*")) == ["m.data", "m.onnx"]
    sessions.close()
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_the_least_recently_used_session_is_forgotten(client, sessions, monkeypatch):
    monkeypatch.setattr(sessions_module, "MOST_UNSEEN", 2)
    used, unused = (recompile(client, streams=number)["model"] for number in (1, 2))
    assert sessions[used]
    recompile(client, streams=3)
    assert sessions[used] and sessions[""]
    with pytest.raises(ExpiredError):
        sessions[unused]
    assert client.post("/api/status", json={"view": {"model": unused}}).json["expired"]


def test_large_uploads_push_each_other_out(client, sessions):
    first = sessions.add(passlens.compile("conv_bn_relu"), sessions_module.MOST_BYTES // 2)
    sessions.add(passlens.compile("conv_bn_relu"), sessions_module.MOST_BYTES // 2)
    with pytest.raises(ExpiredError):
        sessions[first.key]


def test_a_step_is_exported_unless_it_is_lowered(client):
    exported, refused = (
        client.post("/api/export", json={"view": {"step": step}, "format": "onnx"})
        for step in ("fuse_ops", "assign_layout")
    )
    onnx.checker.check_model(onnx.load_from_string(exported.data))
    assert refused.json["error"]


def test_a_port_in_use_is_a_clear_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(passlens.PasslensError, match="in use"),
    ):
        start(passlens.compile("conv_bn_relu"), "127.0.0.1", taken.getsockname()[1])


def test_closing_frees_the_port_and_leaves_the_compilation_usable():
    compilation = passlens.compile("conv_bn_relu")
    with closing(start(compilation)) as server, urlopen(server.url) as response:
        assert "default-src 'self'" in response.headers["Content-Security-Policy"]
    start(compilation, "127.0.0.1", urlsplit(server.url).port).close()
    assert compilation.run()["features"].shape == (1, 8, 32, 32)
