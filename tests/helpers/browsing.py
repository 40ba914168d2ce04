"""What a user does in a browser tab, and the tabs and servers that the browser tests take turns with."""

from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

from playwright.sync_api import expect

import passlens
from compiler_core.support.errors import PasslensError
from passlens.loading.model_source import Source
from passlens.server.serving import start
from tests.helpers.support import parse

PATIENCE_MS = 90_000  # only a failing test waits this long

GO_TO = """address => {
    delete document.body.dataset.step;
    history.pushState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
}"""
# What the page keeps besides its address.
TIDY = """async () => {
    (await import("/assets/lib/toast.js")).hideToast();
    localStorage.removeItem("passlens-drawer");
    (await import("/assets/shell/keyboard_mode.js")).setKeyboardMode(false);
    document.querySelector(".playing #play")?.click();
    document.activeElement.blur();
    const choices = Object.keys(passlens.view.choices).map((name) => [name, undefined]);
    passlens.update({ choices: Object.fromEntries(choices) });
}"""
# Cytoscape asks for every frame, which would take a tenth of a processor from the other tests.
HOLD_FRAMES = """() => {
    const [ask, held] = [requestAnimationFrame, []];
    window.requestAnimationFrame = (draw) => -held.push(draw);
    window.resumeFrames = () => {
        window.requestAnimationFrame = ask;
        for (const draw of held) ask(draw);
    };
}"""


class Tab:
    """A browser tab, with what a user does in it."""

    def __init__(self, page, url):
        self.page, self.url, self.server, self.is_cut_off = page, url, None, False

    def look(self, size=(1440, 900), color_scheme="light", reduced_motion="reduce"):
        self.page.set_viewport_size({"width": size[0], "height": size[1]})
        self.page.emulate_media(color_scheme=color_scheme, reduced_motion=reduced_motion)

    def until(self, condition, argument=None):
        self.page.wait_for_function(condition, arg=argument)

    def at(self, step):
        """Waits until the step is on the canvas and has stopped moving."""
        self.until("step => document.body.dataset.step === step && !document.body.dataset.moving", step)

    def settled(self):
        """Waits until the compilation has ended and no panel is about to be drawn again."""
        busy = ".step.running, .step.waiting, body.fetching, .page [data-dash-is-loading=true]"
        self.until("busy => !document.querySelector(busy)", f"body:not(.started), {busy}")

    def press(self, key, times=1):
        for _ in range(times):
            self.page.keyboard.press(key)

    def in_paragraph(self, number):
        """Waits until the lesson is there, and gives the paragraph."""
        self.until("number => document.body.dataset.paragraph === String(number)", number)
        return self.page.locator(f".lesson-text > section[data-number='{number}']")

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
        try:
            yield
        finally:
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


class Browser:
    """Lends its tabs to one test after another, as if they were new.

    A page loads in half the time when its tab has compiled the same scripts, from the same address,
    before. So the tabs stay open, and each test's server takes the port of the one before it.
    """

    def __init__(self, context):
        self._context, self._idle, self._port = context, list(context.pages), 0
        context.set_default_timeout(PATIENCE_MS)

    def serve(self, compilation, options=None):
        with suppress(PasslensError):  # something else has taken the port
            if self._port:
                return start(compilation, port=self._port, options=options)
        server = start(compilation, options=options)
        self._port = urlsplit(server.url).port
        return server

    @contextmanager
    def tab(self, url, faults, **looks):
        """A blank tab. Console errors, and requests that do not go to `url`, are added to `faults`."""
        page = self._idle.pop() if self._idle else self._new_window()
        tab, own = Tab(page, url), (url, "data:", "blob:")
        tab.look(**looks)
        listeners = {
            "console": lambda it: it.type == "error" and not tab.is_cut_off and faults.append(it.text),
            "pageerror": lambda error: faults.append(error.stack),
            "request": lambda request: request.url.startswith(own) or faults.append(request.url),
        }
        with ExitStack() as stack:
            for event, listener in listeners.items():
                page.on(event, listener)
                stack.callback(page.remove_listener, event, listener)
            yield tab
        page.unroute_all()
        page.mouse.move(0, 0)
        page.goto("about:blank")
        self._idle.append(page)

    def _new_window(self):
        """A tab behind another gets only one frame a second, and a click waits for frames."""
        with self._context.expect_page() as opened:
            session = self._context.browser.new_browser_cdp_session()
            session.send("Target.createTarget", {"url": "about:blank", "newWindow": True})
        return opened.value


class LoadedPage:
    """One page that turns to one test's model after another, as it does on Back and Forward.

    Loading a page and its libraries takes longer than most tests do. In between it rests on an empty
    model, so that nothing of one test is left to be seen in the next.
    """

    NAME, RESTING = "resting", "?tab=problems"

    def __init__(self, tab):
        self._tab = tab
        self.reload()

    @classmethod
    def serve(cls):
        return start(passlens.compile(Source.of(parse("g (float[1] x) => (float[1] x) { }"), cls.NAME)))

    def reload(self):
        self._tab.page.goto(self._tab.url + self.RESTING)
        self._wait_for_rest()

    def show(self, compilation, query, **looks):
        compilation.advance()  # or the panels would be drawn again for each step
        tab, key = self._tab, self._tab.server.site.sessions.result().add(compilation).key
        tab.look(**looks)
        tab.page.evaluate("resumeFrames()")
        tab.page.evaluate(GO_TO, f"?model={key}&{query.removeprefix('?')}")
        expect(tab.page.locator("#model-menu")).not_to_contain_text(self.NAME)
        tab.until("document.body.dataset.step")
        return tab

    def rest(self):
        self._tab.page.unroute_all()
        self._tab.page.mouse.move(0, 0)
        self._tab.page.evaluate(TIDY)
        self._tab.page.evaluate(GO_TO, self.RESTING)
        self._wait_for_rest()

    def _wait_for_rest(self):
        self._tab.at("import")
        self._tab.shows("#model-menu", self.NAME)
        self._tab.shows("#inspector", self.NAME)
        self._tab.shows("#tab-body", "No problems")
        self._tab.settled()
        self._tab.page.evaluate(HOLD_FRAMES)
