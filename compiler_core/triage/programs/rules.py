"""Confirms a program's suspects by compiling without them, and says how to avoid the fault."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from compiler_core.pipeline import IMPORT
from compiler_core.rewrite import Rewrite
from compiler_core.support.errors import CancelledError, CancelToken, Deadline

from ..findings import OF_PRECISION, SEND_A_CASE, Origin, source_names
from ..reduce.cuts import ReductionCase
from ..report import Culprit, Kind
from ..switch_off import RuleSearch, Trial, blaming_rules
from .checks import ProgramChecks, trial_of
from .randomness import OTHER_DRAWS

SECONDS = 600.0  # each trial compiles the whole model
SECONDS_ONE_BY_ONE = 180.0
SECONDS_FOR_PARTNERS = 45.0
MOST_PARTNERS = 3
FOUND_WITH_SAME_DRAWS = "the results are random, so this was found with the reference's draws"
UNCONFIRMED = "No rule was found without which it is right, so keep this part from the compiler:"


def with_rules(culprit: Culprit, checks: ProgramChecks) -> Culprit | None:
    """None if the order of random draws may be all that differs."""
    culprit = _explained(culprit, checks)
    if not checks.real_steps:
        return culprit
    names = [step.name for step in checks.real_steps]
    is_confirmed = culprit.rules and set(culprit.nodes).isdisjoint(checks.program.random_nodes)
    if not is_confirmed and culprit.kind not in (Kind.OVERFLOW, Kind.UNDERFLOW):
        checks.findings.skip(Origin(len(names) - 1, step=names[-1]), OTHER_DRAWS)
        return None
    checks.findings.notes.append(FOUND_WITH_SAME_DRAWS)
    return replace(
        culprit, step=culprit.step if culprit.step in names else names[-1], rewrite=None, node=None
    )


def _explained(culprit: Culprit, checks: ProgramChecks) -> Culprit:
    if culprit.kind in OF_PRECISION:
        return culprit
    if not checks.program.can_excerpt:
        culprit = replace(culprit, advice=culprit.advice.replace(SEND_A_CASE, "").strip())
    trials = _Trials(culprit, checks)
    search = trials.search_one_by_one if checks.program.has_required_rules else trials.search
    found = search(checks.suspects())
    if not found.rules:
        return _unconfirmed(culprit, checks)
    found = _at_its_rule(found, checks)
    partners = trials.partners(found)
    message = found.message + "".join(
        f". It takes {rule} too, in {step}: the result is right with either switched off"
        for rule, step in partners.items()
    )
    advice = f"{found.advice.strip()} In your own program, put these lines before the model is compiled:"
    workaround = checks.program.workaround(found.rules)
    return replace(found, message=message, advice=advice, workaround=workaround, partners=tuple(partners))


class _Trials:
    def __init__(self, culprit: Culprit, checks: ProgramChecks) -> None:
        self._culprit, self._checks = culprit, checks
        self._known: dict[frozenset[str], Trial] = {}
        self._has_crashed = False  # whether a trial has, for lack of a rule

    def search(self, suspects: Sequence[str]) -> Culprit:
        """The compiler cannot do without some rules. If one is among the suspects, each is tried alone."""
        deadline, found = Deadline(SECONDS, self._checks.context.cancel), self._culprit
        with suppress(CancelledError):
            for rules in (suspects, *([each] for each in suspects)):
                found = RuleSearch(self._culprit, self.attempt, deadline, SECONDS).explained(rules)
                if found.rules or not self._has_crashed:
                    break
        deadline.parent.check()
        return found

    def attempt(self, case: ReductionCase | None, off: Collection[str], cancel: CancelToken) -> Trial:
        checks = self._checks
        if (key := frozenset(off)) not in self._known:
            checks.progress(0.9, f"Compiling without {', '.join(off)}")
            # If only another result is still wrong, that is another fault.
            variant, result = checks.program.variant(off, cancel), self._culprit.tensor
            trial = trial_of(variant, checks.context, checks.is_strict, cancel, result)
            kind = trial.culprit and trial.culprit.kind
            if kind is Kind.CRASH and self._culprit.kind is not Kind.CRASH:  # that is no cure
                trial, self._has_crashed = Trial(self._culprit, ()), True
            self._known[key] = trial
        return self._known[key]

    def search_one_by_one(self, suspects: Sequence[str]) -> Culprit:
        """The first rule that cures it, of the suspects and then of all that led to the generated code.

        If none does, a guilty pass may have another that makes the same mistake in its place.
        """
        checks = self._checks
        others = [rule for each in checks.guilty if each.is_generated for rule in each.rules]
        deadline = Deadline(SECONDS_ONE_BY_ONE, checks.context.cancel)
        with suppress(CancelledError):
            for rule in dict.fromkeys([*suspects, *others]):
                if self._is_right_without(rule, deadline):
                    return blaming_rules(self._culprit, [rule])
        deadline.parent.check()
        return self._culprit if others else self.search(suspects)

    def _is_right_without(self, rule: str, cancel: CancelToken) -> bool:
        checks, result = self._checks, self._culprit.tensor
        checks.progress(0.9, f"Compiling without {rule}")
        results = checks.program.variant([rule], cancel).results
        return (
            bool(results) and not checks.comparator.compare(results, [result] if result else None).differences
        )

    def partners(self, culprit: Culprit) -> dict[str, str]:
        """The other rules, with their steps, that have acted on the same nodes and that the fault needs."""
        checks, nearby = self._checks, {}
        for checkpoint in checks.program.checkpoints:
            if checkpoint is checks.guilty[0]:
                break
            changed = (
                x for each in checks.rewrites_of(checkpoint).values() for x in (*each.removed, *each.updated)
            )
            if checkpoint.rule and not set(culprit.nodes).isdisjoint(source_names(changed)):
                nearby[checkpoint.rule] = checkpoint.step
        nearby |= {rule: x.step for x in checks.guilty if x.step == culprit.step for rule in x.settings}
        found, deadline = dict[str, str](), Deadline(SECONDS_FOR_PARTNERS, checks.context.cancel)
        with suppress(CancelledError):
            for rule in [each for each in nearby if each not in culprit.rules][-MOST_PARTNERS:]:
                found |= {} if self.attempt(None, [rule], deadline).culprit else {rule: nearby[rule]}
        deadline.parent.check()
        return found


def _at_its_rule(culprit: Culprit, checks: ProgramChecks) -> Culprit:
    """The rule tells what running the checkpoints could not: which of several it was, and its nodes."""
    own = [each for each in checks.guilty if culprit.rule in each.rules]
    if not own or culprit.rule is None:
        return culprit
    checkpoint, met = own[0], own[0].rules[culprit.rule]
    if checkpoint.is_generated and culprit.kind is Kind.WRONG_REWRITE:
        culprit = replace(culprit, kind=Kind.KERNEL)
    if culprit.kind is Kind.KERNEL:
        message = f"the graph is right, but not the code generated for it: {culprit.message}"
        culprit = replace(culprit, message=message)
    is_traced = checkpoint.shows_all and culprit.nodes  # by their tensors, which is the better evidence
    if not is_traced and set(culprit.nodes).isdisjoint(met):
        rewrite = _first_rewrite(met, checks.rewrites_of(checkpoint))
        culprit = replace(culprit, nodes=tuple(met), rewrite=rewrite, node=None)
    return replace(culprit, step=checkpoint.step)


def _first_rewrite(nodes: Sequence[str], rewrites: Mapping[int, Rewrite]) -> int | None:
    made = {index: source_names(each.added or each.removed) for index, each in rewrites.items()}
    return next((index for index, names in made.items() if not set(nodes).isdisjoint(names)), None)


def _unconfirmed(culprit: Culprit, checks: ProgramChecks) -> Culprit:
    steps = list(dict.fromkeys(each.step for each in checks.guilty))
    doubt = f". It may be the work of any step from {steps[0]} on" if steps[1:] else ""
    advice = (
        f"{SEND_A_CASE} {UNCONFIRMED}"
        if culprit.step != IMPORT and checks.program.can_excerpt
        else UNCONFIRMED
    )
    workaround = checks.program.workaround(())
    return replace(culprit, message=culprit.message + doubt, advice=advice, workaround=workaround)
