"""The white, grey and black lists of mixed precision, and the user's changes to them."""

import re
from collections.abc import Mapping
from functools import cache

from compiler_core.ir import Node
from compiler_core.metadef import Family, Registry, Trait
from compiler_core.options import Options
from compiler_core.target import Inputs

from .overrides import BLACK, GREY, WHITE

# White: the cube's work, which is what lowering is for.
WHITE_FAMILIES = {Family.CONVOLUTION, Family.MATRIX, Family.ATTENTION}

# Grey: a result is no larger than the inputs, or not by much. Kernels accumulate in float32.
GREY_FAMILIES = {Family.ACTIVATION, Family.NORMALIZATION, Family.POOLING, Family.SHAPE, Family.INDEXING}
GREY_FAMILIES |= {Family.COMMUNICATION}
GREY_OPS = {
    *("Abs", "Add", "Cast", "Clip", "Div", "Erf", "Max", "Mean", "Min", "Mul", "MulAdd", "Neg"),
    *("Sign", "Sqrt", "Sub", "Sum", "Tanh", "Where", "Resize", "Upsample", "Softmax"),
    *("Rotary", "RotaryEmbedding", "com.microsoft.RotaryEmbedding"),
    *("ArgMax", "ArgMin", "ReduceMax", "ReduceMean", "ReduceMin", "TopK", "QuantizeLinear"),
}

# Black: everything else. Exp, Pow and sums outgrow float16, Floor and comparisons turn a small error
# into a large one, and of a plug-in's op we know nothing.

# The other names that an op answers to in the user's files: those of what it was fused from, and GE's.
OTHER_NAMES = {
    "FusedConv": ("Conv",),
    "FusedMatMul": ("MatMul", "Gemm"),
    "Int8Conv": ("Conv",),
    "Int8MatMul": ("MatMul", "Gemm"),
    "FusedAttention": ("Attention",),
    "MulAdd": ("Mul", "Add"),
    "AddLayerNormalization": ("LayerNormalization",),
    "Conv": ("Conv2D", "Conv3D", "DepthwiseConv2D"),
    "ConvTranspose": ("Conv2DTranspose", "Conv3DTranspose", "Deconvolution", "Conv2DBackpropInput"),
    "MatMul": ("BatchMatMul",),
    "Gemm": ("MatMul", "FullyConnection"),
    "BatchNormalization": ("BatchNorm", "BatchNorm3D", "BNInference", "BNInfer"),
    "InstanceNormalization": ("InstanceNorm", "INInfer", "INTrainingReduce", "INTrainingUpdate"),
    "LayerNormalization": ("LayerNorm",),
    "GroupNormalization": ("GroupNorm",),
    "RMSNormalization": ("RmsNorm",),
    "LpNormalization": ("LpNorm", "L2Normalize"),
    "MeanVarianceNormalization": ("MVN",),
    "AveragePool": ("AvgPool", "AvgPool3D", "Pooling"),
    "GlobalAveragePool": ("ReduceMean", "Pooling"),
    "MaxPool": ("MaxPool3D", "MaxPoolWithArgmax", "Pooling"),
    "GlobalMaxPool": ("ReduceMax", "Pooling"),
    "Resize": ("ResizeNearestNeighbor", "ResizeBilinear", "Upsample"),
    "Div": ("RealDiv",),
    "Mul": ("Muls",),
    "Add": ("Adds", "BiasAdd"),
    "Sum": ("AddN", "AccumulateNV2"),
    "Pow": ("Power", "Square"),
    "Max": ("Maximum", "MaxN"),
    "Min": ("Minimum",),
    "Clip": ("ClipByValue", "Relu6"),
    "Gelu": ("FastGelu",),
    "Silu": ("Swish",),
    "Where": ("Select",),
    "Slice": ("StridedSlice",),
    "Split": ("SplitV",),
    "Expand": ("BroadcastTo",),
    "Unsqueeze": ("ExpandDims",),
    "ReduceL1": ("LpNorm",),
    "ReduceL2": ("LpNorm",),
    "ReduceSumSquare": ("SquareSum",),
    "GreaterOrEqual": ("GreaterEqual",),
    "LessOrEqual": ("LessEqual",),
    "ScatterND": ("ScatterNdUpdate",),
    "GridSample": ("GridSampler2D", "GridSampler3D"),
    "LSTM": ("DynamicRNN", "CommonLSTM"),
    "GRU": ("DynamicGRU", "CommonGRU"),
}


def op_key(name: str) -> str:
    """Without case, and without what GE adds for an op's versions: ReduceMeanD, SoftmaxV2, GatherV2D."""
    # Letter case may be lost, so the d goes from every name, as from Pad and PadD.
    return re.sub(r"(?<!con)v[0-9]d?$", "", name.lower()).rstrip("d")


@cache
def names_of(op: str) -> tuple[str, ...]:
    return (op_key(op), *(name for other in OTHER_NAMES.get(op, ()) for name in names_of(other)))


def op_names(node: Node, options: Options) -> tuple[str, ...]:
    """Its own, and then those of the source's ops that it stands for, as a Softmax inside an attention."""
    inside = (options.source_ops[name] for name in node.origins if name in options.source_ops)
    return tuple(dict.fromkeys(name for op in (node.op, *inside) for name in names_of(op)))


def is_kept(node: Node, options: Options) -> bool:
    """Whether the user has named it, a node that it stands for, or the op of either."""
    keep = options.keep_dtype
    is_named = not {node.name, *node.origins}.isdisjoint(keep.nodes)
    return is_named or any(op_key(op) in op_names(node, options) for op in keep.ops)


def usual_list(node: Node, registry: Registry) -> str:
    op = registry.of(node).op
    if node.op in GREY_OPS or op.family in GREY_FAMILIES or op.traits & (Trait.VIEW | Trait.MOVES_DATA):
        return GREY
    return WHITE if op.family in WHITE_FAMILIES else BLACK


def chosen_list(node: Node, registry: Registry, options: Options) -> str | None:
    """The list that the user has moved the node's op to, if any."""

    def lists_in(changed: Mapping[str, str]) -> list[str]:
        return [
            each for name in op_names(node, options) for op, each in changed.items() if op_key(op) == name
        ]

    if not ((changes := options.modify_mixlist).added or changes.removed):
        return None
    if added := lists_in(changes.added):
        return added[0]
    return GREY if usual_list(node, registry) in lists_in(changes.removed) else None


def data_ports(node: Node, inputs: Inputs, registry: Registry) -> list[int]:
    """The float inputs that are lowered together, as against masks, scales and exponents of another type."""
    metadef = registry.of(node)
    primitive = metadef.primitive
    ports = [primitive.output_port(0), None if node.op == "OneHot" else primitive.input_port(0)]
    types = {port.type for port in ports if port} | {"TZ"}  # the last is an int8 layer's residual
    if metadef.op.family is Family.ATTENTION:
        types |= {"T2", "T_CACHE"}  # V and the cache have types of their own
    return [
        index
        for index, desc in enumerate(inputs)
        if desc and desc.dtype.is_float and (port := primitive.input_port(index)) and port.type in types
    ]
