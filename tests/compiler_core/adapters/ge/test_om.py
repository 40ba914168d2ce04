import struct
import tracemalloc

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.adapters.ge.dumps import read_ge_dumps
from compiler_core.ir.printer import print_graph
from compiler_core.rewrite import replay
from passlens import PasslensError
from tests.helpers.chip import Chip, small_model
from tests.helpers.chip_files import om_bytes
from tests.helpers.ge_writer import Desc, GeOp, proto_text, small_network
from tests.helpers.support import json_of, parse

X = Desc((8, 8))  # 256 bytes, for which 288 are planned
WEIGHT = np.arange(64, dtype=np.float32).reshape(8, 8)


def finished(**changes):
    """x → a → b → c, where c reads a too, and takes the bytes of x."""
    ops = [
        GeOp("x", "Data", [], [X], offsets=[0]),
        GeOp("w", "Const", [], [X], data=WEIGHT.tobytes(), offsets=[0]),
        GeOp("a", "MatMulV2", ["x:0", "w:0"], [X], offsets=[512]),
        GeOp("b", "SoftmaxV2", ["a:0"], [X], offsets=[1024], workspaces={1536: 100}),
        GeOp("c", "MatMulV2", ["b:0", "a:0"], [X], offsets=[0]),
        GeOp("out", "NetOutput", ["c:0"]),
    ]
    for op in ops:
        vars(op).update(changes.get(op.name, {}))
    return ops


@pytest.fixture
def compiled(tmp_path):
    def compiled(data):
        (tmp_path / "model.om").write_bytes(data if isinstance(data, bytes) else om_bytes(data))
        return passlens.compile(tmp_path / "model.om")

    return compiled


@pytest.mark.parametrize("newer", [False, True])
def test_it_reads_as_the_same_graph_in_text_does(tmp_path, newer):
    ops = small_network()["Build"]
    ops[-1].attrs = {f"note{n}": f"text {n}" for n in range(130)}  # names of two digits in base 127
    (tmp_path / "a.om").write_bytes(om_bytes(ops, newer))
    (tmp_path / "a.txt").write_text(proto_text(ops))
    binary, text = (read_ge_dumps(tmp_path / name)[0].graph for name in ("a.om", "a.txt"))
    assert print_graph(binary) == print_graph(text)
    assert [(x.outputs, x.origins) for x in binary.walk()] == [(x.outputs, x.origins) for x in text.walk()]
    assert binary.find(ops[-1].name).attrs["note129"] == "text 129"


def test_the_plan_by_hand_and_the_weights(compiled, tmp_path):
    compilation = compiled(finished())
    [step] = compilation.steps
    plan = step.program.memory
    assert [(x.name, x.offset, x.size, x.first, max(x.users)) for x in plan.buffers] == [
        ("x:0", 0, 288, 0, 1),
        ("a:0", 512, 288, 1, 3),
        ("b:0", 1024, 288, 2, 3),
        ("b workspace", 1536, 100, 2, 2),
        ("c:0", 0, 288, 3, 4),
    ]
    assert (plan.peak_bytes, plan.lower_bound_bytes, plan.no_reuse_bytes) == (1636, 3 * 288, 4 * 288 + 100)
    assert (compilation.diagnostics, compilation.triage().verdict) == ([], "unchecked")
    np.testing.assert_array_equal(step.graph.find("w").weight.load(), WEIGHT)
    (dump := tmp_path / "ge_proto_00000001_Build.txt").write_text(proto_text(finished()))
    assert passlens.compile(dump).steps[0].program.memory == plan


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"b": {"offsets": [704]}}, "b:0 overwrites 64 bytes of a:0 at offset 704, which c still needs"),
        ({"b": {"workspaces": {512: 8}}}, "b workspace overwrites 8 bytes of a:0"),
        ({"c": {"offsets": [1024]}}, "c:0 overwrites 256 bytes of b:0"),
        ({"b": {"type": "Relu", "offsets": [512]}}, "b:0 overwrites 256 bytes of a:0"),
        (
            {"b": {"type": "Reshape", "offsets": [512]}, "c": {"offsets": [512]}},
            "c:0 overwrites 256 bytes of a",
        ),
    ],
)
def test_an_overlap_is_an_error_and_the_culprit(compiled, changes, message):
    culprit = compiled(finished(**changes)).triage().culprit
    assert culprit.kind == "memory-trampled" and message in culprit.message


@pytest.mark.parametrize(
    "changes",
    [
        {"b": {"offsets": [768]}},  # only padding
        {"b": {"type": "Reshape", "offsets": [512]}},
        {"b": {"type": "ConcatD", "offsets": [512], "attrs": {"_no_task": True}}},
        {"c": {"type": "Add", "offsets": [1024]}},  # in place, by its last reader
        {"b": {"offsets": [512], "attrs": {"_output_memory_type": [65536]}}},  # in L1
        {"b": {"type": "MemSet", "workspaces": {512: 8}}},
        {"b": {"offsets": [512], "attrs": {"OwnerGraphIsUnknown": True}}},  # planned at run time
    ],
)
def test_bytes_that_are_shared_on_purpose_are_no_overlap(compiled, changes):
    assert compiled(finished(**changes)).diagnostics == []


@pytest.mark.parametrize(("waits", "found"), [([], ["warning"]), (["b:-1"], [])])
def test_reuse_across_streams_needs_an_order(compiled, waits, found):
    ops = finished(c={"inputs": ["x:0", *waits], "offsets": [512], "stream": 1})
    assert [each.severity for each in compiled(ops).diagnostics] == found


def patched(data, at, format, value):
    changed = bytearray(data)
    struct.pack_into(format, changed, at, value)
    return bytes(changed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: b"", "is empty"),
        (lambda x: x[:100], "cut off or corrupted: its header should take 256 bytes, but there are 100"),
        (lambda x: x[:-1], "cut off or corrupted: the model should take"),
        (lambda x: patched(x, 80, "B", 1), "is encrypted"),
        (lambda x: b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (lambda x: b"XMOD" + x[4:], "is not an .om model"),
        (lambda x: patched(x, 184, "<Q", 2**62), "the model should take 4,611,686,018,427,387,904 bytes"),
        (lambda x: patched(x, 256, "<I", 2**31), "it claims 2,147,483,648 partitions"),
        (lambda x: patched(x, 280, "<Q", 2**40), "partition of kind 0 should take 1,099,511,627,776 bytes"),
        (lambda x: patched(x, 304, "<Q", 100), "the weight w should take 256 bytes, but there are 100"),
        (lambda x: patched(x, 264, "<I", 9), "holds no graph"),
        (lambda x: patched(x, 336, "<Q", 2**64 - 1), "its model is not a valid protobuf message"),
    ],
)
def test_a_bad_file_is_refused_without_believing_its_sizes(compiled, change, message):
    data = change(om_bytes(finished(), newer=True))
    tracemalloc.start()
    try:
        with pytest.raises(PasslensError, match=rf"model\.om.* {message}"):
            compiled(data)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_beside_its_source_each_kernel_names_its_nodes(tmp_path):
    model, inputs = small_model()
    onnx.save(model, source := tmp_path / "model.onnx")
    om = Chip().run(model, inputs).om(tmp_path / "model.om")
    kernels = json_of("compile", str(om), str(source))["kernels"]
    assert [(each["op"], each["origins"]) for each in kernels if each["origins"]] == [
        ("Conv2D › Relu", ["/a.0/Conv", "/a.0/Norm", "/a.0/Relu"]),
        ("Conv2D › Add", ["/b/Conv", "/b/Add"]),
        ("GlobalAveragePool", ["/pool"]),
        ("MatMulV2", ["/fc"]),
        ("SoftmaxV2", ["/soft"]),
    ]
    assert {each["op"] for each in kernels if not each["origins"]} == {"Cast", "TransData"}
    first, last = passlens.compile([source, om]).steps
    assert replay(first.graph, last.rewrites) == last.graph
    with pytest.raises(
        PasslensError, match=r"model\.om was not made from other: its ops are called /a\.0/Conv"
    ):
        passlens.compile([parse("other (float[2] x) => (float[2] y) { y = Neg(x) }"), om])


def test_nodes_without_names_are_numbered_as_ge_does(tmp_path):
    model = parse("g (float[8,8] x) => (float[8,8] y) { a = Relu(x) b = Relu(a) y = Neg(b) }")
    ops = finished(a={"name": "Relu_0", "inputs": ["x:0"]}, b={"name": "Relu_1", "inputs": ["Relu_0:0"]})
    (tmp_path / "m.om").write_bytes(om_bytes(ops[:4]))
    first, last = passlens.compile([model, tmp_path / "m.om"]).steps
    assert [first.graph.find(x.origins[0]).tensor_names for x in last.graph.operators] == [("a",), ("b",)]


def test_a_weight_is_unpacked_by_its_own_origin(compiled):
    stored = np.arange(2 * 16 * 16, dtype=np.float16).reshape(2, 1, 16, 16)
    desc = Desc(stored.shape, "DT_FLOAT16", "FRACTAL_Z", Desc((2, 1, 3, 5), layout="HWCN"))
    ops = [GeOp("w", "Const", [], [desc], data=stored.tobytes()), GeOp("relu", "Relu", ["w:0"], [desc])]
    weight = compiled(ops).steps[0].graph.find("w").weight
    np.testing.assert_array_equal(weight.unpacked(), stored[:, :, :5, :3].swapaxes(2, 3))
