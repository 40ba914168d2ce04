import pytest


def pytest_addoption(parser):
    parser.addoption("--refresh", action="store_true", help="rewrite the expected text of the pass cases")


@pytest.fixture
def refresh(request):
    return request.config.getoption("--refresh")
