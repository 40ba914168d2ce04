"""Whether `triage before.onnx after.onnx` names a changed node after onnxslim has been over the model.

    python benchmarks/other_compilers.py MODEL.onnx ... [--nodes N]

Inputs are MODEL.npz. Each model is first checked unchanged, which must raise no alarm. Then N nodes, spread
evenly along it, are changed in turn: a weight, an attribute or the op. A change that does not move ONNX
Runtime's outputs either, such as adding an epsilon of 1e-12 or taking it away, must raise none.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

MOST_NODES = 12
UNMOVED = 1e-5
OTHER_OPS = {"Relu": "Abs", "Add": "Sub", "Mul": "Add", "Div": "Mul", "Erf": "Tanh", "Tanh": "Sigmoid"}
OTHER_VALUES = {
    ("LayerNormalization", "epsilon"): 0.1,
    ("BatchNormalization", "epsilon"): 0.1,
    ("Softmax", "axis"): -2,
    ("Gemm", "alpha"): 0.9,
}


def change_weight(graph, node):
    """Scales a weight by 1.1, in a copy, as other nodes may share it."""
    stored = {each.name: each for each in graph.initializer}
    for position, name in enumerate(node.input):
        if name in stored and stored[name].data_type == onnx.TensorProto.FLOAT:
            array = numpy_helper.to_array(stored[name]) * np.float32(1.1)
            if array.any():
                node.input[position] = f"{name}_changed"
                graph.initializer.append(numpy_helper.from_array(array, node.input[position]))
                return True
    return False


def change_attribute(graph, node):
    for attribute in node.attribute:
        if node.op_type == "Conv" and attribute.name == "pads" and attribute.ints[0]:
            attribute.ints[0] -= 1  # moves the window down a row, and keeps the shape
            attribute.ints[2] += 1
            return True
        if (value := OTHER_VALUES.get((node.op_type, attribute.name))) is not None:
            attribute.CopyFrom(onnx.helper.make_attribute(attribute.name, value))
            return True
    return False


def change_op(graph, node):
    if node.op_type not in OTHER_OPS:
        return False
    node.op_type = OTHER_OPS[node.op_type]
    return True


CHANGES = (change_weight, change_attribute, change_op)


def outputs_of(path, inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def moved(source, result):
    inputs = dict(np.load(source.with_suffix(".npz")))
    pairs = zip(outputs_of(source, inputs), outputs_of(result, inputs), strict=True)
    return np.nan_to_num(max(np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs), nan=np.inf)


def corrupt(source, result, number, count):
    """Writes the model with one node changed (none for number -1) and slimmed, and says what changed."""
    import onnxslim

    model, what = onnx.load(source), ("unchanged", "")
    if number >= 0:
        change, graph = CHANGES[number % len(CHANGES)], model.graph
        data = {each.name for each in graph.input}  # tensors that depend on the inputs' values
        nodes = []
        for node in graph.node:
            if node.op_type != "Shape" and data.intersection(node.input):
                data.update(node.output)
                nodes.append(node)
        start = int(len(nodes) * (number + 0.5) / count)
        node = next(node for node in (*nodes[start:], *nodes[:start]) if change(graph, node))
        what = change.__name__, node.name
    onnx.save(onnxslim.slim(model), result)
    return *what, moved(source, result)


def triage(source, result):
    """The report, and the CPU seconds and megabytes that it took."""
    command = [sys.executable, "-m", "passlens", "triage", source, result, "--json"]
    command += ["--inputs", source.with_suffix(".npz")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return report, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--nodes", type=int, default=6)
    arguments, passed = parser.parse_args(), []
    for source in arguments.models:
        for number in range(-1, arguments.nodes):
            with tempfile.TemporaryDirectory() as folder, multiprocessing.Pool(1) as pool:
                result = Path(folder) / "after.onnx"
                change, node, distance = pool.apply(corrupt, (source, result, number, arguments.nodes))
                pool.terminate()  # frees its memory
                report, seconds, megabytes = triage(source, result)
            named = (report["culprit"] or {}).get("nodes", [])
            is_named = node in named and len(named) <= MOST_NODES
            passed.append(is_named if node and distance > UNMOVED else report["verdict"] == "ok")
            print(
                f"{'pass' if passed[-1] else 'FAIL'}  {source.stem:12} {report['verdict']:9}",
                f"{len(named):3} named {seconds:5.1f} s {megabytes:5} MB  {distance:7.1e} {change} {node}",
                flush=True,
            )
    print(f"{sum(passed)} of {len(passed)} passed")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
