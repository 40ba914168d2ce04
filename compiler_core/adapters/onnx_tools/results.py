"""What a tool's pass has left, as a step: a graph, a malformed model or a failure."""

from pathlib import Path

from compiler_core.adapters.malformed import MalformedModel
from compiler_core.adapters.steps import ExternalStep
from compiler_core.metadef import Code, Diagnostic
from compiler_core.onnx import import_model, read_model
from compiler_core.support.errors import MalformedModelError, PasslensError

from .mapped_weights import mapped_weights


def with_graph(step: ExternalStep, tool: str, path: Path, weights: Path) -> ExternalStep:
    try:
        model = read_model(path)
        return step._replace(graph=import_model(model, weights=mapped_weights(weights)))
    except MalformedModelError as error:
        return step._replace(malformed=MalformedModel.of(model, error, f"{tool} wrote a malformed model"))
    except PasslensError as error:
        return failed_step(step, f"{tool} wrote a model that cannot be read: {error}")


def failed_step(step: ExternalStep, message: str) -> ExternalStep:
    found = Diagnostic(Code.PASS_FAILED, message, hint="The earlier steps can still be used.")
    return step._replace(graph=None, diagnostics=(found,))
