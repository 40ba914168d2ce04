"""Inputs, expected outputs and calibration data in the page: every format is taken, and none is lost."""

import gc
import io
import json
import shlex
import tempfile
import zipfile
from contextlib import ExitStack, closing

import numpy as np
import pytest

from compiler_core.support.errors import PasslensError
from passlens.analysis.triage import triage as own_triage
from passlens.cli import main
from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.panels.precision import tab as precision
from passlens.panels.shell import caption, dialogs
from passlens.panels.triage import tab as triage
from passlens.panels.triage.jobs import triage_of
from passlens.server import serving as server
from passlens.server.application import create_app
from passlens.session import uploaded_values as values
from passlens.session.sessions import Sessions
from passlens.session.state import Page
from tests.helpers.page import text_of
from tests.helpers.tensor_writers import npy, npz, pb, polygraphy_inputs
from tests.helpers.two_inputs import TEXT, A, B, Y


def polygraphy(*sets):
    return json.dumps(polygraphy_inputs(*sets)).encode()


class Reader:
    """A browser tab, as the server sees it."""

    def __init__(self, sessions, client=None, name="me", key=""):
        self.sessions, self.name, self.key = sessions, name, key
        self.client = client or create_app(sessions, loopback_only=True).server.test_client()

    @property
    def view(self):
        return {"model": self.key, "client": self.name}

    @property
    def page(self):
        return Page.of(self.sessions, self.view)

    def turn(self, answer):
        self.key = answer.get("status", answer).get("model", self.key)
        return answer

    def ask(self, route, **body):
        return self.turn(self.client.post(f"/api/{route}", json={"view": self.view, **body}).json)

    def change(self, **changes):
        return self.ask("recompile", changes=changes)

    def upload(self, files, route, setting="", **fields):
        pairs = files.items() if isinstance(files, dict) else files
        data = {"files": [(io.BytesIO(content), name) for name, content in pairs], **fields}
        query = self.view | {"setting": setting}
        return self.turn(self.client.post(f"/api/{route}", query_string=query, data=data).json)

    def give(self, setting, files, **fields):
        return self.upload(files, "values", setting, **fields)

    def report(self):
        self.ask("triage/start")
        job = triage_of(self.page).checking
        job.future.result()
        assert not job.stopped
        return job.result


@pytest.fixture
def reading(tmp_path):
    (model := tmp_path / "m.onnxtxt").write_text(TEXT)
    with ExitStack() as stack:
        yield lambda **settings: Reader(
            stack.enter_context(closing(Sessions(Compilation(load_source(model), Settings(**settings)))))
        )


@pytest.fixture
def reader(reading):
    return reading(inputs={"a": A, "b": B})


FORMATS = {
    "npz": ({"x.npz": npz(a=A.astype(float), b=B, label=np.array(3))}, {}),
    "npy": ({"b.npy": npy(B), "a.npy": npy(A)}, {}),
    "pb": ({"input_1.pb": pb(B), "input_0.pb": pb(A)}, {}),
    "folder": ({f"test_data_set_0/input_{n}.pb": pb(x) for n, x in enumerate((A, B))}, {}),
    "raw": ({"a.bin": A.tobytes(), "b.bin": B.tobytes()}, {}),
    "json": ({"inputs.json": polygraphy({"a": A, "b": B})}, {}),
    "named": ({"p=q.npy": npy(B), "r#1.bin": A.tobytes()}, {"ports": ["b", "a"]}),
    "same name": ([("x.npy", npy(B)), ("x.npy", npy(A))], {"ports": ["b", "a"]}),
}


@pytest.mark.parametrize("setting", ["inputs", "calibration"])
@pytest.mark.parametrize(("files", "fields"), FORMATS.values(), ids=FORMATS)
def test_each_format_gives_the_same_values(reading, setting, files, fields):
    reader = reading(input_shape="a:3")
    assert "error" not in reader.give(setting, files, **fields)
    inputs = reader.page.compilation.inputs
    [given] = inputs.calibration or [inputs.given]
    np.testing.assert_equal(given, {"a": A, "b": B})


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("y.npz", lambda y: npz(y=y)),
        ("any.npy", npy),
        ("test_data_set_0/output_0.pb", pb),
        ("y.bin", np.ndarray.tobytes),
        ("y.json", lambda y: polygraphy({"y": y})),
    ],
)
def test_each_format_of_expected_outputs_is_compared(reader, name, write):
    for y, verdict in ((Y, "ok"), (-Y, "diverged")):
        assert "error" not in reader.give("expected", {name: write(y)})
        assert reader.report().verdict == verdict


def test_an_ambiguous_upload_is_answered_with_what_can_be_said_of_it(reader):
    answer = reader.give("inputs", {"p.npy": npy(A), "q.npy": npy(B)})
    assert "which input p.npy is for" in answer["error"] and answer["ports"] == ["a", "b"]
    sets = {"runs.json": polygraphy({"a": A, "b": A}, {"a": B, "b": A})}
    assert reader.give("inputs", sets)["error"].startswith("runs.json holds 2 sets")
    reader.give("inputs", sets, sets=["1"])
    np.testing.assert_equal(reader.page.compilation.inputs.given["a"], B)


def test_what_is_said_of_a_file_is_never_a_path(reader, tmp_path):
    np.savez(own := tmp_path / "own.npz", a=B, b=A)
    for fields in ({"ports": [str(own)]}, {"ports": [f"a={own}#"]}, {"sets": [str(own)]}):
        assert reader.give("inputs", {"x.npz": npz(a=A, b=B)}, **fields)["error"]
    for name in (str(own), f"../../../../{own}", f"a={own}"):
        reader.give("inputs", {name: npz(a=A, b=B)})
        np.testing.assert_equal(reader.page.compilation.inputs.given["a"], A)
    np.testing.assert_equal(np.load(own)["a"], B)
    assert "cannot set plugin" in reader.give("plugin", {"x.py": b""})["error"]


def test_uploads_are_bounded_and_go_with_their_compilations(reader, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    reader.give("inputs", {"x.npz": npz(a=A, b=B)})
    monkeypatch.setattr(values, "MOST_BYTES", 100)
    assert "big.npz holds more than" in reader.give("inputs", {"big.npz": npz(a=A, b=B)})["error"]
    assert [each.name for each in temporary.rglob("*.npz")] == ["x.npz"]
    reader.page.session._work.result()  # or its thread would hold on to it
    reader.sessions.close()
    gc.collect()
    assert not list(temporary.iterdir())


THERE_AND_BACK = [
    ({"precision": "fp16"}, {"precision": "auto"}),
    ({"device": "toy"}, {"device": "ascend310p3"}),
    ({"switch": "fuse_ops"}, {"switch": "fuse_ops"}),
    ({"outputs": ["t"]}, {"outputs": []}),
    ({"input_shape": {"a": "3"}}, {"input_shape": {}}),
    ({"input_shape": {"a": "5"}}, {"input_shape": {}}),
    ({"with_": "onnxruntime"}, {"with_": None}),
]


@pytest.mark.parametrize(("there", "back"), THERE_AND_BACK, ids=str)
def test_values_outlast_any_change_and_come_with_the_address(reader, there, back):
    reader.give("expected", {"right.npz": npz(y=Y)})
    reader.change(**there), reader.change(**back)
    reader.give("expected", {"wrong.npy": npy(-Y)})
    reader.change(**there)
    assert reader.report().verdict != "ok"
    reader.change(**back)
    other = Reader(reader.sessions, reader.client, "other", reader.key)
    for each in (reader, other):
        assert "Inputs given ✕ Expected wrong.npy" in text_of(triage.draw(each.page))
        assert each.report().culprit.kind == "unexpected-output"
    assert reader.sessions.first.compilation.settings.expected is None


def test_a_removed_file_stays_removed(reading, tmp_path):
    np.savez(tmp_path / "x.npz", a=A, b=B)
    np.savez(tmp_path / "y.npz", y=-Y)
    reader = reading(inputs=tmp_path / "x.npz", expected=tmp_path / "y.npz")
    assert reader.report().verdict == "diverged"
    for changes in ({"precision": "fp16"}, {"expected": None}, {"inputs": None}, {"precision": "auto"}):
        reader.change(**changes)
    assert "Inputs random Expected none" in text_of(triage.draw(reader.page))
    reader.ask("restore", view=reader.ask("status")["permalink"])
    assert "Inputs random Expected none" in text_of(triage.draw(reader.page))


def test_a_shape_does_not_displace_the_inputs(reader):
    assert "its value has (3,)" in reader.change(input_shape={"a": "5"})["error"]
    assert "a is 3; b is 3" in text_of(dialogs.draw_shapes(reader.page))


def test_expected_outputs_that_a_cut_leaves_out_are_not_passed_over(reading, tmp_path):
    np.save(tmp_path / "nameless.npy", -Y)  # which is just what the cut gives
    reader = reading(inputs={"a": A, "b": B}, expected=tmp_path / "nameless.npy")
    reader.change(outputs=["t"])
    report = reader.report()
    assert report.verdict == "unchecked" and "for y, and this graph gives t" in report.unchecked[0].reason


def test_values_outlast_an_edit_that_they_do_not_fit(reader):
    renamed = TEXT.replace(" b)", " c)")
    reader.give("expected", {"wrong.npz": npz(y=-Y)})
    assert "suspended" in reader.ask("editor/compile", text=renamed)["note"]
    reader.change(precision="fp16")
    assert reader.report().verdict == "unchecked"
    assert "again: inputs, expected" in text_of(caption.draw_notices(reader.page))
    for text in (TEXT + "\n", renamed, None):
        reader.ask("editor/compile", text=text)
    assert reader.report().culprit.kind == "unexpected-output"
    reader.ask("editor/compile", text=renamed)
    reader.change(inputs=None, expected=None)
    reader.ask("editor/compile", text=None)
    assert "Inputs random Expected none" in text_of(triage.draw(reader.page))


def test_the_command_hands_expected_outputs_to_the_page(tmp_path, monkeypatch):
    (model := tmp_path / "m.onnxtxt").write_text(TEXT)
    np.savez(tmp_path / "x.npz", a=A, b=B)
    np.save(tmp_path / "wrong.npy", -Y)
    served = []
    monkeypatch.setattr(server, "serve", lambda load, *_: served.append(load()))
    with pytest.raises(SystemExit):
        main(["open", str(model), f"--inputs={tmp_path}/x.npz", f"--expected=y={tmp_path}/wrong.npy"])
    assert own_triage(served[0]).verdict == "diverged"
    with pytest.raises(PasslensError, match="there is no file"):
        server.start(served[0].recompiled(expected=tmp_path / "lost.npy"))


def test_two_models_of_the_same_name_are_two(reader):
    other = TEXT.replace("Sub(a, b)", "Sub(b, a)")
    answer = reader.upload([("m.onnxtxt", TEXT.encode()), ("m.onnxtxt", other.encode())], "upload")
    assert len(answer["steps"]) == 2 and reader.report().verdict == "diverged"


def test_uploaded_inputs_are_what_auto_checks_on(reader):
    text = TEXT.replace("t = Sub(a, b)", "t = MatMul(a, b)").replace("Neg(t)", "Div(t, b)")
    reader.upload({"m.onnxtxt": text.encode()}, "upload")
    reader.give("inputs", {"x.npz": npz(a=A * 1000, b=B * 1000)})
    rewrites = reader.page.compilation.finished()["assign_precision"].rewrites
    number = [each.rule for each in rewrites].index("restore_float32") + 1
    page = Page.of(reader.sessions, reader.view | {"step": "assign_precision", "rewrite": number})
    assert "float16 ends at 65504" in text_of(caption.draw(page))
    assert reader.report().verdict == "ok"
    assert "returned 1 region to float32" in text_of(precision.about_auto(page))
    reader.change(inputs=None)
    reader.page.compilation.finished()
    assert "no inputs of yours" in text_of(precision.about_auto(reader.page))


def test_a_downloaded_case_fails_without_the_server(reader, tmp_path, monkeypatch, capsys):
    reader.upload({"m.onnxtxt": TEXT.replace("Sub", "Mul").encode()}, "upload")
    reader.give("inputs", {"x.npz": npz(a=A * 1000, b=B * 1000)})
    reader.change(precision="fp16")
    options = {
        "device": ("mine.toml", 'base = "ascend310p3"'),
        "keep_dtype": ("keep.cfg", "OpType::Softmax"),
        "fusion_switch_file": ("off.cfg", "ConvBatchnormFusionPass:off"),
        "modify_mixlist": ("list.json", '{"black-list": {"to-add": ["Softmax"]}}'),
    }
    for setting, (name, text) in options.items():
        query = reader.view | {"setting": setting, "name": name}
        assert "error" not in reader.turn(
            reader.client.post("/api/option-file", query_string=query, data=text).json
        )
    reader.give("calibration", {"a.npy": npy(A), "b.npy": npy(B)})
    assert reader.report().culprit.kind == "overflow"
    reader.ask("triage/reduce")
    triage_of(reader.page).reducing.future.result()
    archive = reader.client.post("/api/triage/file", json={"view": reader.view, "job": "reduce"}).data
    zipfile.ZipFile(io.BytesIO(archive)).extractall(tmp_path)
    monkeypatch.chdir(tmp_path / "reduced")
    words = shlex.split((tmp_path / "reduced/reproduce.sh").read_text().splitlines()[-1])[2:-1]
    assert not any("/" in word for word in words)
    assert {"--device", "--keep-dtype", "--fusion-switch-file", "--modify-mixlist", "--calibration"} < {
        *words
    }
    with pytest.raises(SystemExit, match="1"):
        main(words)
    assert "overflow" in capsys.readouterr().out
