"""Llama-like decoders with a KV cache and seeded random weights, in the forms in which people download them.

"grouped"   as ONNX Runtime GenAI's builder writes them: GroupQueryAttention, and MatMulNBits for int4
"separate"  its other form: RotaryEmbedding, a Concat for the cache, and MultiHeadAttention
"plain"     standard ops only, with Optimum's input names
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FORMS = ("grouped", "separate", "plain")
BLOCK = 32


@dataclass(frozen=True)
class Config:
    form: str = "grouped"
    weights: str = "float32"  # or "float16" or "int4"
    layers: int = 2
    heads: int = 4
    kv_heads: int = 2
    head_size: int = 16
    inner: int = 128
    vocabulary: int = 96
    positions: int = 256

    @property
    def hidden(self):
        return self.heads * self.head_size


# Llama 3.2 1B's sizes, but for a smaller vocabulary whose two tables are not tied: 1.1 billion parameters.
BILLION = {"layers": 16, "heads": 32, "kv_heads": 8, "head_size": 64, "inner": 8192, "vocabulary": 32000}


class Writer:
    """With a `data` file, each weight goes there as it is made, so the model is never in memory."""

    def __init__(self, config, data=None):
        self.config, self.data, self.random = config, data, np.random.default_rng(0)
        self.dtype = np.dtype(np.float16 if config.weights == "float16" else np.float32)
        self.nodes, self.weights, self.inputs, self.outputs = [], [], [], []

    def op(self, op, *inputs, outputs=None, **attrs):
        domain, _, op = op.rpartition(".")
        name = f"{op}_{len(self.nodes)}"
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, inputs, outputs or [name], name, domain=domain, **attrs))
        return (outputs or [name])[0]

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        tensor = numpy_helper.from_array(array, f"w{len(self.weights)}")
        if self.data and array.nbytes > 1024:
            offset = self.data.tell()
            onnx.external_data_helper.set_external_data(
                tensor, Path(self.data.name).name, offset, self.data.write(tensor.raw_data)
            )
            tensor.ClearField("raw_data")
        self.weights.append(TensorProto.FromString(tensor.SerializeToString()))
        return tensor.name

    def port(self, ports, name, shape, dtype=None):
        ports.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype or self.dtype), shape)
        )
        return name

    def normal(self, *shape, scale=1.0):
        return self.random.standard_normal(shape, np.float32) * np.float32(scale)

    def blocks(self, rows, depth, scale):
        """Codes of 1 to 15 around the zero point 8, whose deviation is 4.3."""
        low, high = self.random.integers(1, 16, (2, rows, depth // 2), np.uint8)
        return low | high << 4, self.random.uniform(0.2, 0.26, (rows, depth // BLOCK)) * scale

    def linear(self, x, depth, width, outputs=None):
        if self.config.weights != "int4":
            return self.op("MatMul", x, self.normal(depth, width, scale=depth**-0.5), outputs=outputs)
        codes, scales = self.blocks(width, depth, depth**-0.5)
        attrs = {"K": depth, "N": width, "bits": 4, "block_size": BLOCK, "outputs": outputs}
        return self.op("com.microsoft.MatMulNBits", x, codes.reshape(width, -1, BLOCK // 2), scales, **attrs)

    def embed(self, ids):
        rows, hidden = self.config.vocabulary, self.config.hidden
        if self.config.weights != "int4":
            return self.op("Gather", self.normal(rows, hidden), ids)
        codes, scales = self.blocks(rows, hidden, 1)
        return self.op("com.microsoft.GatherBlockQuantized", codes, ids, scales, block_size=BLOCK)

    def norm(self, x, skip=None):
        """The norm of x + skip, and that sum."""
        gamma = 1 + self.normal(self.config.hidden, scale=0.1)
        if self.config.form == "plain":
            x = self.op("Add", x, skip) if skip else x
            mean = self.op("ReduceMean", self.op("Pow", x, 2.0), [-1])
            return self.op("Mul", self.op("Div", x, self.op("Sqrt", self.op("Add", mean, 1e-5))), gamma), x
        if not skip:
            return self.op("SimplifiedLayerNormalization", x, gamma), x
        outputs = [f"norm_{len(self.nodes)}", "", "", f"sum_{len(self.nodes)}"]
        self.op(
            "com.microsoft.SkipSimplifiedLayerNormalization", x, skip, gamma, epsilon=1e-5, outputs=outputs
        )
        return outputs[0], outputs[3]


class DecoderWriter(Writer):
    def model(self):
        c, long = self.config, np.dtype(np.int64)
        total = "past_sequence_length + sequence_length" if c.form == "plain" else "total_sequence_length"
        ids = self.port(self.inputs, "input_ids", ["batch_size", "sequence_length"], long)
        self.prepare(self.port(self.inputs, "attention_mask", ["batch_size", total], long))
        x, residual = self.norm(self.embed(ids))
        for layer in range(c.layers):
            size = c.head_size if c.form == "plain" else "kv_cache_dim"
            past, present = (
                [
                    self.port(ports, f"{name}.{layer}.{x}", ["batch_size", c.kv_heads, n, size])
                    for x in ("key", "value")
                ]
                for ports, name, n in [
                    (self.inputs, "past_key_values", "past_sequence_length"),
                    (self.outputs, "present", total),
                ]
            )
            attended = (self.grouped if c.form == "grouped" else self.apart)(x, past, present)
            x, residual = self.norm(residual, self.linear(attended, c.hidden, c.hidden))
            gate, up = (self.linear(x, c.hidden, c.inner) for _ in range(2))
            wide = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
            x, residual = self.norm(residual, self.linear(wide, c.inner, c.hidden))
        logits = self.port(self.outputs, "logits", ["batch_size", "sequence_length", c.vocabulary])
        self.linear(x, c.hidden, c.vocabulary, [logits])
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, self.outputs[::-1], self.weights)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def prepare(self, mask):
        """What all layers share: the angles, and the lengths or the mask."""
        c, op = self.config, self.op
        angles = np.arange(c.positions)[:, None] * 1e4 ** -np.arange(0, 1, 2 / c.head_size)
        self.tables = [self.constant(f(angles)) for f in (np.cos, np.sin)]
        total = op("Gather", op("Shape", mask), 1)
        if c.form == "grouped":
            last = op("Sub", op("ReduceSum", mask, [1], keepdims=0), 1)
            self.lengths = [op("Cast", each, to=TensorProto.INT32) for each in (last, total)]
            return
        self.positions = self.port(
            self.inputs, "position_ids", ["batch_size", "sequence_length"], np.dtype(np.int64)
        )
        first = op("Sub", total, op("Gather", op("Shape", "input_ids"), 1))
        is_behind = op(
            "LessOrEqual", op("Range", 0, total, 1), op("Unsqueeze", op("Range", first, total, 1), [1])
        )
        is_visible = op("And", is_behind, op("Unsqueeze", op("Cast", mask, to=TensorProto.BOOL), [1, 2]))
        self.bias = op("Where", is_visible, 0.0, float(np.finfo(self.dtype).min))

    def grouped(self, x, past, present):
        c = self.config
        packed = self.linear(x, c.hidden, (c.heads + 2 * c.kv_heads) * c.head_size)
        return self.op(
            "com.microsoft.GroupQueryAttention",
            *(packed, "", "", *past, *self.lengths, *self.tables),
            outputs=[f"attention_{len(self.nodes)}", *present],
            num_heads=c.heads,
            kv_num_heads=c.kv_heads,
            do_rotary=1,
        )

    def apart(self, x, past, present):
        c, op = self.config, self.op
        q, k, v = (
            self.by_head(self.linear(x, c.hidden, n * c.head_size), n)
            for n in (c.heads, c.kv_heads, c.kv_heads)
        )
        q, k = self.rotated(q), self.rotated(k)
        k, v = (
            self.repeated(op("Concat", old, new, axis=2, outputs=[name]))
            for old, new, name in zip(past, (k, v), present, strict=True)
        )
        if c.form == "separate":
            q, k, v = map(self.side_by_side, (q, k, v))
            return op("com.microsoft.MultiHeadAttention", q, k, v, "", "", self.bias, num_heads=c.heads)
        scores = op("Mul", op("MatMul", q, op("Transpose", k, perm=[0, 1, 3, 2])), c.head_size**-0.5)
        return self.side_by_side(op("MatMul", op("Softmax", op("Add", scores, self.bias)), v))

    def by_head(self, x, heads):
        return self.op(
            "Transpose", self.op("Reshape", x, [0, 0, heads, self.config.head_size]), perm=[0, 2, 1, 3]
        )

    def side_by_side(self, x):
        return self.op("Reshape", self.op("Transpose", x, perm=[0, 2, 1, 3]), [0, 0, self.config.hidden])

    def repeated(self, x):
        c = self.config
        copies = self.op("Expand", self.op("Unsqueeze", x, [2]), [1, 1, c.heads // c.kv_heads, 1, 1])
        return self.op("Reshape", copies, [0, c.heads, -1, c.head_size])

    def rotated(self, x):
        op, half = self.op, self.config.head_size // 2
        if self.config.form == "separate":
            return op("com.microsoft.RotaryEmbedding", x, self.positions, *self.tables)
        cos, sin = (op("Unsqueeze", op("Gather", each, self.positions), [1]) for each in self.tables)
        cos, sin = (op("Concat", each, each, axis=-1) for each in (cos, sin))
        first, second = (op("Slice", x, [start], [start + half], [3]) for start in (0, half))
        return op("Add", op("Mul", x, cos), op("Mul", op("Concat", op("Neg", second), first, axis=-1), sin))


def make_decoder(**config):
    return DecoderWriter(Config(**config)).model()


def save_decoder(path, **config):
    """With its weights beside it, in NAME.data."""
    with path.with_name(f"{path.name}.data").open("wb") as data:
        path.write_bytes(DecoderWriter(Config(**config), data).model().SerializeToString())
