"""The rows of a sliding KV cache that hold no token. ONNX Runtime leaves in them what its memory held."""

from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Array, Graph, Node
from compiler_core.metadef import Registry, Value
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import cut_graph
from compiler_core.ops.contrib_attention import GroupQueryAttention, tokens_held
from compiler_core.support.errors import PasslensError

SEQLENS_K = 5


def sliding_attentions(graph: Graph) -> list[Node]:
    return [x for x in graph if x.op == GroupQueryAttention.name and x.attrs.get("sliding_window_cache")]


def zeroing_unspecified(
    graph: Graph, registry: Registry, inputs: Mapping[str, Value], results: Mapping[str, Value]
) -> Mapping[str, Value]:
    """The results of a run, with zeros in those rows as in ours, so that they can be compared."""
    zeroed: dict[str, Value] = {}
    for node in sliding_attentions(graph):
        caches = {name: results[name] for name in node.tensor_names[1:3] if name in results}
        if caches:
            with suppress(PasslensError):  # only the runtime can compute the lengths
                ends = _last_positions(graph, registry, node, inputs).reshape(-1, 1, 1, 1) + 1
                window = node.attrs["local_window_size"]
                zeroed |= {name: _only_held(cache, ends, window) for name, cache in caches.items()}
    return ChainMap(zeroed, results) if zeroed else results  # type: ignore[arg-type]  # it is only read


def _only_held(cache: Array, ends: Array, window: int) -> Array:
    room = cache.shape[2]
    return np.where(np.arange(room)[:, None] < tokens_held(ends, room, window), cache, np.zeros_like(cache))


def _last_positions(graph: Graph, registry: Registry, node: Node, inputs: Mapping[str, Value]) -> Array:
    ref = node.inputs[SEQLENS_K]
    assert ref is not None
    part = cut_graph(graph, [graph[ref.node].tensor_names[ref.output]])
    part, _ = validate_graph(part, registry)
    [last] = Interpreter(registry).run(part, [inputs.get(x.attrs["name"]) for x in part.input_nodes])
    return np.asarray(last)
