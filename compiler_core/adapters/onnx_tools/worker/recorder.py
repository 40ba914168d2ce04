"""Writes down an optimiser's model after each pass, and sends these events:

{"begin": STEP, "pass": NAME, "summary": TEXT}      a pass has started; NAME_2 is its second step
{"fired": NAME}                                     a rule of it has acted, or has raised
{"end": FILE or null}                               it has ended; null if it changed nothing
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

import onnx
import onnx.checker

from .messages import send


class _Finished(BaseException):
    """It is no `Exception`, so that the tool cannot catch it."""


class Recorder:
    def __init__(self, model: str, folder: str, disabled: list[str], only: str | None) -> None:
        """With `only`, just that step is written, and the tool is stopped after it."""
        self.model = onnx.load(model, format="protobuf")
        self.disabled = frozenset(disabled)
        self.step: str | None = None  # the one that is running
        self._folder, self._only = Path(folder), only
        self._runs: Counter[str] = Counter()
        self._fired: set[str] = set()
        self._digest = b"" if only or _is_too_large(self.model) else _digest(self.model.SerializeToString())
        self._patches = ExitStack()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Undoes every `patch` at its end, as the process goes on to other jobs."""
        with self._patches, suppress(_Finished):
            yield

    def patch(self, owner: Any, attribute: str, replacement: Any) -> None:
        self._patches.callback(setattr, owner, attribute, getattr(owner, attribute))
        setattr(owner, attribute, replacement)

    def begin(self, name: str, summary: str = "") -> None:
        self._runs[name] += 1
        self._fired.clear()
        self.step = name if self._runs[name] == 1 else f"{name}_{self._runs[name]}"
        send(**{"begin": self.step, "pass": name, "summary": summary})

    def fire(self, rule: str) -> None:
        if rule not in self._fired:
            self._fired.add(rule)
            send(fired=rule)

    def apply(self, rule: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Calls a rule that gives None unless it acts. One that is switched off never acts."""
        if rule in self.disabled:
            return None
        try:
            result = function(*arguments, **keywords)
        except Exception:
            send(fired=rule)  # perhaps again, so that it comes last
            raise
        if result is not None:
            self.fire(rule)
        return result

    def end(self, model: Callable[[], onnx.ModelProto]) -> None:
        """`model` is called only if the step is wanted."""
        is_wanted = self._only in (None, self.step)
        send(end=self._save(model()) if is_wanted else None)
        self.step = None
        if is_wanted and self._only:
            raise _Finished

    def _save(self, model: onnx.ModelProto) -> str | None:
        path = self._folder / f"{self.step}.onnx"
        if _is_too_large(model):
            copy = onnx.ModelProto()
            copy.CopyFrom(model)  # saving takes the weights out of it
            onnx.save_model(copy, path, save_as_external_data=True, location=f"{path.name}.data")
            return path.name
        data = model.SerializeToString()
        previous, self._digest = self._digest, _digest(data)
        if previous == self._digest:
            return None
        path.write_bytes(data)
        return path.name


def _is_too_large(model: onnx.ModelProto) -> bool:
    return bool(model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def require(owner: Any, attributes: str, tested: str) -> None:
    """Says so at the start if a private API has gone, so that it is not taken for a crash of the tool."""
    for attribute in attributes.split():
        try:
            reduce(getattr, attribute.split("."), owner)
        except AttributeError:
            raise RuntimeError(
                f"this version has no {attribute}; passlens was tested with {tested}"
            ) from None
