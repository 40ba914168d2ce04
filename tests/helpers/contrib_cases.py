"""Random uses of ONNX Runtime's own ops, for which it is the oracle."""

import numpy as np

from tests.helpers.dice import generates

MS = "com.microsoft."


def i32(values):
    return np.array(values, np.int32)


def angles(d, positions, pairs):
    turn = d.array([positions, pairs])
    return np.cos(turn), np.sin(turn)


@generates(f"{MS}GroupQueryAttention", examples=150)
def group_query_attention(d):
    shared, size, phase = d.int(1, 2), 16, d.pick("prompt", "token", "token", "chunk")
    heads, batch = shared * d.int(1, 3), 1 if phase == "chunk" else d.int(1, 3)
    tokens, cached = 1 if phase == "token" else d.int(2, 5), 0 if phase == "prompt" else d.int(1, 6)
    total, room = tokens + cached, d.pick(cached, cached, tokens + cached + 2)
    least = {"prompt": d.pick(1, total), "token": 1, "chunk": total}[phase]
    lengths = i32(d.ints(batch, least - 1, total - 1))
    q, k, v = (d.array([batch, tokens, each * size], low=-1, high=1) for each in (heads, shared, shared))
    qkv = d.pick([q, k, v], [np.concatenate([q, k, v], 2), None, None])
    past = [d.array([batch, shared, room, size], low=-1, high=1) for _ in range(2)]
    tables = d.maybe(angles(d, total + 3, size // 2))
    positions = tables and phase != "prompt" and d.maybe(d.array([batch, tokens], "int64", 0, total))
    bias = d.maybe(d.array([d.pick(1, batch), d.pick(1, heads), tokens, total]))
    return d.case(
        *qkv,
        *past,
        lengths,
        i32(total),
        *(tables or (None, None)),
        positions if isinstance(positions, np.ndarray) else None,
        bias,
        d.pick(None, None, d.array([heads])),
        outputs=3,
        num_heads=heads,
        kv_num_heads=shared,
        do_rotary=int(bool(tables)),
        rotary_interleaved=d.flag(),
        scale=d.pick(None, 0.0, 0.4),
        softcap=d.pick(None, 0.0, 1.5),
        smooth_softmax=d.pick(None, None, 1),
        local_window_size=d.pick(None, -1, 1, 3) if least == total or tokens == 1 else None,
    )


@generates(f"{MS}MultiHeadAttention", examples=150)
def multi_head_attention(d):
    batch, heads, tokens, size, value_size = d.ints(5, 1, 3)
    keys, cached = d.pick((tokens, None), (tokens, d.int(1, 4)), (d.int(1, 4), None))
    q, k, v = (
        d.array([batch, n, heads * x], low=-1, high=1)
        for n, x in [(tokens, size), (keys, size), (keys, size if cached else value_size)]
    )
    past = [d.array([batch, heads, cached, size]) if cached else None for _ in range(2)]
    total = keys + (cached or 0)
    mask = d.maybe(d.array(d.pick([batch, total], [batch, tokens, total]), "int32", 0, 1))
    if mask is not None:
        mask[..., 0] = 1  # a row that sees nothing has only rounding to go by
    return d.case(
        q,
        k,
        v,
        d.maybe(d.array([q.shape[2] + k.shape[2] + v.shape[2]], low=-1, high=1)),
        mask,
        d.maybe(d.array([d.pick(1, batch), d.pick(1, heads), tokens, total])),
        *past,
        outputs=3 if cached else 1,
        num_heads=heads,
        scale=d.maybe(0.4),
        unidirectional=d.flag() if keys == tokens else None,
        mask_filter_value=d.maybe(-3.0),
    )


@generates(f"{MS}RotaryEmbedding", examples=60)
def rotary(d):
    batch, heads, tokens, pairs = d.ints(4, 1, 3)
    size = 2 * pairs + d.pick(0, 2)
    x = d.array(d.pick([batch, heads, tokens, size], [batch, tokens, heads * size]))
    positions = d.pick(d.array([batch, tokens], "int64", 0, 6), d.array([1], "int64", 0, 3))
    partial = {"rotary_embedding_dim": 2 * pairs, "num_heads": heads} if size > 2 * pairs else {}
    return d.case(x, positions, *angles(d, 7, pairs), interleaved=d.flag(), **partial)


@generates(f"{MS}MatMulNBits", examples=80)
def matmul_n_bits(d):
    bits, block, rows = d.pick(2, 4, 4, 8), d.pick(16, 32), d.int(1, 5)
    depth = d.pick(block, 2 * block, 3 * block, block + 8)
    blocks = -(-depth // block)
    codes = d.array([rows, blocks, block * bits // 8], "uint8", 0, 255)
    zeros = [None, d.array([rows, -(-blocks * bits // 8)], "uint8", 0, 255)]
    zeros += [d.array([rows, blocks], low=0, high=8)] * (bits == 4)
    scales = d.array(d.pick([rows, blocks], [rows * blocks]), low=-0.02, high=0.02)
    a = d.array([*d.shape(1, 2, empty=False), depth], low=-1, high=1)
    attrs = {"K": depth, "N": rows, "bits": bits, "block_size": block}
    return d.case(a, codes, scales, d.pick(*zeros), None, d.maybe(d.array([rows])), **attrs)


@generates(f"{MS}GatherBlockQuantized", examples=60)
def gather_block_quantized(d):
    bits, block, rows, blocks = d.pick(4, 4, 8), d.pick(16, 32), d.int(1, 5), d.int(1, 3)
    codes = d.array([rows, blocks * block * bits // 8], "uint8", 0, 255)
    zeros = d.maybe(d.array([rows, -(-blocks * bits // 8)], "uint8", 0, 255))
    at = d.array(d.shape(1, 2, empty=False), d.pick("int32", "int64"), -rows, rows - 1)
    return d.case(codes, at, d.array([rows, blocks]), zeros, bits=bits, block_size=block)


@generates("SimplifiedLayerNormalization")
def simplified_norm(d):
    x = d.array(d.shape(1, 3, empty=False))
    axis = d.axis(x.ndim)
    return d.case(x, d.array(x.shape[axis:]), axis=axis, epsilon=d.maybe(0.1))


@generates(f"{MS}SkipLayerNormalization {MS}SkipSimplifiedLayerNormalization")
def skip_norm(d):
    shape = [*d.ints(2, 1, 3), d.int(3, 6)]
    skip = d.array(d.pick(shape, shape[1:], [1, *shape[1:]]))
    rows = [d.maybe(d.array(shape[2:])) for _ in range(1 if "Simplified" in d.op else 2)]
    return d.case(
        d.array(shape), skip, d.array(shape[2:]), *rows, outputs=d.pick(1, (0, 3)), epsilon=d.maybe(0.1)
    )
