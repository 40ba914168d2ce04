import pytest

import passlens
from compiler_core.strategies.gradient_scheduler.schedule import DETAILS
from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.panels.timeline import schedule
from tests.helpers.branching_graphs import branching_graph, random_options
from tests.helpers.lowering import assert_sound_lowering
from tests.helpers.page import page_of, text_of
from tests.helpers.scheduling import mixed_work


def searched(source, inputs=None, **options):
    """The compilation and its findings, once they have been compared with the list scheduler's."""
    listed = passlens.compile(source, **options).simulate().latency_us
    compilation = passlens.compile(source, scheduler="gradient", search_seconds=600, **options)
    found = compilation.trace["schedule"].details[DETAILS]
    assert_sound_lowering(compilation, inputs or compilation.input_values())
    assert found.listed.simulated_us == listed
    assert compilation.simulate().latency_us == (found.kept or found.listed).simulated_us <= listed
    assert all(found.bound_us <= each.planned_us * 1.002 for each in (found.listed, *found.trials))
    return compilation, found


@pytest.mark.parametrize("devices", [1, 2])
def test_a_plan_that_is_kept_is_legal_and_faster_in_the_simulator(devices):
    kept = [searched(mixed_work(seed, 10, devices))[1].kept for seed in range(2)]
    assert any(kept)


@pytest.mark.parametrize("seed", range(3))
def test_host_nodes_and_control_flow_keep_their_order(seed):
    searched(*branching_graph(seed), **random_options(seed))


def test_a_plan_that_is_no_faster_leaves_the_list_schedulers():
    compilation, found = searched("conv_bn_relu")
    assert found.kept is None
    assert compilation.steps[-1].program.tasks == passlens.compile("conv_bn_relu").steps[-1].program.tasks
    assert "list scheduler's plan" in text_of(schedule.draw(page_of(compilation)))


def test_one_seed_gives_one_schedule():
    first, second = (passlens.compile(mixed_work(1, 10), scheduler="gradient", seed=3) for _ in range(2))
    assert first.steps[-1].program.tasks == second.steps[-1].program.tasks


def test_a_search_without_time_still_ends_with_a_legal_schedule():
    compilation = passlens.compile(mixed_work(1, 10), scheduler="gradient", search_seconds=0)
    assert compilation.trace["schedule"].details[DETAILS].ran_out_of_time
    assert [each.code for each in compilation.diagnostics] == ["time-limit"]
    assert_sound_lowering(compilation, compilation.input_values())
    assert "out of time" in text_of(schedule.draw(page_of(compilation)))


def test_a_search_reports_its_progress_and_stops_when_it_is_cancelled():
    class Impatient(Compilation):
        def _note_progress(self, share, doing):
            super()._note_progress(share, doing)
            if share > 0.2:
                self.cancel()

    compilation = Impatient(load_source(mixed_work(1, 10)), Settings(scheduler="gradient"))
    compilation.advance()
    assert not compilation.done and compilation.progress[1] == "Descending"
    assert "schedule" not in [step.name for step in compilation.steps]
