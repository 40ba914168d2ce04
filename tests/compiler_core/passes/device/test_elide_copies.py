"""The text cases in ../cases/elide_*.txt show each rule and refusal. These check what follows from them."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

import passlens
from compiler_core.passes.device import elide_copies
from tests.helpers.branching_graphs import DEVICES, Maker
from tests.helpers.lowering import lowered, model_of, nodes, program_of, refusals

STEP = "elide_copies"
HALVES = model_of(
    """g (float[2,16] x) => (float[2,16] y) {
        a = Softmax(x) [cut] top, bottom = Split<num_outputs=2>(a)
        b = Softmax(bottom) c = LogSoftmax(top) [join] d = Concat<axis=0>(b, c) y = Softmax(d)
    }"""
)


class PartsMaker(Maker):
    """Mostly joins and cuts, along any axis, of tensors that other kernels also read and overwrite."""

    def concat(self, x, shape):
        axis = self.pick([0, 1, 1, len(shape) - 1])
        if np.prod(shape) > 5000:
            return None
        make = self.pick([self.unary, self.conv])
        parts = [
            self.pick([(x, shape), *[make(x, shape) or (x, shape)] * 4]) for _ in range(self.pick([2, 3]))
        ]
        if len({(*each[:axis], *each[axis + 1 :]) for _, each in parts}) > 1:
            return None
        size = sum(each[axis] for _, each in parts)
        joined = self.node("Concat", *(name for name, _ in parts), axis=axis)
        return joined, (*parts[0][1][:axis], size, *parts[0][1][axis + 1 :])

    def cut(self, x, shape):
        axis = self.pick([0, 1, len(shape) - 1])
        start, stop = self.pick([0, 1, 8, 16, -16]), self.pick([1, 16, 24, 32, 999])
        size = len(range(shape[axis])[start:stop])
        bounds = (self.constant(np.array([each])) for each in (start, stop, axis))
        return (self.node("Slice", x, *bounds), (*shape[:axis], size, *shape[axis + 1 :])) if size else None


def graph_of_parts(seed):
    dice = np.random.default_rng(seed)
    shape = (int(dice.integers(1, 3)), 32, 2, 8)
    maker = PartsMaker(dice, itertools.count(), [("x", shape)])
    moves = [*[maker.concat, maker.cut, maker.conv] * 2, maker.split, maker.unary, maker.binary]
    moves += [maker.reshape, maker.matmul]
    while len(maker.tensors) < 14:
        maker.tensors += filter(None, [maker.pick(moves)(*maker.pick(maker.tensors[-3:]))])
    results = [(maker.node("Sin", name), each) for name, each in maker.tensors[-1::-4]]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, each) for name, each in tensors]
        for tensors in (maker.tensors[:1], results)
    )
    graph = helper.make_graph(maker.nodes, "parts", inputs, outputs, maker.weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def check_graph_of_parts(seed):
    """Returns the rules that fired."""
    options = {"device": DEVICES[seed % len(DEVICES)], "precision": ("origin", "fp16")[seed % 2]}
    compilation = lowered(graph_of_parts(seed), **options, disable=["fuse_kernels"] * (seed % 3 > 0))
    return {each.rule for each in compilation.trace[STEP].rewrites}


def test_random_joins_and_cuts_give_onnx_runtimes_numbers_in_any_order():
    fired = set().union(*map(check_graph_of_parts, range(24)))
    assert fired == {rule.name for rule in elide_copies.ElideCopies.rules}


def test_the_parts_need_no_kernel_and_no_buffer():
    elided, copied = (lowered(HALVES, precision="origin", disable=off) for off in ([], [STEP]))
    assert len(copied.simulate().kernels) - len(elided.simulate().kernels) == 2
    assert elided.simulate().latency_us < copied.simulate().latency_us
    assert sorted(buffer.name for buffer in program_of(elided).memory.buffers) == ["a", "d", "x", "y"]


@pytest.mark.parametrize(("name", "rule"), [("join", "concat_in_place"), ("cut", "split_as_view")])
def test_triage_blames_wrong_offsets_on_the_rule_that_gave_them(monkeypatch, name, rule):
    install = elide_copies._install

    def swapping(editor, node, offsets, reason):
        install(editor, node, offsets[::-1] if node.name == name else offsets, reason)

    assert passlens.compile(HALVES, precision="origin").triage().culprit is None
    monkeypatch.setattr(elide_copies, "_install", swapping)
    culprit = passlens.compile(HALVES, precision="origin").triage().culprit
    assert (culprit.step, culprit.rule, culprit.kind) == (STEP, rule, "wrong-rewrite")
    assert culprit.message.startswith(f"wrong view: {name} ")


def test_a_reader_of_the_whole_waits_for_every_part():
    compilation = lowered(HALVES, precision="origin", device="toy")
    program = program_of(compilation)
    assert len({task.stream for task in program.tasks if task.kind == "kernel"}) == 2
    assert next(buffer for buffer in program.memory.buffers if buffer.name == "d").later_writers


def test_a_slice_whose_bounds_are_only_known_at_run_time_is_no_view():
    model = model_of(
        """g (float[4,8] x, int64[1] start) => (float[N,8] y) {
            a = Sin(x) b = Slice(a, start, end) y = Neg(b)
        }""",
        end=np.array([4]),
    )
    compilation = lowered(model, {"start": np.array([2])}, precision="origin")
    assert not compilation.trace[STEP].rewrites


def test_narrow_pieces_that_share_a_block_keep_their_kernel():
    model = model_of(
        """g (float[1,16,32,32] x) => (float[1,16,32,32] y) {
            a = Conv(x, u) b = Conv(x, v) c = Concat<axis=1>(a, b) y = Conv(c, w)
        }""",
        u=(8, 16, 1, 1),
        v=(8, 16, 1, 1),
        w=(16, 16, 1, 1),
    )
    compilation = lowered(model, precision="fp16")
    [concat] = nodes(compilation, STEP, "Concat")
    assert (concat.desc().format, concat.placement.kernel) == ("NC1HWC0", "concat")


def test_every_result_of_a_packed_split_stays_packed():
    model = model_of(
        """g (float[1,32,8,8] x) => (float[1,16,8,8] y) {
            a = Conv(x, u) b, c = Split<axis=1, num_outputs=2>(a) d = Conv(b, v) e = Conv(c, v) y = Mul(d, e)
        }""",
        u=(32, 32, 1, 1),
        v=(16, 16, 1, 1),
    )
    [split] = nodes(lowered(model, precision="fp16"), STEP, "Split")
    assert [desc.format for desc in split.outputs] == ["NC1HWC0"] * 2
    assert split.placement.offsets == (0, 16 * 8 * 8 * 2)


def test_the_sample_shows_both_rules_and_a_refusal():
    step = passlens.compile("split_and_concat").trace[STEP]
    assert [each.rule for each in step.rewrites] == ["concat_in_place", "split_as_view"]
    assert [each.rule for each in step.refusals] == ["concat_in_place"]


def test_a_wide_concat_keeps_its_kernel():
    count = elide_copies.MOST_PARTS + 1
    parts = " ".join(f"p{i + 1} = Sin(p{i})" for i in range(count))
    names = ", ".join(f"p{i + 1}" for i in range(count))
    model = model_of(f"g (float[8] p0) => (float[N] y) {{ {parts} c = Concat<axis=0>({names}) y = Neg(c) }}")
    compilation = passlens.compile(model, precision="origin")
    assert refusals(compilation, STEP) == [("concat_in_place", "too-large", "it has over 64 inputs")]
    assert nodes(compilation, STEP, "Concat")[0].placement.kernel == "concat"
