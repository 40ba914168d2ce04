from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from device_sim import load_device
from device_sim.cache import Cache
from device_sim.timing import Kernel, Pipe, PipeStage, Timing, Traffic, time_kernel

TOY = load_device("toy")
cycles = st.floats(0, 1000)


@given(st.lists(st.tuples(cycles, cycles), min_size=1, max_size=7), st.integers(1, 40), st.booleans(), cycles)
def test_closed_form_equals_the_tiles_played_one_by_one(lengths, tiles, double_buffered, latency):
    stages = tuple(PipeStage(pipe, *each) for pipe, each in zip(Pipe, lengths, strict=False))
    timing = Timing(stages, tiles, double_buffered, latency, setup=7, dram_cycles=0)
    played = list(timing.expand())
    assert len(played) == tiles * len(stages)
    assert max(tile.start + tile.cycles for tile in played) + latency == pytest.approx(timing.cycles)


def test_a_load_waits_for_one_of_the_two_buffers():
    timing = Timing((PipeStage(Pipe.MTE2, 1), PipeStage(Pipe.VECTOR, 10)), 4, True, 0, 0, 0)
    assert [tile.start for tile in timing.expand() if tile.pipe is Pipe.MTE2] == [0, 1, 11, 21]


def streaming(**changes):
    """Ten tiles, each of which loads for 10 cycles, computes for 40 and stores for 20."""
    return replace(Kernel("vector", 1, 10, {Pipe.VECTOR: 400}, 12_800, 25_600, (12_800,), 25_600), **changes)


@pytest.mark.parametrize(
    ("kernel", "traffic", "expected"),
    [
        (streaming(), Traffic(), 70 + 9 * 40),
        (streaming(double_buffered=False), Traffic(), 10 * 70),
        (streaming(serial_cycles=5), Traffic(), 5 + 70 + 9 * 40),
        (streaming(compute={Pipe.VECTOR: 10}), Traffic(), 31 + 9 * 30),  # loads and stores share a bus
        (streaming(), Traffic(12_800, 25_600), 100 + 9 * 60),  # DRAM has half the rate of L2
        (streaming(cores=2), Traffic(25_600, 0), 100 + 9 * 60),  # and two cores share it
    ],
)
def test_cycles_on_the_toy(kernel, traffic, expected):
    assert time_kernel(kernel, TOY, traffic).cycles == pytest.approx(expected)


@pytest.mark.parametrize(("overlap", "pace"), [(1, 100), (0.5, 120), (0, 140)])
def test_an_epilogue_holds_the_cube_up_as_far_as_it_does_not_overlap(overlap, pace):
    device = replace(TOY, cube=replace(TOY.cube, vector_overlap=overlap))
    kernel = streaming(unit="cube", compute={Pipe.CUBE: 1000, Pipe.VECTOR: 400})
    assert time_kernel(kernel, device, Traffic()).cycles == pytest.approx(170 + 9 * pace)


def test_l2_writes_back_the_oldest_results_but_not_what_dram_holds():
    l2 = Cache(100)
    assert l2.put("weight", 30) == l2.put("old", 60, is_result=True) == 0
    assert l2.put("new", 50, is_result=True) == 10
    assert [l2.missing(key, size) for key, size in (("weight", 30), ("old", 60), ("new", 50))] == [30, 10, 0]


def test_l2_forgets_a_dead_tensor_without_writing_it():
    l2 = Cache(100)
    l2.put("dead", 100, is_result=True)
    l2.drop("dead")
    assert l2.put("large", 130, is_result=True) == 30
