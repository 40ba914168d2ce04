"""Holds the page's jobs in the queue, so that a test has time to cancel or replace them."""

import threading
from contextlib import contextmanager

from passlens.session import job_store


@contextmanager
def workers_busy(monkeypatch):
    executor, started, released = job_store.DaemonExecutor(1), threading.Event(), threading.Event()
    monkeypatch.setattr(job_store, "_executor", executor)
    executor.submit(lambda: (started.set(), released.wait()))
    started.wait()
    try:
        yield
    finally:
        released.set()
