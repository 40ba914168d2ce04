"""Models and helpers that the page's unit tests and browser tests share."""

import json

from onnx import TensorProto, helper
from plotly.io.json import to_json_plotly

from passlens.session.sessions import Sessions
from passlens.session.state import Page

# conv1's result has a second user, so its BatchNorm cannot be folded into it.
SHARED_CONV = """
g (float[1,2,4,4] x) => (float[1,2,4,4] y)
<float[2,2,1,1] w = {1, 2, 3, 4}, float[2] s = {1, 2}, float[2] b = {0, 1}>
{
  [conv1] c = Conv(x, w)
  [bn1] n = BatchNormalization(c, s, b, b, s)
  [mul3] y = Mul(n, c)
}"""

BRANCHES = """
g (float[4] x, bool c) => (float[4] y) {
  [choose] y = If(c) <
    then_branch = t () => (float[4] p) { [copy] q = Identity(x) [sine] p = Sin(q) },
    else_branch = e () => (float[4] z) { [negate] z = Neg(x) }>
}"""


def model_of(nodes, output):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in ("x", output))
    graph = helper.make_graph(nodes, "model", [x], [y])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def layered(layers, scoped=True):
    """Layers of ten nodes. Each has one Identity for `simplify` to remove, and reads the input again."""
    nodes, last = [], "x"
    for layer in range(layers):
        for index, op in enumerate(["Identity", *["Sin", "Cos"] * 4, "Max"]):
            name = f"/net/layer.{layer}/{op}_{index}" if scoped else f"n{layer}_{index}"
            nodes.append(helper.make_node(op, [last, "x"] if op == "Max" else [last], [f"{name}:0"], name))
            last = f"{name}:0"
    return model_of(nodes, last)


def page_of(compilation, **view):
    return Page.of(Sessions(compilation), view)


def text_of(children):
    """The words in a tree of components."""
    waiting, words = [json.loads(to_json_plotly(children))], []
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting.append(item["props"].get("children"))
        elif isinstance(item, list):
            waiting += reversed(item)
        elif item is not None:
            words.append(str(item))
    return " ".join(" ".join(words).split())
