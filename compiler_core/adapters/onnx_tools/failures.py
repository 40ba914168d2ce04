"""The step with which a tool's steps end when it fails."""

from compiler_core.adapters.steps import ExternalStep
from compiler_core.metadef import Code, Diagnostic
from compiler_core.support.errors import PasslensError


def failed_step(step: ExternalStep, message: str) -> ExternalStep:
    found = Diagnostic(Code.PASS_FAILED, message, hint="The earlier steps can still be used.")
    return step._replace(graph=None, diagnostics=(found,))


def unreadable(cause: PasslensError) -> str:
    return f"wrote a model that cannot be read: {cause}"
