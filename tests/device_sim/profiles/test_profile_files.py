import csv
import json
from dataclasses import replace
from itertools import pairwise

import pytest

import passlens
from compiler_core.support.errors import PasslensError
from device_sim.profiles.measured_kernels import parse_op_summary, read_op_summary
from device_sim.profiles.op_summary import write_op_summary
from device_sim.profiles.perfetto import write_trace
from tests.helpers.support import parse

MODEL = """g (float[64, 64] x) => (float y) { a = MatMul(x, x)  b = Softmax(a)  y = Det(b) }"""
# In the manner of a 910B's profiler: a tab after each time, shapes in two pairs of quotes, and N/A.
PROFILED = '''Device_id,Stream ID,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),Block Dim,\
Input Shapes,aic_mac_time(us),aic_mte2_time(us),aiv_vec_time(us),aiv_mte2_time(us)
0,2,late,Add,AI_VECTOR_CORE,"1734567890124756.785\t",2.25,40,"""8,8;8""",0,0,0.5,1.25
0,2,early,MatMulV2,AI_CORE,"1734567890123456.780\t",1234.5,20,"""8,8;8,8""",1000.5,700,N/A,N/A
0,N/A,untimed,Send,HCCL,N/A,N/A,0,N/A,N/A,N/A,N/A,N/A
'''


@pytest.fixture(scope="module")
def profile():
    return passlens.compile(parse(MODEL), device="toy").simulate()


def test_json_lists_kernels_and_host_ops_within_the_latency(profile):
    found = json.loads(json.dumps(profile.to_json()))
    assert {"cube", "vector", "host"} == {kernel["unit"] for kernel in found["kernels"]}
    assert {"name", "unit", "stream", "start_us", "duration_us", "origins"} <= found["kernels"][0].keys()
    assert max(each["start_us"] + each["duration_us"] for each in found["kernels"]) == pytest.approx(
        found["latency_us"]
    )
    assert (
        found["memory"]["lower_bound_bytes"]
        <= found["memory"]["peak_bytes"]
        <= found["memory"]["no_reuse_bytes"]
    )


def test_a_trace_has_named_tracks_whose_slices_do_not_overlap(profile, tmp_path):
    write_trace(profile, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = sorted(
        (each for each in events if each["ph"] == "X"), key=lambda each: (each["tid"], each["ts"])
    )
    assert sorted(each["name"] for each in slices) == sorted(run.name for run in profile.runs)
    assert min(each["ts"] for each in slices) == 0
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in pairwise(slices) if a["tid"] == b["tid"])
    assert {each["tid"] for each in slices} == {
        each["tid"] for each in events if each["name"] == "thread_name"
    }
    arrows = [each for each in events if each["ph"] in "sf"]
    assert len(arrows) == 2 * len(profile.events) > 0
    assert {(each["tid"], each["ts"]) for each in arrows} <= {(each["tid"], each["ts"]) for each in slices}


def test_our_op_summary_reads_back(profile, tmp_path):
    write_op_summary(profile, tmp_path / "ours.csv")
    for read, run in zip(read_op_summary(tmp_path / "ours.csv"), profile.kernels, strict=True):
        assert (read.name, read.unit, read.stream, read.cores) == (run.name, run.unit, run.stream, run.cores)
        assert (read.start_us, read.duration_us) == pytest.approx((run.start_us, run.duration_us), abs=1e-3)
        assert read.pipes_us == pytest.approx(run.pipes_us, abs=1e-3)


@pytest.mark.parametrize("name", ["=1+1", "@SUM(A1)", "-2", " +3"])
def test_a_name_cannot_become_a_formula(profile, tmp_path, name):
    write_op_summary(replace(profile, runs=(replace(profile.kernels[0], name=name),)), tmp_path / "ours.csv")
    [row] = csv.DictReader((tmp_path / "ours.csv").read_text().splitlines())
    assert row["Op Name"] == "'" + name
    assert read_op_summary(tmp_path / "ours.csv")[0].name == name


def test_a_real_op_summary_keeps_its_nanoseconds():
    early, late = parse_op_summary(PROFILED, "real.csv")
    assert (early.name, early.unit, early.start_us, early.pipes_us) == (
        "early",
        "cube",
        0,
        {"CUBE": 1000.5, "MTE2": 700},
    )
    assert (late.unit, late.start_us, late.cores, late.input_shapes) == ("vector", 1300.005, 40, "8,8;8")


@pytest.mark.parametrize(
    "text",
    [
        "Op Name,Task Duration(us)\na,1234.5\nb,2\n",
        'My profile\n\nop name, TASK DURATION (us)\n\na, "1234.5"\n,\nb, 2\n',
        "Op Name;Task Duration(us)\na;1234,5\nb;2\n",
        "Op Name;Task Duration(us)\na;1234.500\nb;2.000\n",
        "Op Name\tTask Duration(us)\na\t1234,500\nb\t2,000\n",
        'Op Name,Task Duration(us)\na,"1234,5"\nb,2\n',
        "Op Name;Task Start Time(us);Task Duration(us)\na;1,73E+15;1234,5\nb;1,73E+15;2\n",
        "Op Name,Task Duration(us)\na,1234.5\nb,2\nTotal,1236.5\n",
        "Step Id,Name,Duration(us)\n1,a,1234.5\n1,b,2\nTotal,,1236.5\n",
        "Name\tDuration(ms)\na\t1.2345\nb\t0.002\n",
        "Op Name,Task Duration(ns)\na,1234500\nOp Name,Task Duration(ns)\nb,2000\n",
        "Op Name,Task Start Time(us),Task Duration(us)\na,1.73E+15,1234.5\nb,1.73E+15,2\n",
    ],
)
def test_an_op_summary_as_a_spreadsheet_saves_it(text):
    found = [(each.name, each.start_us, each.duration_us) for each in parse_op_summary(text, "saved.csv")]
    assert found == [("a", 0, 1234.5), ("b", 1234.5, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an op_summary.csv"),
        ("OP Type,Count,Total Time(us)\nAdd,2,3\n", "no columns 'Op Name' and 'Task Duration"),
        ("Op Name,Task Duration(us)\n", "lists no kernel"),
        (
            "Op Name,Task Duration(us)\na,1\nb,fast\n",
            r"line 3: Task Duration\(us\) must be a number .* not 'fast'",
        ),
        ("Op Name;Task Duration(us)\na;1.234,5\n", "line 2: .* no thousands separators"),
        ("Op Name;Task Duration(us)\na;1.234\n", "line 2: .* '1.234', where '.' may be a decimal mark"),
        ("Op Name;Task Duration(us)\na;2,5\nb;1.234\n", "line 3: .* may be a decimal mark"),
        ("Op Name\tTask Duration(us)\na\t1,234\n", "line 2: .* may be a decimal mark"),
        ('Op Name,Task Duration(us)\na,"1,234"\n', "line 2: .* may be a decimal mark"),
        ("Op Name,Task Duration(us)\na,-1\n", "line 2: .* at least 0"),
        ("Op Name,Task Duration(us)\na,1,5\n", "line 2: the header has 2 cells, and this row 3"),
        ('Op Name,Task Duration(us)\na,1\n"b', "line 3: unexpected end of data"),
        ("Op Name,Task Duration(cycles)\na,1\n", "is in 'cycles'"),
    ],
)
def test_a_bad_op_summary_names_the_cause(text, message):
    with pytest.raises(PasslensError, match=r"bad\.csv.*" + message):
        parse_op_summary(text, "bad.csv")
