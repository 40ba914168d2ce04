"""A small network, and a runtime in NumPy that records its tensors."""

import ml_dtypes
import numpy as np
from onnx import numpy_helper

from .support import parse

HALVES = (np.float16, ml_dtypes.bfloat16)
_random = np.random.default_rng(0)
INPUTS = {"x": _random.normal(size=(16, 32)).astype(np.float32), "keep": np.arange(32) < 24}
WEIGHTS = {name: (_random.normal(size=(32, 32)) / 4).astype(np.float32) for name in ("u", "v")}
NETWORK = parse("""
    g (float[16,32] x, bool[32] keep) => (float[16,32] y) <float zero = {0}, float least = {-3e38}> {
        [h] h = MatMul(x, u)
        [t] t = Tanh(h)
        [mask] mask = Where(keep, zero, least)
        [m] m = Add(t, mask)
        [p] p = Softmax(m)
        [y] y = MatMul(p, v)
    }""")
NETWORK.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in WEIGHTS.items())


def record(half=None, widened=True, faults=None, least=-3e38):
    """With `half`, every tensor is rounded to that type. `faults` change tensors, by name."""
    records = {}

    def rounded(value):
        with np.errstate(over="ignore"):
            return np.asarray(value).astype(half or np.float32).astype(np.float32)

    def made(name, value):
        records[name] = rounded((faults or {}).get(name, lambda same: same)(value))
        return records[name]

    t = made("t", np.tanh(made("h", rounded(INPUTS["x"]) @ rounded(WEIGHTS["u"]))))
    powers = np.exp(made("m", t + made("mask", np.where(INPUTS["keep"], 0, least))))
    made("y", made("p", powers / powers.sum(-1, keepdims=True)) @ rounded(WEIGHTS["v"]))
    return {name: value if widened or not half else value.astype(half) for name, value in records.items()}
