"""Whether a node can be written at another opset than its own, and still mean the same."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..ir import Graph, Node, TensorDesc
from ..metadef import MetaDef, Registry, checks
from ..metadef.onnx_defs import CURRENT_OPSET, find_definition

Inputs = Sequence[TensorDesc | None]

MODERN_OPSET = 21  # from here on, nearly every new version of an op only adds dtypes and attributes


def _rounds_up(node: Node, inputs: Inputs) -> bool:
    return bool(node.attrs.get("ceil_mode"))


def _averages(node: Node, inputs: Inputs) -> bool:
    return node.attrs.get("reduction") == "mean"


def _makes_float8(node: Node, inputs: Inputs) -> bool:
    return any(desc and desc.dtype.is_float and desc.dtype.bits == 8 for desc in node.outputs or ())


def _first(test: Callable[[TensorDesc], bool]) -> Callable[[Node, Inputs], bool]:
    return lambda node, inputs: inputs[0] is None or test(inputs[0])


# The exceptions: the version that changed an op's meaning, and the nodes that this concerns.
_CHANGES: dict[str, tuple[int, Callable[[Node, Inputs], bool]]] = {
    "AveragePool": (22, _rounds_up),  # a window that starts in the padding is dropped
    "LpPool": (22, _rounds_up),
    "MaxPool": (22, _rounds_up),
    "Attention": (24, lambda node, inputs: any(node.inputs[3:4])),  # a short mask is padded
    "Cast": (24, _makes_float8),  # infinity saturates
    "CastLike": (24, _makes_float8),
    "Mod": (
        28,
        lambda node, inputs: not node.attrs.get("fmod") and _first(lambda x: x.dtype.is_float)(node, inputs),
    ),
    "Gemm": (29, _first(lambda a: len(a.shape or "..") != 2)),  # A may have any rank
    "ScatterElements": (29, _averages),
    "ScatterND": (29, _averages),
    "HammingWindow": (29, lambda node, inputs: True),
    "MeanVarianceNormalization": (29, lambda node, inputs: True),
}


def version_of(node: Node, opset: int | None = None) -> int | None:
    """The version of a standard op that holds at `opset`, or else at the node's own."""
    definition = None if "." in node.op else find_definition(node.op, opset or node.opset or CURRENT_OPSET)
    return definition.since_version if definition else None


def needs_converting(node: Node, opset: int) -> bool:
    """Whether it is so old that ONNX's version converter must bring it to `MODERN_OPSET` first."""
    is_old = node.opset is not None and node.opset < MODERN_OPSET <= opset
    return is_old and version_of(node) != version_of(node, MODERN_OPSET) and node.op not in ("If", "Loop")


def at_opset(node: Node, inputs: Inputs, opset: int, registry: Registry) -> Node | None:
    """The same standard node as `opset` writes it, or None if that opset cannot express it."""
    own, other = version_of(node), version_of(node, opset)
    if own == other:
        return node
    if own is None or other is None:
        return None
    if node.op in _CHANGES:
        version, concerns = _CHANGES[node.op]
        if min(own, other) < version <= max(own, other) and concerns(node, inputs):
            return None
    here, there = registry.on_host(node), registry.on_host(replace(node, opset=opset))
    if here is None or there is None or there.schema.deprecated:
        return None
    attrs = {
        name: x for name, x in node.attrs.items() if name in there.defaults or x != here.defaults.get(name)
    }
    changed = {name: x for name, x in here.defaults.items() if x not in (None, there.defaults.get(name, x))}
    moved = replace(node, attrs=changed | attrs, opset=opset)
    return moved if _is_valid(moved, inputs, there) else None


def _is_valid(node: Node, inputs: Inputs, metadef: MetaDef) -> bool:
    for index, desc in enumerate(node.outputs or ()):
        port = metadef.primitive.output_port(index)
        if desc and port and (desc.container, desc.dtype) not in metadef.schema.types[port.type]:
            return False
    problems = (
        *checks.check_counts(node, metadef),
        *checks.check_inputs(node, metadef, inputs),
        *checks.check_attributes(node, metadef),
    )
    return not problems


def oldest_opset(graph: Graph) -> int:
    """No node is taken back to an opset before its own, nor a native one to before `MODERN_OPSET`."""
    opsets = [
        node.opset or MODERN_OPSET
        for node in graph.walk()
        if node.is_operator and "." not in node.op and node.op != "Call"
    ]
    return max(opsets, default=MODERN_OPSET)
