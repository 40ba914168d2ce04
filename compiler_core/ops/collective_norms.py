"""Collectives that apply RMSNorm to each row as it arrives.

Inputs: each device's tensor, then each device's scale. Outputs: the normalised tensors, then the tensors
before the norm, which a transformer needs as its residual. With `element`, the first are in that MX format,
and their scales are a third group.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir import Array, TensorDesc
from ..metadef import Attribute, Port, Site, one_of
from .collectives import DEVICES, _Collective, gathered, groups, scattered, total
from .microscaling import ELEMENT_TYPES, WIDE, quantize, quantized
from .normalization import rms_norm
from .operands import require_shape


class _WithNorm(_Collective):
    types = {"T": WIDE}
    outputs = (Port("Y", "U", variadic=True, mixed=True),)
    attributes = {
        **DEVICES,
        "axis": Attribute(int, 0),  # of the collective; the norm is over the last
        "epsilon": Attribute(float, 1e-5),
        "element": Attribute(str, range=one_of(*ELEMENT_TYPES)),
    }
    input_groups = 2

    def received(self, site: Site, sent: Sequence[TensorDesc]) -> list[TensorDesc]:
        """What the collective alone gives each device."""
        raise NotImplementedError

    def exchange(self, site: Site, sent: Sequence[Array]) -> Sequence[Array]:
        raise NotImplementedError

    def results(
        self, site: Site, sent: Sequence[TensorDesc], gammas: Sequence[TensorDesc]
    ) -> list[TensorDesc]:
        residuals = self.received(site, sent)
        for index, (residual, gamma) in enumerate(zip(residuals, gammas, strict=True)):
            require_shape(gamma, f"gamma {index}", residual.dims[-1:])
        if not site["element"]:
            return [*residuals, *residuals]
        elements, scales = zip(
            *(quantized(x, ELEMENT_TYPES[site["element"]]) for x in residuals), strict=True
        )
        return [*elements, *residuals, *scales]

    def evaluate(self, site: Site, *inputs: Array) -> tuple[Array, ...]:
        """It rounds wherever the separate ops would store a tensor, so fusing them changes no bit."""
        stored = next(filter(None, site.inputs)).dtype.numpy

        def rounded(x: Any) -> Array:
            return np.asarray(x).astype(stored, order="C").astype(np.float32)

        sent, gammas = groups(site, inputs)
        residuals = list(map(rounded, self.exchange(site, sent)))
        normed = [
            rounded(rms_norm(x, gamma, (x.ndim - 1,), site["epsilon"]))
            for x, gamma in zip(residuals, gammas, strict=True)
        ]
        if not site["element"]:
            return (*normed, *residuals)
        elements, scales = zip(*(quantize(x, ELEMENT_TYPES[site["element"]]) for x in normed), strict=True)
        return (*elements, *residuals, *scales)


class AllGatherRMSNorm(_WithNorm):
    """An AllGather, and an RMSNorm of the result on each device."""

    def received(self, site: Site, sent: Sequence[TensorDesc]) -> list[TensorDesc]:
        return [gathered(site, sent)] * len(sent)

    def exchange(self, site: Site, sent: Sequence[Array]) -> Sequence[Array]:
        return [np.concatenate(sent, site["axis"])] * len(sent)


class ReduceScatterRMSNorm(_WithNorm):
    """A ReduceScatter, and an RMSNorm of each device's shard."""

    def received(self, site: Site, sent: Sequence[TensorDesc]) -> list[TensorDesc]:
        return scattered(site, sent)

    def exchange(self, site: Site, sent: Sequence[Array]) -> Sequence[Array]:
        return np.array_split(total(sent), len(sent), site["axis"])
