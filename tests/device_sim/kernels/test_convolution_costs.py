"""Costs that can be worked out by hand, on the device `toy` and on variants of it."""

from dataclasses import replace

import pytest

from compiler_core.ir import Format
from compiler_core.target import NoKernel
from device_sim import load_device
from device_sim.cache import expected_traffic
from device_sim.timing import Pipe

from .test_kernels import FILTER, IMAGE, call, conv, fused, target, tensor

TOY = load_device("toy")
ONE_CORE = replace(TOY, cube=replace(TOY.cube, cores=1))  # MTE1 moves a block of either side in 2 cycles


def kernel_of(use, device=ONE_CORE):
    return target(device).select(*use).kernel


@pytest.mark.parametrize(("size", "tiles"), [(3, 7), (5, 25), (7, 49)])
def test_a_depthwise_filter_is_loaded_again_for_each_tile_of_pixels(size, tiles):
    """28×28 pixels are 49 blocks, and half of L0A holds 64."""
    kernel = kernel_of(conv(16, 16, size, groups=16, side=28, pads=(size // 2,) * 4))
    assert (kernel.name, kernel.tiles) == ("conv_depthwise", tiles)
    assert kernel.compute[Pipe.MTE1] == 2 * size**2 * (49 + tiles)


def test_a_stride_halves_the_rate_at_which_patches_are_unfolded():
    dense, strided = (
        kernel_of(conv(16, 16, 3, side=16 * stride, pads=(1,) * 4, strides=(stride, stride)))
        for stride in (1, 2)
    )
    assert dense.compute[Pipe.CUBE] == strided.compute[Pipe.CUBE]
    assert strided.compute[Pipe.MTE1] - dense.compute[Pipe.MTE1] == 2 * 16 * 9


def test_the_preprocessor_takes_time_for_each_pixel():
    device = replace(TOY, cube=replace(ONE_CORE.cube, aipp_cycles=5))
    assert kernel_of(conv(3, 16, 3, _aipp=1), device).compute[Pipe.MTE2] == 5 * 14 * 14
    assert Pipe.MTE2 not in kernel_of(conv(3, 16, 3), device).compute


@pytest.mark.parametrize(("op", "instructions"), [("Relu", 0), ("Abs", 1), ("Sigmoid", 20)])
def test_only_a_relu_is_free_as_the_sums_leave_l0c(op, instructions):
    device = replace(ONE_CORE, vector=replace(TOY.vector, sigmoid_instructions=20))
    inputs = [tensor(1, 16, 16, 16, format=IMAGE), tensor(16, 16, 1, 1, format=FILTER)]
    kernel = kernel_of(fused(inputs, ("Conv", [0, 1], {}), (op, [2], {})), device)
    assert kernel.compute[Pipe.VECTOR] == 16 * 4 + 32 * instructions  # 16 blocks, which are 32 vectors


def test_a_gate_does_not_take_the_whole_feature_map_into_its_epilogue():
    pooled, image = tensor(1, 16, 1, 1, format=IMAGE), tensor(1, 16, 8, 8, format=IMAGE)
    use = fused(
        [pooled, tensor(16, 16, 1, 1, format=FILTER), image], ("Conv", [0, 1], {}), ("Mul", [3, 2], {})
    )
    found = target().select(*use)
    assert isinstance(found, NoKernel) and "broadcasts" in found.reason


def test_only_cube_kernels_pay_the_cubes_start_up_and_get_its_discount():
    other = replace(
        TOY, cube=replace(TOY.cube, startup_cycles=2000), memory=replace(TOY.memory, l2_spill=0.5)
    )
    small, large = conv(16, 16, 1), conv(16, 16, 1, side=512)  # 8 MiB each way, and L2 holds 2
    relu = call("Relu", large[1][0])
    assert target(other).select(*small).time_us == pytest.approx(target().select(*small).time_us + 2)
    assert target(other).select(*relu).time_us == target().select(*relu).time_us
    assert expected_traffic(kernel_of(large, other), [1], other).written == 3 << 20


@pytest.mark.parametrize(("channels", "is_packed"), [((8, 8), True), ((16, 12), True), ((12, 12), False)])
def test_packed_tensors_join_inside_a_block_only_in_narrow_equal_pieces(channels, is_packed):
    use = call("Concat", *(tensor(1, each, 4, 4) for each in channels), axis=1)
    assert (Format.NC1HWC0 in [each.output for each in target().layouts(*use)]) == is_packed
