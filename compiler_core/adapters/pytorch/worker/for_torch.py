"""The jobs. Each names its program in full, so that a new worker can go on where one has died.

A program is {"path", "folder", "backward", "autocast", "disabled"}. Only the last one compiled is kept.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from . import excerpts, functions, internals
from .cache import use_own_cache
from .frozen import FrozenGraph
from .ranges import measure_ranges
from .recorder import Recorder
from .results import Mode, Results
from .runs import Runner
from .scripts import Script
from .strays import SeenValues
from .tensors import write_results

Program = dict[str, Any]

internals.compile_in_this_process()  # a pool of processes would outlive a killed worker
internals.prefer_first_graphs()


class NoCompilerError(Exception):
    pass


@dataclass
class _Compiled:
    program: Program
    recorder: Recorder
    function: Any
    failure: dict[str, Any] | None = None


_current: list[_Compiled] = []


@lru_cache(4)
def _runner_at(path: str, folder: str) -> Runner:
    return Runner(Script(path, folder))


def _runner(program: Program) -> Runner:
    return _runner_at(program["path"], program["folder"])


def _mode(program: Program) -> Mode:
    return Mode(program["backward"], program["autocast"])


def run_eagerly(program: Program, seed: int, out: str) -> None:
    write_results(out, _runner(program).run_eagerly(_mode(program), seed))


def run_in_float64(program: Program, out: str) -> None:
    write_results(out, _runner(program).run_in_float64(_mode(program)))


def compile(program: Program, out: str, results: str) -> dict[str, Any]:
    """Writes the recording to `out`, and to `results` what the first run of the compiled model gave."""
    runner = _runner(program)
    compiled, first = _compile(program)
    write_results(results, first)
    recorder = compiled.recorder
    offered = {*recorder.passes, *internals.SETTINGS}
    unknown = [x for x in program["disabled"] if x not in offered and not internals.is_op_rule(x)]
    Path(out).write_text(json.dumps(recorder.to_json(compiled.failure)), "utf-8")
    known = sorted(offered | internals.pattern_names()) if unknown else []
    is_short = len(recorder.segments) < runner.script.captured_graphs and not compiled.failure
    return {
        "not_captured": runner.script.not_captured
        + ["Dynamo has left a captured graph to eager mode"] * is_short,
        "not_repeated": runner.why_not_repeated(_mode(program)),
        "is_random": runner.has_drawn,
        "unknown": unknown,
        "known": known,
        "needs_gradients": runner.script.inputs_need_gradients,
    }


def _compile(program: Program) -> tuple[_Compiled, Results]:
    runner = _runner(program)
    _current.clear()
    torch.compiler.reset()
    compiled = _Compiled(program, Recorder(runner.script.line), internals.compiled(runner.script.given))
    _current.append(compiled)
    try:
        with internals.watched(compiled.recorder), internals.switched_off(program["disabled"]):
            return compiled, runner.run(compiled.function, _mode(program))
    except Exception as error:
        if internals.lacks_cpp_compiler(error):
            raise NoCompilerError("Inductor needs a C++ compiler, such as g++, and has found none") from None
        compiled.failure = compiled.recorder.failure(error)
        return compiled, {}


def _compiled(program: Program) -> _Compiled:
    return _current[0] if _current and _current[0].program == program else _compile(program)[0]


def _replayed(
    program: Program, change: int, keep: list[tuple[int, str, str]], until: Collection[str] = ()
) -> tuple[Recorder, Results]:
    """`keep` has the graph, part and name of the nodes whose results its segments are to keep."""
    compiled = _compiled(program)
    changes = compiled.recorder.changes
    for segment in compiled.recorder.segments:
        segment.choose(changes, change)
        segment.wanted = {(part, name) for number, part, name in keep if number == segment.number}
    with torch.compiler.set_stance("fail_on_recompile"):  # a new graph would not be replayed
        return compiled.recorder, _runner(program).run(compiled.function, _mode(program), until=until)


def replay(program: Program, change: int, names: list[str], out: str) -> None:
    """Writes these results of a run with the graphs as they are after this change."""
    results = _replayed(program, change, [], names)[1]
    write_results(out, {name: results[name] for name in names if name in results})


def record(program: Program, change: int, nodes: dict[str, tuple[int, str, str]], out: str) -> None:
    """Likewise the results of these nodes, each under its key."""
    segments = _replayed(program, change, list(nodes.values()))[0].segments
    found = {key: segments[number].kept.get((part, name)) for key, (number, part, name) in nodes.items()}
    write_results(out, {key: value for key, value in found.items() if isinstance(value, torch.Tensor)})


def first_stray(program: Program) -> tuple[int, str] | None:
    """The graph and name of the first node of Dynamo's whose tensor eager mode does not compute."""
    with SeenValues() as seen:
        _runner(program).run_eagerly(_mode(program))
    imported = [each for each in _compiled(program).recorder.changes if each.phase == "import"]
    nodes = [(x.segment.number, "", node.name) for x in imported for node in x.graph if "call" in node.kind]
    segments = _replayed(program, 0, nodes)[0].segments
    values = (((number, name), segments[number].kept.get((part, name))) for number, part, name in nodes)
    return next((key for key, x in values if isinstance(x, torch.Tensor) and x not in seen), None)


def ranges(program: Program) -> list[dict[str, Any]]:
    _current.clear()  # it takes a compilation of its own
    return measure_ranges(_runner(program), _mode(program))


def excerpt(
    program: Program, graph: int, names: list[str], tolerance: float, random_weights: bool, out: str
) -> None:
    """Writes these nodes of one of Dynamo's graphs as a script."""
    nodes, kept = _source_tensors(json.dumps(program), graph)
    part = functions.whole_ops(nodes, names)
    values = {node.name: kept["", node.name] for node in functions.reads_of(nodes, part)}
    values = excerpts.with_random_weights(values) if random_weights else values
    excerpts.write_excerpt(Path(out), nodes, part, values, _mode(program), tolerance)


@lru_cache(1)
def _source_tensors(program: str, graph: int) -> tuple[FrozenGraph, dict[tuple[str, str], Any]]:
    """One of Dynamo's graphs and all its tensors. They outlast the trials, which compile other programs."""
    nodes = _compiled(json.loads(program)).recorder.changes[graph].graph
    recorder, _ = _replayed(json.loads(program), 0, [(graph, "", node.name) for node in nodes])
    return nodes, recorder.segments[graph].kept


def fails_alone(path: str) -> bool:
    """Whether a script fails in a process of its own, with none of our hooks."""
    environment = os.environ | {"TMPDIR": str(use_own_cache())}
    return (
        subprocess.run([sys.executable, path], env=environment, capture_output=True, check=False).returncode
        != 0
    )
