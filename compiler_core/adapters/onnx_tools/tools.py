"""Other optimisers, each run in a child process, so that its crash or hang is a finding and not our end."""

import importlib
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir import Graph
from compiler_core.metadef import Code, Diagnostic
from compiler_core.onnx import read_graph
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.text_files import did_you_mean

TOOLS = ("onnxruntime", "onnxscript", "onnxslim", "onnxoptimizer")
SECONDS_PER_PASS = 600.0  # unless the environment's PASSLENS_TOOL_SECONDS says otherwise
POLL_SECONDS = 0.02

# The passes that are known before a tool runs. onnxscript and onnxslim go on for as long as they find work.
_PLANS = {
    "onnxruntime": {
        "basic": "ORT_ENABLE_BASIC: folds constants, and makes the fusions that standard ops can express.",
        "extended": "ORT_ENABLE_EXTENDED: fuses nodes into ONNX Runtime's own ops.",
        "layout": "ORT_ENABLE_LAYOUT: blocks the channels of convolutions (NCHWc) for this processor.",
        "all": "ORT_ENABLE_ALL, the default: whatever the levels before have left.",
    },
    "onnxscript": {"inline": "Replaces each call of a function with its body."},
    "onnxslim": {
        "constant_folding": "Computes what depends on constants alone.",
        "graph_fusion": "Applies its fusion patterns.",
        "dead_node_elimination": "Removes nodes that change nothing.",
        "subexpression_elimination": "Merges nodes that do the same to the same inputs.",
        "weight_tying": "Merges equal weights.",
        "shape_inference": "Infers shapes, which the next round can fold.",
    },
}
# ONNX Runtime's log names only the transformer that holds these rules, but each can be switched off.
_RUNTIME_RULES = """EliminateIdentity EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination
    CastElimination PreShapeNodeElimination NoopElimination DivMulFusion FuseReluClip GemmSumFusion
    GemmTransposeFusion NotWhereFusion ConvAddFusion ConvMulFusion ConvBNFusion Pad_Fusion
    MatMul_BatchNormalization_Fusion LabelEncoderFusion ClipQuantRewrite ReluQuantRewrite"""


def is_installed(tool: str) -> bool:
    return importlib.util.find_spec(tool) is not None


class Tool:
    """An optimiser, and those of its passes or transformers that are switched off."""

    def __init__(self, name: str, disabled: Iterable[str] = ()) -> None:
        if name not in TOOLS:
            hint = did_you_mean(str(name), TOOLS) or f"; the tools are {', '.join(TOOLS)}"
            raise PasslensError(f"there is no tool {name!r}{hint}")
        if not is_installed(name):
            raise PasslensError(
                f"{name} is not installed. Run `pip install {name}`, or in a checkout "
                '`pip install ".[optimizers]"`'
            )
        self.name, self.disabled = name, sorted(disabled)
        self.seconds = _time_limit()
        self.plan = _PLANS.get(name) or _passes_of_onnxoptimizer(self.disabled)
        if self.disabled and name in ("onnxscript", "onnxslim"):
            raise PasslensError(f"the passes of {name} cannot be switched off from here")

    def stages(self, model: Path, cancel: CancelToken) -> Iterator[ExternalStep]:
        """One for each pass. If the tool fails, the last has a diagnostic that says how."""
        with self._started(model, list(self.plan), self.disabled, cancel) as child:
            yield from child.stages(self.plan)

    def narrow(
        self, model: Path, level: str, is_cured: Callable[[Graph], bool], cancel: CancelToken
    ) -> str | None:
        """What to switch off so that this step does no harm: for ONNX Runtime, one of its transformers."""
        if self.name != "onnxruntime":
            return level if self.name == "onnxoptimizer" else None

        def attempt(off: Sequence[str]) -> tuple[Graph | None, list[str]]:
            with self._started(model, [level], [*self.disabled, *off], cancel) as child:
                graph = list(child.stages(self.plan))[-1].graph
                return graph, re.findall(r"GraphTransformer (\w+) modified: 1", child.log())

        def cures(*off: str) -> bool:
            graph = attempt(off)[0]
            return graph is not None and is_cured(graph)

        # Of two that cure it, the earlier has only prepared the ground for the later.
        guilty = next(filter(cures, reversed(dict.fromkeys(attempt([])[1]))), None)
        rules = _RUNTIME_RULES.split()
        if guilty is None or "RuleBased" not in guilty or not cures(*rules):
            return guilty
        while len(rules) > 1:
            half = len(rules) // 2
            rules = rules[half:] if cures(*rules[half:]) else rules[:half]
        return rules[0] if cures(*rules) else guilty

    @contextmanager
    def _started(
        self, model: Path, passes: list[str], disabled: list[str], cancel: CancelToken
    ) -> Iterator["_Child"]:
        job = {"tool": self.name, "model": str(model.absolute()), "passes": passes, "disabled": disabled}
        script = Path(__file__).with_name("worker.py")
        with tempfile.TemporaryDirectory(prefix="passlens-", ignore_cleanup_errors=True) as name:
            folder = Path(name)
            (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
            with (folder / "log").open("wb") as log, (folder / "events.jsonl").open("w+b") as events:
                command = [sys.executable, "-P", str(script), name]
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
                try:
                    yield _Child(self, process, folder, events, cancel)
                finally:
                    process.kill()
                    process.wait()


class _ToolFailedError(Exception):
    """Its message goes on from the tool's name."""


class _Child:
    def __init__(
        self,
        tool: Tool,
        process: subprocess.Popen[bytes],
        folder: Path,
        events: IO[bytes],
        cancel: CancelToken,
    ) -> None:
        self.tool, self.process, self.folder, self.events, self.cancel = tool, process, folder, events, cancel

    def stages(self, plan: Mapping[str, str]) -> Iterator[ExternalStep]:
        name, summary = next(iter(plan.items()), (self.tool.name, ""))
        try:
            while "done" not in (event := self._next_event()):
                if "error" in event:
                    raise _ToolFailedError(f"raised {' '.join(event['error'].split())[:400]}")
                if "begin" in event:
                    name = event["begin"]
                    summary = plan.get(name) or plan.get(name.rpartition("_")[0]) or event["summary"]
                else:
                    yield ExternalStep(name, self._read(event["end"]) if event["end"] else None, summary)
                    name, summary = self.tool.name, ""  # should it fail between two passes
        except _ToolFailedError as failure:
            hint = "The earlier steps can still be used."
            found = Diagnostic(Code.PASS_FAILED, f"{self.tool.name} {failure}", hint=hint)
            yield ExternalStep(name, None, summary, (found,))

    def log(self) -> str:
        return (self.folder / "log").read_text(encoding="utf-8", errors="replace")

    def _next_event(self) -> dict[str, Any]:
        line, start = b"", time.monotonic()
        while True:
            self.cancel.check()
            status = self.process.poll()  # first, so that its last words are not missed
            line += self.events.readline()
            if line.endswith(b"\n"):
                return dict(json.loads(line))
            if status is not None:
                last_words = self.log().strip().rpartition("\n")[2][-300:]
                raise _ToolFailedError(
                    _death(status) + (f", after saying: {last_words}" if last_words else "")
                )
            if time.monotonic() - start > self.tool.seconds:
                raise _ToolFailedError(f"was stopped, as one pass took more than {self.tool.seconds:g} s")
            time.sleep(POLL_SECONDS)

    def _read(self, name: str) -> Graph:
        try:
            return read_graph(self.folder / name)
        except PasslensError as error:
            raise _ToolFailedError(f"wrote a model that cannot be read: {error}") from None
        finally:
            with suppress(OSError):
                (self.folder / name).unlink()


def _death(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def _time_limit() -> float:
    text = os.environ.get("PASSLENS_TOOL_SECONDS")
    try:
        return float(text or SECONDS_PER_PASS)
    except ValueError:
        raise PasslensError(f"PASSLENS_TOOL_SECONDS must be a number, not {text!r}") from None


def _passes_of_onnxoptimizer(disabled: Sequence[str]) -> dict[str, str]:
    try:
        names = importlib.import_module("onnxoptimizer").get_fuse_and_elimination_passes()
    except ImportError as error:
        raise PasslensError(f"onnxoptimizer is installed, but cannot be loaded: {error}") from None
    for name in set(disabled).difference(names):
        raise PasslensError(f"onnxoptimizer has no pass {name!r}{did_you_mean(name, names)}")
    return {name: f"The pass {name} of onnxoptimizer." for name in names if name not in disabled}
