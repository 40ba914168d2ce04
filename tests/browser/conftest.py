"""A real server and a real Chromium. A test also fails on a console error or a request to another host."""

import shutil
from contextlib import ExitStack, closing, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.server.serving import start

PATIENCE_MS = 90_000  # only a failing test waits this long


class Tab:
    """A browser tab, with what a user does in it."""

    def __init__(self, page, url):
        self.page, self.url, self.is_cut_off = page, url, False

    def until(self, condition, argument=None):
        self.page.wait_for_function(condition, arg=argument)

    def at(self, step):
        """Waits until the step is on the canvas and has stopped moving."""
        self.until("step => document.body.dataset.step === step && !document.body.dataset.moving", step)

    def press(self, key, times=1):
        for _ in range(times):
            self.page.keyboard.press(key)

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def drop(self, paths, on="#stage"):
        """Real files and folders, as from a file manager."""
        box, session = self.page.locator(on).bounding_box(), self.page.context.new_cdp_session(self.page)
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "data": data, **place})

    @contextmanager
    def offline(self):
        """The console then tells of each request that fails, so it is no longer heeded."""
        self.is_cut_off = True
        self.page.context.set_offline(True)
        yield
        self.page.context.set_offline(False)

    def ops(self):
        return sorted(self.page.evaluate("cy.nodes('[kind = \"op\"]').map(node => node.data('label'))"))

    def has_ops(self, ops):
        labels = "cy.nodes('[kind = \"op\"]').map(node => node.data('label')).sort()"
        self.until(f"ops => window.cy && String({labels}) === String(ops.sort())", ops)

    def place_of(self, node_id):
        return self.page.evaluate("id => cy.getElementById(id).renderedPosition()", node_id)

    def click(self, node_id, from_top=None):
        self.until("id => !document.body.dataset.moving && cy.getElementById(id).nonempty()", node_id)
        place = self.place_of(node_id)
        if from_top is not None:
            height = self.page.evaluate("id => cy.getElementById(id).renderedHeight()", node_id)
            place["y"] += from_top - height / 2
        self.page.click("#stage", position=place)


@pytest.fixture(scope="session")
def browser():
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=next(found, None))) as it,
    ):
        yield it


@pytest.fixture
def open_tab(browser):
    """Serves a source and opens it, or opens another tab `beside` one. It does not wait for the graph."""
    faults = []
    with ExitStack() as stack:

        def open_tab(source=None, query="", beside=None, size=(1440, 900), **options):
            if beside:
                url = beside.url
            else:
                url = stack.enter_context(closing(start(Compilation(load_source(source), Settings())))).url
            page = stack.enter_context(
                closing(browser.new_page(viewport={"width": size[0], "height": size[1]}, **options))
            )
            own = (url, "data:", "blob:")
            page.set_default_timeout(PATIENCE_MS)
            tab = Tab(page, url)
            page.on(
                "console", lambda it: it.type == "error" and not tab.is_cut_off and faults.append(it.text)
            )
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
            page.goto(url + query)
            return tab

        yield open_tab
    assert faults == []
