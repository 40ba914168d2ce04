"""The ops that graphs are built from. See docs/reference/python.md."""

# isort: skip_file
from compiler_core.builder.ops.buffers import (
    buffer_create, buffer_load, buffer_store, buffer_store_slice, inplace_custom,
)  # fmt: skip
from compiler_core.builder.ops.collective_norms import (
    allgather_rms_norm, dequantize_mx, quantize_mx, reduce_scatter_rms_norm,
)  # fmt: skip
from compiler_core.builder.ops.collectives import (
    allgather, allreduce, bundled_allreduce, distributed_broadcast, distributed_scatter, ep_combine,
    ep_dispatch, reducescatter, shard_and_stack, transfer_to,
)  # fmt: skip
from compiler_core.builder.ops.constants import constant, constant_external, constant_random
from compiler_core.builder.ops.control import cond, parallel, while_loop
from compiler_core.builder.ops.custom import custom
from compiler_core.builder.ops.elementwise import (
    abs, add, atanh, cast, ceil, clip, cos, div, equal, erf, exp, floor, floor_div, gelu, greater,
    greater_equal, hard_swish, is_inf, is_nan, leaky_relu, less, less_equal, log, log1p, logical_and,
    logical_not, logical_or, logical_xor, logsoftmax, matmul, mod, mul, negate, not_equal, pow, relu, round,
    rsqrt, sigmoid, sign, silu, sin, softmax, softplus, sqrt, sub, tanh, trunc, where,
)  # fmt: skip
from compiler_core.builder.ops.gathering import (
    gather, gather_elements, gather_nd, masked_scatter, nonzero, scatter, scatter_add, scatter_max,
    scatter_min, scatter_mul, scatter_nd, scatter_nd_add, scatter_nd_max, scatter_nd_min, scatter_nd_mul,
)  # fmt: skip
from compiler_core.builder.ops.generators import band_part, outer, range, shape_to_tensor
from compiler_core.builder.ops.images import (
    avg_pool2d, conv2d, conv2d_transpose, conv3d, global_avg_pool2d, max_pool2d, resize, roi_align,
)  # fmt: skip
from compiler_core.builder.ops.norms import batch_norm, group_norm, layer_norm, rms_norm
from compiler_core.builder.ops.quantized import (
    QuantizationConfig, QuantizationEncoding, dequantize, qmatmul, repack_gguf_quantized_weights,
)  # fmt: skip
from compiler_core.builder.ops.reductions import (
    argmax, argmin, argsort, bottom_k, cumsum, max, mean, min, prod, sum, top_k,
)  # fmt: skip
from compiler_core.builder.ops.shapes import (
    broadcast_to, chunk, concat, flatten, pad, permute, repeat_interleave, reshape, split, squeeze, stack,
    tile, transpose, unsqueeze,
)  # fmt: skip
from compiler_core.builder.ops.slicing import slice_tensor
from compiler_core.builder.ops.streams import side_stream
from compiler_core.builder.ops.subgraphs import call

slice = slice_tensor

__all__ = [
    "QuantizationConfig", "QuantizationEncoding", "abs", "add", "allgather", "allgather_rms_norm",
    "allreduce", "argmax", "argmin", "argsort", "atanh", "avg_pool2d", "band_part", "batch_norm", "bottom_k",
    "broadcast_to", "buffer_create", "buffer_load", "buffer_store", "buffer_store_slice", "bundled_allreduce",
    "call", "cast", "ceil", "chunk", "clip", "concat", "cond", "constant", "constant_external",
    "constant_random", "conv2d", "conv2d_transpose", "conv3d", "cos", "cumsum", "custom", "dequantize",
    "dequantize_mx", "distributed_broadcast", "distributed_scatter", "div", "ep_combine", "ep_dispatch",
    "equal", "erf", "exp", "flatten", "floor", "floor_div", "gather", "gather_elements", "gather_nd", "gelu",
    "global_avg_pool2d", "greater", "greater_equal", "group_norm", "hard_swish", "inplace_custom", "is_inf",
    "is_nan", "layer_norm", "leaky_relu", "less", "less_equal", "log", "log1p", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logsoftmax", "masked_scatter", "matmul", "max", "max_pool2d", "mean", "min",
    "mod", "mul", "negate", "nonzero", "not_equal", "outer", "pad", "parallel", "permute", "pow", "prod",
    "qmatmul", "quantize_mx", "range", "reduce_scatter_rms_norm", "reducescatter", "relu",
    "repack_gguf_quantized_weights", "repeat_interleave", "reshape", "resize", "rms_norm", "roi_align",
    "round", "rsqrt", "scatter", "scatter_add", "scatter_max", "scatter_min", "scatter_mul", "scatter_nd",
    "scatter_nd_add", "scatter_nd_max", "scatter_nd_min", "scatter_nd_mul", "shape_to_tensor",
    "shard_and_stack", "side_stream", "sigmoid", "sign", "silu", "sin", "slice", "slice_tensor", "softmax",
    "softplus", "split", "sqrt", "squeeze", "stack", "sub", "sum", "tanh", "tile", "top_k", "transfer_to",
    "transpose", "trunc", "unsqueeze", "where", "while_loop",
]  # fmt: skip
