"""The child process that runs another optimiser, and writes down its model after each pass.

It is a script that imports nothing of ours. `tools.py` starts it, and reads `events.jsonl` as it grows:

    {"begin": NAME, "summary": TEXT}      a pass has started
    {"end": FILE or null}                 it has ended; null if it changed nothing
    {"error": TEXT}                       it has raised
    {"done": null}                        there are no more
"""

import hashlib
import importlib
import json
import re
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnx.checker


class Recorder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_in_pass = False
        self._runs: Counter[str] = Counter()
        self._digest = b""

    def begin(self, name: str, summary: str = "") -> None:
        self._runs[name] += 1
        self.is_in_pass = True
        self.say(begin=name if self._runs[name] == 1 else f"{name}_{self._runs[name]}", summary=summary)

    def next_file(self) -> Path:
        return self.folder / f"{self._runs.total()}.onnx"

    def end(self, model: onnx.ModelProto) -> None:
        path = self.next_file()
        if model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
            copy = onnx.ModelProto()
            copy.CopyFrom(model)  # saving takes the weights out of it
            onnx.save_model(copy, path, save_as_external_data=True, location=f"{path.name}.data")
            return self.ended(path)
        data = model.SerializeToString()
        previous, self._digest = self._digest, hashlib.sha256(data).digest()
        if previous == self._digest:
            return self.ended(None)
        path.write_bytes(data)
        return self.ended(path)

    def ended(self, path: Path | None) -> None:
        self.is_in_pass = False
        self.say(end=path.name if path else None)

    def say(self, **event: str | None) -> None:
        with (self.folder / "events.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")


def onnxruntime(path: str, passes: list[str], disabled: list[str], recorder: Recorder) -> None:
    """Each level starts from the source, as it does for a user who asks for that level."""
    runtime = importlib.import_module("onnxruntime")
    for level in passes:
        recorder.begin(level)
        result = recorder.next_file()
        options = runtime.SessionOptions()
        options.graph_optimization_level = getattr(
            runtime.GraphOptimizationLevel, f"ORT_ENABLE_{level.upper()}"
        )
        options.optimized_model_filepath = str(result)
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", f"{result.name}.data"
        )
        options.add_session_config_entry("session.disable_prepacking", "1")  # the session is never run
        options.log_severity_level = 1  # at this level it says which transformers changed the graph
        options.intra_op_num_threads = 1
        runtime.InferenceSession(
            path, options, ["CPUExecutionProvider"], disabled_optimizers=disabled, enable_fallback=False
        )
        recorder.ended(result)


def onnxoptimizer(path: str, passes: list[str], disabled: list[str], recorder: Recorder) -> None:
    """Each step runs all passes so far in one call. Saving between them changes what they do."""
    optimizer, model = importlib.import_module("onnxoptimizer"), onnx.load(path)
    for count, name in enumerate(passes, 1):
        recorder.begin(name)
        recorder.end(optimizer.optimize(model, passes[:count]))


def onnxscript(path: str, passes: list[str], disabled: list[str], recorder: Recorder) -> None:
    """Its own `optimize` runs, and we listen at the method that every pass is called through."""
    optimizer, ir = importlib.import_module("onnxscript.optimizer"), importlib.import_module("onnx_ir")
    call = ir.passes.PassBase.__call__

    def recorded(self: Any, model: Any) -> Any:
        if recorder.is_in_pass or isinstance(self, ir.passes.Sequential):
            return call(self, model)
        name = re.sub(r"(?<=.)([A-Z])", r"_\1", type(self).__name__.removesuffix("Pass")).lower()
        recorder.begin(name, (type(self).__doc__ or "").strip().partition("\n")[0])
        result = call(self, model)
        recorder.end(ir.serde.serialize_model(result.model))
        return result

    ir.passes.PassBase.__call__ = recorded
    optimizer.optimize(onnx.load(path))


def onnxslim(path: str, passes: list[str], disabled: list[str], recorder: Recorder) -> None:
    """Its own `slim` runs. It tidies up between passes, so each is taken to end where the next begins."""
    core, inner = (importlib.import_module(f"onnxslim.{name}") for name in ("core", "core.optimization"))
    export = importlib.import_module("onnxslim.third_party.onnx_graphsurgeon").export_onnx
    within_graph_pass = False

    def listen(module: Any, attribute: str, name: str) -> None:
        function: Callable[..., Any] = getattr(module, attribute)

        def recorded(model: Any, *arguments: Any, **keywords: Any) -> Any:
            nonlocal within_graph_pass
            if within_graph_pass:  # it has called itself for a nested graph
                return function(model, *arguments, **keywords)
            if recorder.is_in_pass:
                recorder.end(export(model) if module is inner else model)
            recorder.begin(name)
            within_graph_pass = module is inner
            result = function(model, *arguments, **keywords)
            within_graph_pass = False
            return result

        setattr(module, attribute, recorded)

    listen(core, "optimize", "constant_folding")
    listen(core, "shape_infer", "shape_inference")
    listen(inner, "tie_weights", "weight_tying")
    for name in ("graph_fusion", "dead_node_elimination", "subexpression_elimination"):
        listen(inner, name, name)
    recorder.end(importlib.import_module("onnxslim").slim(onnx.load(path)))


def main(folder: Path) -> None:
    job, recorder = json.loads((folder / "job.json").read_text(encoding="utf-8")), Recorder(folder)
    tools = {each.__name__: each for each in (onnxruntime, onnxoptimizer, onnxscript, onnxslim)}
    try:
        tools[job["tool"]](job["model"], job["passes"], job["disabled"], recorder)
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:  # a pass manager wraps what its passes raise
            cause = cause.__cause__
        recorder.say(error=f"{type(cause).__name__}: {cause}")
        raise
    recorder.say(done=None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
