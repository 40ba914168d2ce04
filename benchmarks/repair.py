"""Repairs models that ONNX Runtime's converters have lowered, beside the tools that exist for that.

    pip install onnxconverter-common
    python benchmarks/repair.py CORPUS [PAIR ...]

CORPUS is from make_corpus.py, with its extra `t5`. Each pair gets these rows:

    as converted          what the converter makes when it is given no list
    passlens              the file of `triage --repair`. Its time includes loading and triage
    list, CONVERTER       what a converter makes from the list that passlens prints
    qdq_loss_debug        nodes are excluded, the noisiest first, until the tolerance is met
    auto_mixed_precision  onnxconverter-common's search, which judges by ONNX Runtime on the CPU

Errors are relative and Euclidean, on the inputs that every tool has chosen on. They come from a session of
the benchmark's own, and in true fp16 from ONNX's reference evaluator. Times are CPU seconds, on Linux.
"""

import bisect
import contextlib
import logging
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxconverter_common as common
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug as debug
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import passlens
from passlens.analysis.repair.repairing import repair

PATIENCE = 120  # CPU seconds, after which auto_mixed_precision is stopped


class Reader(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.sets = iter([inputs])

    def get_next(self):
        return next(self.sets, None)


def dynamic(case, path, names=()):
    quantization.quantize_dynamic(case.source, path, nodes_to_exclude=list(names))


def static(case, path, names=(), **options):
    options |= {"nodes_to_exclude": list(names), "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(case.source, path, Reader(case.inputs), **options)


def int4(case, path, names=()):
    quantizer = MatMulNBitsQuantizer(
        onnx.load(case.source), block_size=32, is_symmetric=True, nodes_to_exclude=list(names)
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def half(case, path, names=(), convert=convert_float_to_float16):
    """With a list, it does as passlens advises."""
    model = OnnxModel(convert(onnx.load(case.source), keep_io_types=True, node_block_list=list(names)))
    if names:
        model.remove_cascaded_cast_nodes()
        model.remove_useless_cast_nodes()
    model.topological_sort()
    onnx.save(model.model, path)


@dataclass
class Pair:
    model: str
    convert: Callable
    tolerance: float
    ops: tuple[str, ...] = ()  # those that the converter quantises; by default all
    is_prepared: bool = False  # by quant_pre_process, which folds what hides weights from a quantiser


WEIGHTED = ("MatMul", "Gemm", "Gather")
PAIRS = {
    "minilm-dynamic": Pair("minilm", dynamic, 0.15, WEIGHTED),
    "t5-fp16": Pair("t5", half, 0.02),
    "distilgpt2-dynamic": Pair("distilgpt2", dynamic, 0.05, WEIGHTED, is_prepared=True),
    "bert-dynamic": Pair("bert", dynamic, 0.15, WEIGHTED, is_prepared=True),
    "resnet50-qdq": Pair("resnet50", static, 0.03, is_prepared=True),
    "resnet50-qoperator": Pair(
        "resnet50", partial(static, quant_format=quantization.QuantFormat.QOperator), 0.03, is_prepared=True
    ),
    "minilm-qdq": Pair("minilm", static, 0.15),
    "minilm-int4": Pair("minilm", int4, 0.15, ("MatMul",)),
}


class Case:
    def __init__(self, pair, corpus, folder):
        self.pair, self.folder, self.source = pair, folder, corpus / f"{pair.model}.onnx"
        self.inputs, self.lowered = dict(np.load(self.source.with_suffix(".npz"))), folder / "lowered.onnx"
        if pair.is_prepared:
            quantization.quant_pre_process(self.source, folder / "source.onnx", skip_symbolic_shape=True)
            self.source = folder / "source.onnx"
        pair.convert(self, self.lowered)

    @cached_property
    def expected(self):
        return self.run(self.source)

    def run(self, path):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1  # threads that spin would count as time
        return ort.InferenceSession(path, options).run(None, self.inputs)

    def distance(self, outputs):
        pairs = zip(outputs, self.expected, strict=True)
        return max(float(np.linalg.norm(got - want) / np.linalg.norm(want)) for got, want in pairs)

    def figures(self, path):
        """The error in the runtime and in true fp16, and the share of the saving that is given back."""
        true = "–"
        if self.pair.convert is half:
            with np.errstate(all="ignore"):
                true = f"{self.distance(ReferenceEvaluator(str(path)).run(None, self.inputs)):.3g}"
        source, lowered, size = (each.stat().st_size for each in (self.source, self.lowered, path))
        return f"{self.distance(self.run(path)):.3g} | {true} | {(size - lowered) / (source - lowered):.1%}"


def by_passlens(case, path):
    compilation = passlens.compile([case.source, case.lowered], inputs=case.inputs)
    return repair(compilation, compilation.triage(tolerance=case.pair.tolerance), path)


def noisiest_first(case):
    """A node counts as its noisiest tensor. The tool takes only QDQ, so other forms are ranked in that."""
    qdq, augmented = case.folder / "qdq.onnx", case.folder / "augmented.onnx"
    static(case, qdq, op_types_to_quantize=list(case.pair.ops))

    def activations(path):
        debug.modify_model_output_intermediate_tensors(path, augmented)
        return debug.collect_activations(str(augmented), Reader(case.inputs))

    ratios = debug.compute_weight_error(debug.create_weight_matching(str(case.source), str(qdq)))
    if case.pair.convert is not int4:  # which leaves the activations alone
        for name, match in debug.create_activation_matching(activations(qdq)).items():
            ratios[name] = debug.compute_signal_to_quantization_noice_ratio(
                match["pre_qdq"], match["post_qdq"]
            )
    ratios = {name: -np.inf if np.isnan(x) else x for name, x in ratios.items()}  # as it is for a mask
    graph = onnx.load(case.source).graph
    weights, ops = {each.name for each in graph.initializer}, case.pair.ops
    nodes = [x for x in graph.node if not ops or (x.op_type in ops and weights.intersection(x.input))]
    nodes.sort(key=lambda x: min(ratios.get(name, np.inf) for name in (*x.input, *x.output[: not ops])))
    return [[x.name, f"{x.name}_MatMul"] for x in nodes]  # quantize_dynamic renames a Gemm


def by_loss_debug(case, path):
    """Bisection finds how many are enough, which is quicker than one after the other."""
    order = noisiest_first(case)

    def meets(count):
        case.pair.convert(case, path, [name for names in order[:count] for name in names])
        return case.distance(case.run(path)) <= case.pair.tolerance

    meets(bisect.bisect_left(range(len(order)), True, key=meets))


def by_auto_mixed_precision(case, path):
    start = cpu_seconds()

    def is_near(_, outputs):
        if cpu_seconds() - start > PATIENCE:
            raise TimeoutError(f"stopped after {PATIENCE} s")
        return case.distance(outputs) <= case.pair.tolerance

    def with_casts_blocked(model, node_block_list, **options):
        """The converter's result is not valid otherwise, and the search would fail at once."""
        casts = [node.name for node in model.graph.node if node.op_type == "Cast"]
        return common.convert_float_to_float16(model, node_block_list=[*node_block_list, *casts], **options)

    model = onnx.load(case.source)
    with patch.object(common.float16, "convert_float_to_float16", with_casts_blocked):
        onnx.save(common.auto_convert_mixed_precision(model, case.inputs, is_near, keep_io_types=True), path)


def cpu_seconds():
    """With those of the child processes, in which passlens runs ONNX Runtime."""
    children = [x for file in Path("/proc/self/task").glob("*/children") for x in file.read_text().split()]
    fields = [Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split() for each in children]
    running = sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")
    return time.process_time() + sum(os.times()[2:4]) + running


def row(case, make):
    """The figures of the file that `make` writes, how long that took, and what it returned."""
    path, start, result = case.folder / "result.onnx", cpu_seconds(), None
    path.unlink(missing_ok=True)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result = make(case, path)
        seconds = cpu_seconds() - start
        return case.figures(path), seconds, result
    except Exception as error:  # any tool may fail, and the others are still measured
        return f"failed: {str(error)[:100]} | | ", cpu_seconds() - start, result


def rows(case):
    is_half = case.pair.convert is half
    yield f"as converted | {case.figures(case.lowered)} |"
    figures, ours, result = row(case, by_passlens)
    yield f"passlens | {figures} | {ours:.0f} s"
    if listed := result and result.tool_list:
        converters = {"ONNX Runtime": case.pair.convert}
        if is_half:
            converters["onnxconverter-common"] = partial(half, convert=common.convert_float_to_float16)
        for name, convert in converters.items():
            yield f"list, {name} | {row(case, partial(convert, names=listed.names))[0]} |"
    name, peer = (
        ("auto_mixed_precision", by_auto_mixed_precision) if is_half else ("qdq_loss_debug", by_loss_debug)
    )
    figures, theirs, _ = row(case, peer)
    yield f"{name} | {figures} | {theirs:.0f} s; passlens takes {ours / theirs:.2g} times as long"


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    ort.set_default_logger_severity(4)
    print("| Pair, tolerance | Tool | ONNX Runtime | True fp16 | Given back | Time |\n" + "|---" * 6 + "|")
    for name in sys.argv[2:] or PAIRS:
        with tempfile.TemporaryDirectory() as folder:
            for each in rows(Case(PAIRS[name], Path(sys.argv[1]), Path(folder))):
                print(f"| {name}, {PAIRS[name].tolerance} | {each} |", flush=True)


if __name__ == "__main__":
    main()
