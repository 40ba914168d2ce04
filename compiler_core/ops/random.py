"""Ops that draw random numbers. Each node has a stream of its own, which is the same at every step."""

from typing import Any

import numpy as np

from ..ir import Array, DType, TensorDesc
from ..metadef import Family, Op, Site, Trait, at_least
from .operands import dtype_of, is_before, require_scalar


class _Random(Op):
    """Takes its shape from an attribute or, if it has one, from its input."""

    traits = Trait.RANDOM
    ranges = {"shape": at_least(0), "scale": at_least(0)}

    def infer(self, site: Site, like: TensorDesc | None = None) -> TensorDesc:
        like = like or TensorDesc(DType.FLOAT32, site["shape"])
        return TensorDesc(dtype_of(site, "dtype", like.dtype), like.shape)


class RandomNormal(_Random):
    """Draws from a normal distribution."""

    def evaluate(self, site: Site, like: Array | None = None) -> Array:
        shape = site["shape"] if like is None else like.shape
        return np.asarray(site.runtime.random(site.node).normal(site["mean"], site["scale"], shape))


class RandomNormalLike(RandomNormal):
    """Draws from a normal distribution, in the shape of its input."""


class RandomUniform(_Random):
    """Draws evenly from low up to high."""

    def evaluate(self, site: Site, like: Array | None = None) -> Array:
        shape = site["shape"] if like is None else like.shape
        return np.asarray(site.runtime.random(site.node).uniform(site["low"], site["high"], shape))


class RandomUniformLike(RandomUniform):
    """Draws evenly from low up to high, in the shape of its input."""


class Bernoulli(_Random):
    """Draws 1 with the probability that each element gives, and otherwise 0."""

    def evaluate(self, site: Site, probability: Array) -> Any:
        return site.runtime.random(site.node).random(probability.shape) < probability


class Dropout(Op):
    """In training, zeroes random elements and scales up the rest. Otherwise it changes nothing."""

    family = Family.OTHER
    traits = Trait.RANDOM
    moved = {"ratio": "ratio"}

    def traits_of(self, site: Site) -> Trait:
        if len(site.node.inputs) < 3 or site.node.inputs[2] is None:
            return Trait.NONE
        known = [desc.constant for desc in site.inputs[1:] if desc and desc.constant is not None]
        is_no_op = any(not value.any() for value in known)  # no ratio, or no training
        return Trait.NONE if is_no_op else Trait.RANDOM

    def infer(
        self, site: Site, x: TensorDesc, ratio: TensorDesc | None = None, training: TensorDesc | None = None
    ) -> list[TensorDesc]:
        require_scalar(ratio, "ratio")
        require_scalar(training, "training_mode")
        return [x, TensorDesc(x.dtype if is_before(site, 10) else DType.BOOL, x.shape)]

    def evaluate(
        self, site: Site, x: Array, ratio: Array | None = None, training: Array | None = None
    ) -> tuple[Array, Array]:
        rate = 0.5 if ratio is None else float(ratio.item())
        if training is None or not training.item() or rate == 0:
            return x, np.broadcast_to(True, x.shape)
        # With a seed of its own it draws as `onnx.reference` does, so that the two can be compared.
        seed = site["seed"]
        generator = site.runtime.random(site.node) if seed is None else np.random.RandomState(seed % 2**32)
        kept = generator.uniform(0, 1, x.shape) >= rate
        return x * kept / (1 - rate), kept
