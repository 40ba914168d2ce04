"""A file that defines `model` and `inputs`, in a worker that has JAX."""

import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from compiler_core.metadef import Value
from compiler_core.support.errors import CancelledError, CancelToken, Deadline, PasslensError

from ..protocols import RunError
from ..workers.process import Interpreter
from ..workers.session import Framework, Session
from ..workers.values import StoredValues
from .dumps import Dump, dumps_by_module

JAX = Framework("JAX", "jax", "jax")
CHANGED, EVERY = ".*", ".+"  # XLA takes the first to mean only the passes that have changed something
LEAST_SECONDS, TIMES_SLOWER = 20.0, 20  # a compiled run that takes longer than both of these has hung


class JaxScript:
    """It runs op by op when it is made. A mistake in the script raises."""

    def __init__(self, path: Path, interpreter: Interpreter) -> None:
        self.session = session = Session(JAX, interpreter)
        self._script, cancel = [str(path), str(Path.cwd())], CancelToken()
        try:
            self.engine: str = self._call("lower", cancel)
            start, out = time.monotonic(), session.scratch.new_path()
            self.why_not_op_by_op: str = self._call("run_op_by_op", cancel, out=str(out))
        except RunError as error:
            raise PasslensError(f"{path.name} does not run without jit: {error}") from None
        self.reference = StoredValues(out, session.scratch)
        self._reruns: dict[int | None, Mapping[str, Value]] = {}
        self._seconds = max(LEAST_SECONDS, TIMES_SLOWER * (time.monotonic() - start))

    def values(self, job: str, cancel: CancelToken, **arguments: Any) -> Mapping[str, Value]:
        return self.session.values(job, cancel, script=self._script, **arguments)

    def run_again(self, seed: int | None, cancel: CancelToken) -> Mapping[str, Value]:
        """Op by op. With a `seed`, the last bits of its inputs are changed."""
        if seed not in self._reruns:
            try:
                self._reruns[seed] = self._in_time("run_op_by_op", cancel, seed=seed)
            except RunError:  # then it tells nothing
                self._reruns[seed] = self.reference
        return self._reruns[seed]

    def compile(
        self, disabled: Collection[str], cancel: CancelToken, passes: str = CHANGED, constants: bool = False
    ) -> tuple[Path, list[Dump], str]:
        """The folder of its dumps, those dumps, and how XLA has failed, if it has."""
        folder, failure = self.session.scratch.new_path(), ""
        folder.mkdir()
        options = {"xla_dump_hlo_pass_re": passes, "xla_dump_large_constants": constants}
        try:
            self._call("compile", cancel, disabled=sorted(disabled), folder=str(folder), options=options)
        except RunError as error:
            failure = str(error)
        return folder, max(dumps_by_module(folder.iterdir()), key=len, default=[]), failure

    def run_compiled(self, folder: Path, cancel: CancelToken) -> Mapping[str, Value]:
        """The program that was compiled last. It raises `RunError`."""
        return self._in_time("run_compiled", cancel, folder=str(folder))

    def _in_time(self, job: str, cancel: CancelToken, **arguments: Any) -> Mapping[str, Value]:
        try:
            return self.values(job, Deadline(self._seconds, cancel), **arguments)
        except CancelledError:
            cancel.check()
            raise RunError(f"it was stopped after {self._seconds:.0f} s, as it seems to hang") from None

    def _call(self, job: str, cancel: CancelToken, **arguments: Any) -> Any:
        return self.session.call(job, cancel, script=self._script, **arguments)
