"""Plants three faults in a model, and times their reduction against their triage, in CPU seconds.

    python benchmarks/reduce.py MODEL.onnx ...

Each model needs its inputs beside it, in a .npz file of the same name, and the extra `optimizers`.
"""

import sys
import tempfile
import time
from pathlib import Path

import onnx
import onnxslim
from onnx import numpy_helper

import passlens
from passlens.analysis.reduce.reduction import reduce

WRONG_RULE = '''
from passlens.plugin import Reason, op, require, rule

@rule(op.Add("x", "y"), step="simplify")
def subtracts(g, x, y, root):
    """Wrong at one node."""
    require(root.node.name == {name!r}, Reason.WRONG_VALUE, "another node", root)
    return g.add("Sub", x, y)
'''


def middle(nodes):
    return nodes[len(nodes) // 2]


def faults(path, folder):
    """For each fault: its name, the source and the options."""
    model = onnx.load(path)
    made = {name: node.op_type for node in model.graph.node for name in node.output}
    sums = [
        x
        for x in model.graph.node
        if x.op_type == "Add" and {*map(made.get, x.input)} & {"Conv", "MatMul", "BatchNormalization"}
    ]
    (folder / "rule.py").write_text(WRONG_RULE.format(name=middle(sums).name))
    yield "wrong rule", path, {"plugin": folder / "rule.py"}

    middle(sums).op_type = "Sub"
    onnx.save(onnxslim.slim(model), folder / "after.onnx")
    yield "pair", [path, folder / "after.onnx"], {}

    model = onnx.load(path)
    weights = {each.name: each for each in model.graph.initializer}
    products = [x for x in model.graph.node if x.op_type in ("Conv", "MatMul") and x.input[1] in weights]
    weight = weights[middle(products).input[1]]
    array = numpy_helper.to_array(weight)
    weight.CopyFrom(numpy_helper.from_array(array * (6e4 / abs(array).max()), weight.name))
    onnx.save(model, folder / "large.onnx")
    yield "overflow", folder / "large.onnx", {"precision": "fp16"}


def measure(path, folder):
    for name, source, options in faults(path, folder):
        compilation = passlens.compile(source, inputs=path.with_suffix(".npz"), **options)
        start = time.process_time()
        report = compilation.triage()
        found = time.process_time()
        if report.culprit is None:
            print(f"{path.stem}, {name}: {report.verdict}, so there is nothing to reduce")
            continue
        reduction = reduce(compilation, report, folder / name)
        print(
            f"{path.stem}, {name}: {report.culprit.kind}, {reduction.before} to {reduction.after} operators "
            f"in {time.process_time() - found:.1f} s; triage took {found - start:.1f} s",
            flush=True,
        )


if __name__ == "__main__":
    for each in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(each), Path(scratch))
