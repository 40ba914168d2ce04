"""Normalisations. Their statistics are in float32, however narrow the tensor is."""

from compiler_core.builder.errors import BuildError
from compiler_core.builder.promotion import ValueLike, promote
from compiler_core.builder.staging import stage, tensor
from compiler_core.builder.types import as_float
from compiler_core.builder.value import Value
from compiler_core.ir.dims import shapes_conflict


def _with_vectors(op: str, axis: int, x: Value, *vectors: ValueLike) -> list[Value]:
    """The operands, promoted. Each vector must have an element for each place along the axis."""
    least = 1 if axis < 0 else 2
    if tensor(x, op).rank < least:
        raise BuildError(f"{op} takes an input of rank {least} or more, not {x.desc}")
    operands = promote(op, x, *vectors)
    for each in operands[1:]:
        if shapes_conflict(each.shape, (x.shape[axis],)):
            raise BuildError(f"{op} of {x.desc} takes vectors of {x.shape[axis]} elements, not {each.desc}")
    return operands


def layer_norm(input: Value, gamma: ValueLike, beta: ValueLike = None, epsilon: float = 1e-5) -> Value:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, over the last axis."""
    operands = _with_vectors("layer_norm", -1, input, gamma, *([] if beta is None else [beta]))
    return stage("LayerNormalization", *operands, axis=-1, epsilon=as_float(epsilon, "epsilon"))


def rms_norm(input: Value, weight: ValueLike, epsilon: float = 1e-6, weight_offset: float = 0.0) -> Value:
    """x / sqrt(mean(x²) + epsilon) * (weight + weight_offset), over the last axis."""
    x, scale = _with_vectors("rms_norm", -1, input, weight)
    scale = scale + weight_offset if as_float(weight_offset, "weight_offset") else scale
    return stage("RMSNormalization", x, scale, axis=-1, epsilon=as_float(epsilon, "epsilon"))


def group_norm(
    input: Value, gamma: ValueLike, beta: ValueLike, num_groups: int, epsilon: float = 1e-5
) -> Value:
    """`layer_norm` over each group of channels, with all their pixels. The channels are axis 1."""
    operands = _with_vectors("group_norm", 1, input, gamma, beta)
    return stage("GroupNormalization", *operands, num_groups=num_groups, epsilon=as_float(epsilon, "epsilon"))


def batch_norm(
    input: Value,
    gamma: ValueLike,
    beta: ValueLike,
    mean: ValueLike,
    variance: ValueLike,
    epsilon: float = 1e-5,
) -> Value:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, with given statistics for each of axis 1."""
    operands = _with_vectors("batch_norm", 1, input, gamma, beta, mean, variance)
    return stage("BatchNormalization", *operands, epsilon=as_float(epsilon, "epsilon"))
