"""The public bugs that are live in the installed tools are explained in full."""

from importlib.metadata import version

import pytest

from benchmarks.public_bugs import cases, judge, triage

# The versions in which every case is known to be live. With these, a miss is always triage's.
LIVE_IN = {"onnxruntime": "1.32.0", "onnxscript": "0.7.2", "onnxslim": "0.1.99", "onnxoptimizer": "0.4.2"}
AMBIGUOUS = "maxpool_valid_ceil"
CASES = [case for case in cases() if not case.version and case.name != AMBIGUOUS]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_public_bug_is_explained(case):
    report = triage(case)
    if report["verdict"] == "ok" and case.tool and version(case.tool) != LIVE_IN[case.tool]:
        pytest.skip(f"{case.tool} {version(case.tool)} may not have this bug")
    assert judge(case, report) == []


def test_a_node_that_onnx_defines_in_two_ways_is_not_ok():
    report = triage(next(case for case in cases() if case.name == AMBIGUOUS))
    assert report["verdict"] == "unchecked"
    assert [each["nodes"] for each in report["unchecked"]] == [["n_p"]]
