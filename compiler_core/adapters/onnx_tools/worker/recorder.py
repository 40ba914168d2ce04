"""Writes down an optimiser's model after each pass, and sends these events:

{"begin": STEP, "pass": NAME, "summary": TEXT}      a pass has started; NAME_2 is its second step
{"fired": NAME}                                     a rule of it has acted, or has raised
{"end": FILE or null}                               it has ended; null if it changed nothing
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import Any

import onnx

from ...workers.child.messages import send
from .weight_store import WeightStore


class Recorder:
    def __init__(self, model: str, weights: str, disabled: list[str]) -> None:
        """The steps' files go beside the file `weights`, which they share."""
        self.model = onnx.load(model, format="protobuf")
        self.disabled = frozenset(disabled)
        self.step: str | None = None  # the one that is running
        self.store, self._folder = WeightStore(Path(weights)), Path(weights).parent
        self.latest = self.store.hollow(self.model)  # after the last step that has ended
        self._runs: Counter[str] = Counter()
        self._fired: set[str] = set()
        self._patches = ExitStack()

    def recording(self) -> ExitStack:
        """Undoes every `patch` at its end, as the process goes on to other jobs."""
        return self._patches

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

    def end(self, model: onnx.ModelProto) -> None:
        self.end_hollow(self.store.hollow(model))

    def end_hollow(self, hollow: bytes) -> None:
        file = None if hollow == self.latest else f"{self.step}.onnx"
        if file:
            self.store.save(hollow, self._folder / file)
        self.latest, self.step = hollow, None
        send(end=file)


def require(owner: Any, attributes: str, tested: str) -> None:
    """Says so at the start if a private API has gone, so that it is not taken for a crash of the tool."""
    for attribute in attributes.split():
        try:
            reduce(getattr, attribute.split("."), owner)
        except AttributeError:
            raise RuntimeError(
                f"this version has no {attribute}; passlens was tested with {tested}"
            ) from None
