"""ONNX Runtime's norms. "Simplified" is its word for an RMS norm, and "skip" for a residual that is added."""

from typing import Any

from ..ir import Array, TensorDesc
from ..metadef import Family, Site
from .contrib import MICROSOFT, _Contrib, padded
from .normalization import rms_norm, standardized
from .operands import MATRIX_FORMATS, axis_of, require_broadcasts_to, require_rank_from, require_shape


class SimplifiedLayerNormalization(_Contrib):
    """Divides by the root of the mean square over the axes from `axis` on, then scales."""

    family = Family.NORMALIZATION
    formats = {"X": MATRIX_FORMATS}
    most_inputs, left_outputs = 2, (1,)
    honoured = ("axis", "epsilon", "stash_type")

    def infer(self, site: Site, x: TensorDesc, scale: TensorDesc) -> TensorDesc:
        axis_of(site["axis"], x.rank)
        require_broadcasts_to(scale, "scale", x.dims)
        return TensorDesc(scale.dtype, x.shape, x.format)

    def evaluate(self, site: Site, x: Array, scale: Array) -> Any:
        return rms_norm(x, scale, tuple(range(axis_of(site["axis"], x.ndim), x.ndim)), site["epsilon"])


class _SkipNorm(_Contrib):
    family = Family.NORMALIZATION
    left_outputs = (1, 2)
    honoured = ("epsilon",)

    def infer(self, site: Site, x: TensorDesc, skip: TensorDesc, *rows: Any) -> list[TensorDesc | None]:
        require_rank_from(x, "input", 1)
        require_broadcasts_to(skip, "skip", x.dims)
        for row in rows:
            require_shape(row, "gamma, beta and bias", x.dims[-1:])
        y = x.with_shape(x.shape)
        return [y, None, None, y]


class SkipSimplifiedLayerNormalization(_SkipNorm):
    """The RMS norm of input + skip + bias. That sum is a result too: the next layer's residual."""

    name = f"{MICROSOFT}SkipSimplifiedLayerNormalization"
    most_inputs = 4

    def evaluate(self, site: Site, x: Array, skip: Array, gamma: Array, bias: Array | None = None) -> Any:
        total = x + skip if bias is None else x + skip + bias
        return rms_norm(total, gamma, (total.ndim - 1,), site["epsilon"]), None, None, total


class SkipLayerNormalization(_SkipNorm):
    """The layer norm of input + skip + bias. That sum is a result too."""

    name = f"{MICROSOFT}SkipLayerNormalization"
    most_inputs = 5

    def evaluate(self, site: Site, x: Array, skip: Array, gamma: Array, *others: Array | None) -> Any:
        beta, bias = padded(others, 2)
        total = x + skip if bias is None else x + skip + bias
        y = standardized(total, total.ndim - 1, site["epsilon"])[0] * gamma
        return y if beta is None else y + beta, None, None, total
