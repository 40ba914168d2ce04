"""The list scheduler, on bare jobs."""

import random

import pytest

from compiler_core.backend.schedule import list_scheduler
from compiler_core.backend.schedule.jobs import Job
from compiler_core.backend.schedule.list_scheduler import ListScheduler, spread_over_streams
from compiler_core.backend.schedule.streams import Streams
from compiler_core.ir import Node
from compiler_core.program import TaskKind


def job(name, time_us, needs=(), kind=TaskKind.KERNEL, share=0.25):
    pool = "link" if kind is TaskKind.LINK else "cube"
    return Job(kind, str(name), Node(0, str(name), "Relu"), time_us, list(needs), shares={pool: share})


def random_jobs(seed, count, density):
    dice, jobs = random.Random(seed), [job("link", 5, kind=TaskKind.LINK, share=1)]
    for number in range(count):
        needs = [each for each in jobs if dice.random() < density]
        jobs.append(job(number, dice.randint(1, 9), needs, share=(0.25, 1)[seed % 2]))
    return jobs


def test_short_kernels_overlap_too_and_a_chain_keeps_its_stream():
    a, b = job("a", 0.5), job("b", 0.5)
    after_a, after_b = job("after a", 0.5, [a]), job("after b", 0.5, [b])
    spread_over_streams([a, b, after_b, after_a], Streams(2))
    assert after_a.stream == a.stream != b.stream == after_b.stream


@pytest.mark.parametrize("seed", range(10))
def test_standing_in_line_changes_no_schedule(seed, monkeypatch):
    def schedule():
        ordered = spread_over_streams(random_jobs(seed, 60, 0.02), Streams(2))
        return [(each.name, each.stream) for each in ordered]

    with_lines, push = schedule(), list_scheduler._Ready.push
    monkeypatch.setattr(
        list_scheduler._Ready, "push", lambda self, start, entry, *_: push(self, start, entry)
    )
    assert with_lines == schedule()


def test_the_work_for_a_wide_graph_with_a_link_grows_with_its_size(monkeypatch):
    asked, start_on = [], ListScheduler.start_on
    monkeypatch.setattr(ListScheduler, "start_on", lambda *each: asked.append(1) or start_on(*each))

    def work(count):
        asked.clear()
        spread_over_streams(random_jobs(0, count, 0), Streams(2))
        return len(asked)

    assert work(500) <= 13 * work(50)
