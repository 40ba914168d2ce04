"""A script's model under torch.compile, as triage runs it. protocols.py describes the methods."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from compiler_core.ir import Graph, Node
from compiler_core.ir.dtypes import HALVES
from compiler_core.metadef import Value
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.text_files import did_you_mean

from ..protocols import RunError, TensorRange
from ..workers.values import StoredValues
from . import INDUCTOR
from .recording import Failure, Recording
from .session import TorchSession
from .stages import Stages
from .worker import OWN_RANDOM_NUMBERS

UNCOMPILED = "# Put @torch.compiler.disable on a function that holds the lines at fault."
NO_GRADIENTS = "an input requires gradients, but only --backward checks them"


@dataclass(frozen=True)
class Script:
    """A file that defines `model` and `inputs`, and what it gives in eager mode."""

    session: TorchSession
    path: Path
    backward: bool = False
    autocast: str | None = None  # the name of a dtype
    folder: Path = field(default_factory=Path.cwd)
    switches: dict[str, str] = field(default_factory=dict, init=False)  # of each rule that has been met
    _eager: dict[tuple[int, int], Mapping[str, Value]] = field(default_factory=dict, init=False)
    _exact: list[Mapping[str, Value] | None] = field(default_factory=list, init=False)

    def job(self, disabled: Collection[str] = ()) -> dict[str, Any]:
        names = {"path": str(self.path), "folder": str(self.folder)}
        return names | {"backward": self.backward, "autocast": self.autocast, "disabled": sorted(disabled)}

    def eager(self, attempt: int, seed: int, cancel: CancelToken) -> Mapping[str, Value]:
        if (attempt, seed) not in self._eager:
            self._eager[attempt, seed] = self.session.values(
                "run_eagerly", cancel, program=self.job(), seed=seed
            )
        return self._eager[attempt, seed]

    def in_float64(self, cancel: CancelToken) -> Mapping[str, Value] | None:
        if not self._exact:
            try:
                self._exact.append(self.session.values("run_in_float64", cancel, program=self.job()))
            except RunError:
                self._exact.append(None)
        return self._exact[0]


class InductorProgram:
    """It compiles when it is made. A mistake in the script raises, and a failure of torch is a step."""

    has_required_rules = False
    can_excerpt = True

    def __init__(self, script: Script, disabled: Collection[str], cancel: CancelToken) -> None:
        self.script, self.disabled, self._job = script, frozenset(disabled), script.job(disabled)
        self.notes: list[str] = []
        self._unknown: list[str] = []  # of the disabled names, those that no pass or op has
        self._known: list[str] = []
        self._is_random = False
        self.unchecked: list[str] = []
        self.results: Mapping[str, Value] = {}
        script.eager(0, 0, cancel)
        self.recording = self._compile(cancel)
        script.switches.update((name, rule.switch) for name, rule in self.recording.rules.items())
        self._stages = Stages(self.recording)
        self.engine, self.stages = self.recording.engine, self._stages.steps
        self.checkpoints, self.random_nodes = self._stages.checkpoints, self._stages.random_nodes

    @property
    def source(self) -> Graph:
        assert self.stages[0].graph is not None
        return self.stages[0].graph

    def _compile(self, cancel: CancelToken) -> Recording:
        session = self.script.session
        out, results = session.scratch.new_path(".json"), session.scratch.new_path()
        try:
            answer = session.call("compile", cancel, program=self._job, out=str(out), results=str(results))
        except RunError as error:
            return Recording("torch, inductor", failure=Failure("compile", str(error)))
        self._unknown, self._known, self._is_random = answer["unknown"], answer["known"], answer["is_random"]
        self.results = StoredValues(results, session.scratch)
        self.unchecked += answer["not_captured"]
        self.notes += [NO_GRADIENTS] * (answer["needs_gradients"] and not self.script.backward)
        if obstacle := " ".join(answer["not_repeated"].split()):
            self.notes.append(f"only one call is checked, as a second raises {obstacle[:200]}")
        return Recording.read(out)

    def check_disabled(self) -> None:
        """Refuses a name that no rule has. A compilation that has ended early has not met them all."""
        is_whole = self.recording.changes and not self.recording.failure
        for name in (each for each in self._unknown if is_whole and each not in self._known):
            hint = did_you_mean(name, self._known) or "; an op's rule is named as in aten.add:lowering"
            raise PasslensError(f"{INDUCTOR} has no pass or pattern {name!r} to switch off{hint}")

    def reference(self, attempt: int, cancel: CancelToken) -> Mapping[str, Value]:
        return self.script.eager(attempt, 0 if OWN_RANDOM_NUMBERS in self.disabled else attempt, cancel)

    def exact(self, cancel: CancelToken) -> Mapping[str, Value] | None:
        return self.script.in_float64(cancel)

    def perturbed(self, cancel: CancelToken) -> Iterator[Mapping[str, Value]]:
        return iter(())

    def run(self, checkpoint: int, names: Collection[str], cancel: CancelToken) -> Mapping[str, Value]:
        return self.script.session.values(
            "replay", cancel, program=self._job, change=checkpoint, names=[*names]
        )

    def record(self, checkpoint: int, ids: Collection[int], cancel: CancelToken) -> Mapping[str, Value]:
        nodes = {
            str(node.id): (*place, name)
            for place, graph in self._stages.states[checkpoint].items()
            for name, node in graph.nodes.items()
            if node.id in ids
        }
        return self.script.session.values("record", cancel, program=self._job, change=checkpoint, nodes=nodes)

    def first_stray(self, cancel: CancelToken) -> Node | None:
        try:
            found = self.script.session.call("first_stray", cancel, program=self._job)
        except PasslensError:  # not every op can be watched
            cancel.check()
            return None
        return self._imported.get(tuple(found)) if found else None

    def ranges(self, cancel: CancelToken) -> list[TensorRange] | None:
        if not self.script.autocast:
            return None
        found = self.script.session.call("ranges", cancel, program=self._job)
        nodes = ((self._imported.get((each["graph"], each["name"])), each) for each in found)
        return [
            TensorRange(
                node.name, node.desc().dtype, x["is_gradient"], x["largest"], x["typical"], x["flushed"]
            )
            for node, x in nodes
            if node and node.is_operator and node.desc().dtype in HALVES
        ]

    @cached_property
    def _imported(self) -> dict[tuple[int, str], Node]:
        """The nodes of Dynamo's graphs, by their graph's number and their name in it."""
        graphs = self._stages.states[len(self.recording.breaks) - 1] if self._stages.states else {}
        return {(number, name): node for (number, _), x in graphs.items() for name, node in x.nodes.items()}

    def variant(self, disabled: Collection[str], cancel: CancelToken) -> InductorProgram:
        return InductorProgram(self.script, self.disabled.union(disabled), cancel)

    def with_same_draws(self, cancel: CancelToken) -> InductorProgram | None:
        is_needed = self._is_random and OWN_RANDOM_NUMBERS not in self.disabled
        return self.variant([OWN_RANDOM_NUMBERS], cancel) if is_needed else None

    def workaround(self, rules: Sequence[str]) -> str:
        if not rules:
            return UNCOMPILED
        return "\n".join([self.recording.preamble, *(self.script.switches[name] for name in rules)])

    def excerpt(
        self, ids: Collection[int], path: Path, tolerance: float, random_weights: bool, cancel: CancelToken
    ) -> InductorProgram:
        found = [key for key, node in self._imported.items() if node.id in ids]
        if not found:
            raise RunError("there is no graph to take a part of")
        part: dict[str, Any] = {
            "graph": found[0][0],
            "names": [name for number, name in found if number == found[0][0]],
        }
        part |= {"tolerance": tolerance, "random_weights": random_weights}
        self.script.session.call("excerpt", cancel, program=self._job, out=str(path), **part)
        return InductorProgram(replace(self.script, path=path), self.disabled, cancel)

    def fails_alone(self, path: Path, cancel: CancelToken) -> bool:
        return bool(self.script.session.call("fails_alone", cancel, path=str(path)))
