"""The Advisor's search.

1. Try each proposal alone: compile, simulate, and if it is faster, run it against the source.
2. Take the best. Propose again from its profile, and try each on top of it, what has helped before first.
3. Keep each that helps, and repeat until none does or the time is up.

Only a trial that was measured to the end replaces the best so far, so the search can stop anywhere.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from compiler_core.execute.metrics import number_text
from compiler_core.options import check_amount
from compiler_core.support.errors import CancelledError, CancelToken, Deadline, PasslensError
from compiler_core.support.progress import Progress, no_progress

from ...driver.config_export import config_of, left_out
from .observations import observe
from .proposals import Proposal, propose, tuned_settings
from .trials import TrialMetrics, TrialRunner, has_data, require_own_passes
from .tuning import Trial, Tuning, as_flags

if TYPE_CHECKING:
    from ...driver.compilation import Compilation

SECONDS, BUDGET = 60.0, 2e-2
LEAST_GAIN = 0.005  # of the latency; less is not worth an option
# Once these shares of the time have passed, the slow proposals go first, and then what helps is combined.
SEARCHES_FROM, COMBINING_FROM = 0.25, 0.6


def tune(
    compilation: Compilation,
    seconds: float = SECONDS,
    budget: float | None = None,
    progress: Progress = no_progress,
    cancel: CancelToken | None = None,
    publish: Callable[[Tuning], None] = lambda tuning: None,
) -> Tuning:
    """`publish` is given the result so far after each trial, which a cancelled search leaves behind."""
    check_amount("the time to tune", seconds)
    require_own_passes(compilation)
    cancel = cancel or CancelToken()
    budget = next(
        each for each in (budget, compilation.context.options.error_budget, BUDGET) if each is not None
    )
    search = _OptionSearch(compilation, budget, Deadline(seconds, cancel), progress, publish)
    try:
        search.run()
    except CancelledError:
        cancel.check()
        return search.result(is_complete=False)
    return search.result(is_complete=True)


class _OptionSearch:
    def __init__(
        self,
        start: Compilation,
        budget: float,
        deadline: Deadline,
        progress: Progress,
        publish: Callable[[Tuning], None],
    ) -> None:
        self._deadline, self._progress, self._publish = deadline, progress, publish
        self._runner, self._settings = TrialRunner(start, deadline), tuned_settings(start)
        self._budget = budget
        self._start = self._best = Trial({}, figures=TrialMetrics.of(start))
        self._compilation, self._observations = start, observe(start)  # of the best
        self._trials: dict[str, Trial] = {}  # by their options
        self._gains: dict[str, float] = {}  # of each change, when it was last tried

    def run(self) -> None:
        self._report("Running the source and the start")
        self._start = self._best = replace(self._start, error=self._runner.error(self._compilation))
        self._publish(self.result(is_complete=False))
        self._try_each_alone()
        while waiting := self._proposals():
            gain = self._gains.get
            self._try(max(waiting, key=lambda each: gain(self._change(each, self._best), 0)), self._best)

    def _try_each_alone(self) -> None:
        waiting = self._proposals()
        while waiting:
            helpful = sum(not each.fault for each in self._trials.values())
            if helpful > 1 and self._deadline.spent > COMBINING_FROM:
                return
            wants_search = self._deadline.spent > SEARCHES_FROM
            proposal = next((each for each in waiting if each.is_search == wants_search), waiting[0])
            waiting.remove(proposal)
            self._try(proposal, self._start)

    def _proposals(self) -> list[Proposal]:
        """On top of the best, those that have not been tried. The slow ones come last."""
        known = {_key({}), *self._trials}
        found = propose(self._compilation, self._observations, self._budget)
        new = [each for each in found if _key(self._options(each, self._best)) not in known]
        return sorted(new, key=lambda each: each.is_search)

    def _options(self, proposal: Proposal, parent: Trial) -> dict[str, Any]:
        options = {**parent.options, **proposal.changes}
        if options.get("precision", self._settings["precision"]) not in ("int8", "score"):
            options = {
                name: value for name, value in options.items() if name not in ("ranges", "error_budget")
            }
        return {name: value for name, value in options.items() if value != self._settings[name]}

    def _change(self, proposal: Proposal, parent: Trial) -> str:
        return as_flags(proposal.changes, {**self._settings, **parent.options})

    def _try(self, proposal: Proposal, parent: Trial) -> None:
        options = self._options(proposal, parent)
        trial = Trial(options, as_flags(options, self._settings), proposal.because)
        self._report(f"Trying {trial.title}")
        try:
            compilation = self._runner.compiled(
                options, lambda activity: self._report(f"{trial.title}: {activity}")
            )
            trial = self._evaluated(replace(trial, figures=TrialMetrics.of(compilation)), compilation, parent)
        except PasslensError as error:
            trial = replace(trial, fault=f"it fails: {error}")
        gain = parent.latency_us - trial.latency_us
        self._gains[self._change(proposal, parent)] = min(gain, 0) - 1 if trial.fault else gain
        self._trials[_key(options)] = trial
        if not trial.fault and (trial.latency_us < self._best.latency_us or self._is_over_budget(self._best)):
            self._best, self._compilation, self._observations = trial, compilation, observe(compilation)
        self._publish(self.result(is_complete=False))

    def _evaluated(self, trial: Trial, compilation: Compilation, parent: Trial) -> Trial:
        new, old = trial.figures, parent.figures
        assert new and old
        # To get within the budget, it need only be as fast.
        least = 0 if self._is_over_budget(parent) else max(LEAST_GAIN * old.latency_us, 1e-9)
        if old.latency_us - new.latency_us < least:
            is_slower = new.latency_us > (1 + LEAST_GAIN) * old.latency_us
            rival = f" than {old.latency_us:,.1f} µs" if parent.options else ""
            return replace(trial, fault=("slower" if is_slower else "no faster") + rival)
        if new.latency_us + new.transfer_us > old.latency_us + old.transfer_us:
            return replace(trial, fault="it loses more on copying inputs and outputs than it gains")
        if new.gaps > old.gaps:
            return replace(trial, fault="its time leaves out more of the work")
        self._report(f"Checking the outputs of {trial.title}")
        trial = replace(trial, error=self._runner.error(compilation))
        if self._is_over_budget(trial):
            return replace(trial, fault=f"outside the error budget of {number_text(self._budget)}")
        return trial

    def _is_over_budget(self, trial: Trial) -> bool:
        return trial.error is not None and trial.error > self._budget

    def _report(self, activity: str) -> None:
        self._deadline.check()
        self._progress(self._deadline.spent, activity)

    def result(self, is_complete: bool) -> Tuning:
        best = self._compilation
        found = self._start, self._best, tuple(self._trials.values()), tuple(self._observations)
        file = config_of(best), tuple(left_out(best))
        return Tuning(
            *found,
            self._budget,
            *file,
            _notes(best, self._settings),
            self._deadline.elapsed,
            is_complete,
            tuple(best.files),
        )


def _key(options: Mapping[str, Any]) -> str:
    return json.dumps(options, sort_keys=True)


def _notes(best: Compilation, start: Mapping[str, Any]) -> tuple[str, ...]:
    notes, settings = [], best.settings
    if not has_data(best):
        notes.append("Errors were measured on generated inputs. Real ones may give others: use --inputs.")
    elif settings.precision in ("int8", "score") and (
        settings.inputs is None or settings.calibration is None
    ):
        notes.append(
            f"{settings.precision} was checked on the data that it was chosen on. "
            "Give both --calibration and --inputs to check it on others."
        )
    if settings.aipp and not start["aipp"]:
        notes.append("--aipp holds only if the input is an 8-bit image. If not, add --disable use_aipp.")
    return (*notes, *(f"The time is partial: {gap}." for gap in best.simulate().partial[:1]))
