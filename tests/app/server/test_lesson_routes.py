from contextlib import closing

import pytest

import passlens
from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.panels.catalog import PANELS
from passlens.server.application import create_app, draw_panel
from passlens.server.options import ServerOptions
from passlens.session.sessions import Sessions
from passlens.teaching.library import Library, built_in_folders
from tests.helpers.edited_files import save
from tests.helpers.page import text_of

CARELESS = (built_in_folders()[0] / "10_plugins" / "careless.py").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    return save(tmp_path_factory.mktemp("student") / "mine.py", CARELESS)


@pytest.fixture(scope="module")
def ask(plugin):
    with closing(Sessions(Compilation(load_source("two_layer_mlp"), Settings(plugin=plugin)))) as sessions:
        client = create_app(sessions, True, ServerOptions(watch=True)).server.test_client()
        yield lambda route, **body: client.post(f"/api/{route}", json=body).json


def test_a_student_mends_a_rule_until_the_last_lesson_accepts_it(ask, plugin):
    place = {"lesson": "plugins", "paragraph": len(ask("lesson/text", lesson="plugins")["paragraphs"])}
    view = {"model": ask("lesson/go", **place)["status"]["model"]}
    graded = ask("lesson/check", view=view, **place)
    assert not graded["passed"] and "Neg, Max became Abs" in graded["html"]
    save(plugin, CARELESS.replace('"y"', '"x"'))
    view = {"model": ask("watch", view=view)["status"]["model"]}
    assert ask("lesson/check", view=view, **place)["passed"]


@pytest.mark.parametrize("lesson", Library().lessons(), ids=lambda lesson: lesson.name)
def test_every_paragraph_is_drawn_and_every_exercise_fails_until_it_is_solved(lesson):
    with closing(Sessions(passlens.compile("two_layer_mlp"))) as sessions:
        client = create_app(sessions, True).server.test_client()

        def post(route, **body):
            answer = client.post(f"/api/{route}", json=body).json
            assert "error" not in answer, (route, body)
            return answer

        def drawn(move):
            view = move["view"] | {"model": move["status"]["model"]}
            assert post("scene", view=view)["nodes"], view
            for panel in PANELS:
                assert "This panel failed" not in text_of(draw_panel(panel, sessions, view)), view
            return view

        assert len(post("lesson/text", lesson=lesson.name)["paragraphs"]) == len(lesson.paragraphs)
        for number, paragraph in enumerate(lesson.paragraphs, 1):
            place = {"lesson": lesson.name, "paragraph": number}
            view = drawn(post("lesson/go", **place))
            assert (view["node"], view["tab"]) == (paragraph.place.node, paragraph.place.tab), place
            if paragraph.exercise:
                assert not post("lesson/check", view=view, **place)["passed"], place
                solved = post("lesson/solve", view=view, **place)
                graded = post("lesson/check", view=drawn(solved), answer=solved["answer"] or "", **place)
                assert graded["passed"], place


def test_readers_share_a_lessons_compilation_but_not_their_edits(ask):
    place = {"lesson": "simplifying", "paragraph": 12}
    first, second = ({"model": ask("lesson/go", **place)["status"]["model"]} for _ in range(2))
    assert first == second
    text = ask("editor/text", view=first)["text"].replace("[0]", "[1]")
    first = {"model": ask("editor/compile", view=first, text=text)["status"]["model"]}
    assert [ask("lesson/check", view=each, **place)["passed"] for each in (first, second)] == [True, False]
    assert "Reset" in ask("lesson/check", view={}, **place)["html"]  # another model is open


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("lesson/text", {"lesson": "../graphs"}, "there is no lesson"),
        ("lesson/go", {"lesson": "graphs", "paragraph": 0}, "no paragraph 0"),
        ("lesson/go", {"lesson": "graphs", "paragraph": "1"}, "no paragraph"),
        ("lesson/go", {"lesson": "graphs", "paragraph": 1, "link": 0}, "no link 0"),
        ("lesson/check", {"lesson": "graphs", "paragraph": 1}, "nothing to try"),
        ("layout", {"shape": "1x1x1x1", "dtype": "float8"}, "no dtype"),
        ("editor/text", {"view": {"model": "gone"}}, "no longer has"),
    ],
)
def test_a_wrong_request_is_refused_with_its_cause(ask, route, body, message):
    assert message in ask(route, **body)["error"]
