"""Times the page in Chromium: opening a model beside Netron, stepping, and very large graphs.

    python -m benchmarks.page.timings open [--no-peer] [--runs N] MODEL.onnx ...
    python -m benchmarks.page.timings step [--runs N] MODEL.onnx ...
    python -m benchmarks.page.timings huge [--nodes N] [--steps N] [deep|wide|dense ...]

`open` needs `pip install netron`. The browser is running before the clock starts, and reaches loopback only.
"""

import argparse
import compileall
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import sync_playwright

from benchmarks.workloads.huge_graphs import SHAPES, huge_graph

HOST = "127.0.0.1"
PATIENCE_MS = 900_000
READING_MS = 500  # how long a reader looks at a step once it has come to rest
TOOLS = {
    "passlens": (["--no-browser"], "body[data-step]"),
    "netron": (["--verbosity", "quiet"], "body.default #origin .node"),
}


@contextmanager
def opened(browser, tool, path):
    """The page once its first graph is painted, and the seconds since the command."""
    flags, drawn = TOOLS[tool]
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    url = f"http://{HOST}:{port}/"
    with closing(browser.new_context(viewport={"width": 1440, "height": 900})) as context:
        context.add_cookies([{"name": "consent", "value": "1", "url": url}])  # or Netron asks another host
        context.route(re.compile(f"^https?://(?!{re.escape(HOST)}:)"), lambda route: route.abort())
        context.add_init_script(path=Path(__file__).with_name("probe.js"))
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        command = [Path(sys.executable).with_name(tool), path, "--host", HOST, "--port", str(port), *flags]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                wait_for_port(port, server)
                page.goto(url, wait_until="commit")
                page.evaluate("selector => probe.shows(selector)", drawn)
                yield page, time.perf_counter() - start
            finally:
                server.kill()


def wait_for_port(port, server):
    while server.poll() is None:
        with socket.socket() as client:
            if client.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.01)
    sys.exit(f"{server.args[0]} ended with status {server.returncode}")


def status_of(page):
    return page.evaluate("import('/assets/state/status.js').then(({status}) => status)")


def walk(page, count, reading_ms):
    """Presses → so many times, and gives each step's milliseconds from the key to its first frame."""
    page.evaluate("probe.watchSteps()")
    for number in range(1, count + 1):
        if reading_ms:
            page.wait_for_function("!document.body.dataset.moving", polling=50)
            page.wait_for_timeout(reading_ms)
        page.keyboard.press("ArrowRight")
        page.wait_for_function("number => probe.steps.length >= number", arg=number, polling=50)
    page.wait_for_function("!document.body.dataset.moving", polling=50)
    return dict(page.evaluate("probe.steps"))


def frame_rate(page):
    frames = page.evaluate("probe.frames")
    return 1000 * len(frames) / sum(frames) if frames else float("nan")


def opening(browser, arguments):
    print(f"{'model':20}{'passlens':>10}{'Netron':>10}{'ratio':>8}   (seconds, median of {arguments.runs})")
    for path in arguments.models:
        seconds = {tool: [] for tool in (["passlens"] if arguments.no_peer else TOOLS)}
        for tool in [*seconds] * arguments.runs:
            with opened(browser, tool, path) as (_, taken):
                seconds[tool].append(taken)
        ours, theirs = (median(seconds.get(tool, [float("nan")])) for tool in TOOLS)
        print(f"{Path(path).name:20}{ours:10.2f}{theirs:10.2f}{ours / theirs:8.2f}", flush=True)


def nine_nodes():
    nodes, last = [], "x"
    for layer in "abc":
        nodes += [
            helper.make_node("Conv", [last, "w"], [f"{layer}1"], pads=[1] * 4),
            helper.make_node("BatchNormalization", [f"{layer}1", *"ssss"], [f"{layer}2"]),
            helper.make_node("Relu", [f"{layer}2"], [last := f"{layer}3"]),
        ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 16, 32, 32]) for name in ("x", last))
    shapes = {"w": (16, 16, 3, 3), "s": (16,)}
    weights = [numpy_helper.from_array(np.full(shape, 0.1, "f"), name) for name, shape in shapes.items()]
    graph = helper.make_graph(nodes, "nine", [x], [y], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def stepped(browser, path, reading_ms):
    """The times of the steps that rewrote something, and motion's share of the idle frame rate."""
    with opened(browser, "passlens", path) as (page, _):
        while (status := status_of(page))["compiling"]:
            page.wait_for_timeout(200)
        page.wait_for_timeout(1000)
        idle = page.evaluate("probe.idleRate()")
        times = walk(page, len(status["steps"]) - 1, reading_ms)
        busy = [times[step] for step, count in zip(status["steps"], status["rewrites"], strict=True) if count]
        return busy, frame_rate(page) / idle


def stepping(browser, arguments, folder):
    onnx.save(nine_nodes(), small := folder / "nine_nodes.onnx")
    print(f"{'model':20}{'reader':10}{'median ms':>10}{'ratio':>7}{'slowest':>9}{'frame rate':>12}")
    for reader, reading_ms in {"reading": READING_MS, "hurried": 0}.items():
        base = None
        for path in (small, *arguments.models):
            runs = [stepped(browser, path, reading_ms) for _ in range(arguments.runs)]
            times = [each for busy, _ in runs for each in busy]
            base, kept = base or median(times), median(share for _, share in runs)
            figures = f"{median(times):10.0f}{median(times) / base:7.2f}{max(times):9.0f}{kept:12.0%}"
            print(f"{Path(path).name:20}{reader:10}{figures}", flush=True)


def huge(browser, arguments, folder):
    print(
        f"{'graph':16}{'opens, s':>9}{'nodes':>7}{'steps':>7}{'slowest, s':>12}"
        f"{'longest task, ms':>18}{'fps':>5}"
    )
    for shape in arguments.models or SHAPES:
        for named in (True, False):
            onnx.save(huge_graph(shape, arguments.nodes, named), path := folder / f"{shape}.onnx")
            with opened(browser, "passlens", path) as (page, seconds):
                nodes = page.evaluate("cy.nodes().length")
                count = min(arguments.steps, len(status_of(page)["steps"]) - 1)
                slowest = max(walk(page, count, READING_MS).values()) / 1000  # its compiling included
                figures = f"{slowest:12.1f}{page.evaluate('probe.longest'):18.0f}{frame_rate(page):5.0f}"
            name = f"{shape}, {'named' if named else 'unnamed'}"
            print(f"{name:16}{seconds:9.1f}{nodes:7}{count:7}{figures}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=["open", "step", "huge"])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--nodes", type=int, default=50_000)
    parser.add_argument("--steps", type=int, default=99, help="how many to walk on a huge graph")
    arguments = parser.parse_intermixed_args()
    for package in ("app", "compiler_core", "device_sim"):  # as installing does, and did for Netron
        compileall.compile_dir(Path(__file__).parents[2] / package, quiet=2)
    programs = ("chromium", "chromium-headless-shell", "chromium-browser", "google-chrome")
    chromium = next(filter(None, map(shutil.which, programs)), None)
    flags = ["--disable-background-networking", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}"]
    with (
        tempfile.TemporaryDirectory() as folder,
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=flags)) as browser,
    ):
        if arguments.table == "open":
            opening(browser, arguments)
        else:
            (stepping if arguments.table == "step" else huge)(browser, arguments, Path(folder))


if __name__ == "__main__":
    main()
