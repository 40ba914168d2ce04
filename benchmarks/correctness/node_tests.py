"""Runs ONNX's own node tests through the whole pipeline.

    python -m benchmarks.correctness.node_tests [--export] [PATTERN]

A case is `native` if the graph needed none but our own ops, and `host` if ONNX Runtime or onnx computed a
node. With --export, the graph after fuse_ops is instead exported, checked, and run by ONNX Runtime or,
failing that, by onnx.reference. A case is `disputed` if ONNX Runtime gives our numbers, and not the case's.
"""

import argparse
import re
import sys
import warnings
from collections import Counter

import numpy as np
import onnx
import onnx.inliner
import onnxruntime
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

import passlens
from compiler_core.execute.interpreter import Interpreter
from compiler_core.support.errors import PasslensError

PASSED = ("native", "host", "random", "disputed", "runtime", "reference")
FAULTS = ("wrong", "error")
DRAWS = {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}


def collect():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases()


def as_value(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_value(each) for each in value]
    return None if value is None else np.asarray(value)


def difference(actual, expected, case, numbers=True):
    """What is wrong with one output, by the tolerances of ONNX's own runner; empty if nothing is."""
    if expected is None or actual is None:
        return "" if actual is expected else "an optional differs in presence"
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return "a sequence differs in length"
        return "".join(difference(a, b, case) for a, b in zip(actual, expected, strict=True))
    if expected.dtype.kind in "OU":
        return "" if actual.tolist() == expected.tolist() else "strings differ"
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} in place of {expected.dtype}{expected.shape}"
    if "float" in expected.dtype.name:
        rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
        with np.errstate(all="ignore"):
            same = np.isclose(actual.astype(float), expected.astype(float), rtol, case.atol, equal_nan=True)
    else:
        same = actual == expected
    if same.all() or not numbers:
        return ""
    return f"{np.sum(~same)} of {same.size} differ, first {actual[~same][0]} for {expected[~same][0]}"


def compare_case(case, run):
    """The first difference over the case's data sets. Random draws are held only to their dtype and shape."""
    names = [each.name for each in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        results = run(dict(zip(names, map(as_value, inputs), strict=False)))
        for actual, expected in zip(results, outputs, strict=True):
            if wrong := difference(actual, as_value(expected), case, numbers=not draws(case)):
                return wrong
    return ""


def draws(case):
    return any(node.op_type in DRAWS for node in case.model.graph.node)


def run_case(case):
    """The verdict, and its reason."""
    on_host = set()

    def run(inputs):
        compilation = passlens.compile(case.model, precision="origin")
        outputs = compilation.run(inputs)
        interpreter = Interpreter(compilation.registry)  # before folding, which may ask the host too
        interpreter.run(compilation.trace["normalize"].graph, list(compilation.input_values(inputs).values()))
        on_host.update(interpreter.ran_on_host)
        return [outputs[each.name] for each in case.model.graph.output]

    try:
        if wrong := compare_case(case, run):
            return "disputed" if agrees_with_runtime(case, run) else "wrong", wrong
    except PasslensError as error:
        return ("unsupported" if "unsupported" in str(error) else "error"), str(error)
    return ("random" if draws(case) else "host" if on_host else "native"), ", ".join(sorted(on_host))


def agrees_with_runtime(case, run):
    names = [each.name for each in case.model.graph.input]
    for values, _ in case.data_sets:
        inputs = dict(zip(names, map(as_value, values), strict=False))
        try:
            theirs = run_on_runtime(case.model, inputs)
        except Exception:
            return False
        if any(difference(a, b, case) for a, b in zip(run(inputs), theirs, strict=True)):
            return False
    return True


def run_on_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def run_on_reference(model, inputs):
    with warnings.catch_warnings(action="ignore"):
        return ReferenceEvaluator(onnx.inliner.inline_local_functions(model)).run(None, inputs)


def failure_on(engine, case, model):
    try:
        return compare_case(case, lambda inputs: engine(model, inputs))
    except Exception as error:
        return str(error)


def export_case(case):
    """The next engine is asked only where one also fails on the case as ONNX wrote it."""
    try:
        model = passlens.compile(case.model, precision="origin").export()
        onnx.checker.check_model(model, full_check=True)
    except Exception as error:
        return ("unsupported" if "unsupported" in str(error) else "error"), str(error)
    for name, engine in (("runtime", run_on_runtime), ("reference", run_on_reference)):
        failure = failure_on(engine, case, model)
        if not failure:
            return name, ""
        if not failure_on(engine, case, case.model):
            return "wrong", f"on the {name}: {failure}"
    return "unchecked", failure


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="only the cases whose names match")
    parser.add_argument("--export", action="store_true")
    arguments = parser.parse_args()
    verdicts = Counter()
    for case in collect():
        if re.search(arguments.pattern, case.name):
            verdict, reason = (export_case if arguments.export else run_case)(case)
            verdicts[verdict] += 1
            if verdict not in PASSED or verdict == "disputed":
                print(f"{verdict}: {case.name}: {' '.join(reason.split())[:300]}", flush=True)
    print(f"\nonnx {onnx.__version__}, ONNX Runtime {onnxruntime.__version__}: {verdicts.total()} cases")
    for verdict, count in verdicts.most_common():
        print(f"{verdict:20} {count:5} {count / verdicts.total():7.1%}")
    return int(any(verdicts[each] for each in FAULTS))


if __name__ == "__main__":
    sys.exit(main())
