"""torch's ops as the page needs to know them: by name and family. Only torch runs them."""

import re
from functools import cache

from compiler_core.metadef import Family, Registry

from ..opaque_ops import opaque_registry

# The first pattern that fits the start of a name wins. Leading underscores do not count.
_FAMILIES = {
    Family.ATTENTION: r".*attention",
    Family.CONVOLUTION: r"conv(\dd|olution|_)",
    Family.MATRIX: r"(add|badd|scaled_|int_)?b?mm|(add)?mv|matmul|.*linear($|_)|einsum|dot|lstm|gru|rnn",
    Family.NORMALIZATION: r".*(_norm|softmax)|normalize",
    Family.POOLING: r".*pool",
    Family.REDUCTION: r"(sum|mean|var|std|prod|a?max|a?min|any|all|norm)($|_)|arg[ms]|cum|topk|sort|.*_loss",
    Family.CONTROL: r"cond$|while_loop|scan|.*subgraph|argument$|.*checkpoint",
    Family.COMMUNICATION: r"all_(reduce|gather|to_all)|reduce_scatter|wait_tensor",
    Family.CONVERSION: r"(to|float|half|double|bfloat16|long)$|to_copy|convert_element|type_as|.*quantize",
    Family.ACTIVATION: r".*(relu|gelu|sigmoid|tanh|swish)|[sc]?elu|silu|mish|softplus|clamp|threshold",
    Family.INDEXING: r".*(index|gather|scatter|slice|select)|[gs]etitem|embedding|where|masked|narrow",
    Family.SHAPE: r"(unsafe_)?view|reshape|flatten|(un)?squeeze|expand|t$|transpose|permute|cat$|stack|split"
    r"|chunk|unbind|repeat|.*pad|contiguous|clone|copy|alias|detach|as_strided|interpolate|upsample|full|zeros"
    r"|ones|empty|arange|iota",
    Family.ARITHMETIC: r"[ir]?(add|sub|mul|(true|floor)?_?div|pow|mod)|r?sqrt|exp|log|abs|neg|erf|reciprocal"
    r"|m..imum|sin|cos|floor|ceil|round|sign|(eq|ne|[lg][te])$|is(nan|inf)|bitwise|fma",
}


def _family(op: str) -> Family | None:
    """Each of its ops has a namespace, as in aten.mm, and none of ours has."""
    _, dot, name = op.rpartition(".")
    fitting = (family for family, pattern in _FAMILIES.items() if re.match(pattern, name.lstrip("_")))
    return next(fitting, Family.OTHER) if dot else None


@cache
def torch_registry() -> Registry:
    return opaque_registry(_family)
