"""One harness for the text files in cases/.

A file has options, an input graph, the graph expected after one step, and that step's refusals. The
harness also checks that every step validates, replays and gives ONNX Runtime's numbers, so that
`pytest --refresh`, which rewrites the expected text, cannot bless a wrong result.
"""

from pathlib import Path

import pytest

from compiler_core.passes.device.elide_copies import ElideCopies
from compiler_core.passes.graph import fuse_collectives
from compiler_core.passes.int8.fuse_int8 import FuseInt8
from compiler_core.passes.int8.quantize import Quantize
from compiler_core.passes.int8.speed import SLOWER
from compiler_core.passes.sequence import GRAPH_PASSES
from tests.helpers.pass_cases import check_case, compile_case

CASES = sorted((Path(__file__).parent / "cases").glob("*.txt"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path, refresh):
    check_case(path, refresh)


def test_every_rule_fires_in_some_case():
    fired = {rewrite.rule for path in CASES for rewrite in compile_case(path)[3].rewrites}
    passes = (*GRAPH_PASSES, Quantize(), FuseInt8(), ElideCopies())
    rules = {rule.name for each in passes if not each.required for rule in each.rules}
    # ONNX Runtime has no collectives, so builder/test_collective_norms.py compares these with NumPy.
    # `keep_slower_in_fp16` rewrites nothing, and has int8/test_speed.py.
    assert rules - fired - {SLOWER.name} == {rule.name for rule in fuse_collectives.RULES}
