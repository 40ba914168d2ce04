"""Any op by its name: a plug-in's, or one of ONNX's that has no function here."""

from collections.abc import Mapping, Sequence
from typing import Any

from compiler_core.builder.errors import BuildError
from compiler_core.builder.graph import current
from compiler_core.builder.staging import common_device, stage_node, tensor
from compiler_core.builder.types import TensorType, as_device, as_list
from compiler_core.builder.value import Value
from compiler_core.metadef import Op


def custom(
    name: str | type[Op],
    device: int | None,
    values: Sequence[Value | None],
    out_types: Sequence[TensorType],
    parameters: Mapping[str, Any] | None = None,
) -> list[Value]:
    """The results of the op `name`, with `parameters` as its attributes. They must be of `out_types`.

    An `Op` class in place of the name joins the graph, and is checked here as a built-in op is. A name
    that is not known yet is checked once it is compiled with its plug-in. `device` None follows the operands.
    """
    op, operands, types = op_name(name), as_list(values, "the operands"), as_list(out_types, "out_types", 1)
    if not all(isinstance(each, TensorType) for each in types):
        raise BuildError(f"out_types holds a TensorType for each result, not {types!r}")
    if not isinstance(parameters, Mapping | None):
        raise BuildError(f"parameters is a dict of attributes, not {parameters!r}")
    operands = [None if each is None else tensor(each, op) for each in operands]
    found = common_device(
        op, operands, current(*operands)._shared.region.device if device is None else device
    )
    if device is not None and as_device(device) != found:
        raise BuildError(f"{op} is to run on device {device}, but its operands are on device {found}")
    declared = [each.desc for each in types]
    return stage_node(op, operands, parameters, len(types), device=found, declared=declared)


def op_name(op: str | type[Op]) -> str:
    """An op that is given as a class is registered with the current graph."""
    if isinstance(op, str) and op:
        return op
    if not (isinstance(op, type) and issubclass(op, Op)):
        raise BuildError(f"an op is given by its name or its Op class, not {op!r}")
    shared = current()._shared
    if op not in shared.ops:
        shared.ops.append(op)
        shared.registry = shared.registry.extended([op])
    return op.name or op.__name__
