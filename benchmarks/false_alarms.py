"""Whether triage says `ok` to real models under each ONNX tool, and what that costs.

    python -m benchmarks.false_alarms MODEL.onnx ... [--with TOOL ...]

Inputs are MODEL.npz. The tool `transformers` stands for a pair of files: the model, and what ONNX Runtime's
transformers optimiser makes of it. Only the models that it knows are given to it.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from compiler_core.adapters.onnx_tools.tools import TOOLS

from .triage_speed import by_passlens, in_own_process

TRANSFORMERS = "transformers"
# The optimiser's model_type, num_heads and hidden_size, for the models of make_corpus.py.
KNOWN = {
    "minilm": ("bert", 12, 384),
    "bert": ("bert", 12, 768),
    "distilgpt2": ("gpt2", 12, 768),
    "smollm2": ("gpt2", 9, 576),
}


def fuse(source: Path, result: Path) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(source), *KNOWN[source.stem], opt_level=0).save_model_to_file(str(result))


def is_ok(source: Path, tool: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        fused = Path(folder) / "fused.onnx"
        if tool == TRANSFORMERS:
            in_own_process(fuse, source, fused)
        second = [fused] if tool == TRANSFORMERS else ["--with", tool]
        cost, report = by_passlens(source, *second, "--inputs", source.with_suffix(".npz"))
    verdict = report.get("verdict", "error")
    cause = report.get("error") or report["culprit"] or report["unchecked"] or ""
    print(f"{source.stem:12} {tool:14} {verdict:9} {cost}  {cause}", flush=True)
    return verdict == "ok"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--with", dest="tools", action="append", choices=[*TOOLS, TRANSFORMERS])
    arguments = parser.parse_args()
    runs = [(model, tool) for model in arguments.models for tool in arguments.tools or [*TOOLS, TRANSFORMERS]]
    passed = [is_ok(model, tool) for model, tool in runs if tool != TRANSFORMERS or model.stem in KNOWN]
    print(f"{sum(passed)} of {len(passed)} are ok")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
