"""XLA's dumps, which are read without JAX."""

import re
import shutil
from itertools import pairwise

import pytest

import passlens
from compiler_core.ir.diff import diff_graphs
from passlens.panels.memory import tab as memory_tab
from tests.helpers.hlo_files import BUFFERS, LAST, LOOP
from tests.helpers.page import page_of, text_of
from tests.helpers.paths import ROOT

SAMPLE = ROOT / "sample_graphs" / "other_compilers" / "xla_layout"
LAYOUT = "layout-assignment@HLO_passes_through_layout_assignment"


@pytest.fixture(scope="module")
def sample():
    return passlens.compile("xla_layout")


def opened(folder, text, name="m.hlo"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return passlens.compile(folder / name)


def test_each_dump_is_a_step_with_every_instruction(sample):
    files = sorted(SAMPLE.glob("*.0*.txt"))
    assert len(sample.steps) == len(files) + 2
    for step, path in zip(sample.steps[1:], files, strict=False):
        pipeline, name = re.search(r"\.\d{4}\.(.+?)\.after_([^.]+)", path.name).groups()
        assert step.name.startswith(f"{name}@{pipeline}")
        entry = path.read_text().partition("ENTRY")[2]
        shown = {node.tensor_names[0].partition("{")[0] for node in step.graph if node.tensor_names}
        assert shown == set(re.findall(r"%(\S+) = ", entry))


def test_rewrites_replay_to_each_step_and_names_are_unique(sample):
    for before, step in pairwise(sample.steps):
        nodes = dict(before.graph.nodes)
        for rewrite in step.rewrites:
            for node in rewrite.removed:
                del nodes[node.id]
            nodes |= {node.id: node for node in (*rewrite.added, *rewrite.updated)}
        assert nodes == step.graph.nodes, step.name
        every = list(step.graph.walk())
        assert len({node.name for node in every}) == len({node.id for node in every}) == len(every)


def test_an_instruction_keeps_its_identity_through_inlining_and_fusion(sample):
    first, inlined, last = (sample.steps[index].graph for index in (0, 1, -1))
    assert inlined[first.find("max.3").id].tensor_names == ("max.1",)
    was, now = first.find("reduce_sum.7"), last.find("reduce_sum.7")
    assert (now.id, now.line, now.scope) == (was.id, "model.py:14", ("head",))
    assert now.id in last.find("broadcast_multiply_fusion").attrs["body"].nodes
    assert last.find("convolution").origins == ("conv_general_dilated.2",)


def test_layout_assignment_shows_each_layout_and_each_copy(sample):
    step, before = sample.trace[LAYOUT], sample.steps[sample.trace.index(LAYOUT) - 1]
    diff = diff_graphs(before.graph, step.graph)
    [change] = diff.changed[step.graph.find("transpose").id]
    assert (change.field, change.before, change.after) == ("minor to major", "{3,2,1,0}", "{2,1,3,0}")
    assert [node.op for node in diff.added.values()].count("hlo.copy") == 5
    assert [each.rule for each in step.rewrites[:2]] == ["assign_layout", "insert_copy"]


def test_the_memory_plan_is_xlas_own(sample):
    program = sample.steps[-1].program
    text = next(SAMPLE.glob("*buffer-assignment.txt")).read_text()
    sizes = re.findall(r"size (\d+),[^\n]*(?:live-out|preallocated-temp)", text)
    assert program.memory.peak_bytes == sum(map(int, sizes))
    schedule = re.findall(r"\d+:(\S+)", next(SAMPLE.glob("*live-range.txt")).read_text())
    kernels = [task.name for task in program.tasks if "fusion" in task.name or "conv" in task.name]
    assert kernels == [name for name in schedule if name in kernels]
    size, offset = re.findall(r" convolution @0> \(size=(\d+),offset=(\d+)", text)[0]
    [buffer] = [each for each in program.memory.buffers if each.name == "convolution"]
    assert (buffer.size, buffer.offset) == (int(size), int(offset))
    assert [program.tasks[each].name for each in buffer.users] == [
        "convolution",
        "broadcast_maximum_fusion",  # in place
        "convolution.1",
    ]


def test_dumps_alone_are_never_ok(sample):
    report = sample.triage()
    assert report.verdict == "unchecked" and "XLA's dumps can only be shown" in report.unchecked[0].reason


def test_an_older_dump_with_a_loop(tmp_path):
    (tmp_path / f"{LAST}-buffer-assignment.txt").write_text(BUFFERS)
    [step] = opened(tmp_path, LOOP, f"{LAST}.txt").steps
    total, loop = step.graph.find("total"), step.graph.find("loop")
    assert (total.line, total.scope, total.attrs["to_apply"]) == ("f.py:9", ("head",), "add")
    assert step.graph.find("y").inputs == ((loop.id, 1),)
    assert step.graph.find("low").weight.load() == float("-inf")
    assert str(loop.attrs["body"].find("p").desc()) == "f32 4×2 {0,1:T(8,128)}"
    buffers = {x.name: (x.offset, x.size, x.first, x.users[-1]) for x in step.program.memory.buffers}
    assert buffers == {"copy": (0, 32, 1, 5), "next": (64, 4, 3, 3), "total": (68, 8, 5, 6)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_or_without_percent_signs_is_the_same(tmp_path, encoding):
    saved = opened(tmp_path, LOOP.replace("%", "").replace("\n", " \r\n").encode(encoding)).steps[0].graph
    clean = opened(tmp_path, LOOP).steps[0].graph
    assert [(x.name, x.op, x.inputs, x.outputs) for x in saved.walk()] == [
        (x.name, x.op, x.inputs, x.outputs) for x in clean.walk()
    ]


def test_several_modules_are_a_choice(tmp_path):
    for path in SAMPLE.glob("*optimizations.txt"):
        shutil.copy(path, tmp_path)
    (tmp_path / f"{LAST}.txt").write_text(LOOP)
    (tmp_path / "module_0003.jit_f.ir-no-opt.ll").write_text("; ModuleID")
    largest = passlens.compile(tmp_path)
    assert list(largest.source.graphs) == ["module_0000.jit_model", "module_0003.jit_f"]
    assert [each.code for each in largest.diagnostics] == ["other-graphs", "no-effect"]
    for name in ("3", "jit_f", "module_0003.jit_f"):
        assert passlens.compile(tmp_path, graph=name).steps[0].graph.name == "jit_f"


def doubling(levels):
    calls = "c{0} {{\n p = f32[] parameter(0)\n a = f32[] call(p), to_apply=c{1}\n"
    calls += " b = f32[] call(a), to_apply=c{1}\n}}\n"
    return "HloModule m\nc0 {\n p = f32[] parameter(0)\n}\n" + "".join(
        calls.format(n + 1, n) for n in range(levels)
    )


BROKEN = {
    "line 1: this is not HLO": "hello",
    "line 35: loop reads begin, which is not defined": LOOP.replace("%start)", "%begin)").replace(
        "\n\nENTRY", "\nENTRY"
    ),
    "line 20: fusion calls body, which is not defined": LOOP.replace("calls=%fused", "calls=%body"),
    "line 16: i needs a tuple, and an `index` within": LOOP.replace("%state), index=0", "%state), index=2"),
    "line 10: the layout {0,2.* does not order": LOOP.replace("{0,1:T", "{0,2:T"),
    "cut off; the computation that starts at line 14": LOOP.partition("  %next")[0],
    "no ENTRY computation; the file is cut off": LOOP.partition("ENTRY")[0],
    "more instructions than the limit": doubling(40),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_dump_is_refused_with_its_line(tmp_path, message):
    with pytest.raises(passlens.PasslensError, match=rf"^m\.hlo.*{message}"):
        opened(tmp_path, BROKEN[message])


def test_a_folder_of_protos_says_how_to_dump_text(tmp_path):
    (tmp_path / "module_0000.jit_f.before_optimizations.hlo.pb").write_bytes(b"\n\5jit_f")
    with pytest.raises(passlens.PasslensError, match="--xla_dump_hlo_as_text"):
        passlens.compile(tmp_path)


def test_the_memory_tab_does_not_claim_to_have_checked_the_plan(sample):
    text = text_of(memory_tab.draw(page_of(sample, node="convolution")))
    assert "the compiler’s own plan" in text and "overlap" not in text and "16.0 KiB" in text
