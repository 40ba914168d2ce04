"""Turns a recording into steps. Each pattern that has fired is one rewrite, under its own name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from compiler_core.ir import Graph, Node
from compiler_core.metadef import Code, Diagnostic
from compiler_core.metadef.diagnostics import Severity
from compiler_core.rewrite import Rewrite, Rule
from compiler_core.rewrite.rules import Listing
from compiler_core.trace import GENERATED_CODE

from ..matching.rewrites import derive_rewrites, derived_rule
from ..protocols import Checkpoint
from ..steps import ExternalStep
from .graphs import FxGraph, GraphFollower, Place
from .kernels import with_kernels
from .recording import Change, Failure, Recording
from .worker import FUSION

PHASES = {
    "import": "The graph that Dynamo has captured from Python's bytecode.",
    "pre_grad": "A pre-grad pass, on torch's own ops.",
    "decomposition": "AOTAutograd traces the graph down to ATen's ops, removes mutation, and decomposes.",
    "joint": "A pass on the joint graph, which for training holds the backward pass too.",
    "partition": "A minimum cut splits the joint graph, and so chooses what to save and what to recompute.",
    "post_grad": "A post-grad pass, on ATen's ops.",
    "kernels": "Inductor lowers ops to loops, fuses those, and generates code. Other ops call a library.",
}
RULES = {
    "pass": "One of Inductor's passes.",
    "pattern": "One of Inductor's patterns.",
    "decomposition": "Writes an op in terms of simpler ones.",
    "lowering": "Writes an op as loops.",
}
STAGES = {
    "trace": "Tracing puts ATen's ops in the place of torch's, and adds those for gradients and mutation.",
    "partition": PHASES["partition"],
}
KERNEL = "A kernel that Inductor has generated for these ops."


class Stages:
    """`checkpoints` has one for each change, and then one for the failure if there is any."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self._follower = recording, GraphFollower(recording)
        self.steps: list[ExternalStep] = []
        self.checkpoints: list[Checkpoint] = []
        self.states: list[dict[Place, FxGraph]] = []  # after each change
        self.random_nodes: set[str] = set()  # of the source
        self._graph = self._follower.whole()
        self._rules = {name: replace(derived_rule(name), summary=text) for name, text in STAGES.items()}
        self._code: dict[str, str] = {}
        for name, changes in groupby(recording.changes, lambda change: change.step):
            self.steps.append(self._step(name, list(changes)))
        if not self.steps:
            self.steps.append(
                ExternalStep("import", self._graph, "Dynamo has captured no graph.", rewrites=())
            )
        if recording.failure:
            self._fail(recording.failure)

    def _step(self, name: str, changes: Sequence[Change]) -> ExternalStep:
        rewrites: list[Rewrite] = []
        for change in changes:
            made = self._apply(change)
            where = range(len(rewrites), len(rewrites) + len(made))
            rules = self._suspects(change, made)
            is_generated = change.phase == "kernels"
            self.checkpoints.append(
                Checkpoint(name, where, rules, change.rule, is_generated, [FUSION] * is_generated)
            )
            self.states.append(dict(self._follower.graphs))
            rewrites += made
        names = [each.rule for each in rewrites] + [
            x for each in self.checkpoints[-len(changes) :] for x in each.rules
        ]
        return ExternalStep(
            name,
            self._graph,
            PHASES[changes[0].phase],
            self._warnings() if name == "import" else (),
            rewrites=tuple(rewrites),
            rules=tuple(map(self._rule, dict.fromkeys(names))),
            details={GENERATED_CODE: self._code} if self._code else {},
        )

    def _apply(self, change: Change) -> Sequence[Rewrite]:
        before = self._graph
        if change.phase == "kernels":
            return self._fuse(change)
        self._follower.apply(change)
        if (change.phase, change.part) == ("partition", "forward"):
            return ()  # its other half follows
        self._graph = self._follower.whole()
        record = self.recording.rules.get(change.rule or "")
        if change.phase == "import":
            return ()
        if change.phase == "partition" or (record and record.kind == "pattern"):
            return [self._named(_difference(before, self._graph), change.rule or "partition")]
        derived = _local_rewrites(before, self._graph)
        if change.phase != "decomposition":
            return [self._named(each, change.rule or each.rule) for each in derived]
        fx = self._follower.graphs[change.graph, change.part]
        random = (fx.nodes[name] for name, record in fx.records.items() if record.is_random)
        self.random_nodes.update(name for node in random for name in node.origins)
        made_by = {node.id: fx.records[name].decompositions for name, node in fx.nodes.items()}
        rules = ([x for node in each.added for x in made_by.get(node.id, ())] for each in derived)
        return [
            self._named(x, names[0] if names and x.root is not None else "trace")
            for x, names in zip(derived, rules, strict=True)
        ]

    def _fuse(self, change: Change) -> list[Rewrite]:
        before, follower = self._graph, self._follower
        fx = follower.graphs[change.graph, change.part]
        self._graph, code = with_kernels(before, fx, change, follower.ids, follower.names)
        self._code |= code
        for name, text in code.items():
            self._rules[name] = Rule(name, KERNEL, "generated", Stages, listings=(Listing(name, 1, text),))
        derived = _local_rewrites(before, self._graph)
        return [self._named(x, next((n.name for n in x.added if n.name in code), x.rule)) for x in derived]

    def _named(self, rewrite: Rewrite, rule: str) -> Rewrite:
        return replace(rewrite, rule=rule, source=self._rule(rule).source)

    def _rule(self, name: str) -> Rule:
        if name not in self._rules and (record := self.recording.rules.get(name)):
            listings = tuple(Listing(str(x["file"]), int(x["line"]), str(x["text"])) for x in record.listings)
            source = f"{listings[0].file}:{listings[0].line}" if listings else "torch"
            self._rules[name] = Rule(name, RULES[record.kind], source, Stages, listings=listings)
        return self._rules.get(name) or derived_rule(name)

    def _suspects(self, change: Change, rewrites: Iterable[Rewrite]) -> Mapping[str, Sequence[str]]:
        """The rules behind a change, each with the nodes of the source that it has acted on."""
        fx, found = self._follower.graphs[change.graph, change.part], defaultdict[str, list[str]](list)
        if change.rule:
            changed = [node for each in rewrites for node in _changed_by(each)]
            found[change.rule] = [name for node in changed for name in node.origins]
        for name, record in fx.records.items() if change.phase == "decomposition" else ():
            for rule in record.decompositions:
                found[rule] += fx.nodes[name].origins
        return {rule: list(dict.fromkeys(names)) for rule, names in found.items()} | _in_source(
            change.lowerings, fx
        )

    def _warnings(self) -> tuple[Diagnostic, ...]:
        found = [Diagnostic(Code.NO_EFFECT, each) for each in self.recording.left_out]
        for number, reason in enumerate(self.recording.breaks):
            nodes = self._follower.graphs.get((number, ""), FxGraph()).nodes.values()
            last = next((node.name for node in reversed(nodes) if node.is_operator), None)
            if reason:
                hint = "Python runs what Dynamo cannot trace, and nothing is fused across the break."
                found.append(
                    Diagnostic(Code.GRAPH_BREAK, f"graph {number + 1} ends: {reason}", last, hint=hint)
                )
        return tuple(replace(each, severity=Severity.WARNING) for each in found)

    def _fail(self, failure: Failure) -> None:
        error = Diagnostic(Code.PASS_FAILED, f"torch.compile failed: {failure.message}")
        is_taken = any(step.name == failure.step for step in self.steps)
        name = f"{failure.step}_failed" if is_taken else failure.step
        self.steps.append(ExternalStep(name, self._graph, "It has raised an error.", (error,), rewrites=()))
        rules = _in_source(
            failure.suspects, self._follower.graphs.get((failure.graph, failure.part), FxGraph())
        )
        if failure.step == "kernels" and not rules:  # the generated code has raised when it ran
            rules = {
                rule: nodes for x in self.checkpoints if x.is_generated for rule, nodes in x.rules.items()
            }
        self.checkpoints.append(Checkpoint(name, range(0), rules))


def _in_source(rules: Mapping[str, Sequence[str]], fx: FxGraph) -> dict[str, Sequence[str]]:
    """The same rules, with the nodes of the source that their nodes stand for."""
    nodes = {rule: [fx.nodes[x] for x in names if x in fx.nodes] for rule, names in rules.items()}
    return {
        rule: list(dict.fromkeys(x for node in each for x in node.origins)) for rule, each in nodes.items()
    }


def _changed_by(rewrite: Rewrite) -> list[Node]:
    """The operators that it has replaced; or else those that it has added or altered."""
    groups = (rewrite.removed, rewrite.added, rewrite.updated)
    return next(filter(None, ([node for node in group if node.is_operator] for group in groups)), [])


def _local_rewrites(old: Graph, new: Graph) -> list[Rewrite]:
    """With the nodes as we have them, as their origins are known and need not be guessed."""
    return [replace(x, added=tuple(new[node.id] for node in x.added)) for x in derive_rewrites(old, new)[1]]


def _difference(old: Graph, new: Graph) -> Rewrite:
    """All of it, as one rewrite."""
    kept = {node.id for node in new if node.id in old.nodes and old[node.id].op == node.op}
    removed = tuple(node for node in old if node.id not in kept)
    added = tuple(node for node in new if node.id not in kept)
    updated = tuple(x for x in new if x.id in kept and x is not old[x.id] and x != old[x.id])
    roots = [node.id for node in (*updated[:1], *added) if node.is_operator]
    return Rewrite("", "", removed, added, updated, roots[-1] if roots else None)
