"""Takes the verdict from the real compiled run, and bisects the checkpoints for the first that is wrong."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from compiler_core.adapters.protocols import Checkpoint, RunError, TensorRange, WholeProgram
from compiler_core.adapters.steps import steps_of
from compiler_core.ir import Node
from compiler_core.rewrite import Rewrite
from compiler_core.support.errors import CancelToken
from compiler_core.support.progress import Progress, no_progress
from compiler_core.trace import Status, Step

from ..findings import Origin, TriageFindings
from ..regions.values import TriageContext
from ..report import Kind
from ..switch_off import Trial
from .comparison import Comparison, Difference, ResultComparator
from .randomness import with_same_draws
from .ranges import first_out_of_range, loss_scales
from .tracing import Tracer, replaced_by

MOST_NAMED = 4  # results, in a message
ROUNDS = "No rule is wrong: the result is as near to float64 as the reference is. Raise --tolerance."


@dataclass
class ProgramChecks:
    program: WholeProgram
    steps: Sequence[Step]
    context: TriageContext
    is_strict: bool
    findings: TriageFindings
    progress: Progress
    only: str | None = None  # the one result to check

    def __post_init__(self) -> None:
        self.comparator = ResultComparator(self.program, self.context, self.is_strict)
        # From the one after the last that is right, to the first that is wrong. Those between cannot be run.
        self.guilty: Sequence[Checkpoint] = ()
        self.real_steps: Sequence[Step] = ()  # if the checks go on with a compilation that is not the user's

    def run(self) -> float | None:
        """Gives the distance of the result that is furthest off, if each has one that counts."""
        self.findings.notes += self.program.notes
        if self.steps[-1].status is Status.FAILED:
            self.guilty = self.program.checkpoints[-1:]
            self.findings.blame(self._origin(self.steps[-1].name), Kind.CRASH, self.steps[-1].reason)
            return None
        self.progress(0.1, "Comparing the compiled results")
        self.comparator, comparison = with_same_draws(
            self.comparator, self.comparator.compare(self.program.results)
        )
        if self.comparator.program is not self.program:
            self.program, self.real_steps = self.comparator.program, self.steps
            self.steps = list(steps_of(self.program.stages, self.context.registry, self.context.cancel))
        self._note(comparison)
        if self.only:
            comparison.differences = [each for each in comparison.differences if each.name == self.only]
        if comparison.differences and self.program.checkpoints:
            self._localise(sorted(comparison.differences, key=lambda each: each.kind is Kind.ROUNDING))
        elif not self.only and (ranges := self.program.ranges(self.context.cancel)) is not None:
            self._check_ranges(ranges)
        if comparison.differences:
            return comparison.distance or None  # a type or an alias has none
        return None if comparison.excused or comparison.unchecked else comparison.distance

    def suspects(self) -> list[str]:
        """The rules to switch off first. A lowering is suspect only if no rule on the graph is."""
        nodes = set(self.findings.culprit.nodes if self.findings.culprit else ())
        checkpoints = [each for each in self.guilty if each.rules and not each.is_generated] or self.guilty
        rules = [pair for each in reversed(checkpoints) for pair in each.rules.items()]
        near = [rule for rule, met in rules if nodes.intersection(met)]
        return list(dict.fromkeys(near or (rule for rule, _ in rules)))

    def rewrites_of(self, checkpoint: Checkpoint) -> dict[int, Rewrite]:
        step = self.steps[self._origin(checkpoint.step).position]
        return {index: step.rewrites[index] for index in checkpoint.rewrites}

    def _origin(self, step: str, rewrite: int = -1) -> Origin:
        return Origin([each.name for each in self.steps].index(step), rewrite, step)

    def _note(self, comparison: Comparison) -> None:
        last = self._origin(self.steps[-1].name)
        for reason, names in comparison.unchecked.items():
            self.findings.skip(last, f"{_some(names)}: {reason}")
        for reason in self.program.unchecked:
            self.findings.skip(last, reason)
        if not self.program.checkpoints:
            self.findings.skip(last, "nothing was compiled, so there was nothing to check")
        elif not self.program.results:
            self.findings.skip(last, "the model gives nothing to compare")
        if comparison.excused:
            self.findings.notes.append(
                f"{_some(comparison.excused)}: beyond the tolerance, but as near to float64 as the reference"
            )

    def _check_ranges(self, ranges: Sequence[TensorRange]) -> None:
        if found := first_out_of_range(self.program, self.steps[0].graph, ranges, self.context):
            source, name = self.steps[0], found.node
            nodes = [node for node in source.graph if node.name == name]
            self.findings.blame(
                self._origin(source.name), found.kind, found.message, nodes, name, None, found.advice
            )
        if any(each.is_gradient for each in ranges) and not (found and found.is_gradient):
            self.findings.notes.append(loss_scales(ranges, self.context.tolerance))

    def _localise(self, differences: Sequence[Difference]) -> None:
        first, names = differences[0], _without_repeats(each.name for each in differences)
        right, wrong = self._bisect(names[:1])
        self.guilty = self.program.checkpoints[right + 1 : wrong + 1]
        last, is_certain = self.guilty[-1], len(self.guilty) == 1
        is_wrong = first.kind is Kind.WRONG_REWRITE
        kind = Kind.KERNEL if is_wrong and last.is_generated and is_certain else first.kind
        message = first.message + (f". Also wrong: {_some(names[1:])}" if names[1:] else "")
        if last.shows_all and right >= 0:
            index, nodes, shown = self._traced(right, wrong)
        else:
            index, rewrite = (
                self._guilty_rewrite(wrong) if is_certain and not last.is_generated else (-1, None)
            )
            nodes, shown = (_replaced(rewrite), _root_of(rewrite)) if rewrite else ([], None)
        if right < 0 and (stray := self.program.first_stray(self.context.cancel)):
            nodes, message = (
                [stray],
                f"{message}. The graph departs from the Python at {stray.name}, or before",
            )
        advice = ROUNDS if kind is Kind.ROUNDING else ""
        self.findings.blame(self._origin(last.step, index), kind, message, nodes, first.name, shown, advice)

    def _traced(self, right: int, wrong: int) -> tuple[int, list[Node], Node | None]:
        """The rewrite, the old nodes and the new one, at which the tensors of two checkpoints part."""
        checkpoints, node = self.program.checkpoints, None
        old, new = (self.steps[self._origin(checkpoints[x].step).position].graph for x in (right, wrong))
        ids = {each.id for each in old.walk()} & {each.id for each in new.walk() if each.is_operator}
        with suppress(RunError):
            before, after = (self.program.record(each, ids, self.context.cancel) for each in (right, wrong))
            node = Tracer(before, after, self.comparator.is_near).first_wrong(new)
        rewrites = self.rewrites_of(checkpoints[wrong])
        if node:
            # Between two rewrites of one node the graph is half done, so then the whole step is shown.
            own = [index for index, each in rewrites.items() if _touches(each, node)]
            return own[0] if len(own) == 1 else -1, replaced_by(node, old, new), node
        # Nothing wrong has a counterpart, as when an output has lost the ops before it.
        return -1, [each for rewrite in rewrites.values() for each in _replaced(rewrite)], None

    def _bisect(self, names: list[str]) -> tuple[int, int]:
        """A checkpoint that is right, or -1, and the next that can be run, which is wrong."""
        right, wrong = -1, len(self.program.checkpoints) - 1
        untried, skipped = list(range(wrong)), dict[str, str]()
        while untried := [each for each in untried if right < each < wrong]:
            middle = untried.pop(len(untried) // 2)
            step = self.program.checkpoints[middle].step
            self.progress(0.5, f"Running the graphs of {step}")
            try:
                results = self.program.run(middle, names, self.context.cancel)
            except RunError as error:
                skipped.setdefault(str(error), step)
                continue
            is_wrong = self.comparator.compare(results, names).differences
            right, wrong = (right, middle) if is_wrong else (middle, wrong)
        self.findings.notes += [
            f"the graph of {x} cannot be run op by op: {why}" for why, x in skipped.items()
        ]
        return right, wrong

    def _guilty_rewrite(self, checkpoint: int) -> tuple[int, Rewrite | None]:
        """The first of the checkpoint's after which a tensor is not what it was, with its index."""
        rewrites = self.rewrites_of(self.program.checkpoints[checkpoint])
        if len(rewrites) < 2:
            return next(iter(rewrites.items()), (-1, None))
        roots = {index: [each.root] for index, each in rewrites.items() if each.root is not None}
        readers = {index: [node.id for node in each.updated] for index, each in rewrites.items()}
        for watched in (roots, readers):
            with suppress(RunError):
                if (index := self._first_to_differ(checkpoint, watched)) is not None:
                    return index, rewrites[index]
        return -1, None

    def _first_to_differ(self, checkpoint: int, watched: dict[int, list[int]]) -> int | None:
        ids = {id for each in watched.values() for id in each}
        old, new = (self.program.record(x, ids, self.context.cancel) for x in (checkpoint - 1, checkpoint))

        def differs(key: str) -> bool:
            if key not in old or key not in new or (was := old[key]) is None or (now := new[key]) is None:
                return False
            return bool(was.dtype != now.dtype or not self.comparator.is_near(now, was))

        return next((index for index, each in watched.items() if any(map(differs, map(str, each)))), None)


def trial_of(
    program: WholeProgram,
    context: TriageContext,
    is_strict: bool,
    cancel: CancelToken,
    only: str | None = None,
) -> Trial:
    """What these checks find in a variant or an excerpt, and whom they suspect."""
    steps, findings = list(steps_of(program.stages, context.registry, cancel)), TriageFindings(None)
    checks = ProgramChecks(
        program, steps, replace(context, cancel=cancel), is_strict, findings, no_progress, only
    )
    checks.run()
    return Trial(findings.culprit, checks.suspects())


def _replaced(rewrite: Rewrite) -> list[Node]:
    """The operators that it has removed; or else those that it has added or altered."""
    groups = (rewrite.removed, rewrite.added, rewrite.updated)
    return next(filter(None, ([x for x in group if x.is_operator and x.origins] for group in groups)), [])


def _root_of(rewrite: Rewrite) -> Node | None:
    return next((each for each in (*rewrite.added, *rewrite.updated) if each.id == rewrite.root), None)


def _touches(rewrite: Rewrite, node: Node) -> bool:
    """Whether it has made or changed the node, or one in which that is nested."""
    changed = (*rewrite.added, *rewrite.updated)
    inner = (x for each in changed for body in each.bodies.values() for x in body.walk())
    return any(each.id == node.id for each in chain(changed, inner))


def _without_repeats(names: Iterable[str]) -> list[str]:
    """`output (call 2)` says nothing new after `output`."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.partition(" (")[0], name)
    return list(first.values())


def _some(names: Iterable[str]) -> str:
    names = _without_repeats(names)
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
