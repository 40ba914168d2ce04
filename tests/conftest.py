import gc

import pytest

import passlens
from compiler_core.support.garbage_collection import OBJECTS_BETWEEN_SEARCHES
from passlens.cli import main


def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="rewrite the expected text of the pass cases")


def pytest_collection_modifyitems(items):
    """The browser's files take longest. They go first, so that the workers end together."""
    items.sort(key=lambda item: item.path.parent.name != "browser")


def pytest_collection_finish():
    """Modules and tests are no garbage, and searching them again and again is slow."""
    gc.set_threshold(OBJECTS_BETWEEN_SEARCHES)
    gc.freeze()


@pytest.fixture
def refresh(request):
    return request.config.getoption("--refresh")


@pytest.fixture
def cli(capsys):
    """Runs `passlens` in this process, and gives its status, its output and its errors.

    The first argument is split into words, and each of the others is one.
    """

    def run(command, *words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([*command.split(), *map(str, words)])
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def tour():
    return passlens.compile("tour")
