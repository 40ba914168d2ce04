"""Collectives give NumPy's numbers at every step and in the arena, and refuse what does not fit."""

import numpy as np
import pytest

import passlens
from compiler_core.support.errors import PasslensError
from passlens import Graph, ops
from tests.helpers.device_spread import DEVICES, assert_gives, inputs_for, random_arrays


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_the_collectives_among_devices(dtype):
    arrays, shards = random_arrays([[5, 8]] * 3, dtype), random_arrays([[1, 4], [3, 4], [2, 4]], dtype)
    with Graph() as g:
        xs, ys = inputs_for(g, "x", arrays), inputs_for(g, "y", shards)
        results = [
            *ops.allreduce(xs),
            *ops.reducescatter.sum(xs),
            *ops.reducescatter(xs, 0),
            *ops.allgather(ys),
        ]
        g.output(*(each * 2 for each in results))
    assert [each.device for each in results] == DEVICES * 4
    total = sum(arrays)
    parts = [*[total] * 3, total[:, :3], total[:, 3:6], total[:, 6:], total[:2], total[2:4], total[4:]]
    assert_gives(g, [*arrays, *shards], [2 * each for each in (*parts, *[np.vstack(shards)] * 3)])


def test_the_collectives_from_one_device():
    a, b = random_arrays([[4, 6]] * 2)
    with Graph() as g:
        x, y = (g.input(name, "float32", [4, 6], device=1) for name in "xy")
        assert ops.transfer_to(x, 1) is x
        results = [
            ops.transfer_to(x, 3),
            *ops.distributed_broadcast(x, [1, 0]),
            *ops.distributed_scatter([x, y], range(4)),
            *ops.shard_and_stack([x, y], [2, 0], axis=-1),
        ]
        g.output(*(-each for each in results))
    assert [each.device for each in results] == [3, 1, 0, 0, 1, 2, 3, 2, 0]
    stacks = [np.array([a[:, :3], b[:, :3]]), np.array([a[:, 3:], b[:, 3:]])]
    assert_gives(g, [a, b], [-each for each in (a, a, a, a, a, b, b, *stacks)])


def test_weights_are_sharded_at_compile_time():
    w, x = random_arrays([[64, 64], [1, 32, 64]])
    with Graph() as g:
        shards = ops.shard_and_stack([ops.constant(w)], [0, 1])
        g.output(g.input("x", "float32", x.shape, device=1) + shards[1])
    profile = assert_gives(g, [x], [x + w[32:]]).simulate()
    assert (profile.collectives, profile.devices) == ([], [1])


def test_a_bundle_is_one_exchange():
    small, large = random_arrays([[3]] * 3), random_arrays([[2, 8]] * 3)
    with Graph() as g:
        sums = ops.bundled_allreduce(
            list(zip(inputs_for(g, "a", small), inputs_for(g, "b", large), strict=True))
        )
        g.output(*sums[2], *sums[0])
    assert len(assert_gives(g, [*small, *large], [sum(small), sum(large)] * 2).simulate().collectives) == 1


def test_half_floats_are_summed_in_float32():
    arrays = [np.float16([each]) for each in (2048, 1, 1)]
    with Graph() as g:
        g.output(ops.allreduce(inputs_for(g, "x", arrays))[0])
    assert_gives(g, arrays, [np.float16([2050])], tolerance=0)


@pytest.mark.parametrize("rows", [2, 7])
def test_sizes_may_be_symbolic(rows):
    arrays = random_arrays([[rows, 4]] * 3)
    with Graph() as g:
        xs = [g.input(f"x{d}", "float32", ["rows", 4], device=d) for d in DEVICES]
        g.output(ops.allgather(ops.reducescatter(xs, axis=0))[1])
    feeds = {f"x{d}": arrays[d] for d in DEVICES}
    np.testing.assert_allclose(passlens.compile(g, precision="origin").run(feeds)["output0"], sum(arrays))


@pytest.mark.parametrize("capacity", [None, 2])
def test_each_token_gets_the_weighted_sum_of_its_experts(capacity):
    tokens, weights = random_arrays([[4, 8], [2, 8], [3, 8]]), random_arrays([[4, 2], [2, 2], [3, 2]])
    ids = np.split(
        np.array([[0, 5], [0, 1], [2, 0], [3, -1], [5, 0], [4, 5], [1, 2], [5, 3], [2, 4]]), [4, 6]
    )
    factors = np.float32([2, 3, 5, 7, 11, 13])
    with Graph() as g:
        xs, chosen, ws = (inputs_for(g, *each) for each in (("x", tokens), ("id", ids), ("w", weights)))
        rows, counts, slots = ops.ep_dispatch(xs, chosen, 6, capacity)
        g.output(
            *ops.ep_combine([rows[d] * factors.reshape(3, 2, 1, 1)[d] for d in DEVICES], slots, ws), *counts
        )
    expected, taken = [np.zeros_like(each) for each in tokens], np.zeros(6, np.int32)
    for d in DEVICES:
        for (token, choice), expert in np.ndenumerate(ids[d]):
            if expert >= 0 and taken[expert] != capacity:
                taken[expert] += 1
                expected[d][token] += weights[d][token, choice] * factors[expert] * tokens[d][token]
    assert taken.sum() == (12 if capacity else 17)
    assert_gives(g, [*tokens, *ids, *weights], [*expected, *np.split(taken, 3)])


def test_an_expert_that_does_not_exist_is_an_error():
    with Graph() as g:
        g.output(
            ops.ep_dispatch([g.input("x", "float32", [1, 2])], [g.input("id", "int64", [1, 1])], 2)[0][0]
        )
    with pytest.raises(PasslensError, match="asks for expert 2"):
        passlens.compile(g).run({"x": np.ones((1, 2), "float32"), "id": np.array([[2]])})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda a, b: ops.allreduce([a, a]), r"each of them once, but has the devices \[0, 0\]"),
        (lambda a, b: ops.allreduce(a), "needs a list"),
        (lambda a, b: ops.allreduce([]), "needs a list"),
        (lambda a, b: ops.allreduce([a, b.cast("float16")]), "float16"),
        (lambda a, b: ops.allreduce([a, b.reshape([6, 4])]), "addend 1 is 6×4 but must be 4×6"),
        (lambda a, b: ops.allreduce([a > 0, b > 0]), "bool"),
        (lambda a, b: ops.bundled_allreduce([[a, a], [b]]), "equally many"),
        (lambda a, b: ops.allgather([a, b], axis=2), "axis"),
        (lambda a, b: ops.transfer_to(a, 64), "6[34]"),
        (lambda a, b: ops.distributed_broadcast(a, 4), "a list of devices"),
        (lambda a, b: ops.distributed_broadcast(a, []), "device"),
        (lambda a, b: ops.distributed_scatter([a, b], [0, 1]), "on devices 0 and 1"),
        (lambda a, b: ops.distributed_scatter([a, a], range(3)), "3, which is not a multiple of 2"),
        (lambda a, b: ops.shard_and_stack([a], range(3)), "axis 0 is 4, which is not a multiple of 3"),
        (lambda a, b: ops.ep_dispatch([a, b], [a, b], 2), "must be int32 or int64"),
        (lambda a, b: ops.ep_dispatch([a, b], [b, a], 2), r"devices \[0, 1\], and another on \[1, 0\]"),
        (lambda a, b: ops.ep_dispatch([a, b], [a.cast("int32"), b.cast("int32")], 3), "multiple of 2"),
        (lambda a, b: ops.allgather_rms_norm([a, b], [a, b]), "gamma 0 is 4×6 but must be 6"),
        (lambda a, b: ops.quantize_mx(a), "6, which is not a multiple of 32"),
        (lambda a, b: ops.quantize_mx(a, "mxfp7"), "no MX format"),
        (lambda a, b: ops.side_stream(stream_id=0), "at least 1"),
        (lambda a, b: ops.side_stream(2), "with ops.side_stream"),
    ],
)
def test_a_mistake_raises_at_its_line(build, message):
    with Graph() as g, pytest.raises(PasslensError, match=f"(?s)test_collectives.py:.*{message}"):
        build(*inputs_for(g, "x", random_arrays([[4, 6]] * 2)))


def test_export_names_the_op_that_onnx_lacks():
    with Graph() as g:
        g.output(*ops.allreduce(inputs_for(g, "x", random_arrays([[2]] * 2))))
    with pytest.raises(PasslensError, match="AllReduce"):
        passlens.compile(g).export()
