"""Thirty students step through one model at once, on a server that this script starts on loopback.

    python -m benchmarks.page.classroom [SOURCE] [--students 30] [--rounds 6] [--pause 1]

A student makes the requests that the page makes, with no browser. In the first round all keep the options, in
the second all switch the same rule off, and from then on each picks options of their own. Students with the
same options must be sent the same pictures. Memory is read from /proc, so this needs Linux.
"""

import argparse
import hashlib
import json
import random
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

TABS = ("changes", "rule", "problems", "timeline", "memory")
RULES = ("conv_batchnorm", "conv_activation", "conv_add", "fuse_elementwise", "fuse_epilogue", "silu")
DEVICES = ("ascend310p3", "ascend310", "ascend910b", "toy")
PRECISIONS = ("mixed", "fp16", "origin")
TOGETHER = {"disable": [RULES[0]], "device": DEVICES[0], "precision": PRECISIONS[0]}
POLL_S = 0.3


@dataclass
class Log:
    """What all the students met in one round."""

    waits: list[float] = field(default_factory=list)  # for each step's picture, in seconds
    errors: list[str] = field(default_factory=list)
    pictures: dict[str, str] = field(default_factory=dict)  # a digest, by the options and the step
    requests: list[str] = field(default_factory=list)


class Student:
    def __init__(self, url: str, number: int, log: Log, pause: float = 0) -> None:
        self._address, self._log, self._pause = urlsplit(url).netloc, log, pause
        self._random = random.Random(number)
        page = self._send("GET", "/").decode()
        self._start = json.loads(re.findall(r'id="start"[^>]*>(.*?)</script>', page, re.DOTALL)[0])
        self._options: Json = {}
        self._view: Json = {"client": f"student {number}", "server": self._start["server"], "model": ""}

    def work(self, round: int, log: Log, steps: slice = slice(None)) -> None:
        self._log = log
        try:
            if round:
                self._choose(TOGETHER if round == 1 else self._own_options())
            self._view["tab"] = self._random.choice(TABS)
            names = self._ask("status")["steps"]
            for name in names[steps]:
                time.sleep(self._random.uniform(0, 2 * self._pause))
                self._step(name)
        except (OSError, HTTPException, RuntimeError) as error:
            log.errors.append(f"{type(error).__name__}: {error}")

    def _own_options(self) -> Json:
        pick = self._random
        return {
            "disable": sorted(pick.sample(RULES, 2)),
            "device": pick.choice(DEVICES),
            "precision": pick.choice(PRECISIONS),
        }

    def _choose(self, options: Json) -> None:
        self._view["model"] = self._ask("recompile", changes=options)["model"]
        self._options = options

    def _step(self, name: str) -> None:
        previous, started = dict(self._view), time.monotonic()
        self._view |= {"step": name, "node": ""}
        while (scene := self._ask("scene", previous=previous)).get("waiting"):
            time.sleep(POLL_S)
        self._log.waits.append(time.monotonic() - started)
        drawn = [(node["label"], node["x"], node["y"]) for node in scene["nodes"]]
        digest = hashlib.sha256(json.dumps(drawn).encode()).hexdigest()
        if self._log.pictures.setdefault(json.dumps([self._options, name]), digest) != digest:
            self._log.errors.append(f"two students were sent different pictures of {name}")
        self._view["node"] = self._random.choice(scene["nodes"])["name"]
        for panel in ("steps", "inspector", "tab-body"):
            self._draw(panel)

    def _draw(self, panel: str) -> None:
        call = {
            "output": f"{panel}.children",
            "outputs": {"id": panel, "property": "children"},
            "inputs": [{"id": f"{panel}-view", "property": "data", "value": self._view}],
            "changedPropIds": [f"{panel}-view.data"],
        }
        text = self._send("POST", "/_dash-update-component", call).decode()
        if failure := re.search(r'This panel failed[^"]*|The server no longer has[^"]*', text):
            self._log.errors.append(f"{panel}: {failure[0]}")

    def _ask(self, route: str, **body: Any) -> Json:
        answer: Json = json.loads(self._send("POST", f"/api/{route}", {"view": self._view, **body}))
        if "error" in answer:
            raise RuntimeError(f"{route}: {answer['error']}")
        return answer

    def _send(self, method: str, path: str, body: Json | None = None) -> bytes:
        self._log.requests.append(path)
        with closing(HTTPConnection(self._address, timeout=300)) as connection:
            connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status != 200:
                raise RuntimeError(f"{path} answered {response.status}")
            return response.read()


def hold_round(students: list[Student], round: int, steps: slice = slice(None)) -> Log:
    log = Log()
    with ThreadPoolExecutor(len(students)) as pool:
        list(pool.map(lambda student: student.work(round, log, steps), students))
    return log


def _megabytes(pid: int) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) >> 10


def _cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / 100


def _row(name: str, log: Log, pid: int, cpu_before: float) -> str:
    waits = statistics.quantiles(log.waits, n=20) if len(log.waits) > 1 else [0] * 19
    cpu = (_cpu_seconds(pid) - cpu_before) / max(len(log.waits), 1)
    times = [f"{1000 * each:,.0f} ms" for each in (waits[9], waits[18], cpu)]
    cells = [name, f"{len(log.requests):,}", str(len(log.errors)), *times, f"{_megabytes(pid):,} MB"]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", nargs="?", default="tour")
    parser.add_argument("--students", type=int, default=30)
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--pause", type=float, default=1, help="mean seconds between a student's steps")
    given = parser.parse_args()
    command = [sys.executable, "-m", "passlens", "open", given.source, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            url = re.findall(r"http://\S+", server.stdout.readline())[0]
            return _teach(url, server.pid, given)
        finally:
            server.terminate()


def _teach(url: str, pid: int, given: argparse.Namespace) -> int:
    students = [Student(url, number, Log(), given.pause) for number in range(given.students)]
    print("| Round | Requests | Errors | Median wait | 95th percentile | CPU a step | Server's memory |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    errors = []
    for name, present, round in [
        ("alone", students[:1], 0),
        *((f"{n + 1}", students, n) for n in range(given.rounds)),
    ]:
        cpu = _cpu_seconds(pid)
        log = hold_round(present, round)
        print(_row(name, log, pid, cpu), flush=True)
        errors += log.errors
    for error in sorted(set(errors)):
        print(error, file=sys.stderr)
    return bool(errors)


if __name__ == "__main__":
    sys.exit(main())
