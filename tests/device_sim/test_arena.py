from dataclasses import replace

import numpy as np
import pytest

import passlens
from compiler_core.ir import Array, DType, TensorDesc
from compiler_core.metadef import Site
from compiler_core.support.errors import ArenaError, DescriptorMismatchError, MissingEventError, PasslensError
from device_sim.arena import random_order, run_in_arena
from device_sim.arena_bytes import from_bytes, to_bytes
from tests.helpers.lowering import model_of, program_of

MODEL = model_of(
    """g (float[1,512] x) => (float[1,512] y) {
        [s1] s = Softmax(x) [s2] t = LogSoftmax(s)
        [l1] a = LogSoftmax(x) [l2] b = Softmax(a) [l3] c = LogSoftmax(b) [l4] d = Softmax(c)
        [join] y = Add(t, d)
    }"""
)
X = np.random.default_rng(0).standard_normal((1, 512), np.float32)


@pytest.fixture(scope="module")
def compilation():
    return passlens.compile(MODEL, memory_reuse=False)


def buffer_of(program, name):
    return next(buffer for buffer in program.memory.buffers if buffer.name == name)


def with_buffer(program, name, **changes):
    buffers = tuple(
        replace(each, **changes) if each.name == name else each for each in program.memory.buffers
    )
    return replace(program, memory=replace(program.memory, buffers=buffers))


def failure(program, registry, order=None):
    with pytest.raises(ArenaError) as caught:
        run_in_arena(program, registry, [X], order)
    return caught.value


def test_every_legal_order_gives_the_interpreters_outputs(compilation):
    program, expected = program_of(compilation), compilation.run({"x": X})["y"]
    orders = {tuple(random_order(program, seed)) for seed in range(30)}
    assert len(orders) > 3
    for order in orders:
        np.testing.assert_array_equal(run_in_arena(program, compilation.registry, [X], order)[0], expected)


def test_premature_reuse_names_the_kernel_and_its_victim(compilation):
    program = program_of(compilation)
    error = failure(
        with_buffer(program, "d", offset=buffer_of(program, "t").offset + 64), compilation.registry
    )
    assert (error.kernel, error.tensor) == ("l4", "t")
    assert str(error).startswith("premature reuse")


def test_only_an_elementwise_kernel_may_write_over_its_input(compilation):
    program = program_of(compilation)
    run_in_arena(with_buffer(program, "y", offset=buffer_of(program, "d").offset), compilation.registry, [X])
    error = failure(with_buffer(program, "d", offset=buffer_of(program, "c").offset), compilation.registry)
    assert (error.kernel, error.tensor) == ("l4", "c")


def test_a_buffer_that_is_too_small_is_an_overrun(compilation):
    program = program_of(compilation)
    corrupted = with_buffer(program, "d", offset=buffer_of(program, "t").offset - 512, size=512)
    error = failure(corrupted, compilation.registry)
    assert str(error) == "overrun: l4 writes 2048 bytes of d where 512 fit, and would corrupt t"


def test_a_workspace_may_not_lie_on_a_live_tensor():
    model = model_of("g (float[64,64] x) => (float[64,64] y) { [product] y = MatMul(x, u) }", u=(64, 64))
    compilation = passlens.compile(model, precision="origin", layout="nd", memory_reuse=False)
    corrupted = with_buffer(program_of(compilation), "product workspace", offset=0)
    with pytest.raises(ArenaError, match="product writes its workspace at 0, and would corrupt x"):
        run_in_arena(corrupted, compilation.registry, [np.ones((64, 64), np.float32)])


def test_a_missing_event_shows_in_some_order(compilation):
    program = program_of(compilation)
    corrupted = replace(
        program, tasks=tuple(replace(t, waits=()) if t.name == "join" else t for t in program.tasks)
    )
    orders = [random_order(corrupted, seed) for seed in range(30)]
    ids = {task.name: task.id for task in program.tasks}
    early = next(order for order in orders if order.index(ids["join"]) < order.index(ids["s2"]))
    error = failure(corrupted, compilation.registry, early)
    assert isinstance(error, MissingEventError)
    assert str(error) == "missing event: join reads t before it has arrived"


def test_a_wrong_inferer_is_caught_before_the_write():
    compilation = passlens.compile(MODEL, streams=1)

    class Softmax(type(compilation.registry.native["Softmax"])):
        def evaluate(self, site: Site, x: Array) -> Array:
            return np.concatenate([x] * 3) if site.node.name == "s1" else x

    program = with_buffer(program_of(compilation), "s", offset=0, size=512)
    error = failure(program, compilation.registry.extended([Softmax]))
    assert error.kernel == "s1"
    assert isinstance(error, DescriptorMismatchError)
    assert "gives s as f32 3×512, but f32 1×512 was inferred; it would overrun its buffer and corrupt" in str(
        error
    )


def test_an_illegal_order_and_an_unplanned_program_are_refused(compilation):
    program = program_of(compilation)
    with pytest.raises(PasslensError, match="is not legal"):
        run_in_arena(program, compilation.registry, [X], range(len(program.tasks))[::-1])
    with pytest.raises(PasslensError, match="each of the program's"):
        run_in_arena(program, compilation.registry, [X], [0])
    with pytest.raises(PasslensError, match="plan_memory"):
        run_in_arena(compilation.trace["schedule"].program, compilation.registry, [X])


@pytest.mark.parametrize(
    ("dtype", "nbytes"), [(DType.INT4, 3), (DType.UINT2, 2), (DType.FLOAT4_E2M1, 3), (DType.BFLOAT16, 10)]
)
def test_narrow_elements_take_only_their_bits(dtype, nbytes):
    array, desc = np.array([1, -2, 0, 3, -1]).astype(dtype.numpy), TensorDesc(dtype, (5,))
    data = to_bytes(array, desc)
    assert len(data) == desc.nbytes == nbytes
    assert from_bytes(data, desc).tolist() == array.tolist()
