"""What the panels say of a node must agree with the rewrites, replayed one by one."""

import onnx
import pytest

import passlens
from compiler_core.ir import CONSTANT
from compiler_core.ir.diff import NodeIndex, is_inserted
from compiler_core.rewrite.records import replay
from passlens.loading.sources import list_samples
from passlens.panels.catalog import SECTIONS
from passlens.panels.inspector import sections
from passlens.panels.lowered_program import LoweredProgram
from passlens.panels.passes import changes, node_history
from passlens.panels.passes.why_not import why_not
from passlens.session.sessions import Sessions
from passlens.session.state import Page
from tests.helpers.page import SHARED_CONV, page_of, text_of
from tests.helpers.paths import ROOT
from tests.helpers.support import parse

SAMPLES = [each.name for each in list_samples()]


@pytest.fixture(scope="module")
def tour():
    return passlens.compile("tour")


def inspector(compilation, step, node):
    return text_of(sections.draw(page_of(compilation, step=step, node=node), SECTIONS))


def reasons(compilation, node, step="import"):
    page = page_of(compilation, step=step, node=node)
    return text_of(why_not(page, page.selected))


def rows(compilation, **view):
    return list(changes.rows_of(page_of(compilation, **view).span))


@pytest.mark.parametrize(
    ("node", "story"),
    [
        ("batch", "It was computed at compile time by fold_known_value"),
        ("transpose", "It was computed at compile time by fold_known_value"),
        ("dropout", "It was removed by remove_dropout"),
        ("debug", "It was removed by remove_dead_node"),
    ],
)
def test_a_node_that_is_folded_or_removed_gets_no_other_nodes_life(tour, node, story):
    said = inspector(tour, "import", node)
    assert story in said
    assert "needs no kernel" in said
    assert "Became" not in said


def test_a_kernel_is_made_from_its_members_and_not_from_their_neighbours(tour):
    assert "from TransData + Tanh + Mul made by absorb_conversion" in inspector(tour, "fuse_kernels", "tanh")


def test_a_merged_duplicate_is_credited_to_the_merge(tour):
    found = [(x["change"], x["node"], x["what"], x["rule"]) for x in rows(tour, step="deduplicate")]
    assert found == [
        ("changed", "pool", "also stands for pool_again", "merge_duplicates"),
        ("removed", "pool_again", "merged into pool", "merge_duplicates"),
    ]
    whole = {x["node"]: x for x in rows(tour, step="plan_memory", since="import")}
    assert (whole["pool_again"]["rule"], whole["pool"]["change"]) == ("merge_duplicates", "changed")
    assert not any("use_current_opset" in each["rule"] for each in whole.values())


def test_a_node_that_is_only_wrapped_keeps_its_name():
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { [soft] y = Softmax(x) }"
    graph = passlens.compile(parse(text, opset=11)).trace["normalize"].graph
    assert len(graph.operators) > 1
    assert graph.find("soft").op == "Softmax"


@pytest.mark.parametrize(("off", "words"), [("conv_batchnorm", "it"), ("fuse_ops", "fuse_ops")])
def test_a_rule_that_is_off_says_where_it_would_match(off, words):
    compilation = passlens.compile("tour", disable=[off])
    said = reasons(compilation, "bn1")
    assert f"conv_batchnorm fuse_ops switched off It would match here, but {words} is switched off" in said
    assert "No rule was refused" not in said
    assert "switched off" not in reasons(compilation, "softmax")


def test_a_rule_that_needs_another_which_is_off_does_not_promise_to_match_alone():
    said = reasons(
        passlens.compile("tour", disable=["conv_batchnorm", "conv_activation", "fuse_kernels"]), "bn1"
    )
    assert "Not fused with Conv . The nearest rule: conv_batchnorm" in said
    assert "Sigmoid . The nearest rule: conv_activation fuse_ops switched off With all of fuse_ops on" in said


def test_a_pass_without_patterns_that_is_off_says_so_too():
    assert "but deduplicate is switched off" in reasons(
        passlens.compile("tour", disable="deduplicate"), "pool"
    )


def test_the_nearest_rule_is_named_for_two_nodes_that_stay_apart(tour):
    said = reasons(passlens.compile(parse(SHARED_CONV)), "bn1")
    assert "Not fused with Conv . The nearest rule: conv_batchnorm fuse_ops shared conv1's output" in said
    assert "pool is GlobalAveragePool, which is not elementwise" in reasons(tour, "relu")
    assert "Not fused with Add" not in reasons(tour, "relu")


def test_another_compilers_fusion_is_not_credited_with_a_folded_weight():
    compilation = passlens.compile("tour", with_="onnxruntime")
    assert "Transpose" not in inspector(compilation, "basic", "bias").partition("made by")[0]
    assert "Became Gemm" in inspector(compilation, "import", "fc")
    assert "Became" not in inspector(compilation, "import", "transpose")
    assert "Became GlobalAveragePool" not in inspector(compilation, "import", "relu")
    assert "Removed by fuse_into_Gemm" in inspector(compilation, "import", "dropout")
    assert "from MatMul + Add made by" in inspector(compilation, "basic", "bias")


def test_a_node_that_is_bypassed_beside_a_fold_is_not_said_to_be_folded(tmp_path):
    head = "g (float[2,2] x) => (float[2,2] y)"
    before = "<float[2] w = {1, 2}> { [pass] p = Relu(x) [flip] n = Neg(w) [scale] y = Mul(p, n) }"
    after = "<float[2] n = {-1, -2}> { [scale] y = Mul(x, n) }"
    paths = [tmp_path / "before.onnx", tmp_path / "after.onnx"]
    for path, body in zip(paths, (before, after), strict=True):
        onnx.save(parse(f"{head} {body}"), path)
    told = {x["node"]: x["what"] for x in rows(passlens.compile(paths), step="after")}
    assert told["pass"] == "its users now read x"
    assert told["flip"] == "computed at compile time"


def test_a_node_that_is_broken_up_became_all_of_its_parts():
    compilation = passlens.compile(ROOT / "sample_graphs/other_compilers/inductor_attention")
    linear = next(node for node in compilation.steps[0].graph.operators if node.op == "torch.linear")
    assert (
        "addmm" in inspector(compilation, "import", linear.name).partition("Became")[2].partition(" by ")[0]
    )


FUSED_IN_A_BRANCH = """
g (float[2,2] x, bool c) => (float[2,2] y) {
  [choose] y = If(c) <
    then_branch = t () => (float[2,2] p) <float[2,2] w = {1, 2, 3, 4}, float[2] b = {1, 2}> {
      [copy] q = Identity(x) [product] m = MatMul(q, w) [bias] a = Add(m, b) [sine] p = Sin(a) },
    else_branch = e () => (float[2,2] z) { [negate] z = Neg(x) }>
}"""


def test_what_another_compiler_does_inside_a_branch_is_followed_too():
    compilation = passlens.compile(parse(FUSED_IN_A_BRANCH), with_="onnxruntime")
    assert "Removed by change_If" in inspector(compilation, "import", "copy")
    assert "Became Gemm by change_If" in inspector(compilation, "import", "product")
    told = {x["node"]: (x["what"], x["rule"]) for x in rows(compilation, step="basic")}
    assert told["product"] == told["bias"] == ("merged into Gemm", "change_If")


def test_a_node_is_not_credited_to_the_rules_that_came_before_it_joined(tour):
    assert "Became FusedConv by conv_activation" in inspector(tour, "import", "relu")
    assert "Became FusedConv by conv_batchnorm, " in inspector(tour, "import", "conv2")


def lives(compilation):
    """The oracle: for each of the source's operators, its last version that a replay shows, and its end."""
    graph = compilation.steps[0].graph
    alive, ends = {node.name for node in graph.operators}, {}
    for step in compilation.steps[1:]:
        for rewrite in step.rewrites:
            graph = replay(graph, [rewrite])
            working = {
                x for node in graph.walk() if node.is_operator and not is_inserted(node) for x in node.origins
            }
            for name in alive - working:
                is_folded = any(node.op == CONSTANT and name in node.origins for node in rewrite.added)
                ends[name] = "Computed at compile time" if is_folded else "Removed", rewrite.rule
            alive &= working
    return alive, ends


@pytest.mark.parametrize("sample", SAMPLES)
def test_every_panel_agrees_with_the_replayed_rewrites(sample):
    check_stories(passlens.compile(sample))


@pytest.mark.parametrize("options", [{"precision": "int8"}, {"disable": "simplify"}])
def test_they_agree_under_other_options_too(options):
    check_stories(passlens.compile("tour", **options))


def check_stories(compilation):
    sessions, (alive, ends) = Sessions(compilation), lives(compilation)
    last, final = compilation.steps[-1], NodeIndex(compilation.steps[-1].graph)
    whole = Page.of(sessions, {"step": last.name, "since": "import"})
    removed = {x["node"]: x for x in changes.rows_of(whole.span) if x["change"] == "removed"}
    for node in compilation.steps[0].graph.operators:
        page, end = (Page.of(sessions, {"step": step, "node": node.name}) for step in ("import", last.name))
        told = [each.text for each in node_history.events(page, node, page.position)]
        if node.name in alive:
            assert node.name in final.by_id[end.selected_itself.id].origins
            assert not any(text.startswith(("Removed", "Computed")) for text in told), (node.name, told)
            continue
        how, rule = ends[node.name]
        assert told[-1] == f"{how} by {rule}", node.name
        assert end.selected is None or end.selected.op == CONSTANT
        assert removed[node.name]["rule"] == rule
        assert (removed[node.name]["what"] == "computed at compile time") == (how != "Removed")
        if last.program:
            assert LoweredProgram.planned(page).runs == []
