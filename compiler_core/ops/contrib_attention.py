"""ONNX Runtime's attention ops, which the decoders that its GenAI builder writes are made of."""

from math import sqrt
from typing import Any

import numpy as np

from ..ir import UNKNOWN, Array, Dim, Shape, TensorDesc
from ..ir.dims import shapes_conflict
from ..metadef import Family, InferenceError, Site, at_least
from ..support.errors import UnsupportedError
from .activations import softmax
from .attention import by_head, join_heads, rotate, split_heads
from .contrib import MICROSOFT, _Contrib, padded
from .normalization import rms_norm
from .operands import divided, require_rank, require_scalar, require_shape, same_size, with_size
from .sizes import at_most, larger

Maybe = TensorDesc | None


def _head_size(desc: TensorDesc, heads: int, where: str) -> Dim:
    require_rank(desc, where, 3)
    return divided(desc.dims[2], heads, where, f"the hidden size of {where}")


def _past_length(shape: Shape, past: Maybe, where: str) -> Dim:
    """`shape` is that of the new keys or values, by head."""
    if past is None:
        return 0
    require_rank(past, where, 4)
    require_shape(past, where, with_size(shape, 2, past.dims[2]), "It is batch × heads × tokens × head size.")
    return past.dims[2]


def _require_angles(positions: Dim, *tables: Maybe) -> None:
    for name, table in zip(("cos_cache", "sin_cache"), tables, strict=True):
        if table is None:
            raise InferenceError(f"{name} is missing, though do_rotary is set", where=name)
        require_rank(table, name, 2)
        if at_most(table.dims[0] + 1, positions):
            message = f"{name} has angles for {table.dims[0]} positions, but there are {positions} tokens"
            raise InferenceError(message, where=name, expected=positions, actual=table.dims[0])


def _scores(site: Site, q: Array, k: Array) -> Any:
    return by_head(q * (site["scale"] or 1 / sqrt(q.shape[3])), k.mT)


class GroupQueryAttention(_Contrib):
    """Causal attention over a KV cache, to which it appends. Groups of heads share their keys and values."""

    name = f"{MICROSOFT}GroupQueryAttention"
    family = Family.ATTENTION
    ranges = {"num_heads": at_least(1), "kv_num_heads": at_least(1)}
    caches = {3: 1, 4: 2}
    most_inputs, left_outputs = 16, (3,)
    honoured = (
        *("num_heads", "kv_num_heads", "scale", "softcap", "smooth_softmax", "local_window_size"),
        *("do_rotary", "rotary_interleaved", "sliding_window_cache"),
        *("qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"),
    )

    def require_native(self, site: Site) -> None:
        super().require_native(site)
        q, k, _, past = (desc and desc.origin for desc in site.inputs[:4])
        if (past and not past.dtype.is_float) or any(site.node.inputs[12:14]):
            raise UnsupportedError("GroupQueryAttention with a quantised cache")
        if q and k and q.shape and k.shape and shapes_conflict(q.shape[1:2], k.shape[1:2]):
            raise UnsupportedError("GroupQueryAttention with more or fewer keys than queries")

    def cache_sizes(self, site: Site) -> dict[int, Dim]:
        (q, k, *_), heads, shared = site.inputs, site["num_heads"], site["kv_num_heads"]
        sizes = {1: shared} | ({2: site["local_window_size"]} if site["sliding_window_cache"] else {})
        if q and q.shape and isinstance(hidden := q.shape[-1], int):
            per_byte = 2 if site["kv_cache_bit_width"] == 4 else 1
            sizes[3] = hidden // max(heads if k else heads + 2 * shared, 1) // per_byte
        return sizes

    def infer(self, site: Site, *inputs: Any) -> list[TensorDesc]:
        q, k, v, past_key, past_value, lengths, total, cos, sin = padded(inputs, 9)
        heads, shared = site["num_heads"], site["kv_num_heads"]
        divided(heads, shared, "num_heads", "the number of query heads")
        size = _head_size(q, heads if k else heads + 2 * shared, "query")
        batch, tokens, _ = q.dims
        for name, desc in (("key", k), ("value", v)):
            require_shape(desc, name, (batch, tokens, shared * size))
        shape = (batch, shared, tokens, size)
        past = _past_length(shape, past_key, "past_key")
        same_size(past, _past_length(shape, past_value, "past_value"), "past_value", "the number of tokens")
        if lengths.rank:
            same_size(batch, lengths.dims[0], "seqlens_k", "the batch size")
        require_scalar(total, "total_sequence_length")
        length = total.integers[0] if total.integers else UNKNOWN
        if site["sliding_window_cache"]:
            _check_window(site["local_window_size"], past)
        else:
            _check_total(length, past, tokens)
        if site["do_rotary"]:
            _require_angles(length, cos, sin)
        for name, desc in zip(("q_norm_weight", "k_norm_weight"), inputs[14:], strict=False):
            require_shape(desc, name, (size,))
        room = past if site["sliding_window_cache"] else larger(length, past, may_be_empty=True)
        present = (past_key or q).with_shape(with_size(shape, 2, room))
        return [q.with_shape((batch, tokens, heads * size)), present, present]

    def evaluate(self, site: Site, *inputs: Any) -> tuple[Array, ...]:
        query, key, value, past_key, past_value, lengths, total = inputs[:7]
        cos, sin, positions, bias, sink, _, _, q_gamma, k_gamma = padded(inputs[7:], 9)
        q, k, v = _unpacked(site, query, key, value)
        q, k = _normed(site, "q", q, q_gamma), _normed(site, "k", k, k_gamma)
        tokens, total = q.shape[2], int(total.item())
        ends = lengths.reshape(-1, 1).astype(np.int64) + 1  # of each sequence, its new tokens included
        starts = np.zeros_like(ends) if tokens == total else ends - tokens  # a prompt is padded on the right
        cached = 0 if past_key is None else past_key.shape[2]
        window = site["local_window_size"] if site["sliding_window_cache"] else None
        held = tokens_held(starts, cached, window) if window else starts
        if (starts < 0).any() or (held > cached).any() or (ends > max(total, cached)).any():
            raise ValueError(f"seqlens_k is {lengths.ravel()}, with {cached} cached tokens and {tokens} new")
        own = starts + np.arange(tokens)
        if site["do_rotary"]:
            at = own if positions is None else positions
            q, k = (rotate(x, cos[at], sin[at], site["rotary_interleaved"]) for x in (q, k))
        k, v = (
            _appended(*pair, starts, held, max(total, cached)) for pair in ((past_key, k), (past_value, v))
        )
        scores = _scores(site, q, k)
        if site["softcap"]:
            scores = site["softcap"] * np.tanh(scores / site["softcap"])
        if bias is not None:
            scores[..., : bias.shape[-1]] += bias
        visible = _visible(site, own, ends, k.shape[2])
        weights = np.where(visible, _weights(site, np.where(visible, scores, -np.inf), sink), 0)
        present = (_evicted(x, ends, cached, window) if window else x for x in (k, v))
        return join_heads(by_head(weights, v)), *present


def _check_window(window: int, room: Dim) -> None:
    if window < 1 or at_most(room + 1, window, may_be_empty=True):
        message = f"a sliding cache must hold a window, but the window is {window} and it has room for {room}"
        raise InferenceError(message, where="past_key", expected=window, actual=room)


def _check_total(total: Dim, past: Dim, tokens: Dim) -> None:
    """A cache may have room to spare, so only its least size is known."""
    if at_most(total + 1, tokens, may_be_empty=True) or at_most(past + tokens + 1, total, may_be_empty=True):
        raise InferenceError(
            f"total_sequence_length is {total}, but {past} tokens are cached and {tokens} are new",
            where="total_sequence_length",
            expected=past + tokens,
            actual=total,
            hint="It is the length of the attention mask as a rule. --prefill and --decode set all three.",
        )


def _unpacked(site: Site, query: Array, key: Array | None, value: Array | None) -> list[Array]:
    """Queries, keys and values by head. Without a key, all three lie side by side in `query`."""
    heads, shared = site["num_heads"], site["kv_num_heads"]
    if key is None or value is None:
        return np.split(split_heads(query, heads + 2 * shared), [heads, heads + shared], 1)
    return [split_heads(query, heads), split_heads(key, shared), split_heads(value, shared)]


def _normed(site: Site, name: str, x: Array, gamma: Array | None) -> Any:
    """Some models take the RMS norm of each head of queries and keys, before they rotate it."""
    epsilon = site.get(f"{name}_norm_epsilon", site.get("qk_norm_epsilon", 1e-6))
    return x if gamma is None else rms_norm(x, gamma, (3,), epsilon)


def tokens_held(tokens: Array, room: int, window: int) -> Any:
    """A sliding cache that overflows drops all but the window's tokens, and then fills up again."""
    return np.where(tokens <= room, tokens, window + (tokens - room - 1) % (room - window + 1))


def _appended(past: Array | None, new: Array, starts: Array, held: Array, length: int) -> Array:
    """Each token at its position. `past` starts with the last `held` tokens before the new ones."""
    present = np.zeros((*new.shape[:2], length, new.shape[3]), new.dtype)
    for row, (start, count) in enumerate(zip(starts.flat, held.flat, strict=True)):
        if past is not None:
            present[row, :, start - count : start] = past[row, :, :count]
        present[row, :, start : start + new.shape[2]] = new[row]
    return present


def _evicted(whole: Array, ends: Array, room: int, window: int) -> Array:
    present, kept = np.zeros_like(whole[:, :, :room]), tokens_held(ends, room, window)
    for row, (end, count) in enumerate(zip(ends.flat, kept.flat, strict=True)):
        present[row, :, :count] = whole[row, :, end - count : end]
    return present


def _visible(site: Site, own: Array, ends: Array, keys: int) -> Any:
    """A token sees itself and those before it, as far back as the window goes, but no padding."""
    behind, window = own[:, None, :, None] - np.arange(keys), site["local_window_size"]
    is_near = (behind >= 0) & (behind < (window if window >= 0 else keys))
    return is_near & (np.arange(keys) < ends[:, None, None])


def _weights(site: Site, scores: Array, sink: Array | None) -> Any:
    """A sink is one more score in the softmax, with no value: a head that picks it attends to nothing."""
    if sink is None and site["smooth_softmax"] != 1:
        return softmax(scores, -1)
    extra = np.zeros((*scores.shape[:3], 1), scores.dtype) + (0 if sink is None else sink[:, None, None])
    return softmax(np.concatenate([scores, extra], -1), -1)[..., :-1]


class MultiHeadAttention(_Contrib):
    """Attention whose heads lie side by side in the last axis. Earlier keys and values may be cached."""

    name = f"{MICROSOFT}MultiHeadAttention"
    family = Family.ATTENTION
    ranges = {"num_heads": at_least(1)}
    caches = {6: 1, 7: 2}
    most_inputs, left_outputs = 8, (3,)
    honoured = ("num_heads", "scale", "unidirectional", "mask_filter_value")

    def require_native(self, site: Site) -> None:
        super().require_native(site)
        q, k, v, _, mask = (desc and desc.origin for desc in padded(site.inputs, 5))
        if not (q and k and v) or q.rank != 3 or k.rank != v.rank or k.rank not in (3, 4):
            raise UnsupportedError("MultiHeadAttention with packed inputs")
        if mask and mask.rank == 1:
            raise UnsupportedError("MultiHeadAttention with a mask of lengths")

    def infer(self, site: Site, *inputs: Any) -> list[TensorDesc]:
        q, k, v, _, mask, bias, past_key, past_value = padded(inputs, 8)
        heads, (batch, tokens, _) = site["num_heads"], q.dims
        keys, values = (
            x.dims if x.rank == 4 else (x.dims[0], heads, x.dims[1], _head_size(x, heads, name))
            for name, x in (("key", k), ("value", v))
        )
        require_shape(k.with_shape(keys), "key", (batch, heads, keys[2], _head_size(q, heads, "query")))
        require_shape(v.with_shape(values), "value", (*keys[:3], values[3]))
        past = _past_length(keys, past_key, "past_key")
        same_size(past, _past_length(values, past_value, "past_value"), "past_value", "the number of tokens")
        for name, desc in (("key_padding_mask", mask), ("attention_bias", bias)):
            if desc and desc.rank:
                same_size(past + keys[2], desc.dims[-1], name, "the number of keys")
        return [
            q.with_shape((batch, tokens, heads * values[3])),
            *(q.with_shape(with_size(each, 2, past + keys[2])) for each in (keys, values)),
        ]

    def evaluate(self, site: Site, *inputs: Any) -> tuple[Array, ...]:
        q, k, v, offsets, mask, bias, past_key, past_value = padded(inputs, 8)
        if offsets is not None:  # keys that come by head have had theirs
            parts = np.split(offsets, [q.shape[2], 2 * q.shape[2]])
            q, k, v = (x + part if x.ndim == 3 else x for x, part in zip((q, k, v), parts, strict=True))
        q, k, v = (split_heads(x, site["num_heads"]) for x in (q, k, v))
        past = 0 if past_key is None else past_key.shape[2]
        if past_key is not None and past_value is not None:
            k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
        hidden = np.zeros((), q.dtype)
        if mask is not None:  # a hidden key's score is lowered, and not removed
            is_kept = mask.reshape(len(mask), 1, -1, k.shape[2]) > 0
            hidden = np.where(is_kept, 0, site.get("mask_filter_value", -10000.0)).astype(q.dtype)
        if site["unidirectional"] and q.shape[2] > 1:
            is_ahead = np.arange(k.shape[2]) > past + np.arange(q.shape[2])[:, None]
            hidden = np.where(is_ahead, np.finfo(q.dtype).min, hidden)
        scores = _scores(site, q, k) + (hidden if bias is None else hidden + bias)
        return join_heads(by_head(softmax(scores, -1), v)), k, v


class RotaryEmbedding(_Contrib):
    """As ONNX's op of this name, with the positions first. One position alone is that of the first token."""

    name = f"{MICROSOFT}RotaryEmbedding"
    family = Family.ATTENTION
    most_inputs = 4
    honoured = ("interleaved", "num_heads", "rotary_embedding_dim", "scale")  # ONNX Runtime ignores scale

    def infer(
        self, site: Site, x: TensorDesc, at: TensorDesc, cos: TensorDesc, sin: TensorDesc
    ) -> TensorDesc:
        require_rank(x, "input", 3, 4)
        _require_angles(x.dims[-2], cos, sin)
        require_shape(sin, "sin_cache", cos.dims)
        if at.rank == 2:
            require_shape(at, "position_ids", (x.dims[0], x.dims[-2]))
        else:
            require_scalar(at, "position_ids")
        return x.with_shape(x.shape)

    def evaluate(self, site: Site, x: Array, at: Array, cos: Array, sin: Array) -> Array:
        at = at if at.ndim == 2 else at.reshape(1, 1) + np.arange(x.shape[-2])
        if (at < 0).any():
            raise IndexError(f"the position {at.min()} is negative")
        is_partial = site["rotary_embedding_dim"]
        heads = split_heads(x, site["num_heads"] if is_partial else x.shape[-1] // (2 * cos.shape[1]))
        pairs = (is_partial or heads.shape[3]) // 2
        y = rotate(heads, cos[at, :pairs], sin[at, :pairs], site["interleaved"])
        return y if x.ndim == 4 else join_heads(y)
