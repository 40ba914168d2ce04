import gc

import pytest

import passlens
from compiler_core.support.garbage_collection import OBJECTS_BETWEEN_SEARCHES
from passlens.cli import main


def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="rewrite the expected text of the pass cases")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(items):
    """A group runs in one worker. A file is one, as its tests share fixtures.

    The browser's tests make two, as a tab is slow until it is warm: those that load the page, and those that
    share a loaded one. They go first, so that the workers end together.
    """
    for item in items:
        group = item.path.stem
        if "browser" in item.fixturenames:
            group = "loaded_page" if "show" in item.fixturenames else "new_page"
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: "browser" not in item.fixturenames)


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
