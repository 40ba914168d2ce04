"""Turns the dumps of one module into steps, each named for its pass and its pipeline."""

from collections.abc import Sequence
from functools import partial

from compiler_core.ir import Graph
from compiler_core.ir.names import Names
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import PasslensError
from compiler_core.support.garbage_collection import collecting_rarely
from compiler_core.support.text_files import read_text

from ..matching.rewrites import derive_rewrites, derived_rule
from ..steps import ExternalStep
from .dumps import NO_PASS, Dump
from .graphs import ModuleFollower
from .instances import Body
from .memory import planned_program, read_assignment
from .worker.hlo_text import HloError, Parser

LAST = "after_optimizations"
PASSES = {
    "algsimp": "The algebraic simplifier rewrites small patterns by the laws of arithmetic and of shapes.",
    "call-inliner": "Puts the instructions of each called computation in the place of its call.",
    "constant_folding": "Computes what depends only on constants.",
    "convolution-canonicalization": "Transposes each convolution to the order of axes that its kernel takes.",
    "copy-insertion": "Copies each value that would be overwritten while it is still needed.",
    "cse": "Merges instructions that compute the same.",
    "dce": "Removes instructions that nothing reads.",
    "fusion": "Groups instructions into loops, whose inner values are never stored.",
    "layout-assignment": "Orders each array's axes in memory, and inserts a copy where two orders meet.",
    "reshape-decomposer": "Turns each reshape into a bitcast, with copies where the layouts need them.",
    NO_PASS: "The module as this pipeline gets it.",
}
ONLY_ENDS = "there is no dump of a single pass; XLA writes those with --xla_dump_hlo_pass_re=.*"


class Stages:
    @collecting_rarely()
    def __init__(self, dumps: Sequence[Dump]) -> None:
        self.steps: list[ExternalStep] = []
        self.bodies: list[Body] = []  # of each step
        self._parser, self._follower, self._names = Parser(), ModuleFollower(), Names()
        self._graph: Graph | None = None
        for dump in dumps:
            self.steps.append(self._step(dump))
            self.bodies += filter(None, [self._follower.body])
        if len(dumps) > 1 and all(dump.phase != 1 for dump in dumps):
            warning = Diagnostic(Code.NO_EFFECT, ONLY_ENDS, severity=Severity.WARNING)
            self.steps[0] = self.steps[0]._replace(diagnostics=(warning,))

    def _step(self, dump: Dump) -> ExternalStep:
        old = self._graph
        try:
            graph = self._follower.follow(self._parser.module(read_text(dump.path)))
        except HloError as error:
            where = f"{dump.path.name}, line {error.line}" if error.line else dump.path.name
            raise PasslensError(f"{where}: {error}") from None
        is_same = old is not None and list(old) == list(graph)  # the order is the schedule
        self._graph, rewrites = derive_rewrites(old, old if is_same else graph, True) if old else (graph, ())
        assignment = read_assignment(dump.path) if dump.phase == 2 else None
        return ExternalStep(
            self._names.take(IMPORT if old is None else _name(dump)),
            self._graph,
            _summary(dump),
            rewrites=rewrites,
            rules=tuple(map(derived_rule, dict.fromkeys(each.rule for each in rewrites))),
            plan=partial(planned_program, assignment) if assignment else None,
        )


def _name(dump: Dump) -> str:
    return f"{dump.after}@{dump.pipeline}" if dump.after else LAST if dump.phase == 2 else dump.path.stem


def _summary(dump: Dump) -> str:
    if dump.after:
        return f"{PASSES.get(dump.after, f'The pass {dump.after}.')} It is in the pipeline {dump.pipeline}."
    return (
        "The module as XLA gets it.",
        f"The module in {dump.path.name}.",
        "The module from which code is generated, in the order of its schedule.",
    )[dump.phase]
