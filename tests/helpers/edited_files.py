"""A model, a plug-in and a lesson for tests to edit."""

import os
import re

from tests.helpers.paths import ROOT

TEXT = """<ir_version: 8, opset_import: ["" : 17]>
g (float[2,8] x) => (float[2,8] y)
<
  float[8,8] w = ["random": "1"]
>
{
  [dense] d = MatMul (x, w)
  [relu] y = Relu (d)
}
"""
RULE = """from passlens.plugin import op, rule
@rule(op.Relu("x"), step="simplify")
def mine(g, x):
    "Mine."
    return g.add("Abs", x)
"""
HOW_TO = (ROOT / "docs/how-to/teach.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"````markdown\n(.*?)````", HOW_TO, re.DOTALL)[1]


def save(path, text):
    """As if a moment ago, and each time later, so that it does not count as being written."""
    before = path.stat().st_mtime if path.exists() else 1e9
    path.write_text(text)
    os.utime(path, (before + 1, before + 1))
    return path
