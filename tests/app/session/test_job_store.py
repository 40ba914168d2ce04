"""Jobs: how they end, whose they are, and when they are freed."""

import gc
import subprocess
import sys
import threading
import weakref
from contextlib import closing

import numpy as np
import pytest

import passlens
from compiler_core.support.errors import PasslensError
from passlens.session import job_store
from passlens.session.job_store import BackgroundJob, JobStore, LatestJob
from passlens.session.sessions import Sessions
from passlens.session.state import Page
from tests.helpers.jobs import workers_busy

STUCK_JOB = """
import threading
from passlens.session.job_store import BackgroundJob
started = threading.Event()
BackgroundJob(lambda cancel, progress: (started.set(), threading.Event().wait()))
started.wait()
"""


@pytest.fixture
def sessions():
    with closing(Sessions(passlens.compile("two_layer_mlp"))) as sessions:
        yield sessions


def page_for(sessions, compilation, client="one"):
    return Page.of(sessions, {"model": sessions.add(compilation).key, "client": client})


def test_a_job_that_never_checks_its_token_does_not_hold_up_the_exit():
    assert subprocess.run([sys.executable, "-c", STUCK_JOB], timeout=60, check=False).returncode == 0


def test_a_failed_job_keeps_its_message_and_not_its_tensors():
    tensors = []

    def work(cancel, progress):
        tensors.append(weakref.ref(tensor := np.zeros(4)))
        raise PasslensError(f"{tensor.size} are too few")

    job = BackgroundJob(work)
    job.future.result()
    gc.collect()
    assert (job.stopped, job.result, tensors[0]()) == ("4 are too few", None, None)


def test_a_job_that_is_cancelled_in_the_queue_is_freed_while_the_workers_are_busy(monkeypatch):
    with workers_busy(monkeypatch):
        job, freed = BackgroundJob(lambda cancel, progress: None), threading.Event()
        weakref.finalize(job, freed.set)
        job.cancel()
        del job
        assert freed.wait(30)


def test_an_evicted_entry_is_cancelled(sessions, monkeypatch):
    monkeypatch.setattr(job_store, "MOST_KEPT", 2)
    store = JobStore(lambda page: BackgroundJob(lambda cancel, progress: None))
    with workers_busy(monkeypatch):
        jobs = [store.of(Page.of(sessions, {"client": client})) for client in "abac"]
        assert [job.stopped for job in jobs] == ["", "it was cancelled", "", ""]


def test_an_entry_is_cancelled_and_freed_with_its_compilation(sessions, monkeypatch):
    store = JobStore(lambda page: LatestJob(None, BackgroundJob(lambda cancel, progress: None)))
    with workers_busy(monkeypatch):
        entry = weakref.ref(store.of(page_for(sessions, passlens.compile("two_layer_mlp"))))
        job = entry().job
        sessions.close()
        gc.collect()
        assert (entry(), job.stopped) == (None, "it was cancelled")


def test_an_entry_is_shared_only_across_the_named_settings(sessions):
    store, first = JobStore(lambda page: LatestJob(None), ["layout"]), sessions.first.compilation
    entry = store.of(page_for(sessions, first))
    assert store.of(page_for(sessions, first.recompiled(layout="nd"))) is entry
    assert store.of(page_for(sessions, first.recompiled(seed=1))) is not entry
    assert store.of(page_for(sessions, first, client="two")) is not entry
    assert store.of(page_for(sessions, passlens.compile("two_layer_mlp"))) is not entry
