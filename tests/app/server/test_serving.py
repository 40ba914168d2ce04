"""A server that many people use: what a browser cannot make it do, and a class that steps at once."""

import gc
import io
import json
import pickle
import threading
import time
import weakref
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import onnx
import onnx.printer
import pytest

import passlens
from benchmarks.page.classroom import Log, Student, hold_round
from passlens.server import guard
from passlens.server.application import create_app
from passlens.server.front import front
from passlens.server.serving import start
from passlens.session import job_store
from passlens.session import sessions as sessions_module
from passlens.session.sessions import Sessions
from tests.helpers.support import parse
from tests.helpers.tensor_writers import npz


@pytest.fixture(scope="module")
def sessions():
    with closing(Sessions(passlens.compile("conv_bn_relu"))) as sessions:
        yield sessions


@pytest.fixture(scope="module")
def app(sessions):
    return create_app(sessions, loopback_only=True).server


@pytest.fixture
def client(app):
    return app.test_client()


def test_every_route_refuses_a_foreign_host_or_origin(app, client):
    rules = list(app.url_map.iter_rules())
    assert {"/api/upload", "/api/editor/compile", "/api/lesson/go"} <= {rule.rule for rule in rules}
    for rule in rules:
        for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}):
            method = "POST" if "POST" in rule.methods else "GET"
            assert client.open(rule.rule, method=method, headers=headers).status_code == 403, rule


def test_no_link_or_image_can_reach_a_route_that_acts(app):
    """Such requests carry no Origin."""
    assert not [rule for rule in app.url_map.iter_rules() if "/api/" in rule.rule and "GET" in rule.methods]


def test_closing_ends_the_threads_and_the_open_connections_and_frees_the_port():
    compilation, others = passlens.compile("conv_bn_relu"), set(threading.enumerate())
    with closing(start(compilation)) as server:
        port = urlsplit(server.url).port
        connection = HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("POST", "/api/status")
        assert json.load(connection.getresponse())["name"] == "conv_bn_relu"
        own = set(threading.enumerate()) - others
    for thread in own:
        thread.join(30)
    assert own and not [thread for thread in own if thread.is_alive()]
    with closing(connection):
        assert connection.sock.recv(1) == b""
    server.close()  # a second time does no harm
    with closing(start(compilation, port=port)) as again:
        assert again.url == server.url


def test_it_listens_on_loopback_by_default():
    with closing(start(passlens.compile("conv_bn_relu"))) as server:
        assert (urlsplit(server.url).hostname, server.url_for_others) == ("127.0.0.1", "")


def test_a_request_too_large_to_hold_is_refused(client, monkeypatch):
    monkeypatch.setattr(guard, "LARGEST_JSON", 100)
    assert client.post("/api/status", json={"view": "x" * 100}).status_code == 413


def test_only_the_pages_own_files_are_served():
    client = front(dict).test_client()
    assert client.get("/assets/main.js").status_code == 200
    assert client.get("/assets/../pyproject.toml").status_code == 404
    assert client.get("/assets/..%2fpyproject.toml").status_code == 404


class LeavesATrace:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("setting", ["inputs", "expected", "calibration"])
def test_nothing_is_unpickled(client, tmp_path, setting):
    trace = LeavesATrace(tmp_path / "ran")
    for data in (pickle.dumps(trace), npz(image=np.array([trace]), features=np.array([trace]))):
        files = [(io.BytesIO(data), "values.npz")]
        assert client.post(f"/api/values?setting={setting}", data={"files": files}).json["error"]
    assert not trace.path.exists()


def reading(file, as_attribute):
    """A model that keeps a weight in this file."""
    model = parse("g (uint8[6] x) => (uint8[6] y) { y = Add(x, w) }")
    weight = onnx.TensorProto(name="w", data_type=onnx.TensorProto.UINT8, dims=[6], data_location="EXTERNAL")
    weight.external_data.add(key="location", value=str(file))
    if as_attribute:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=weight))
    else:
        model.graph.initializer.append(weight)
    return model


@pytest.mark.parametrize("as_attribute", [False, True])
def test_a_model_cannot_keep_its_weights_in_a_file_of_the_server(client, tmp_path, monkeypatch, as_attribute):
    (tmp_path / "marks").write_text("secret")
    monkeypatch.chdir(tmp_path)
    for file in (tmp_path / "marks", "../" * 12 + str(tmp_path / "marks"), "marks"):
        model = reading(file, as_attribute)
        files = [(io.BytesIO(model.SerializeToString()), "m.onnx")]
        assert "marks" in client.post("/api/upload", data={"files": files}).json["error"]
        assert (
            "mistake" in client.post("/api/editor/compile", json={"text": onnx.printer.to_text(model)}).json
        )


def test_no_name_or_option_is_taken_for_a_path(client, tmp_path):
    (tmp_path / "mine.toml").write_text('base = "toy"')
    (tmp_path / "own.md").write_text("# A lesson\n\nIts words.\n")
    device = str(tmp_path / "mine.toml")
    files = {"config": json.dumps({"format": 1, "device": device}), "device": f"base = '{device}'"}
    answers = [
        client.post("/api/lesson/text", json={"lesson": str(tmp_path / "own.md")}),
        client.post("/api/restore", json={"view": {"options": json.dumps({"device": device})}}),
        client.post(
            "/api/compare/start", json={"view": {"choices": {"against": json.dumps({"device": device})}}}
        ),
        *(
            client.post("/api/option-file", query_string={"setting": setting, "name": "file"}, data=text)
            for setting, text in files.items()
        ),
    ]
    assert [bool(each.json.get("error")) for each in answers] == [True] * len(answers)


def test_the_editor_does_not_run_python(client, tmp_path):
    text = f"open({str(tmp_path / 'ran')!r}, 'w')"
    assert "mistake" in client.post("/api/editor/compile", json={"text": text}).json
    assert not (tmp_path / "ran").exists()


def test_an_upload_is_found_only_by_its_key(client, sessions):
    data = parse("g (float[4] private) => (float[4] y) { y = Sin(private) }").SerializeToString()
    a, b = (client.post("/api/upload", data={"files": [(io.BytesIO(data), "mine.onnx")]}).json for _ in "ab")
    assert a["model"] != b["model"] and len(a["model"]) >= 16
    assert "error" in client.post("/api/restore", json={"view": {"source": "mine.onnx"}}).json
    for response in (
        client.get("/"),
        client.post("/api/start", json={}),
        client.post("/api/status", json={}),
    ):
        assert "mine.onnx" not in response.text and a["model"] not in response.text


RUNS = [
    ("triage", "start", "check"),
    ("precision", "measure", "measure"),
    ("precision", "search", "search"),
    ("precision", "plot", "plot"),
    ("advisor", "tune", "tune"),
    ("compare", "start", "run"),
    ("memory", "follow", "run"),
]


@pytest.mark.parametrize(("tab", "action", "job"), RUNS)
def test_a_tab_can_neither_cancel_nor_replace_the_run_of_another(client, monkeypatch, tab, action, job):
    def ask(name, action):
        view = {"client": f"{name} {tab} {job}", "choices": {"against": '{"device": "toy"}'}}
        return client.post(f"/api/{tab}/{action}", json={"view": view}).json

    def cancel_and_wait(name):
        while ask(name, f"cancel-{job}")["running"]:
            time.sleep(0.02)

    monkeypatch.setattr(job_store, "_executor", job_store.DaemonExecutor(0))  # so every job stays queued
    first = ask("first", action)
    assert first["running"] and ask("second", action)["stamp"] != first["stamp"]
    cancel_and_wait("second")
    assert ask("first", "follow") == first
    cancel_and_wait("first")


def test_thirty_students_step_at_once_and_what_they_leave_is_freed(monkeypatch):
    made, add = weakref.WeakSet(), Sessions.add

    def noted(self, compilation, *more):
        made.add(compilation)
        return add(self, compilation, *more)

    monkeypatch.setattr(Sessions, "add", noted)
    with closing(start(passlens.compile("conv_bn_relu"))) as server:
        students = [Student(server.url, number, Log()) for number in range(30)]
        logs = [hold_round(students, round, slice(-1, None)) for round in (1, 2)]
        assert [log.errors for log in logs] == [[], []]
        assert all(len(log.waits) == 30 for log in logs) and len(made) > 20
        monkeypatch.setattr(sessions_module, "MOST_UNSEEN", 2)
        for student in students:
            student.work(1, Log(), slice(0))  # all turn back to one compilation
        students[0].work(2, Log(), slice(0))
        gc.collect()
        assert len(made) <= 3
