"""A real server and a real Chromium. A test also fails on a console error or a request to another host."""

import shutil
from contextlib import ExitStack, closing

import pytest
from flask import Flask
from playwright.sync_api import expect, sync_playwright

from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from tests.helpers.browsing import PATIENCE_MS, Browser, LoadedPage

# The headless shell is the same engine without a browser around it, and the quickest.
PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
FLAGS = [
    # To emulate a GPU costs more than to do without.
    "--disable-gpu",
    "--disable-software-rasterizer",
    # The last optimising compiler and the collector's threads take more time than they save in a test.
    "--js-flags=--no-turbofan --no-flush-bytecode --single-threaded-gc --min-semi-space-size=32",
]


def compilation_of(source):
    return source if isinstance(source, Compilation) else Compilation(load_source(source), Settings())


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    found = filter(None, map(shutil.which, PROGRAMS))
    expect.set_options(timeout=PATIENCE_MS)
    profile = tmp_path_factory.mktemp("chromium")  # only a profile on disk keeps compiled scripts
    with sync_playwright() as playwright:
        launch = playwright.chromium.launch_persistent_context
        with closing(launch(profile, executable_path=next(found, None), args=FLAGS)) as context:
            yield Browser(context)


@pytest.fixture
def faults():
    found = []
    yield found
    assert found == []


@pytest.fixture
def open_tab(browser, faults, monkeypatch):
    """Serves a source or a compilation and loads the page anew, or opens another tab `beside` one.

    It does not wait for the graph. Nothing is animated, unless `reduced_motion` is "no-preference".
    """
    # Otherwise each load asks whether each of a hundred scripts has changed.
    monkeypatch.setattr(Flask, "default_config", Flask.default_config | {"SEND_FILE_MAX_AGE_DEFAULT": 3600})
    with ExitStack() as stack:

        def open_tab(source=None, query="", beside=None, options=None, **looks):
            if beside:
                server = beside.server
            else:
                server = stack.enter_context(closing(browser.serve(compilation_of(source), options)))
            tab = stack.enter_context(browser.tab(server.url, faults, **looks))
            tab.server = server
            tab.page.goto(f"{tab.url}assets/logo.svg")  # storage can be cleared only from its own origin
            tab.page.evaluate("sessionStorage.clear(); localStorage.clear()")
            tab.page.goto(tab.url + query)
            return tab

        yield open_tab


@pytest.fixture(scope="session")
def loaded_page(browser):
    faults = []
    with closing(LoadedPage.serve()) as server, browser.tab(server.url, faults) as tab:
        tab.server = server
        yield LoadedPage(tab), faults


@pytest.fixture
def show(loaded_page, request):
    """Shows a source or a compilation in a page that is loaded already, and waits for its graph.

    Use `open_tab` to test how the page starts, or to change what outlasts a model: the theme, the search, a
    lesson, an edit, what is typed into a form, or the scripts themselves.
    """
    (page, faults), failed = loaded_page, request.session.testsfailed
    faults.clear()
    yield lambda source, query="", **looks: page.show(compilation_of(source), query, **looks)
    if request.session.testsfailed > failed:  # it may have left a dialog open
        page.reload()
    else:
        page.rest()
    assert faults == []
