"""Keeps each graph after every pass and pattern that changes it. The hooks in internals.py call it.

    import ─► pre_grad ─► decomposition ─► joint ─► partition ─► post_grad ─► kernels
    └── torch's ops ──┘   └───────────────── ATen's ops ─────────────────────────────┘

Graph breaks give several graphs, and each takes this way. For training, the partition splits one in two.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from subprocess import CalledProcessError
from typing import Any

import torch

from . import FORMAT_VERSION, NESTED, internals
from .frozen import Annotate, Freezer, FrozenGraph, line_of, plain_path, scope_of
from .internals import Function, Rule
from .replay import PHASES, Change, Segment

MARK = "passlens_graph"  # in a backward graph's meta, as it is compiled only when it is first needed


class Recorder:
    def __init__(self, default_line: str = "") -> None:
        """`default_line` is for nodes that only torch's own code has made."""
        self.freezer, self.default_line = Freezer(), default_line
        self.segments: list[Segment] = []
        self.rules: dict[str, Rule] = {}
        self.passes: set[str] = set()  # all that were offered, whether they did anything or not
        self.kernel_code: dict[str, str] = {}
        self._library_calls: list[str] = []  # the nodes for which no code is generated
        self.step = PHASES[0]
        self._suspects: dict[str, list[str]] = {}  # the rules that are at work, each with its nodes
        self._changes: list[Change] = []
        self._order = list(PHASES[:1])  # of the steps
        self._segment: Segment | None = None
        self._module: Any = None  # while a phase runs
        self._subject: Any = None  # of its passes: that module, or one nested in it
        self._phase, self._part, self._is_in_pass = PHASES[0], "", False
        self._entered = PHASES[0]
        self._times: Counter[tuple[Any, ...]] = Counter()
        self._latest: dict[tuple[int, str], FrozenGraph] = {}
        self._scheduled: list[str] = []
        self._kernels: list[dict[str, Any]] = []
        self._early: dict[str, list[str]] = {}

    @property
    def changes(self) -> list[Change]:
        """By step, so that all graphs go through a step before any takes the next."""
        return sorted(self._changes, key=lambda x: (PHASES.index(x.phase), self._order.index(x.step)))

    def compile(self, module: Any, inputs: list[Any], options: dict[str, Any], compile: Function) -> Function:
        """`options` are those given to torch.compile."""
        segment = self._segment = Segment(len(self.segments), internals.break_reason(module))
        self.segments.append(segment)
        self._part, self._early = "", {}
        self.freezer.prefixes.clear()  # ids are used again
        self._enter("import", "import")
        placeholders = module.graph.find_nodes(op="placeholder")
        self._record(
            module, annotate=partial(self._about_source, dict(zip(placeholders, inputs, strict=False)))
        )
        return segment.outer(compile())

    def run_phase(self, phase: str, module: Any, run: Function) -> Any:
        if self._segment is None:
            return run()
        if self._module is not None:
            return self._run_nested(module, run)
        if phase == "joint":
            self._enter("decomposition", "decomposition")
            self._record(module, annotate=partial(self._about_traced, self._by_sequence_number(module)))
        self._module = self._subject = module
        try:
            self._enter(phase, f"{phase}_start")
            self._record(module)
            result = run()
        finally:
            self._module = self._subject = None
        self._enter(phase, f"{phase}_end")
        self._record(result or module)
        if phase == "pre_grad":
            self.step = "decomposition"
        return result

    def _run_nested(self, module: Any, run: Function) -> Any:
        """A nested graph goes through the whole phase on its own, so it has steps of its own."""
        self._record(self._module)
        outer, self._subject = self._subject, module
        try:
            return run()
        finally:
            self._subject = outer

    @contextmanager
    def paused(self) -> Iterator[None]:
        segment, self._segment = self._segment, None
        try:
            yield
        finally:
            self._segment = segment

    def run_pass(self, rule: Rule, module: Any, run: Function) -> Any:
        self.passes.add(rule.name)
        if self._is_in_pass or self._module is None or module is not self._subject:
            return run()
        where = f"{self._phase}_" + self.freezer.prefixes.get(id(module.graph), "").replace(NESTED, "_")
        self._times[key := (self._segment, self._part, where, rule.name)] += 1
        name = rule.name + (f"_{self._times[key]}" if self._times[key] > 1 else "")
        self._record(self._module)  # what has happened since the last pass
        self._enter(self._phase, where + name)
        self._is_in_pass = True
        try:
            result = self._applied(rule, run)
        finally:
            self._is_in_pass = False
        self._enter(self._phase, f"{where}after_{name}")
        return result

    def run_pattern(self, rule: Rule, graph: Any, matched: list[Any], run: Function) -> Any:
        if self._module is None or all(x.graph is not graph for x in _graph_modules(self._module)):
            return run()  # Inductor is tracing a pattern or a replacement
        self._record(self._module)
        return self._applied(rule, run, self._names(matched))

    def _applied(self, rule: Rule, run: Function, matched: Sequence[str] = ()) -> Any:
        """The rule stays a suspect if it raises."""
        outer, self._suspects = self._suspects, {self._known(rule): list(matched)}
        result = run()
        self._suspects = outer
        self._record(self._module, rule.name)
        return result

    def note_decomposition(self, meta: dict[str, Any], rule: Rule) -> None:
        if self._module is None and (source := self._source_of(meta)):
            self._early.setdefault(source, []).append(self._known(rule))

    def note_partition(self, forward: Any, backward: Any, results: int) -> None:
        if self._segment is None:
            return
        backward.meta[MARK], self._segment.forward_results = self._segment.number, results
        self._enter("partition", "partition")
        for self._part, module in (("forward", forward), ("backward", backward)):
            self._record(module)
        self._part = "forward"

    @contextmanager
    def lowering(self, module: Any, is_backward: bool) -> Iterator[Callable[[Function], Function]]:
        """Around the post-grad passes and code generation. It gives what makes the result switchable."""
        if is_backward:
            self._segment = self.segments[module.meta[MARK]] if MARK in module.meta else None
            self._part = "backward"
        if self._segment is None:
            yield lambda compiled: compiled
            return
        self._scheduled, self._kernels, self._library_calls = [], [], []
        try:
            yield partial(self._segment.inner, self._part)
        except Exception:
            if self.step == "post_grad_end":  # the passes are through
                self.step, self._suspects = "kernels", self._lowerings(module)
            raise
        lowerings = self._lowerings(module)
        self._enter("kernels", "kernels")
        extras = {"kernels": self._kernels, "lowerings": lowerings, "library_calls": self._library_calls}
        self._record(module, always=True, extras=extras)

    def _lowerings(self, module: Any) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for node in (node for each in _graph_modules(module) for node in each.graph.nodes):
            if rule := internals.lowering_of(node.target):
                found.setdefault(self._known(rule), []).append(self.freezer.name_of(node))
        return found

    def note_scheduled(self, nodes: Iterable[Any], is_library_call: bool) -> None:
        """Inductor also lists, for the ops of a nested graph, the nodes around it."""
        names = self._names(nodes)
        depth = max((name.count(NESTED) for name in names), default=0)
        own = [name for name in names if name.count(NESTED) == depth]
        (self._library_calls if is_library_call else self._scheduled).extend(own)

    def note_kernel(self, name: str) -> None:
        nodes, self._scheduled = list(dict.fromkeys(self._scheduled)), []
        self._kernels.append({"name": name, "nodes": nodes, "code": self.kernel_code.get(name, "")})

    def failure(self, error: BaseException) -> dict[str, Any]:
        """Where the compilation stood when it raised."""
        *_, cause = (error, *(x for x in internals.causes_of(error) if not isinstance(x, CalledProcessError)))
        text = next((line for line in str(cause).splitlines() if ": error: " in line), str(cause))  # g++'s
        named = internals.failed_lowering(cause)
        return {
            "step": self.step,
            "graph": self._segment.number if self._segment else 0,
            "part": self._part,
            "suspects": {named: self._suspects[named]} if named in self._suspects else self._suspects,
            "message": f"{type(cause).__name__}: {' '.join(text.split())[:400]}",
        }

    def to_json(self, failure: dict[str, Any] | None = None) -> dict[str, Any]:
        """As recording.py reads it."""
        changes = [each.to_json() for each in self.changes]
        named = {each["rule"] for each in changes} | set(self._suspects)
        rules = {x.name: _about_rule(x) for x in self.rules.values() if x.kind != "pass" or x.name in named}
        devices = {x["device"].partition(":")[0] for node in self.freezer.table for x in node["results"] if x}
        return {
            "version": FORMAT_VERSION,
            "engine": f"torch {torch.__version__}, inductor on {' and '.join(sorted(devices)) or 'cpu'}",
            "breaks": [each.break_reason for each in self.segments],
            "nodes": self.freezer.table,
            "changes": changes,
            "rules": rules,
            "failure": failure,
            "preamble": internals.PREAMBLE,
            "left_out": [],
        }

    def _names(self, nodes: Iterable[Any]) -> list[str]:
        return list(map(self.freezer.name_of, nodes))

    def _known(self, rule: Rule) -> str:
        self.rules.setdefault(rule.name, rule)
        return rule.name

    def _enter(self, phase: str, step: str) -> None:
        """A step that earlier graphs did not take goes right after the one that this graph took last."""
        if step not in self._order:
            self._order.insert(self._order.index(self._entered) + 1, step)
        self._phase, self.step, self._entered = phase, step, step

    def _record(
        self,
        module: Any,
        rule: str | None = None,
        always: bool = False,
        annotate: Annotate = lambda node, holder: {},
        extras: dict[str, Any] | None = None,
    ) -> None:
        assert self._segment
        key = self._segment.number, self._part
        graph = self.freezer.freeze(module, (key[0], self._phase in PHASES[:2]), annotate)
        if always or graph != self._latest.get(key):
            self._latest[key] = graph
            self._changes.append(
                Change(self._phase, self._entered, self._segment, self._part, graph, rule, extras or {})
            )

    def _about_source(self, inputs: dict[Any, Any], node: Any, holder: Any) -> dict[str, Any]:
        if node.op != "placeholder" or holder:
            return {"scope": scope_of(node), "line": line_of(node) or self.default_line}
        source = internals.source_of(node)
        is_weight = isinstance(inputs.get(node), torch.nn.Parameter) or "._buffers[" in source
        return {"label": plain_path(source) or node.name, "is_weight": is_weight}

    def _about_traced(self, forward: dict[int, str], node: Any, holder: Any) -> dict[str, Any]:
        """A node of the backward pass has the sequence number of the one that it differentiates."""
        own = self._source_of(node.meta, is_nested=bool(holder))
        rules = list(self._early.get(own or "", ()))
        if rule := internals.decomposition_of(node):
            rules.append(self._known(rule))
        source = own or forward.get((holder or node).meta.get("seq_nr"))
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        about = {"source": source, "is_gradient": not own, "is_random": is_random}
        return about | {"decompositions": list(dict.fromkeys(rules))}

    def _source_of(self, meta: dict[str, Any], is_nested: bool = False) -> str | None:
        """The node of Dynamo's graph. A nested graph may have been traced from one that we never saw."""
        graph, name = internals.traced_from(meta)
        prefix = self.freezer.prefixes.get(graph, None if is_nested else "")
        return prefix + name if name and prefix is not None else None

    def _by_sequence_number(self, module: Any) -> dict[int, str]:
        nodes = (node for node in reversed(module.graph.nodes) if "seq_nr" in node.meta)
        return {node.meta["seq_nr"]: name for node in nodes if (name := self._source_of(node.meta))}


def _graph_modules(module: Any) -> list[Any]:
    return [each for each in module.modules() if isinstance(each, torch.fx.GraphModule)]


def _about_rule(rule: Rule) -> dict[str, Any]:
    listings = list(filter(None, map(_listing, rule.functions)))
    return {"kind": rule.kind, "switch": rule.switch, "listings": listings}


def _listing(function: Any) -> dict[str, Any] | None:
    while isinstance(function, partial):
        function = function.func
    try:
        function = inspect.unwrap(function)
        lines, first = inspect.getsourcelines(function)
        file = inspect.getfile(function)
    except (OSError, TypeError):
        return None
    return {"file": file.rpartition("site-packages/")[2], "line": first, "text": "".join(lines)}
