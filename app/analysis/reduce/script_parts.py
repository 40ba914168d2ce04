"""The text from which standalone.py puts `reproduce.py` together. No part holds anything of the user's."""

HEAD = '''\
"""Shows a bug, and exits with a status other than 0 for as long as it is there."""
import os
import sys

import numpy as np
'''

START = """\
os.chdir(os.path.dirname(os.path.abspath(__file__)))
inputs = dict(np.load("inputs.npz")) if os.path.exists("inputs.npz") else {}
print(ABOUT)
print("Python", sys.version.split()[0], {x.__name__: getattr(x, "__version__", None) for x in MODULES})
"""

RUN = """\
def run(model, level="ORT_DISABLE_ALL", values=inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    session = onnxruntime.InferenceSession(model, options, [PROVIDER]{more})
    feed = {{}}
    for each in session.get_inputs() + session.get_overridable_initializers():
        if each.name in values:
            dtype = each.type[len("tensor(") : -1]
            dtype = {{"float": "float32", "string": "object"}}.get(dtype, dtype)
            feed[each.name] = values[each.name].astype(dtype)
    return dict(zip([each.name for each in session.get_outputs()], session.run(None, feed)))
"""

RUN_BY_NODE = '''\
def run_node_by_node(path):
    """On a CPU, ONNX Runtime keeps float16 tensors in float32 between nodes. A GPU or an NPU does not."""
    model, helper = onnx.load(path), onnx.helper
    values = {x.name: onnx.numpy_helper.to_array(x) for x in model.graph.initializer}
    for x in model.graph.input:
        values[x.name] = inputs[x.name].astype(helper.tensor_dtype_to_np_dtype(x.type.tensor_type.elem_type))
    for node in model.graph.node:
        fed = [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
               for name, x in values.items()]
        made = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        graph = helper.make_graph([node], "one", fed, made)
        one = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
        values.update(run(one.SerializeToString(), values=values))
    return values
'''

# Each makes `after` of MODEL.
OPTIMIZE = {
    "onnxoptimizer": """\
passes = [x for x in onnxoptimizer.get_fuse_and_elimination_passes() if x not in DISABLED]
after = onnxoptimizer.optimize(onnx.load(MODEL), passes)
""",
    "onnxscript": "after = onnxscript.optimizer.optimize(onnx.load(MODEL))\n",
    "onnxslim": "after = onnxslim.slim(onnx.load(MODEL), skip_fusion_patterns=DISABLED)\n",
}

# Each makes `expected`.
UNOPTIMISED = "expected = run(MODEL)\n"
FROM_FILE = 'expected = dict(np.load("expected.npz"))  # what the model gives by the ONNX specification\n'
FROM_ONNX = """\
reference = onnx.reference.ReferenceEvaluator(MODEL)
expected = dict(zip(reference.output_names, reference.run(None, inputs)))
"""

COMPARE_ENDS = """\
def ends(model):
    types = {x.name: x.type.tensor_type for x in [*model.graph.input, *model.graph.output]}
    sizes = {x.name: [size.dim_value for size in types[x.name].shape.dim] for x in model.graph.input}
    return {name: (onnx.TensorProto.DataType.Name(x.elem_type), sizes.get(name)) for name, x in types.items()}


was, now = ends(onnx.load(MODEL)), ends(after)
for name in was:
    if name in now and was[name] != now[name]:
        sys.exit(f"FAILED: {name} was {was[name]}, and is now {now[name]} (0 is an open size)")
"""

COMPARE = """\
for name, want in expected.items():
    if name not in actual:
        sys.exit(f"FAILED: the output {name} is gone")
    if np.shape(actual[name]) != np.shape(want):
        sys.exit(f"FAILED: {name} has the shape {np.shape(actual[name])} in place of {np.shape(want)}")
    got, want = np.ravel(actual[name]), np.ravel(want)
    differs = (got != want) & ((got == got) | (want == want))  # NaN for NaN is right
    if not differs.any():
        continue
    distance, errors = np.inf, differs  # integers must be equal
    if want.dtype.kind == "f":
        with np.errstate(all="ignore"):
            size = np.nan_to_num(abs(want.astype(float)), posinf=0)
            errors = np.nan_to_num(abs(got - want.astype(float)), nan=np.inf, posinf=np.inf)
            errors[~differs] = 0
            distance = np.linalg.norm(errors) / np.linalg.norm(size)
            errors /= size + (np.median(size[size > 0]) if size.any() else 1)
    at = errors.argmax()
    print(f"{name}: relative distance {distance:.3g}; element {at} is {got[at]!s} in place of {want[at]!s}")
    if distance > TOLERANCE or errors[at] > ONE_ELEMENT:
        sys.exit(f"FAILED: {name} is wrong")
"""

PASSED = 'print("Passed: the bug does not show.")\n'
