"""Several tabs on one server, and addresses that outlive their compilation."""

import threading
from concurrent.futures import CancelledError
from contextlib import closing, suppress

import onnx
import pytest

import passlens
from passlens.driver.compilers import OwnPasses
from passlens.server.application import create_app
from passlens.session import sessions as sessions_module
from passlens.session.sessions import Sessions
from tests.helpers.support import parse


class Site:
    def __init__(self, sessions):
        self.sessions = sessions
        self.client = create_app(sessions, loopback_only=True).server.test_client()

    def ask(self, route, client="", model="", view=(), **body):
        view = {"client": client, "model": model, **dict(view)}
        return self.client.post(f"/api/{route}", json={"view": view, **body}).json

    def finished(self, client, model):
        self.ask("status", client, model)
        with suppress(CancelledError):  # before a thread had taken it up
            self.sessions[model]._work.result()
        return self.sessions[model].compilation.done


@pytest.fixture
def site():
    with closing(Sessions(passlens.compile("conv_bn_relu"))) as sessions:
        yield Site(sessions)


@pytest.fixture
def gate(site, monkeypatch):
    """Compilations wait after their first step until it is set."""
    gate, steps = threading.Event(), OwnPasses.steps

    def held(self, context, warnings):
        for step in steps(self, context, warnings):
            yield step
            gate.wait()
            context.cancel.check()

    monkeypatch.setattr(OwnPasses, "steps", held)
    yield gate
    gate.set()


def shared(site):
    key = site.ask("recompile", "a", changes={"precision": "fp16"})["model"]
    assert site.ask("status", "a", key)["compiling"] and site.ask("status", "b", key)["compiling"]
    return key


def test_one_tab_cancels_and_the_other_goes_on(site, gate):
    key = shared(site)
    compilation = site.sessions[key].compilation
    stopped = site.ask("cancel", "a", key)
    gate.set()
    assert site.finished("b", key) and site.sessions[key].compilation is compilation
    assert not stopped["compiling"] and not site.finished("a", stopped["model"])
    assert "cancelled" in site.sessions[stopped["model"]].stopped


def test_one_tab_recompiles_and_the_other_goes_on(site, gate):
    key = shared(site)
    compilation = site.sessions[key].compilation
    site.ask("recompile", "a", key, changes={"device": "toy"})
    gate.set()
    assert site.finished("b", key) and site.sessions[key].compilation is compilation


def test_the_last_tab_really_cancels_and_a_later_one_starts_again(site, gate):
    key = shared(site)
    site.client.post("/api/leave?client=b")
    assert site.ask("cancel", "a", key)["model"] == key
    gate.set()
    assert not site.finished("a", key) and site.finished("c", key)


def test_going_back_to_what_was_left_unfinished_finishes_it(site, gate):
    key = site.ask("recompile", "a")["model"]
    site.ask("recompile", "a", key, changes={"device": "toy"})
    gate.set()
    assert site.finished("a", key)


def test_what_a_tab_is_looking_at_is_forgotten_last(site, monkeypatch):
    monkeypatch.setattr(sessions_module, "MOST_UNSEEN", 2)
    watched = site.ask("recompile", "a")["model"]
    site.ask("status", "a", watched)
    first, *_ = (site.ask("recompile", "b", changes={"streams": n})["model"] for n in (1, 2, 3))
    assert site.ask("status", "b", first)["expired"] and "error" not in site.ask("status", "a", watched)


def test_tabs_that_make_the_same_change_share_the_work(site):
    a, b, c = (
        site.ask("recompile", client, changes={"switch": rule})["model"]
        for client, rule in zip("abc", ["silu", "silu", "conv_add"], strict=True)
    )
    assert a == b != c
    assert site.ask("sample", name="tour")["model"] == site.ask("sample", name="tour")["model"]


def test_a_change_that_changes_nothing_does_not_stop_the_work(site, gate):
    key = site.ask("recompile", "a", changes={"device": "toy"})["model"]
    assert site.ask("recompile", "a", key, changes={"device": "toy"})["model"] == key
    assert site.sessions[key].stopped_for is None


def test_one_huge_upload_leaves_small_compilations_alone(site):
    small = site.ask("recompile", "a")["model"]
    site.sessions.add(passlens.compile("conv_bn_relu"), 2 * sessions_module.MOST_BYTES)
    assert "error" not in site.ask("status", "a", small)


def test_a_page_of_an_earlier_server_is_told_so(site):
    assert site.ask("scene", view={"server": "earlier"})["restarted"]


def test_a_permalink_gives_the_same_settings(site):
    key = site.ask("sample", name="tour")["model"]
    for changes in ({"device": "toy", "streams": 1}, {"switch": "silu"}, {"keep_dtype": {"ops": ["Conv"]}}):
        key = site.ask("recompile", "a", key, changes=changes)["model"]
    again = site.ask("restore", view=site.ask("status", "a", key)["permalink"])["model"]
    old, new = (site.sessions[each].compilation for each in (key, again))
    assert (new.name, new.target.name, new.context.options) == ("tour", "toy", old.context.options)


def test_an_uploaded_file_has_no_permalink(site):
    query = {"setting": "device", "name": "mine.toml"}
    key = site.client.post("/api/option-file", query_string=query, data=b'base = "toy"').json["model"]
    assert site.ask("status", "a", key)["permalink"] == {"source": "", "options": "", "version": ""}


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ({"options": "{"}, "malformed"),
        ({"options": '{"plugin": "x.py"}'}, "cannot set"),
        ({"source": "x.onnx"}, "x.onnx"),
    ],
)
def test_a_bad_permalink_is_refused(site, view, cause):
    assert cause in site.ask("restore", view=view)["error"]


def test_a_link_to_the_first_model_opens_no_other_of_its_name(tmp_path):
    def site_of(op):
        onnx.save(parse(f"g (float[4] x) => (float[4] y) {{ y = {op}(x) }}"), tmp_path / "model.onnx")
        return Site(Sessions(passlens.compile(tmp_path / "model.onnx")))

    link = site_of("Sin").ask("status")["permalink"]
    assert site_of("Sin").ask("restore", view=link)["model"] == ""
    assert "another version of model.onnx" in site_of("Cos").ask("restore", view=link)["error"]


def test_a_budget_does_not_carry_over_and_a_batch_of_none_is_refused(site):
    model = site.ask("recompile", changes={"error_budget": 0.5, "device": "toy"})["model"]
    opened = site.client.post(f"/api/sample?model={model}", json={"name": "tour"}).json
    assert opened["permalink"]["options"] == '{"device":"toy"}'
    refused = site.ask("recompile", model=opened["model"], changes={"input_shape": {"image": "0,3,32,32"}})
    assert "first size of image is 0" in refused["error"]
