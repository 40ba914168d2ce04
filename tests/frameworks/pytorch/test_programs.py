"""What a program may do besides mapping tensors to tensors. Most cases hide one known fault in another way.

The fault is that `addmm` drops the alpha of an add. It is quick to test, as it leaves no C++ to compile.
"""

from itertools import pairwise

import pytest

import passlens
from benchmarks.public_bugs.inductor.__main__ import PROGRAMS
from compiler_core.rewrite.records import replay

WRONG = """
    def wrong(x):
        return torch.add(x, x @ x, alpha=0.25)
    inputs = (torch.randn(4, 4),)
"""


def inductor(path, **options):
    return passlens.compile(path, with_="inductor", **options)


HIDDEN = {
    "kept after the call": """
    class Model(torch.nn.Module):
        def forward(self, x):
            self.kept = wrong(x)
    model = Model()
    """,
    "HISTORY.0 after the call": """
    HISTORY = []
    def model(x):
        HISTORY.append(wrong(x))
    """,
    "the update of weight": """
    class Model(torch.nn.Linear):
        def forward(self, x):
            self.weight.data.copy_(wrong(x))
    model = Model(4, 4)
    """,
    "the input cache[0] after the call": """
    def model(x, cache):
        cache.append(wrong(x))
    inputs += ([],)
    """,
    "output (call 2)": """
    calls = 0
    def model(x):
        global calls
        calls += 1
        return x @ x if calls == 1 else wrong(x)
    """,
    "output.y (call 3)": """
    def model(x):
        return {"y": x @ x if len(x) < 6 else wrong(x)}
    more_inputs = [(torch.randn(5, 5),), (torch.randn(6, 6),)]
    """,
    "output": """
    class Last(torch.nn.Module):
        def forward(self, x):
            return wrong(x)
    model = torch.nn.Sequential(torch.nn.LazyLinear(4, bias=False), Last())
    """,
}


@pytest.mark.parametrize("result", HIDDEN)
def test_a_fault_is_found_wherever_its_result_goes(script, result):
    culprit = inductor(script(WRONG + HIDDEN[result])).triage().culprit
    assert (culprit.rules, culprit.tensor, culprit.lines) == (("addmm",), result, ("model.py:3",))


@pytest.mark.parametrize(
    "text",
    [
        "last = [inputs[0]]\ndef model(x): last.append(last[-1] @ x); return last[-1]",
        "factors = [inputs[0].T]\ndef model(x): return x @ factors.pop()",  # it can be called only once
        "def model(x): return x @ x, torch.nn.functional.dropout(x, training=False), x[1:]",
    ],
)
def test_state_and_views_raise_no_false_alarm(script, text):
    assert inductor(script(f"\ninputs = (torch.randn(4, 4),)\n{text}")).triage().verdict == "ok"


def test_a_fault_behind_a_dropout(script):
    path = script(WRONG + "    def model(x): return torch.dropout(wrong(x), 0.5, True)")
    assert inductor(path).triage().culprit.rules == ("addmm",)
    (unchecked,) = inductor(path, disable="addmm").triage().unchecked
    assert "were found right only when" in unchecked.reason


def test_a_branch_is_drawn_and_blamed_and_reduced(script, cli, tmp_path):
    path = script(WRONG + "    def model(x, flag): return torch.cond(flag, wrong, lambda x: x @ x, (x,))")
    path.write_text(path.read_text() + "\ninputs += (torch.tensor(True),)")
    compilation = inductor(path)
    source = compilation.steps[0].graph
    add = source.find("cond_true_0/add")
    assert (add.scope, add.line) == (("cond_true_0",), "model.py:3")
    assert source[source[add.inputs[0].node].inputs[0].node].name == "x"
    for before, step in pairwise(compilation.steps):
        assert replay(before.graph, step.rewrites).nodes == step.graph.nodes, step.name
    status, out, _ = cli("triage --with inductor", path, "--reduce", tmp_path / "case")
    assert status == 1
    assert "in post_grad_true_graph_0_pass_pattern_2, rule addmm" in out
    assert "cond_true_0/matmul, cond_true_0/add" in out
    assert "passes when it is run alone" not in out
    assert "alpha = 0.25)  # from model.py:3" in (tmp_path / "case" / "repro.py").read_text()


def test_eager_mode_differentiates_what_a_branch_closes_over(script):
    path = script("""
        weight = torch.randn(4, 4, requires_grad=True)
        def model(x, flag):
            return torch.cond(flag, lambda x: x @ weight, lambda x: weight @ x, (x,))
        inputs = (torch.randn(4, 4), torch.tensor(True))
    """)
    assert inductor(path, backward=True).triage().verdict == "ok"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("snapshot_is_the_input", (("reinplace_inplaceable_ops",), ("snapshot",), "the memory of output")),
        ("foreach_reads_itself", (("prims.rev:lowering",), ("flip",), "output")),
        ("region_reused", ((), ("sub",), "output")),
    ],
)
def test_a_reported_fault(name, expected):
    culprit = inductor(PROGRAMS / f"{name}.py").triage().culprit
    assert (culprit.rules, culprit.nodes, culprit.tensor) == expected


def test_a_pass_that_leaves_no_op_is_blamed(script):
    path = script("""
        def drop(graph):
            (node,) = graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)
        model = torch.compile(lambda x: x.sin(), options={"joint_custom_post_pass": drop})
        inputs = (torch.randn(4),)
    """)
    culprit = inductor(path).triage().culprit
    assert (culprit.rules, culprit.nodes) == (("joint_custom_post_pass",), ("sin",))
