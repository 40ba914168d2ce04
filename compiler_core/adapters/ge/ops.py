"""GE's ops as the page needs to know them: by name and family. They are neither inferred nor run."""

import re
from functools import cache

from compiler_core.metadef import Family, Registry

from ..opaque_ops import opaque_registry

DOMAIN = "ge."
INSERTED_NOTE = "GE inserted it."

# GE has some 1,500 ops, whose names are regular. The first pattern that fits the start of a name wins.
_FAMILIES = {
    Family.BOUNDARY: r"(Ref|Aipp)?Data$|(File)?Const|NetOutput|Variable|PlaceHolder|End$",
    Family.CONVERSION: r"Trans(Data|Shape)|Cast|Bitcast|Aipp|.*(Quant|quant)(ize)?(V\d|S16|Linear)?$",
    Family.CONVOLUTION: r".*(Conv\dD|Conv$|ConvT|Deconv)",
    Family.ATTENTION: r".*Attention|.*Rotary",
    Family.MATRIX: r".*(MatMul|Matmul|GEMM|Gemm|FullyConnection|Einsum|LSTM|GRU|RNN)",
    Family.NORMALIZATION: r".*(Norm(?!al($|[A-Z]))|Softmax)|BN|LRN",
    Family.POOLING: r".*Pool",
    Family.REDUCTION: r"Reduce|Arg(Max|Min)|Cum|TopK|Mean$|Sum$|.*AllReduce",
    Family.CONTROL: r"(Stateless)?(If|Case|While|For)$|(Stateful)?PartitionedCall|subgraph|NoOp|Label"
    r"|Send|Recv|(Ref|Stream)?(Switch|Merge|Enter|Exit|NextIteration|Active)|LoopCond",
    Family.ACTIVATION: r".*(Relu|Gelu|Sigmoid|Swish)|Tanh|[SC]?[Ee]lu|Silu|Mish|Soft(plus|sign)|Clip"
    r"|Activation",
    Family.INDEXING: r"Gather|.*Scatter|.*Slice|Embedding|OneHot|Select|Where|Index|NonZero",
    Family.SHAPE: r"Reshape|Flatten|Squeeze|Unsqueeze|Expand|Transpose|Permute|.*Concat|.*Split|Pack"
    r"|Unpack|Tile|.*Pad|Shape|Size|Rank|Identity|Broadcast|Resize|Upsample|DepthTo|SpaceTo|BatchTo"
    r"|Fill|Range|Mem[Cc]py",
    Family.ARITHMETIC: r"(Bias|Fused|Real|Floor|Logical)?(Add|Sub|Mul(?!ti)|Div|Mod)|Pow|R?[Ss]qrt|Square"
    r"|Exp|Log|Abs|Neg|Erf|Reciprocal|Maximum|Minimum|Eltwise|Scale|Bias|Axpy|Sin|Cos|Floor|Ceil|Round|Sign"
    r"|(Not)?Equal|Greater|Less",
}


@cache
def family_named(type: str) -> Family:
    return next((family for family, pattern in _FAMILIES.items() if re.match(pattern, type)), Family.OTHER)


def is_view(type: str) -> bool:
    return type.startswith(("Reshape", "ReFormat", "Squeeze", "Unsqueeze", "ExpandDims", "Flatten"))


def converts(type: str) -> bool:
    """Whether GE inserts such ops where two neighbours want a tensor in different forms."""
    return type.startswith(("TransData", "TransShape", "Transpose", "Cast")) or is_view(type)


@cache
def ge_registry() -> Registry:
    return opaque_registry(
        lambda op: family_named(op.removeprefix(DOMAIN)) if op.startswith(DOMAIN) else None
    )
