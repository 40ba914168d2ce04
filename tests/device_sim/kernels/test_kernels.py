from dataclasses import replace

import pytest

import passlens
from compiler_core.ir import DType, Format, Graph, Node, Ref, Sym, TensorDesc
from compiler_core.metadef.validation import validate_graph, validate_node
from compiler_core.ops import builtin_registry
from compiler_core.target import NoKernel, OperandLayout
from device_sim import DeviceTarget, ElementwiseKernel, builtin_kernels, device_names, load_device
from tests.helpers.support import parse

ND, IMAGE, FILTER, NZ = Format.ND, Format.NC1HWC0, Format.FRACTAL_Z, Format.FRACTAL_NZ


def target(device="toy", kernels=()):
    device = load_device(device) if isinstance(device, str) else device
    return DeviceTarget(device, builtin_registry(), builtin_kernels().extended(kernels))


def tensor(*shape, format=ND, dtype=DType.FLOAT16, groups=1):
    return TensorDesc(dtype, shape).lower(format=format, groups=groups)


def call(op, *inputs, **attrs):
    """An inferred node and its inputs."""
    node = Node(0, "node", op, tuple(Ref(1 + index) for index in range(len(inputs))), attrs, ("y",))
    node, problems = validate_node(node, inputs, builtin_registry())
    assert node.outputs, problems
    return node, inputs


def conv(channels, filters, size, groups=1, dtype=DType.FLOAT16, batch=1, side=14, **attrs):
    x = tensor(batch, channels, side, side, format=IMAGE, dtype=dtype)
    w = tensor(filters, channels // groups, size, size, format=FILTER, dtype=dtype, groups=groups)
    return call("Conv", x, w, group=groups, **attrs)


def matmul(rows, depth, columns, format=NZ, dtype=DType.FLOAT16):
    return call(
        "MatMul", *(tensor(*shape, format=format, dtype=dtype) for shape in ((rows, depth), (depth, columns)))
    )


def fused(inputs, *ops):
    """Each op is (name, the ids of the nodes that it reads, attributes). Ids count from the first input."""
    nodes = [
        Node(id, f"x{id}", "Input", (), {"name": f"x{id}", "desc": desc}, (f"x{id}",))
        for id, desc in enumerate(inputs)
    ]
    for id, (op, sources, attrs) in enumerate(ops, len(nodes)):
        nodes.append(Node(id, f"n{id}", op, tuple(map(Ref, sources)), attrs, (f"n{id}",)))
    nodes.append(Node(len(nodes), "y", "Output", (Ref(len(nodes) - 1),), {"name": "y"}))
    body = Graph("body", {node.id: node for node in nodes}, tuple(range(len(inputs))), (len(nodes) - 1,))
    body, problems = validate_graph(body, builtin_registry())
    assert not problems
    return Node(
        99, "fused", "FusedKernel", attrs={"body": body}, outputs=(body.desc(body.results[0]),)
    ), inputs


def test_an_add_by_hand():
    # Each of two cores loads 128 KiB in 1,024 cycles and stores 64 KiB in 512, over one bus. Of its 256
    # vector cycles, only the first of two tiles is not hidden.
    choice = target().kernel_for(*call("Add", tensor(65536), tensor(65536)))
    assert (choice.name, choice.unit, choice.shares) == ("elementwise", "vector", {"vector": 1})
    assert choice.time_us == pytest.approx(1 + (1024 + 512 + 128) / 1000)


def test_a_matrix_product_by_hand():
    # A core takes half of the columns, in four tiles. It loads the left matrix from L2 in 1,024 cycles and
    # its half of the weight from DRAM in 2,048, and stores for 512. One tile's MTE1, cube and drain add up
    # to 256 + 512 + 128.
    choice = target().kernel_for(*matmul(256, 256, 256))
    assert (choice.name, choice.unit) == ("matmul", "cube")
    assert choice.time_us == pytest.approx(1 + (1024 + 2048 + 512 + 896) / 1000)


@pytest.mark.parametrize(
    ("asked", "name", "unit"),
    [
        (conv(32, 32, 3), "conv_general", "cube"),
        (conv(32, 32, 1, batch=8, side=7), "conv_1x1", "cube"),
        (conv(32, 32, 1, strides=(2, 2)), "conv_general", "cube"),
        (conv(32, 32, 3, groups=32), "conv_depthwise", "cube"),
        (conv(3, 32, 7), "conv_general", "cube"),
        (conv(3, 32, 7, _aipp=1), "conv_small_channel", "cube"),
        (conv(32, 32, 3, dtype=DType.FLOAT32), "conv_general_reference", "cube"),
        (call("Conv", tensor(1, 8, 100), tensor(8, 8, 3)), "conv_repacking", "cube"),
        (matmul(64, 64, 64, ND), "matmul_repacking", "cube"),
        (matmul(1, 64, 64, ND), "matmul_vector", "vector"),
        (matmul(64, 64, 64, ND, DType.INT32), "matmul_vector", "vector"),
        (
            call("Einsum", tensor(2, 64, 32), tensor(2, 48, 32), equation="...id,...jd"),
            "matmul_repacking",
            "cube",
        ),
        (call("Exp", tensor(1)), "scalar", "scalar"),
        (call("Neg", tensor(512, dtype=DType.INT64)), "scalar", "scalar"),
        (call("Gather", tensor(100, 64), tensor(8, dtype=DType.INT64)), "gather", "scalar"),
    ],
)
def test_the_kernel_follows_shape_dtype_and_density(asked, name, unit):
    choice = target().kernel_for(*asked)
    assert (choice.name, choice.unit) == (name, unit)


@pytest.mark.parametrize(
    ("asked", "multiplications"),
    [
        (conv(24, 40, 3, groups=2), 12 * 12 * 40 * 12 * 9),
        (call("ConvTranspose", tensor(1, 8, 5, 5), tensor(8, 4, 2, 2), strides=(2, 2)), 5 * 5 * 8 * 4 * 4),
        (call("MatMul", tensor(3, 1, 20, 30), tensor(5, 30, 40)), 15 * 20 * 30 * 40),
        (call("Gemm", tensor(30, 20), tensor(40, 30), transA=1, transB=1), 20 * 30 * 40),
        (call("Einsum", tensor(2, 20, 30), tensor(2, 40, 30), equation="bik,bjk->bij"), 2 * 20 * 30 * 40),
        (call("LSTM", tensor(7, 2, 10), tensor(1, 80, 10), tensor(1, 80, 20)), 7 * 2 * 30 * 80),
    ],
)
def test_flops_leave_out_padding(asked, multiplications):
    assert target().select(*asked).kernel.flops == 2 * multiplications


@pytest.mark.parametrize("device", device_names())
@pytest.mark.parametrize(
    "asked", [matmul(1000, 3000, 500), conv(96, 200, 3, batch=3, side=57), conv(48, 48, 5, 48)]
)
def test_no_kernel_beats_the_roofline_or_leaves_work_undone(device, asked):
    selected, chip = target(device).select(*asked), load_device(device)
    kernel = selected.kernel
    assert selected.time_us > kernel.flops / chip.peak_tflops / 1e6
    assert kernel.cores <= chip.cube.cores
    assert (
        kernel.loaded * kernel.cores >= sum(kernel.reads) and kernel.stored * kernel.cores >= kernel.written
    )


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        (call("Relu", tensor(8, dtype=DType.FLOAT64)), "does not take float64"),
        (call("Relu", tensor(Sym.named("n"))), "tiled at compile time"),
        (matmul(64, 64, 64, dtype=DType.BFLOAT16), "the cube unit of ascend310p3 does not take bfloat16"),
        (call("Det", tensor(4, 4)), "fallback op"),
        (call("RandomNormalLike", tensor(4)), "random"),
        (call("Einsum", tensor(4, 4), tensor(4), equation="ii,i->i"), "diagonal"),
        (call("Concat", *[tensor(1, 9, 4, 4, format=IMAGE)] * 2, axis=1), "no Concat kernel takes NC1HWC0"),
        (call("Softmax", tensor(32, 32, format=NZ), axis=0), "no Softmax kernel takes FRACTAL_NZ"),
    ],
)
def test_what_has_no_kernel_says_why(asked, reason):
    assert reason in target("ascend310p3").kernel_for(*asked).reason


def test_only_some_chips_convert_on_the_way():
    def layouts(device):
        return set(target(device).layouts(*matmul(64, 64, 64, ND)))

    assert layouts("ascend310p3") == {OperandLayout((NZ, NZ), NZ)}
    assert layouts("ascend310b1") == {OperandLayout((NZ, NZ), NZ), OperandLayout((NZ, NZ), ND)}
    assert OperandLayout((ND, ND), ND) in layouts("ascend910b")


def test_an_operand_is_packed_only_if_it_still_broadcasts():
    def packed(*shape):
        layouts = target().layouts(*call("Mul", tensor(2, 32, 8, 8), tensor(*shape)))
        return [layout.inputs for layout in layouts if layout.output is IMAGE]

    assert packed(2, 32, 1, 1) == [(IMAGE, IMAGE)]
    assert packed(32, 1, 1) == [(IMAGE, ND)]
    assert packed(2, 1, 8, 8) == []


def test_a_chain_moves_its_tensor_once():
    x = tensor(1 << 18)
    chain = target().select(*fused([x], ("Neg", [0], {}), ("Exp", [1], {}))).kernel
    assert (chain.name, chain.reads, chain.written) == ("elementwise_chain", (x.nbytes,), x.nbytes)
    assert sum(chain.compute.values()) == (1 + 2) * x.elements / 128 / 2


def test_tiles_that_do_not_fit_the_ub_are_refused():
    toy = load_device("toy")
    small = replace(toy, vector=replace(toy.vector, ub_kib=12))
    asked = fused([tensor(4096)] * 3, ("Add", [0, 1], {}), ("Mul", [3, 2], {}))
    assert target(toy).kernel_for(*asked).name == "elementwise_chain"
    assert "need 20 KiB, and the UB has 12" in target(small).kernel_for(*asked).reason


@pytest.mark.parametrize(
    ("first", "ops", "takers", "reason"),
    [
        (NZ, [("MatMul", [0, 1], {}), ("Tanh", [2], {})], {"310p3", "310b1", "910b"}, ""),
        (NZ, [("MatMul", [0, 1], {}), ("TransData", [2], {"format": "ND"})], {"310b1", "910b"}, "no FixPipe"),
        (ND, [("TransData", [0], {"format": NZ.value}), ("MatMul", [2, 1], {})], {"910b"}, "as it loads"),
        (NZ, [("Tanh", [0], {}), ("MatMul", [2, 1], {})], set(), "without passing the vector unit"),
        (NZ, [("MatMul", [0, 1], {}), ("MatMul", [2, 1], {})], set(), "only one cube op"),
        (NZ, [("MatMul", [0, 1], {}), ("Softmax", [2], {})], set(), "element by element"),
    ],
)
def test_what_shares_a_cube_kernel(first, ops, takers, reason):
    asked = fused([tensor(64, 64, format=first), tensor(64, 64, format=NZ)], *ops)
    for chip in ("310p3", "310b1", "910b"):
        found = target(f"ascend{chip}").kernel_for(*asked)
        assert found.name == "matmul" if chip in takers else reason in found.reason


def test_a_kernel_is_made_once_for_each_signature():
    toy = target()
    times = [toy.kernel_for(*call("Softmax", tensor(512, 8), axis=axis)).time_us for axis in (1, 0, 1)]
    assert times[0] == times[2] > times[1]
    assert (toy.counters.lookups, toy.counters.creations) == (3, 2)
    assert toy.counters.creation_seconds > 0


class QuickTanh(ElementwiseKernel):
    ops = ("Tanh",)
    instructions = 1


def test_a_new_kernel_extends_a_copy_and_the_highest_version_wins():
    class Slower(QuickTanh):
        name, version, instructions = "QuickTanh", 2, 100

    class Outdated(QuickTanh):
        op_versions = range(1, 6)

    def cycles(*kernels):
        kernel = target(kernels=kernels).select(*call("Tanh", tensor(2560))).kernel
        return kernel.name, sum(kernel.compute.values())

    assert cycles(QuickTanh) == ("QuickTanh", 10)
    assert cycles(Slower, QuickTanh) == ("QuickTanh", 1000)
    assert cycles(Outdated) == cycles() == ("elementwise", 80)
    assert builtin_kernels().names_for(builtin_registry().find("Tanh")) == ["elementwise", "scalar"]


def test_calibrated_means_measured_on_this_chip_in_this_dtype():
    def calibrated(device, asked):
        return target(device).select(*asked).kernel.calibrated

    assert calibrated("ascend310p3", conv(32, 32, 3))
    assert not calibrated("ascend310p3", conv(32, 32, 3, dtype=DType.FLOAT32))
    assert not calibrated("ascend310p3", call("Cos", tensor(512)))
    assert not calibrated("ascend910b", conv(32, 32, 3))


def test_a_prefetch_pays_only_behind_a_kernel_that_leaves_dram_idle():
    toy, user = target(), matmul(16, 512, 512)
    assert toy.prefetch_gain_us(*user, 1, *call("Erf", tensor(1 << 18))) > 0
    assert toy.prefetch_gain_us(*user, 1, *user) <= 0
    assert isinstance(toy.kernel_for(*call("Det", tensor(4, 4))), NoKernel)
    assert toy.prefetch_gain_us(*user, 1, *call("Det", tensor(4, 4))) == 0


def test_a_product_on_the_device_and_on_the_host_count_the_same_arithmetic():
    assert target().host_time_us(*matmul(100, 100, 100, ND)) == pytest.approx(5 + 2e6 / 10 / 1000)
    model = parse("g (double[100, 100] x) => (double[100, 100] y) { y = MatMul(x, x) }")
    [run] = passlens.compile(model, device="toy").simulate().kernels
    assert (run.unit, run.duration_us) == ("host", pytest.approx(5 + 2e6 / 10 / 1000))
