"""Makes the manual's screenshots and the README's animation: `python docs/pictures.py`.

It needs the `dev` extra, Chromium and `pip install pillow`.
"""

import io
import re
import shutil
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import onnx
from PIL import Image
from playwright.sync_api import sync_playwright

import passlens
from compiler_core.onnx import parse_text
from passlens.server.serving import start

DOCS = Path(__file__).parent
PAIR = DOCS.parent / "sample_graphs/other_compilers/spoiled_layernorm"  # as ONNX Runtime has written it
IDLE = "body.started[data-step]:not([data-moving], .fetching):not(:has(.page [data-dash-is-loading=true]))"
# Headless Chromium draws no pointer.
POINT_AT = """element => {
    const pointer = window.pointer ??= document.body.appendChild(document.createElement("div"));
    const { x, y, width, height } = element.getBoundingClientRect();
    pointer.style = `position: fixed; z-index: 2000; width: 34px; height: 34px; border-radius: 50%;
        background: #f5a62377; pointer-events: none; translate: -50% -50%;
        left: ${x + width / 2}px; top: ${y + height / 2}px`;
}"""


@contextmanager
def opened(browser, source, address="", **options):
    with (
        closing(start(passlens.compile(source, **options))) as server,
        browser.new_page(viewport={"width": 1280, "height": 720}, reduced_motion="reduce") as page,
    ):
        page.goto(server.url + address)
        yield page


def picture(page):
    page.wait_for_selector(IDLE)
    page.wait_for_timeout(1200)  # figures and tables draw themselves
    return Image.open(io.BytesIO(page.screenshot())).convert("RGB").quantize(128, dither=Image.Dither.NONE)


def screenshots(browser, folder):
    with opened(browser, "residual_net", "?step=fuse_ops&node=stem/conv") as page:
        picture(page).save(DOCS / "start/fuse_ops.png", optimize=True)
    with opened(browser, "residual_net", "?step=plan_memory&node=stem/conv&tab=timeline") as page:
        page.wait_for_selector(".barlayer")
        picture(page).save(DOCS / "start/timeline.png", optimize=True)
    tutorial = (DOCS / "start/tutorial.md").read_text(encoding="utf-8")
    (plugin := folder / "my_rule.py").write_text(
        re.search(r"```python\n(from passlens.plugin.*?)```", tutorial, re.DOTALL)[1]
    )
    with opened(browser, "residual_net", plugin=plugin) as page:
        page.click("#triage-button")
        page.click("#verdict >> text=Show")
        page.locator("#triage p", has_text=str(folder)).evaluate(
            "(p, path) => { p.innerText = p.innerText.replace(path, '…') }", str(folder)
        )
        picture(page).save(DOCS / "start/triage.png", optimize=True)


def animation(browser, folder):
    files = [folder / "before.onnx", folder / "after.onnx"]
    for file, text in zip(files, sorted(PAIR.glob("*.onnxtxt")), strict=True):
        onnx.save(parse_text(text.read_text(encoding="utf-8")), file)
    with opened(browser, "residual_net") as page:
        frames = [(picture(page), 1000)]
        session = page.context.new_cdp_session(page)
        drag = {
            "data": {"items": [], "files": list(map(str, files)), "dragOperationsMask": 1},
            "x": 600,
            "y": 400,
        }
        for kind in ("dragEnter", "dragOver"):
            session.send("Input.dispatchDragEvent", {"type": kind, **drag})
        frames.append((picture(page), 1600))
        session.send("Input.dispatchDragEvent", {"type": "drop", **drag})
        page.wait_for_selector("#verdict .verdict-tag")
        frames.append((picture(page), 2800))
        for target in ("#verdict >> text=Show", "#verdict >> text=Details"):
            page.locator(target).evaluate(POINT_AT)
            frames.append((picture(page), 600))
            page.click(target)
            page.evaluate("pointer.style.display = 'none'; document.getElementById('toast').hidden = true")
            frames.append((picture(page), 3600))
    (first, *rest), durations = zip(*frames, strict=True)
    first.save(
        DOCS / "verdict.gif", save_all=True, append_images=rest, duration=durations, loop=0, optimize=True
    )


def main():
    chromium = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium"))), None)
    with (
        tempfile.TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium)) as browser,
    ):
        screenshots(browser, Path(folder))
        animation(browser, Path(folder))


if __name__ == "__main__":
    main()
