"""The sizes and inputs of a decoder with a KV cache, which hold only together.

             tokens    cache    mask    positions
prefill N      N         0       N       0 … N−1
decode N       1         N      N+1         N
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from compiler_core.backend.kv_cache import cache_updates, is_named_past
from compiler_core.ir import CONSTANT, Array, Dim, Graph, Node, Sym
from compiler_core.metadef import Registry
from compiler_core.metadef.validation import validate_graph
from compiler_core.passes.graph.specialize import DEFAULT_BATCH, DEFAULT_LENGTH
from compiler_core.support.errors import PasslensError

from .input_shapes import Shapes
from .inputs import declared_shapes
from .random_inputs import uses_of


class Phase(NamedTuple):
    tokens: int  # that are new
    cached: int

    @property
    def total(self) -> int:
        return self.tokens + self.cached

    def __str__(self) -> str:
        if not self.cached:
            return f"a prefill of {self.tokens:,} token{'s' * (self.tokens != 1)}"
        new = "one token" if self.tokens == 1 else f"{self.tokens:,} tokens"
        return f"decoding {new} after {self.cached:,}"


def phase_of(prefill: int | None, decode: int | None) -> Phase | None:
    if prefill is not None and decode is not None:
        raise PasslensError("--prefill and --decode are two runs of a model; give one of them")
    for flag, count, least in (("prefill", prefill, 1), ("decode", decode, 0)):
        if count is not None and (type(count) is not int or count < least):
            raise PasslensError(f"--{flag} takes a whole number of at least {least}, not {count!r}")
    return Phase(prefill, 0) if prefill else None if decode is None else Phase(1, decode)


@dataclass(frozen=True)
class Decoder:
    """The sizes that the model declares for each role. An exporter may have named every one apart."""

    batch: tuple[Dim, ...]
    tokens: tuple[Dim, ...]
    cached: tuple[Dim, ...]
    total: tuple[Dim, ...]
    head_sizes: Mapping[Dim, int]
    longest: int | None  # for how many positions it has angles or embeddings

    @staticmethod
    def of(graph: Graph, registry: Registry) -> "Decoder | None":
        """None unless it takes tokens, and a cache whose length is open."""
        shapes = {name: shape for name, shape in declared_shapes(graph).items() if shape}
        axes = {x.attrs["name"]: -2 for x in graph.input_nodes if is_named_past(x)}
        axes |= {each.past.attrs["name"]: each.axis for each in cache_updates(graph, registry)}
        caches = {name: x for name, x in shapes.items() if name in axes and -len(x) <= axes[name] < len(x)}
        others = {x: shape for x, shape in shapes.items() if x not in axes and "encoder" not in x.lower()}
        masks = [others.pop(name) for name in list(others) if "mask" in name.lower()]
        positions = [others.pop(name) for name in list(others) if "position" in name.lower()]
        tokens = [shape for shape in others.values() if len(shape) > 1]
        cached = tuple(shape[axes[name]] for name, shape in caches.items())
        if not tokens or not any(isinstance(size, Sym) for size in cached):
            return None
        open_heads = any(isinstance(x, Sym) and x not in cached for each in caches.values() for x in each[1:])
        return Decoder(
            batch=(tokens[0][0], *(x[0] for x in (*masks, *positions, *caches.values()) if len(x) in (2, 4))),
            tokens=(
                tokens[0][1],
                *(x[-1] for x in positions),
                *(x[-2] for x in masks if len(x) > 2 and x[-2] != 1),
            ),
            cached=cached,
            total=tuple(shape[-1] for shape in masks),
            head_sizes=dict(_head_sizes(graph, registry)) if open_heads else {},
            longest=min(_position_limits(graph, registry), default=None),
        )

    @property
    def usual_length(self) -> int:
        """Of a prompt, with room for a token after it."""
        return min(DEFAULT_LENGTH, (self.longest or DEFAULT_LENGTH + 1) - 1) or 1

    def phase(self, known: Mapping[Dim, int]) -> Phase:
        """The one that these sizes imply. With none, it is a prefill, if the model takes several tokens."""
        tokens, cached, total = (_first(each, known) for each in (self.tokens, self.cached, self.total))
        if cached is None and total is not None:
            cached = max(total - (tokens or total), 0)
        if cached is None:
            cached = self.usual_length if self.tokens[0] == 1 else 0
        if tokens is None:
            tokens = max(total - cached, 1) if total is not None else 1 if cached else self.usual_length
        return Phase(tokens, cached)

    def sizes(self, phase: Phase, batch: int) -> dict[Dim, int]:
        """Each open size of the model that has a role."""
        if self.longest and phase.total > self.longest:
            raise PasslensError(
                f"{phase} needs {phase.total:,} positions, and the model has {self.longest:,}"
            )
        sizes = dict(self.head_sizes) | {size: batch for size in self.batch if isinstance(size, Sym)}
        roles = {"new tokens": self.tokens, "cached tokens": self.cached, "tokens in the mask": self.total}
        for (role, dims), count in zip(roles.items(), (*phase, phase.total), strict=True):
            for size in dims:
                if (fixed := size if isinstance(size, int) else sizes.setdefault(size, count)) != count:
                    raise PasslensError(f"{phase} has {count:,} {role}, but the model takes {fixed:,} there")
        return sizes

    def batch_size(self, known: Mapping[Dim, int]) -> int:
        return _first(self.batch[:1], known) or _first(self.batch, known) or DEFAULT_BATCH


def _first(dims: tuple[Dim, ...], known: Mapping[Dim, int]) -> int | None:
    return next(
        (x if isinstance(x, int) else known[x] for x in dims if isinstance(x, int) or x in known), None
    )


def _head_sizes(graph: Graph, registry: Registry) -> Iterator[tuple[Dim, int]]:
    """What the op that appends to a cache makes of the sizes that its input leaves open."""
    graph, _ = validate_graph(graph, registry)
    for past, node, present, _ in cache_updates(graph, registry):
        found = node.outputs[present.output] if node.outputs and present.output < len(node.outputs) else None
        for own, size in zip(past.desc().shape or (), (found and found.shape) or (), strict=False):
            if isinstance(own, Sym) and isinstance(size, int):
                yield own, size


def _position_limits(graph: Graph, registry: Registry) -> Iterator[int]:
    for node in graph.operators:
        metadef = registry.find(node.op, node.opset) if node.op.endswith(("Attention", "Embedding")) else None
        for port, ref in zip(metadef.primitive.inputs if metadef else (), node.inputs, strict=False):
            if ref and port.name == "cos_cache" and graph[ref.node].op == CONSTANT:
                yield from graph[ref.node].weight.desc.sizes[-2:-1]
    for node in (each for each in graph.input_nodes if "position" in each.attrs["name"].lower()):
        tables = (
            graph[user.predecessors[0]]
            for user, port in uses_of(graph, registry, node)
            if port == 1 and user.op == "Gather"
        )
        yield from (table.weight.desc.sizes[0] for table in tables if table.op == CONSTANT)


def settled_inputs(graph: Graph, registry: Registry, shapes: Shapes, phase: Phase) -> dict[str, Array]:
    """The inputs that are not free to be random: an unpadded mask, positions and lengths."""
    found = {}
    for node in (x for x in graph.input_nodes if x.attrs["name"] in shapes and "default" not in x.attrs):
        uses = [(registry.find(x.op, x.opset), port) for x, port in uses_of(graph, registry, node)]
        ports = {port.name for op, index in uses if op and (port := op.primitive.input_port(index))}
        if (value := _settled(node, shapes[node.attrs["name"]], phase, ports)) is not None:
            found[node.attrs["name"]] = value.astype(node.attrs["desc"].dtype.numpy, order="C")
    return found


def _settled(node: Node, shape: tuple[int, ...], phase: Phase, ports: set[str]) -> Array | None:
    """`ports` are the names under which ops read it."""
    name, dtype = node.attrs["name"].lower(), node.attrs["desc"].dtype
    own = np.arange(phase.cached, phase.total)
    if "mask" not in name and ports & {"seqlens_k", "total_sequence_length"}:
        return np.full(shape, phase.total - ("seqlens_k" in ports))
    if "position" in name and shape[-1:] == own.shape and dtype.is_integer:
        return np.broadcast_to(own, shape)
    if "mask" in name and "encoder" not in name and shape:
        is_square = shape[-2:] == (phase.tokens, phase.total) and len(shape) > 2
        visible = np.broadcast_to(np.arange(phase.total) <= own[:, None] if is_square else True, shape)
        return np.where(visible, 0, -np.inf) if dtype.is_float and len(shape) > 2 else visible
    return np.full(shape, phase.cached > 0) if "use_cache" in name else None
