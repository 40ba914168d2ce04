"""What the Advisor found."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from compiler_core.execute.metrics import json_number, number_text
from compiler_core.support.text_files import atomic_path

from ...loading.config_file import config_text, flag_of
from ...loading.overwriting import require_unread
from .observations import Observation
from .trials import TrialMetrics


@dataclass(frozen=True)
class Trial:
    """One configuration, as it was measured."""

    options: Mapping[str, Any]  # the keywords in which it differs from the start
    title: str = "the start"
    because: str = ""
    figures: TrialMetrics | None = None  # None if it does not compile
    error: float | None = None  # of the outputs; measured only where the times are good
    fault: str = ""  # why it is of no use

    @property
    def latency_us(self) -> float:
        return self.figures.latency_us if self.figures else math.inf

    def to_json(self) -> dict[str, Any]:
        return {
            "options": dict(self.options),
            "because": self.because,
            "latency_us": json_number(self.latency_us),
            "error": json_number(self.error),
            "helps": not self.fault,
            "why_not": self.fault or None,
        }


@dataclass(frozen=True)
class Tuning:
    start: Trial
    best: Trial  # the start, unless another is faster and within the budget
    trials: tuple[Trial, ...]
    observations: tuple[Observation, ...]  # of the best
    error_budget: float
    config: Mapping[str, Any]  # all the best's options, as the file holds them
    beside: tuple[str, ...]  # the flags that the file cannot hold
    notes: tuple[str, ...]
    seconds: float
    is_complete: bool  # false if time ran out while there was more to try
    files: tuple[Path, ...] = ()  # that the compilation reads

    @property
    def before_us(self) -> float:
        return self.start.latency_us

    @property
    def after_us(self) -> float:
        return self.best.latency_us

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `compile` that differ from the start's."""
        return dict(self.best.options)

    @property
    def misses_budget(self) -> bool:
        """The start is outside the error budget, and nothing that is as fast is within it."""
        return self.best.error is not None and self.best.error > self.error_budget

    @property
    def summary(self) -> str:
        error, budget = number_text(self.best.error or 0), number_text(self.error_budget)
        if self.misses_budget:
            return (
                f"The outputs are off by {error}, above the budget of {budget}, and nothing that was tried "
                "is within it and as fast. Start from a safer precision, or allow a larger error budget."
            )
        if not self.options:
            tried = "Nothing that was tried is" if self.trials else "There was no time to find anything"
            return f"{tried} faster than {self.before_us:,.1f} µs within the error budget of {budget}."
        change = f"{self.before_us:,.1f} to {self.after_us:,.1f} µs"
        return (
            f"{self.best.title} takes the simulated latency from {change}. "
            f"The outputs are off by {error}, within {budget}."
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `--config` reads."""
        require_unread(Path(path), self.files)
        with atomic_path(Path(path)) as partial:
            partial.write_text(config_text(self.config), encoding="utf-8")

    def to_json(self) -> dict[str, Any]:
        return {
            "before_us": self.before_us,
            "after_us": self.after_us,
            "options": self.options,
            "config": dict(self.config),
            "error_before": json_number(self.start.error),
            "error_after": json_number(self.best.error),
            "error_budget": json_number(self.error_budget),
            "within_budget": None if self.best.error is None else not self.misses_budget,
            "complete": self.is_complete,
            "seconds": self.seconds,
            "trials": [each.to_json() for each in self.trials],
            "observations": [asdict(each) for each in self.observations],
            "notes": list(self.notes),
        }


def as_flags(options: Mapping[str, Any], start: Mapping[str, Any]) -> str:
    """What to change on the command line, to get from the start to these options."""
    words = []
    for name, value in options.items():
        flag = flag_of(name)
        if name == "disable":
            words += [f"{flag} {each}" for each in value if each not in start[name]]
            words += [f"without {flag} {each}" for each in start[name] if each not in value]
        elif isinstance(value, bool):
            words.append(flag if value else flag.replace("--", "--no-"))
        else:
            words.append(f"without {flag}" if value is None else f"{flag} {value}")
    return " ".join(words)
