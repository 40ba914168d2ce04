"""Adds one node to the graph that is being built, after the validation that every model goes through."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..ir import CONSTANT, Array, DType, TensorDesc, Weight
from ..metadef import Code
from ..metadef.validation import validate_node
from .errors import BuildError
from .graph import current
from .value import Value

Operand = Value | Array | None  # an array is a constant of exactly its dtype; None is an input left out


def stage(op: str, /, *inputs: Operand, **attrs: Any) -> Value:
    """The one result of an op."""
    return stage_node(op, inputs, attrs)[0]


def stage_node(
    op: str,
    inputs: Sequence[Operand],
    attrs: Mapping[str, Any] | None = None,
    outputs: int = 1,
    *,
    captures: Sequence[Value] = (),
    after: Sequence[int] = (),
    device: int | None = None,
    result_devices: Sequence[int] | None = None,
    declared: Sequence[TensorDesc] = (),
    opset: int | None = None,
) -> list[Value]:
    """The results of a new node, which is the last in its graph. What validation finds is raised.

    It runs where its operands are. Only if `device` is given may they be on several. An op that is not known
    yet, as a plug-in's is not, gives what is `declared`; compiling checks that.
    """
    graph = current(*inputs, *captures)
    if device is None:
        device = common_device(op, inputs, graph._shared.region.device)
    values = [
        stage_weight(Weight.of(x), device, like=inputs) if isinstance(x, np.ndarray) else x for x in inputs
    ]
    while values and values[-1] is None and not captures:
        values.pop()
    values += captures
    node = graph._draft(
        op,
        None,
        [None if each is None else graph._ref(tensor(each, op)) for each in values],
        outputs,
        attrs={name: _attribute(value) for name, value in (attrs or {}).items() if value is not None},
        captures=len(captures),
        after=tuple(after),
        device=device,
        declared=tuple(declared),
        opset=opset,
    )
    node, found = validate_node(node, [None if x is None else x.desc for x in values], graph._shared.registry)
    # A file's stale shapes are only warned of, but these have just been declared.
    if failure := next((each for each in found if each.is_error or each.code is Code.EDGE_MISMATCH), None):
        raise BuildError(failure)
    graph._nodes[node.id] = node
    return [graph._value(node, i, result_devices[i] if result_devices else None) for i in range(outputs)]


def stage_weight(
    weight: Weight, device: int | None = None, name: str | None = None, like: Sequence[object] = ()
) -> Value:
    """A constant in the current graph or, outside any `with`, in that of the values in `like`."""
    if not isinstance(name, str | None):
        raise BuildError(f"a constant's name is a string, not {name!r}")
    graph = current(*like)
    device = graph._shared.region.device if device is None else device
    return graph._value(graph._add(CONSTANT, name, (), {"value": weight}, [weight.desc], device))


def tensor(operand: object, op: str) -> Value:
    """An operand that must have a dtype of its own."""
    if not isinstance(operand, Value):
        hint = "; make it one with ops.constant" if isinstance(operand, int | float | np.ndarray) else ""
        raise BuildError(f"{op} needs a value of the graph, but is given {type(operand).__name__}{hint}")
    return operand


def common_device(op: str, operands: Sequence[object], otherwise: int = 0) -> int:
    devices = sorted({each.device for each in operands if isinstance(each, Value)})
    if len(devices) > 1:
        where = " and ".join(map(str, devices))
        raise BuildError(f"the operands of {op} are on devices {where}; move one with ops.transfer_to")
    return devices[0] if devices else otherwise


def int64s(numbers: Any) -> Array:
    return np.array(numbers, np.int64)


def _attribute(value: Any) -> Any:
    """As the IR holds it."""
    if isinstance(value, list | tuple):
        return tuple(map(_attribute, value))
    if isinstance(value, np.ndarray):
        return Weight.of(value.copy())
    if isinstance(value, np.generic):
        value = value.item()
    return value.code if isinstance(value, DType) else int(value) if isinstance(value, bool) else value
