import itertools

import numpy as np
import pytest

import passlens
from compiler_core.backend.conversions import Storage, place_conversion
from compiler_core.backend.variants import NodeVariant, in_layouts
from compiler_core.ir import Format
from compiler_core.metadef import Code
from compiler_core.rewrite import Reason
from tests.helpers.lowering import lowered, model_of, nodes, program_of, refusals

STEP = "assign_layout"
BLOCK = model_of(
    """g (float[1,3,32,32] x) => (float[1,24,32,32] y) {
        [stem] a = Conv<pads=[1,1,1,1]>(x, u)
        [pool] b = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)
        [grouped] c = Conv<group=3, pads=[1,1,1,1]>(b, v)
        [other] d = Conv(x, w)
        y = Max(c, d)
    }""",
    u=(24, 3, 3, 3),
    v=(24, 8, 3, 3),
    w=(24, 3, 1, 1),
)
SMALL_GRAPHS = [
    BLOCK,
    model_of(
        """g (float[100,200] x) => (float[100,200] y, float[200,100] z) {
            a = MatMul(x, u) b = Softmax(a) c = MatMul(b, u) y = Mul(c, x) z = Transpose(a)
        }""",
        u=(200, 200),
    ),
    model_of(
        """g (float[1,17,40,40] x) => (float[1,17,40,40] y, float[1,17,40,40] z) {
            a = Conv(x, u) y = Sigmoid(a) b = MatMul(a, v) c = Mul(a, b) z = Conv(c, u)
        }""",
        u=(17, 17, 1, 1),
        v=(40, 40),
    ),
]


def total_us(compilation):
    return sum(node.placement.time_us for node in nodes(compilation, STEP))


def test_tensors_stay_packed_between_kernels_and_weights_are_packed_ahead():
    compilation = lowered(BLOCK, precision="origin")
    graph = compilation.trace[STEP].graph
    into, back = nodes(compilation, STEP, "TransData")
    assert len(graph.users[into.id]) == 2, "both convolutions share one conversion"
    assert into.note.startswith("stem reads NC1HWC0, but the input x is NCHW. Cost: ")
    assert back.note.endswith(f"Cost: {back.placement.time_us:.1f} µs.")
    assert graph.find("pool").desc().shape == (1, 2, 32, 32, 16)
    weight = graph.find("v").desc()
    assert (weight.format, weight.groups) == (Format.FRACTAL_Z, 3)


def brute_force_us(compilation):
    """The least time over every combination of layouts."""
    graph, context = compilation.trace["place"].graph, compilation.context
    choices = []
    for node in graph.operators:
        inputs = graph.input_descs(node)
        choices.append(
            [
                (NodeVariant(node, inputs), context.target.kernel_for(node, inputs)),
                *in_layouts(node, inputs, context),
            ]
        )
    totals = []
    for picks in itertools.product(*choices):
        written = {variant.node.id: variant.node.desc() for variant, _ in picks}
        written |= {node.id: node.desc() for node in graph.input_nodes}
        reads = [
            pair for variant, _ in picks for pair in zip(variant.node.inputs, variant.inputs, strict=True)
        ]
        reads += [(ref, graph.desc(ref)) for ref in graph.results]
        needed = {
            (ref.node, d)
            for ref, d in reads
            if ref.node in written and Storage.of(d) != Storage.of(written[ref.node])
        }
        conversions = [place_conversion(written[id], desc, context) for id, desc in needed]
        if all(conversions):
            totals.append(
                sum(kernel.time_us for _, kernel in picks) + sum(each.time_us for each in conversions)
            )
    assert len(totals) > 10
    return min(totals)


@pytest.mark.parametrize("device", ["ascend310p3", "ascend910b"])
@pytest.mark.parametrize("model", SMALL_GRAPHS)
def test_the_choice_equals_brute_force(model, device):
    options = {"device": device, "precision": "origin", "disable": "fuse_ops"}
    best, greedy, plain = (lowered(model, layout=how, **options) for how in ("optimal", "greedy", "nd"))
    assert total_us(best) == pytest.approx(brute_force_us(best), abs=1e-3)
    assert total_us(best) <= min(total_us(greedy), total_us(plain)) + 1e-3
    assert all(node.desc().format.is_plain for node in nodes(plain, STEP))


def test_looking_ahead_beats_greed_and_a_slower_layout_is_explained():
    best, greedy, plain = (lowered(BLOCK, layout=how) for how in ("optimal", "greedy", "nd"))
    assert total_us(best) < total_us(greedy) < total_us(plain)
    assert (("pack_region", Reason.NO_GAIN)) in [each[:2] for each in refusals(best, STEP)]


@pytest.mark.parametrize(("shape", "is_packed"), [((1, 16, 16, 4), True), ((1, 4, 16, 16), False)])
def test_a_reshape_keeps_a_packed_format_only_if_no_byte_moves(shape, is_packed):
    model = model_of(
        """g (float[1,16,8,8] x) => (float[1,16,h,w] y) {
            a = Conv(x, u) [view] b = Reshape(a, shape) y = Conv(b, v)
        }""",
        u=(16, 16, 1, 1),
        v=(16, shape[1], 1, 1),
        shape=np.array(shape),
    )
    graph = lowered(model).trace[STEP].graph
    view = graph.find("view")
    assert view.placement.unit == "view"
    assert (graph.desc(view.inputs[0]).format is Format.NC1HWC0) is is_packed


def test_aipp_converts_the_image_for_nothing():
    plain, preprocessed = lowered(BLOCK), lowered(BLOCK, aipp=True)
    by_aipp = [node for node in nodes(preprocessed, STEP) if node.placement.unit == "aipp"]
    assert [node.op for node in by_aipp] == ["Cast", "TransData"]
    assert all("Cost: none, as the image preprocessor" in node.note for node in by_aipp)
    assert "small_channel" in preprocessed.trace[STEP].graph.find("stem").placement.kernel
    assert program_of(preprocessed).tasks[0].nbytes == 3 * 32 * 32
    assert preprocessed.simulate().latency_us < plain.simulate().latency_us


@pytest.mark.parametrize(("model", "disable"), [(SMALL_GRAPHS[2], []), (BLOCK, [STEP])])
def test_aipp_that_cannot_act_is_a_warning(model, disable):
    [warning] = passlens.compile(model, aipp=True, disable=disable).diagnostics
    assert (warning.code, warning.message) == (Code.NO_EFFECT, "aipp had no effect")
