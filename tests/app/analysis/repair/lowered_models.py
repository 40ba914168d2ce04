"""Small models, lowered by ONNX Runtime's own tools, and what the tests of a repair do with them."""

import logging

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization

import passlens
from passlens.analysis.repair.repairing import repair
from tests.helpers.support import parse, run_onnxruntime

WIDTH, LAYERS, SPIKY = 64, 5, "m2"


def network(norm=False):
    """Five layers. The third has one huge weight that its input never meets, which makes its int8 coarse."""
    random = np.random.default_rng(0)
    body = " ".join(f"[m{n}] p{n} = MatMul(t{n}, w{n}) [a{n}] t{n + 1} = Tanh(p{n})" for n in range(LAYERS))
    tail = "[neg] y = Neg(t5)"
    if norm:
        tail = "[up] u = Mul(t5, k) [square] s = Mul(u, u) [mean] m = ReduceMean(s) "
        tail += "[root] r = Sqrt(m) y = Div(u, r)"
    model = parse(f"g (float[n,{WIDTH}] t0) => (float[n,{WIDTH}] y) <float k = {{999}}> {{ {body} {tail} }}")
    for n in range(LAYERS):
        weight = (random.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5).astype(np.float32)
        weight[:, 0] *= n != 1
        weight[0, 0] = 12 if n == 2 else weight[0, 0]
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{n}"))
    return model


def inputs(seed=0):
    return {"t0": np.random.default_rng(seed).standard_normal((16, WIDTH)).astype(np.float32)}


def error(model, source, values=None, run=run_onnxruntime):
    values = values or inputs()
    got, want = (next(iter(run(each, values).values())) for each in (model, source))
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def in_true_types(model, values):
    with np.errstate(all="ignore"):
        return {"y": ReferenceEvaluator(model).run(None, values)[0]}


def int8_saturates():
    """On x86 without VNNI, ONNX Runtime adds each two products of uint8 and int8 in 16 bits."""
    model = parse("g (uint8[1,2] a) => (int32[1,1] y) <int8[2,1] b = {127, 127}> { y = MatMulInteger(a, b) }")
    return run_onnxruntime(model, {"a": np.full((1, 2), 255, np.uint8)})["y"].item() != 2 * 255 * 127


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.sets = iter([inputs()])

    def get_next(self):
        return next(self.sets, None)


def quantized(form, folder, **options):
    onnx.save(network(), source := folder / "source.onnx")
    logging.disable(logging.WARNING)
    if form == "dynamic":
        quantization.quantize_dynamic(source, folder / "low.onnx", **options)
    else:
        options |= {"quant_format": quantization.QuantFormat[form], "op_types_to_quantize": ["MatMul"]}
        quantization.quantize_static(source, folder / "low.onnx", Reader(), **options)
    logging.disable(logging.NOTSET)
    return onnx.load(folder / "low.onnx")


def repaired(models, path, tolerance, **options):
    compilation = passlens.compile(models, **{"inputs": inputs(), **options})
    report = compilation.triage(tolerance=tolerance)
    return report, repair(compilation, report, path)


def assert_is_tidy(model):
    onnx.checker.check_model(model, full_check=True)
    read = {name for node in model.graph.node for name in node.input}
    assert {each.name for each in model.graph.initializer} <= read
    casts = {node.output[0] for node in model.graph.node if node.op_type == "Cast"}
    to_float = [node for node in model.graph.node if node.op_type == "Cast" and node.attribute[0].i == 1]
    assert not any(node.input[0] in casts for node in to_float)
