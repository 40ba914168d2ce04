"""Attention, and the rotary embedding that goes with it."""

from math import sqrt
from typing import Any

import numpy as np

from ..ir import Array, Shape, TensorDesc
from ..metadef import Family, InferenceError, Op, Site, at_least, one_of
from .activations import softmax
from .operands import (
    FLAG,
    divided,
    is_before,
    require_broadcasts_to,
    require_rank,
    require_shape,
    same_size,
    with_size,
)
from .sizes import smaller


def _head_shape(site: Site, desc: TensorDesc, where: str, heads: str) -> Shape:
    """Batch × heads × sequence × head size. An input of rank 3 has its heads side by side."""
    require_rank(desc, where, 3, 4)
    if desc.rank == 4:
        return desc.dims
    if not site[heads]:
        raise InferenceError(f"{heads} must be given, as {where} has rank 3", where=heads, actual="nothing")
    batch, length, hidden = desc.dims
    return batch, site[heads], length, divided(hidden, site[heads], where, f"the hidden size of {where}")


def split_heads(x: Array, heads: int) -> Array:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def by_head(a: Array, b: Array) -> Any:
    """A product in which several heads of `a` share each head of `b`, which is not copied for them."""
    batch, heads, rows, inner = a.shape
    y = a.reshape(batch, b.shape[1], heads // b.shape[1] * rows, inner) @ b
    return y.reshape(batch, heads, rows, b.shape[3])


class Attention(Op):
    """softmax(scale × Q·Kᵀ + mask)·V for each head. Heads may share keys, and earlier keys may be cached."""

    family = Family.ATTENTION
    caches = {4: 1, 5: 2}
    ranges = {
        "is_causal": FLAG,
        "q_num_heads": at_least(1),
        "kv_num_heads": at_least(1),
        "qk_matmul_output_mode": one_of(0, 1, 2, 3),
        "left_window_size": at_least(-1),
        "right_window_size": at_least(-1),
    }

    def infer(
        self,
        site: Site,
        q: TensorDesc,
        k: TensorDesc,
        v: TensorDesc,
        mask: TensorDesc | None = None,
        past_key: TensorDesc | None = None,
        past_value: TensorDesc | None = None,
        lengths: TensorDesc | None = None,
    ) -> list[TensorDesc]:
        batch, heads, queries, size = _head_shape(site, q, "Q", "q_num_heads")
        keys, values = _head_shape(site, k, "K", "kv_num_heads"), _head_shape(site, v, "V", "kv_num_heads")
        same_size(batch, keys[0], "K", "the batch size")
        same_size(size, keys[3], "K", "the head size")
        divided(heads, keys[1], "K", "the number of query heads")
        require_shape(v.with_shape(values), "V", (*keys[:3], values[3]), "It takes one value for each key.")
        require_shape(lengths, "nonpad_kv_seqlen", (batch,))
        if (past_key is None) != (past_value is None) or (past_key and lengths):
            raise InferenceError(
                "a cache is past_key with past_value, or else nonpad_kv_seqlen", where="past_key"
            )
        total = keys[2]
        if past_key:
            require_rank(past_key, "past_key", 4)
            require_shape(past_key, "past_key", with_size(keys, 2, past_key.dims[2]))
            require_shape(past_value, "past_value", with_size(values, 2, past_key.dims[2]))
            total += past_key.dims[2]
        if mask and mask.rank:  # its last axis may fall short of the keys
            require_broadcasts_to(mask, "attn_mask", (batch, heads, queries, smaller(mask.dims[-1], total)))
        return [
            q.with_shape(
                (batch, heads, queries, values[3]) if q.rank == 4 else (batch, queries, heads * values[3])
            ),
            k.with_shape(with_size(keys, 2, total)),
            v.with_shape(with_size(values, 2, total)),
            q.with_shape((batch, heads, queries, total)),
        ]

    def evaluate(
        self,
        site: Site,
        q: Array,
        k: Array,
        v: Array,
        mask: Array | None = None,
        past_key: Array | None = None,
        past_value: Array | None = None,
        lengths: Array | None = None,
    ) -> tuple[Array, ...]:
        queries = split_heads(q, site["q_num_heads"])
        k, v = split_heads(k, site["kv_num_heads"]), split_heads(v, site["kv_num_heads"])
        past = 0
        if past_key is not None and past_value is not None:
            k, v, past = (
                np.concatenate([past_key, k], 2),
                np.concatenate([past_value, v], 2),
                past_key.shape[2],
            )
        scores = by_head(queries * site.get("scale", 1 / sqrt(queries.shape[3])), k.mT)
        capped = site["softcap"] * np.tanh(scores / site["softcap"]) if site["softcap"] > 0 else scores
        bias = np.where(
            _visible(site, queries.shape[2], k.shape[2], past, lengths), _bias(site, mask, scores), -np.inf
        )
        masked = capped + bias
        sees_nothing = np.isneginf(bias).all(-1, keepdims=True)
        weights = np.where(sees_nothing, 0, softmax(masked, -1))
        y = by_head(weights, v)
        stage = (scores, capped, masked, weights)[site["qk_matmul_output_mode"]]
        return y if q.ndim == 4 else join_heads(y), k, v, stage


def _bias(site: Site, mask: Array | None, scores: Array) -> Array:
    """What the mask adds to the scores. Since opset 24, keys beyond its end are hidden."""
    if mask is None:
        return np.zeros((), scores.dtype)
    bias = (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask).astype(scores.dtype, copy=False)
    if not bias.ndim or bias.shape[-1] == scores.shape[-1] or (is_before(site, 24) and bias.shape[-1] == 1):
        return bias
    missing = scores.shape[-1] - bias.shape[-1]
    return np.pad(bias, [(0, 0)] * (bias.ndim - 1) + [(0, missing)], constant_values=-np.inf)


def _visible(site: Site, queries: int, keys: int, past: int, lengths: Array | None) -> Array:
    """Which keys each query may see, by their positions alone."""
    ends = np.array(keys) if lengths is None else lengths.reshape(-1, 1, 1, 1)
    position = np.arange(queries)[:, None] + (past if lengths is None else ends - queries)
    ahead = np.arange(keys) - position
    visible: Array = np.arange(keys) < ends
    if site["is_causal"]:
        visible = visible & (ahead <= 0)
    if site["left_window_size"] >= 0:
        visible = visible & (-ahead <= site["left_window_size"])
    if site["right_window_size"] >= 0:
        visible = visible & (ahead <= site["right_window_size"])
    return visible


class RotaryEmbedding(Op):
    """Rotates pairs of each head's elements by angles that depend on the token's position."""

    family = Family.ATTENTION
    ranges = {"interleaved": FLAG, "num_heads": at_least(0), "rotary_embedding_dim": at_least(0)}

    def infer(
        self, site: Site, x: TensorDesc, cos: TensorDesc, sin: TensorDesc, positions: TensorDesc | None = None
    ) -> TensorDesc:
        batch, _, length, size = _head_shape(site, x, "X", "num_heads")
        pairs = divided(site["rotary_embedding_dim"] or size, 2, "rotary_embedding_dim", "the rotated size")
        require_broadcasts_to(positions, "position_ids", (batch, length))
        for name, table in (("cos_cache", cos), ("sin_cache", sin)):
            require_rank(table, name, 2 if positions else 3)
            same_size(
                pairs, table.dims[-1], name, "the number of angles", "It takes one for each pair of elements."
            )
            if positions is None:
                require_broadcasts_to(table, name, (batch, length, pairs))
        return x.with_shape(x.shape)

    def evaluate(self, site: Site, x: Array, cos: Array, sin: Array, positions: Array | None = None) -> Array:
        if positions is not None:
            cos, sin = cos[np.atleast_2d(positions)], sin[np.atleast_2d(positions)]
        y = rotate(split_heads(x, site["num_heads"]), cos, sin, site["interleaved"])
        return y if x.ndim == 4 else join_heads(y)


def rotate(heads: Array, cos: Array, sin: Array, is_interleaved: bool) -> Array:
    """The tables have a row for each token, and a column for each pair of elements that is to turn."""
    cos, sin, pairs = cos[:, None], sin[:, None], cos.shape[-1]  # every head turns alike
    first, second = slice(0, pairs, 1), slice(pairs, 2 * pairs, 1)
    if is_interleaved:
        first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
    y = heads.copy()
    y[..., first] = heads[..., first] * cos - heads[..., second] * sin
    y[..., second] = heads[..., first] * sin + heads[..., second] * cos
    return y
