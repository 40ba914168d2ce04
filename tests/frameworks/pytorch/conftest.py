"""These tests need torch and a C++ compiler. `make test-adapters` runs them."""

import textwrap

import pytest

from compiler_core.adapters.pytorch.session import TorchSession
from compiler_core.adapters.workers.process import Interpreter
from passlens.loading import code_sources


@pytest.fixture(scope="session")
def _session():
    return TorchSession(Interpreter.at())


@pytest.fixture(autouse=True)
def _one_worker(monkeypatch, _session):
    """A new worker takes longer to import torch and trace its patterns than a test takes."""
    monkeypatch.setattr(code_sources, "TorchSession", lambda interpreter: _session)


@pytest.fixture
def script(tmp_path):
    """Writes a file whose first line imports torch, and whose second is the first of the text."""

    def write(text, name="model.py"):
        path = tmp_path / name
        path.write_text("import torch" + textwrap.dedent(text))
        return path

    return write
