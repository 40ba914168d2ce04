import re

import pytest

from compiler_core.support.errors import PasslensError
from passlens.editing.drafts import draft_of, edited
from passlens.teaching.amounts import typed_number
from passlens.teaching.calls import parse_text
from passlens.teaching.checker import check_lesson
from passlens.teaching.compilation_cache import CompilationCache, compiled
from passlens.teaching.exercises import Attempt, grade
from passlens.teaching.figures import FUNCTIONS, FigureContext
from passlens.teaching.front_matter import read_settings
from passlens.teaching.library import Library, built_in_folders, lesson_files
from passlens.teaching.parser import read_lesson
from passlens.teaching.rendering import as_html, as_markdown
from tests.helpers.edited_files import EXAMPLE
from tests.helpers.paths import ROOT
from tests.helpers.support import json_of

MANUAL = (ROOT / "docs/reference/lessons.md").read_text(encoding="utf-8")
LESSONS = lesson_files(built_in_folders()[:1])


def saved(folder, text=EXAMPLE, name="folding.md"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.fixture(scope="module")
def compilations(tmp_path_factory):
    return CompilationCache(read_lesson(saved(tmp_path_factory.mktemp("course"))))


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_resolves_and_its_exercises_fail_until_they_are_solved(path):
    check = check_lesson(path)
    assert check.mistakes == []
    assert "> before:" in check.text and "> solved:" in check.text and "{{" not in check.text


def test_lessons_and_samples_are_listed_with_what_they_are_for():
    listed = {topic: json_of("list", topic)[topic] for topic in ("samples", "lessons")}
    assert len(listed["samples"]) >= 25 and len(listed["lessons"]) == 13
    assert all(each.keys() == {"name", "summary"} for each in listed["samples"])
    assert all(re.fullmatch(r"[^\n]{20,140}", each["summary"]) for rows in listed.values() for each in rows)


def test_the_manual_names_every_figure():
    assert [name for name in FUNCTIONS if not re.search(rf"`(\{{\{{ )?{name}[ `]", MANUAL)] == []


def test_figures_follow_the_graph(tmp_path):
    assert "has 3 nodes, and its Conv gives 1×8×32×32" in check_lesson(saved(tmp_path)).text
    (tmp_path / "g.onnxtxt").write_text(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[1,2,5,5] x) => (float[1,4,3,3] y)'
        '<float[4,2,3,3] w = ["random": "1"]> { [conv] c = Conv (x, w) y = Relu (c) }'
    )
    text = check_lesson(saved(tmp_path, EXAMPLE.replace('"conv_bn_relu"', '"g.onnxtxt"'))).text
    assert "has 2 nodes, and its Conv gives 1×4×3×3" in text


@pytest.mark.parametrize(
    ("figure", "expected"),
    [
        ("span 1x32x56x56 NCHW", "304,872,512"),
        ("span 1x32x56x56 NHWC", "100,352"),
        ("bytes conv", "32,768"),
        ("bytes conv as=size", "32.0 KiB"),
        ("elements conv input=1", "216"),
        ("padding conv step=assign_layout", "16,384"),
        ("dtype conv step=last", "float16"),
        ("format conv step=assign_layout", "NC1HWC0"),
        ("op bn step=fuse_ops", "FusedConv"),
        ("origins relu step=fuse_ops", "conv, bn, relu"),
        ("attribute conv pads", "[1, 1, 1, 1]"),
        ("rewrites conv_batchnorm", "1"),
        ("rewrites conv_batchnorm on=apart", "0"),
        ("placement conv step=place", "cube"),
        ("kernels unit=cube", "1"),
        ("device cube.cores", "8"),
        ("setting disable on=apart", "fuse_ops"),
        ("status step=fuse_ops on=apart", "disabled"),
        ("plus (errors) (warnings) (diagnostics unknown-op) (copies)", "0"),
        ("streams", "1"),
        ("output min", "0"),
        ("verdict", "ok"),
        ("arena", "ok"),
        ("saving 80 (minus 70 10)", "25%"),
        ("rounded 2049 float16", "2048"),
        ("rounded 257 bfloat16", "256"),
        ("largest float16", "65,504"),
        ("rules-table step=fuse_ops", "| conv_batchnorm | 1 | 0 |"),
        ("kernels-table", "| conv | cube |"),
        ("formats-table 1x3x2x2 NC1HWC0", "| NC1HWC0 | 64 | 52 | 12 |"),
        ("graph", "BatchNormalization"),
    ],
)
def test_a_figure(compilations, figure, expected):
    place = compilations.lesson.paragraphs[0].place
    shown = as_markdown(parse_text(f"{{{{ {figure} }}}}", place.line), FigureContext(compilations, place))
    assert expected in shown if "\n" in shown else shown == expected


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("format = 1", "format = 2", 2, "reads `format = 1`"),
        ('title = "Folding a BatchNorm"', "title = Folding", 3, "this is TOML"),
        ('"conv_bn_relu"', '"lost.onnxtxt"', 5, "no file lost.onnxtxt"),
        ('"conv_bn_relu"', '"conv_bn_rel"', 5, "conv_bn_relu"),
        ('disable = "fuse_ops"', 'disabled = "fuse_ops"', 8, "no setting 'disabled'"),
        ('disable = "fuse_ops"', 'streams = "two"', 7, "streams"),
        ("has {{ nodes }}", "has {{ node }}", 13, "no figure 'node'"),
        ("has {{ nodes }}", "has {{ nodes }", 13, "not closed"),
        ("{{ shape conv }}", "{{ shape }}", 13, "shape NODE"),
        ("{{ shape conv }}", "{{ shape convolution }}", 13, "no node 'convolution'"),
        ("{{ shape conv }}", "{{ claim (nodes) > 3 }}", 13, "claims that 3 > 3"),
        ("{{ shape conv }}", "{{ kernel conv __class__ }}", 13, "no field '__class__'"),
        ("step=fuse_ops", "step=fuse_op", 15, "fuse_ops"),
        ("node=conv }}", "tab=timelines }}", 15, "timeline"),
        ("node=conv }}", "rewrite=9 }}", 15, "no rewrite 9"),
        ("on=apart }}", "on=appart }}", 16, "no variant 'appart'"),
        ("check: {{ count Sin }} == 1", "check: {{ count Conv step=import }} == 1", 20, "passes before"),
        ("check: {{ count Sin }} == 1", "check: {{ count Sin }} == 2", 20, "does not pass"),
        ("check: {{ count Sin }} == 1", "check: {{ count Sin }} = 1", 22, "write a check as"),
        ("There is no Sin", "{{ shape sine }} is no Sin", 23, "no node 'sine'"),
        ("Relu ( ==>", "Selu ( ==>", 24, "does not hold `Selu (`"),
        ("```try", "```", 26, "ends with something to try"),
    ],
)
def test_a_mistake_is_told_with_its_line(tmp_path, old, new, line, message):
    assert EXAMPLE.count(old) == 1
    [mistake] = check_lesson(saved(tmp_path, EXAMPLE.replace(old, new))).mistakes
    assert f"folding.md, line {line}: " in mistake and message in mistake


@pytest.mark.parametrize(
    "encoded",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n\n" + text.replace("\n", "  \n").rstrip()).encode(),
    ],
)
def test_a_lesson_reads_the_same_however_it_was_saved(tmp_path, encoded):
    plain, other = (check_lesson(saved(tmp_path, each)) for each in (EXAMPLE, encoded(EXAMPLE)))
    assert other.mistakes == [] and other.text.split() == plain.text.split()


def test_a_setting_names_a_file_beside_the_lesson_by_what_it_is_and_not_by_its_ending(tmp_path):
    files = {"weights": "w.safetensors", "calibration": "sets", "keep_dtype": "kept", "device": "my.toml"}
    for name in files.values():
        (tmp_path / name).touch()
    assert read_settings(files, tmp_path) == {key: tmp_path / name for key, name in files.items()}
    plain = {"outputs": "head.txt", "device": "toy"}
    assert read_settings(plain, tmp_path) == plain


def test_a_lessons_html_is_shown_as_text_and_a_nodes_name_selects_it(compilations):
    at = FigureContext(compilations, compilations.lesson.paragraphs[0].place)
    html = as_html(("<script>1</script> ![a](b.png) [c](javascript:1) `conv` `place`",), at)
    assert "<script" not in html and "<img" not in html and 'href="javascript' not in html
    assert re.findall(r'data-node="(\w+)"', html) == ["conv"]


@pytest.mark.parametrize(
    ("op", "answer", "told"),
    [
        ("Sin", "2", "but not a Sin"),
        ("Sin", " 2.0 ", "but not a Sin"),
        ("Sin", "2 buffers", "but not a Sin"),
        ("Sin", "4 / 2", "but not a Sin"),
        ("Sin", "1", "not it"),
        ("Sin", "2 million", "not it"),
        ("Sin", "2 or 3", "is a number"),
        ("Sin", "two", "is a number"),
        ("Sin", "", "Type an answer"),
        ("Cos", "2", "no Sin in the graph"),
    ],
)
def test_an_attempt_is_judged_on_the_readers_own_graph(compilations, op, answer, told):
    stated = compilations.compilation("main")
    source = edited(stated.source, draft_of(stated.source).text.replace("Relu (", f"{op} ("))
    attempt = Attempt(compiled(source, stated.settings, {}), answer=answer)
    result = grade(compilations, compilations.lesson.paragraphs[-1], attempt)
    assert told in as_markdown(result.text, result.at)
    assert result.passed == (told == "but not a Sin")


def test_a_teachers_lessons_come_first_in_order_and_replace_built_in_ones(tmp_path):
    for name in ("10_later.md", "2_layout.md", "README.md", "_draft.md"):
        saved(tmp_path, name=name)
    library = Library([tmp_path])
    assert library.names()[:3] == ["later", "graphs", "metadef"]
    assert [library.number(name) for name in ("later", "graphs", "layout", "memory")] == [None, 1, 5, 9]
    assert library.compilations("layout").lesson.title == "Folding a BatchNorm"
    saved(tmp_path, name="3_later.md")
    with pytest.raises(PasslensError, match="the same name"):
        Library([tmp_path])


def test_check_lessons_fails_on_a_mistake(cli, tmp_path):
    saved(tmp_path)
    assert cli("check-lessons", tmp_path)[0] == 0
    saved(tmp_path, EXAMPLE.replace("latency on", "latencies on"))
    status, out, _ = cli("check-lessons", tmp_path)
    assert status == 1 and "line 16" in out


def test_keys_are_read_in_any_letter_case(tmp_path):
    loud = re.sub(r"\b(format|title|summary|graph|step)(?= ?=)", lambda key: key[0].upper(), EXAMPLE)
    assert "TITLE" in loud and "STEP=" in loud
    assert check_lesson(saved(tmp_path, loud)).text == check_lesson(saved(tmp_path)).text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3/2", -1.5),
        ("−1.5.", -1.5),
        ("1,024 bytes each", 1024),
        ("2 KiB", 2048),
        ("1e-3", 0.001),
        ("40%", 0.4),
        ("1 024", 1024),
        (".5", 0.5),
        ("3 ms", 3000),
        ("1/0", None),
        ("2 q", None),
    ],
)
def test_answers_as_readers_type_them(text, value):
    assert typed_number(text) == value


def test_an_image_beside_the_lesson_is_shown_and_nothing_else_is_read(tmp_path):
    (tmp_path / "my plot.png").write_bytes(b"PNG")
    (tmp_path / "notes.txt").write_text("private")
    cache = CompilationCache(read_lesson(saved(tmp_path)))
    at = FigureContext(cache, cache.lesson.paragraphs[0].place)
    html = as_html(
        ('![a "plot"](<my plot.png>) ![b](notes.txt) ![c](lost.png) ![d](https://x.test/d.png)',), at
    )
    assert '<img src="data:image/png;base64,UE5H" alt="a &quot;plot&quot;">' in html
    assert "notes.txt is not an image" in html and "there is no file lost.png" in html
    assert 'href="https://x.test/d.png">d</a>' in html and html.count("<img") == 1
