"""A script's model under `jax.jit`, as triage runs it. protocols.py describes the methods."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from compiler_core.execute.distances import distance, output_error
from compiler_core.ir import CONSTANT, Graph, Node
from compiler_core.ir.diff import diff_graphs
from compiler_core.metadef import Code, Diagnostic, Value
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.text_files import did_you_mean

from ..protocols import Checkpoint, RunError, TensorRange
from ..steps import ExternalStep
from .dumps import NO_PASS, Dump
from .instances import Body
from .script import EVERY, JaxScript
from .stages import Stages

CODE = "generated_code"
MOST_DUMPED = 50_000_000  # elements of constants, in all the dumps together
SAME_PROGRAM = 0.01  # how near to the reference the first dump must be, to stand for it in float64
OWN_ROUNDINGS = 8  # or else within this many times its own rounding error
PERTURBED_RUNS = 4
BLIND_SPOT = "the reference runs each op through XLA too, so an op that is wrong even alone is not seen"


class XlaProgram:
    """It compiles and runs when it is made. A failure of XLA is its last step."""

    has_required_rules = True
    can_excerpt = False
    notes: Sequence[str] = (BLIND_SPOT,)
    random_nodes: Collection[str] = ()  # JAX's random numbers are a function of their key

    def __init__(self, script: JaxScript, disabled: Collection[str], cancel: CancelToken) -> None:
        self.script, self.disabled, self.engine = script, frozenset(disabled), script.engine
        self.results: Mapping[str, Value] = {}
        self._whole_dumps: list[Dump] | None = None
        self._exact: list[Mapping[str, Value] | None] = []
        folder, self._dumps, self.failure = script.compile(disabled, cancel)
        if not self._dumps:
            raise RunError(self.failure or "XLA has dumped no module")
        if not self.failure:
            try:
                self.results = script.run_compiled(folder, cancel)
            except RunError as error:
                self.failure = str(error)
        why = script.why_not_op_by_op
        self.unchecked = (
            [f"its loops and inner jits, as it fails under jax.disable_jit: {why}"] if why else []
        )

    @cached_property
    def _stages(self) -> Stages:
        """Not needed for a variant of which only the results are asked."""
        return Stages(self._dumps)

    @cached_property
    def stages(self) -> Sequence[ExternalStep]:
        steps = self._stages.steps
        if not self.failure:
            return steps
        name = f"{self._failing.before}@{self._failing.pipeline}_failed" if self._failing else CODE
        error = Diagnostic(Code.PASS_FAILED, f"jax.jit failed: {self.failure}")
        return [*steps, ExternalStep(name, steps[-1].graph, "It has failed.", (error,), rewrites=())]

    @cached_property
    def _every_dump(self) -> list[Dump]:
        return self.script.compile(self.disabled, CancelToken(), EVERY)[1]

    @cached_property
    def _failing(self) -> Dump | None:
        """The dump before the pass that has failed. None if the passes were all done."""
        last = self._every_dump[-1] if self._dumps[-1].phase < 2 else None
        return last if last and last.before not in ("", "pipeline-end") else None

    @cached_property
    def checkpoints(self) -> Sequence[Checkpoint]:
        """One for each dump. Any pass may have led to a fault in the code, so the last has them all."""
        pipelines, found = {dump.pipeline for dump in self._dumps if dump.before}, []
        every: dict[str, Sequence[str]] = {}
        for index, (dump, step) in enumerate(zip(self._dumps, self._stages.steps, strict=True)):
            name = dump.after if dump.before else dump.pipeline  # a pass may dump its own stages
            is_pass = name not in (NO_PASS, "", *pipelines)
            rules = {name: _changed(self._graph(index - 1), self._graph(index))} if is_pass else {}
            rewrites = range(len(step.rewrites or ()))
            found.append(Checkpoint(step.name, rewrites, rules, next(iter(rules), None), shows_all=True))
            every = {x: [*dict.fromkeys([*met, *every.pop(x, ())])] for x, met in rules.items()} | every
        if self._failing:
            met = every.pop(self._failing.before, ())
            every = {self._failing.before: _named_in(self.failure, self._graph(-1)) or met} | every
        return [*found, Checkpoint(self.stages[-1].name, range(0), every, is_generated=True, shows_all=True)]

    def _graph(self, checkpoint: int) -> Graph:
        graph = self._stages.steps[checkpoint].graph
        assert graph is not None
        return graph

    def check_disabled(self) -> None:
        """XLA takes any name without a word."""
        if self.disabled and not self.failure:
            dumps = self.script.compile((), CancelToken(), EVERY)[1]
            known = {name for dump in dumps for name in (dump.after, dump.before, dump.pipeline)}
            for name in sorted(self.disabled - known) if dumps[-1].phase == 2 else ():
                raise PasslensError(f"xla has no pass {name!r} to switch off{did_you_mean(name, known)}")

    def reference(self, attempt: int, cancel: CancelToken) -> Mapping[str, Value]:
        return self.script.run_again(None, cancel) if attempt else self.script.reference

    def perturbed(self, cancel: CancelToken) -> Iterator[Mapping[str, Value]]:
        return (self.script.run_again(seed, cancel) for seed in range(PERTURBED_RUNS))

    def exact(self, cancel: CancelToken) -> Mapping[str, Value] | None:
        if not self._exact:
            try:
                self._exact.append(self._in_float64(cancel))
            except RunError:
                self._exact.append(None)
        return self._exact[0]

    def _in_float64(self, cancel: CancelToken) -> Mapping[str, Value]:
        """From the first dump, as `jax_enable_x64` would also change its integers and its random numbers."""
        narrow, reference = self.run(0, (), cancel), self.script.reference
        wide = self.script.values("replay", cancel, dump=self._dump(0, cancel), is_wide=True)
        names = (
            name for name in reference if name in narrow and not _has_overflowed(reference[name], wide[name])
        )
        return {name: wide[name] for name in names if _is_same(reference[name], narrow[name], wide[name])}

    def run(self, checkpoint: int, names: Collection[str], cancel: CancelToken) -> Mapping[str, Value]:
        return self.script.values("replay", cancel, dump=self._dump(checkpoint, cancel), is_wide=False)

    def record(self, checkpoint: int, ids: Collection[int], cancel: CancelToken) -> Mapping[str, Value]:
        """Generated code shows no tensors. In its place, each fusion is compiled by itself."""
        index = min(checkpoint, len(self._dumps) - 1)
        places = {str(id): place for id, place in _places(self._stages.bodies[index], "") if id in ids}
        dump = self._dump(index, cancel)
        return self.script.values("record", cancel, dump=dump, places=places, fuses=index < checkpoint)

    def _dump(self, checkpoint: int, cancel: CancelToken) -> str:
        """With its constants, which XLA dumps only if asked. Of very large ones we ask for the first copy."""
        if self._whole_dumps is None:
            graphs = map(self._graph, range(len(self._dumps)))
            sizes = [x.weight.desc.elements for graph in graphs for x in graph.walk() if x.op == CONSTANT]
            passes = ".*" if sum(sizes) <= MOST_DUMPED else ""
            is_affordable = sum(sizes) <= MOST_DUMPED * len(self._dumps)
            self._whole_dumps = self.script.compile(self.disabled, cancel, passes, is_affordable)[1]
        dump = self._dumps[checkpoint]
        same = (
            x
            for x in self._whole_dumps
            if (x.phase, x.number, x.after) == (dump.phase, dump.number, dump.after)
        )
        return str(next(same, dump).path)

    def variant(self, disabled: Collection[str], cancel: CancelToken) -> XlaProgram:
        variant = XlaProgram(self.script, self.disabled.union(disabled), cancel)
        variant._exact = self._exact  # it does not depend on the passes
        return variant

    def workaround(self, rules: Sequence[str]) -> str:
        if not rules:
            return "with jax.disable_jit():\n    ..."
        flag = f"--xla_disable_hlo_passes={','.join([*sorted(self.disabled), *rules])}"
        return (
            f'import os  # before jax\nos.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " {flag}"'
        )

    def first_stray(self, cancel: CancelToken) -> Node | None:
        return None  # JAX traces the very calls that the reference runs

    def ranges(self, cancel: CancelToken) -> Sequence[TensorRange]:
        return ()  # we lower nothing

    def with_same_draws(self, cancel: CancelToken) -> None:
        return None

    def excerpt(
        self, ids: Collection[int], path: Path, tolerance: float, random_weights: bool, cancel: CancelToken
    ) -> XlaProgram:
        raise RunError("a part of an HLO module cannot be written as JAX")

    def fails_alone(self, path: Path, cancel: CancelToken) -> bool:
        return False


def _changed(old: Graph, new: Graph) -> list[str]:
    """The source's nodes that a pass has replaced or added to; or else those that it has altered."""
    diff, by_id = diff_graphs(old, new), {node.id: node for node in new.walk()}
    nodes = [*diff.removed.values(), *diff.added.values()] or [by_id[id] for id in diff.changed]
    return list(dict.fromkeys(name for node in nodes if node.is_operator for name in node.origins))


def _is_same(reference: Value, narrow: Value, wide: Value) -> bool:
    """Whether the first dump computes what the reference does. Where the truth is 0, both give only noise."""
    if output_error(narrow, reference) <= SAME_PROGRAM:
        return True
    return distance(reference, wide) <= OWN_ROUNDINGS * distance(narrow, wide) < math.inf


def _has_overflowed(result: Value, wide: Value) -> bool:
    """XLA may compute half floats in float32. But to lose an overflow of float32 itself is no rounding."""
    return bool(result.dtype == np.float32 and np.any(np.isfinite(wide) & ~np.isfinite(result)))


def _named_in(message: str, graph: Graph) -> list[str]:
    """The source's nodes behind the instructions that an error quotes."""
    words = set(re.findall(r'["%]([\w.\-]+)', message))
    return [*dict.fromkeys(x for node in graph.walk() if words & {*node.tensor_names} for x in node.origins)]


def _places(body: Body, outer: str) -> Iterator[tuple[int, str]]:
    """Each instruction's id, with the calls that lead to it."""
    for name, each in body.instances.items():
        yield each.id, outer + name
        for role, inner in each.bodies.items():
            yield from _places(inner, f"{outer}{name}/{role}/")
