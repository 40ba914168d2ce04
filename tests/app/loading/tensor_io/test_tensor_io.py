"""Inputs, expected outputs and calibration in the forms that other tools write, and ambiguous ones."""

import pickle
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array, from_list

import passlens
from compiler_core.support.errors import PasslensError
from passlens.loading.inputs import files_of
from passlens.loading.settings import Settings
from passlens.teaching.front_matter import read_settings
from tests.helpers.support import parse
from tests.helpers.tensor_writers import polygraphy_inputs, polygraphy_outputs, write

# Its inputs have one shape, and so have its outputs, so only the numbers show a wrong pairing.
PAIR = "g (float[2,3] b, float[2,3] a) => (float[2,3] z, float[2,3] y) { z = Sub(b, a)  y = Mul(z, a) }"
ONE = "g (float[n,3] x) => (float[n,3] y) { y = Neg(x) }"
B = np.arange(6, dtype=np.float32).reshape(2, 3)
A = B * B + 2
Z, Y = B - A, (B - A) * A
LABEL = np.array([7, 1])


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(files):
    for name, content in files.items():
        write(Path(name), content)


def compiled(model, **options):
    return passlens.compile(
        parse(model, 21) if isinstance(model, str) else model, precision="origin", **options
    )


def assert_values(actual, **expected):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(actual[name], value, err_msg=name, strict=True)


def forms(side, first, second):
    """By title: the files, and the argument that gives two named values, which are in the model's order."""
    (p, one), (q, two) = first, second
    both, other = {q: two, p: one}, "output" if side == "input" else "input"
    document = polygraphy_inputs(both) if side == "input" else polygraphy_outputs(trt=[both])
    numbered = {f"m/test_data_set_0/{side}_0.pb": one, f"m/test_data_set_0/{side}_1.pb": two}
    test_data = numbered | {f"m/test_data_set_0/{other}_0.pb": one + 9}
    opposite = {"z" if side == "input" else "a": one + 9}
    return {
        "npz": ({"v.npz": both}, "v.npz"),
        "other dtypes": ({"v.npz": {p: one.astype(">f8"), q: two.astype(np.int32)}}, "v.npz"),
        "label": ({"v.npz": both | {"label": LABEL, "notes": np.array({"a": 1})}}, "v.npz"),
        "both sides": ({"v.npz": both | opposite}, "v.npz"),
        "one without a name": ({"v.npz": {p: one, "arr_0": two}}, "v.npz"),
        "two archives": ({"1.npz": {q: two}, "2.npz": {p: one}}, ["1.npz", "2.npz"]),
        "archive of each side": ({"d/1.npz": both, "d/2.npz": opposite}, "d"),
        "npy": ({f"{p}.npy": np.asfortranarray(one), f"{q}.npy": two}, [f"{q}.npy", f"{p}.npy"]),
        "folder": ({f"d/{p.upper()}.npy": one, f"d/{q}.bin": two, "d/label.npy": LABEL}, "d"),
        "NAME=FILE": ({f"{q}.npy": one, f"{p}.bin": two}, [f"{q}={p}.bin", f"{p}={q}.npy"]),
        "NAME=ARCHIVE": ({"v.npz": both, "w.npz": {"data": two}}, [f"{p}=v.npz", f"{q}=w.npz"]),
        "= and # in a path": ({"lr=0.1/v#1.npz": both}, "lr=0.1/v#1.npz"),
        "test data": (test_data, "m/test_data_set_0"),
        "the model's folder": (test_data, "m"),
        "every .pb file": (test_data, sorted(test_data, reverse=True)),
        "named .pb": ({f"d/{side}_0.pb": from_array(two, q), f"d/{side}_1.pb": from_array(one, p)}, "d"),
        "Polygraphy": ({"v.json": document}, "v.json"),
        "plain JSON": ({"v.json": {p: one.tolist(), q: two.tolist()}}, "v.json"),
        "dict": ({}, both),
        "tuple": ({}, (one, two)),
    }


INPUTS, OUTPUTS = forms("input", ("b", B), ("a", A)), forms("output", ("z", Z), ("y", Y))


@pytest.mark.parametrize("form", INPUTS)
def test_every_form_of_inputs_gives_the_same_outputs(form):
    files, argument = INPUTS[form]
    save(files)
    assert_values(compiled(PAIR, inputs=argument).run(), z=Z, y=Y)
    assert_values(compiled(PAIR).run(argument), z=Z, y=Y)


@pytest.mark.parametrize("form", [x for x in INPUTS if x not in ("two archives", "NAME=ARCHIVE")])
def test_every_form_of_inputs_calibrates(form):
    files, argument = INPUTS[form]
    save(files)
    [values] = compiled(PAIR, calibration=argument).inputs.calibration
    assert_values(values, b=B, a=A)


@pytest.mark.parametrize("form", OUTPUTS)
@pytest.mark.parametrize(
    ("z", "y", "verdict"), [(Z, Y, "ok"), (Z + 1, Y, "diverged"), (Z, Y + 1, "diverged")], ids=["", "z", "y"]
)
def test_every_expected_output_is_compared(form, z, y, verdict):
    files, argument = forms("output", ("z", z), ("y", y))[form]
    save(files)
    assert compiled(PAIR, inputs={"b": B, "a": A}).triage(expected=argument).verdict == verdict


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("v.npz", {"arr_0": B}),
        ("v.npz", {"arr_0": B.astype(float), "label": LABEL}),
        ("photo.npy", B),
        ("photo.bin", B),
        ("photo.pb", from_array(B, "data")),
    ],
)
def test_the_only_input_needs_no_name(file, content):
    save({file: content})
    assert_values(compiled(ONE, inputs=file).run(), y=-B)


def test_the_command_takes_repeated_arguments(cli):
    onnx.save(parse(PAIR), "m.onnx")
    save({"1.npy": A.astype(float), "2.bin": B, "z.npy": Z, "right.bin": Y, "wrong.bin": Z})
    words = ["m.onnx", "--precision", "origin", "--inputs", "a=1.npy", "--inputs", "b=2.bin"]
    assert cli("run", *words, "-o", "out.npz")[0] == 0
    with np.load("out.npz") as written:
        assert_values(dict(written), z=Z, y=Y)
    for file, status in (("right.bin", 0), ("wrong.bin", 1)):
        assert cli("triage", *words, "--expected", "z.npy", "--expected", f"y={file}")[0] == status


@pytest.mark.parametrize(
    ("files", "argument", "message"),
    [
        ({"v.npz": {"arr_0": B, "arr_1": A}}, "v.npz", "have no names, and each fits both b and a"),
        ({"v.npz": {"arr_0": B}}, "v.npz", "1 array has no name, and the model has the inputs b, a"),
        ({"1.npy": B, "2.npy": A}, ["1.npy", "2.npy"], "which input 1.npy is for.*NAME=FILE"),
        ({"b.npy": B, "label.npy": A}, ["b.npy", "label.npy"], "which input label.npy is for"),
        ({"input_1.npy": B, "input_2.npy": A}, ["input_1.npy", "input_2.npy"], "input_2.npy is for"),
        ({"d/input_1.bin": B, "d/input_2.bin": A}, "d", "input_2.bin is for"),
        ({"v.npz": {"a": A, "b": B}, "a.npy": B}, ["v.npz", "a.npy"], "input a is given twice"),
        ({"v.npz": {"a": A, "b": B}, "c.npy": B}, ["v.npz", "c=c.npy"], "has no input 'c'"),
        ({"v.npz": {"p": A, "q": B}}, "a=v.npz", "which array in v.npz is a: it holds p, q"),
        ({}, "a=missing.npy", "there is no file missing.npy"),
        ({"a.bin": A.astype(float)}, "a.bin", "a.bin: it has 48 bytes, but float32 2×3 takes 24"),
        ({"a.pb": from_array(A).SerializeToString()[:-3]}, "a.pb", "a.pb: it is not a whole ONNX tensor"),
        ({"a.npy": b"1 2 3"}, "a.npy", "a.npy is not a .npy file"),
        ({"a.bin": b"version https://git-lfs.github.com/spec/v1"}, "a.bin", "Git LFS pointer"),
        ({"v.json": [1, 2]}, "v.json", "not what Polygraphy's"),
        ({"v.json": polygraphy_inputs({}, {})}, "v.json", "holds 2 sets of inputs.*v.json#0"),
        ({"v.json": polygraphy_inputs({}, {})}, "v.json#2", "no set #2"),
    ],
)
def test_ambiguous_or_corrupted_inputs_are_refused(files, argument, message):
    save(files)
    with pytest.raises(PasslensError, match=message):
        compiled(PAIR, inputs=argument)


@pytest.mark.parametrize(
    ("files", "argument", "message"),
    [
        ({"v.npz": {"z": Z, "logits": Y}}, "v.npz", "'logits', but it may be meant for y"),
        ({"v.npz": {"z": Z, "logits": Y.T}}, "v.npz", "'logits', but it may be meant for y"),
        ({"v.npz": {"z": Z, "Y": Y.astype(int)}}, "v.npz", "did you mean y"),
        ({"d/z.npy": Z, "d/logits.bin": Y[0]}, "d", "'logits', but it may be meant for y"),
        ({"v.npz": {"label": LABEL}}, "v.npz", "no output 'label'"),
        ({"v.npz": {"a": A, "b": B}}, "v.npz", "no output 'a'"),
        ({"v.npz": {}}, "v.npz", "hold no array for z, y"),
        ({"d/output_0.pb": Z, "d/output_1.pb": Y, "d/output_2.pb": Y}, "d", "output_2.pb is for"),
        ({"v.json": polygraphy_outputs(trt=[{}], ort=[{}])}, "v.json", "#1 is v.json, iteration 0 of ort"),
    ],
)
def test_no_expected_output_is_dropped(files, argument, message):
    save(files)
    with pytest.raises(PasslensError, match=message):
        compiled(PAIR, inputs={"b": B, "a": A}).triage(expected=argument)


def test_some_outputs_may_be_left_out():
    report = compiled(PAIR, inputs={"b": B, "a": A}).triage(expected={"z": Z, "label": LABEL, "a": A})
    assert report.verdict == "ok" and "no expected value was given for y" in report.notes


def test_one_of_several_sets_is_chosen_by_number():
    outputs = polygraphy_outputs(trt=[{"y": -A}, {"y": B}], ort=[{"y": -A}, {"y": -B}])
    save({"in.json": polygraphy_inputs({"x": A}, {"x": B}), "out.json": outputs})
    compilation = compiled(ONE, inputs="in.json#1")
    assert [compilation.triage(expected=f"out.json#{n}").verdict for n in (1, 3)] == ["diverged", "ok"]


def test_numbers_count_past_nine():
    names = [f"x{n}" for n in range(11)]
    model = f"g ({', '.join(f'float[1] {x}' for x in names)}) => (float[11] y) "
    model += f"{{ y = Concat <axis = 0> ({', '.join(names)}) }}"
    save({f"d/input_{n}.pb": np.float32([n]) for n in range(11)})
    assert_values(compiled(model, inputs="d").run(), y=np.arange(11, dtype=np.float32))


def test_the_number_of_test_data_is_no_name():
    save({"d/input_0.pb": B, "d/input_1.pb": A})
    model = "g (float[2,3] input_1, float[2,3] input_0) => (float[2,3] z) { z = Sub(input_1, input_0) }"
    assert_values(compiled(model, inputs="d").run(), z=Z)


def test_a_file_is_named_after_an_input_as_far_as_it_can_be():
    model = parse(PAIR)
    model.graph.input[0].name = model.graph.node[0].input[0] = "gpu_0/data:0"
    save({"d/gpu_0_data_0.npy": B, "d/a.npy": A})
    assert_values(compiled(model, inputs="d").run(), z=Z, y=Y)


SCALED = "g (float[1] scale, float[2,3] x) => (float[2,3] y) <float[1] scale = {2}, float[1] w = {3}> "
SCALED += "{ s = Mul(x, scale)  y = Mul(s, w) }"


def test_an_initializer_is_not_counted_unless_all_inputs_are_given():
    save({"d/input_0.pb": B, "e/input_0.pb": np.float32([5]), "e/input_1.pb": B})
    assert_values(compiled(SCALED, inputs="d").run(), y=B * 6)
    assert_values(compiled(SCALED, inputs="e").run(), y=B * 15)


@pytest.mark.parametrize(
    ("name", "message"),
    [("scal", "did you mean scale"), ("gain", "may be meant for scale"), ("w", "w is a weight")],
)
def test_a_value_for_an_initializer_is_not_dropped(name, message):
    with pytest.raises(PasslensError, match=message):
        compiled(SCALED, inputs={"x": B, name: np.float32([5])})


def test_values_for_what_is_cut_away_are_ignored():
    save({"d/input_0.pb": B, "d/input_1.pb": A, "d/output_0.pb": -B, "d/output_1.pb": -A})
    model = "g (float[2,3] b, float[2,3] a) => (float[2,3] z, float[2,3] y) { z = Neg(b)  y = Neg(a) }"
    compilation = compiled(model, inputs="d", outputs="y")
    assert_values(compilation.run(), y=-A)
    assert compilation.triage(expected="d").verdict == "ok"


def test_test_data_may_hold_a_sequence_or_no_input():
    save({"d/input_0.pb": from_list([B, A]), "e/output_0.pb": np.float32([4])})
    joined = "g (seq(float[2,3]) s) => (float[4,3] y) { y = ConcatFromSequence <axis = 0> (s) }"
    assert_values(compiled(joined, inputs="d").run(), y=np.concatenate([B, A]))
    constant = "g () => (float[1] y) { y = Constant <value = float[1] {4}> () }"
    assert compiled(constant, inputs="e").triage(expected="e").verdict == "ok"


@pytest.mark.parametrize("shape", ["n,m", "?,?"])
def test_raw_bytes_need_all_sizes_but_one(shape):
    save({"x.bin": B, "y.bin": -B})
    model = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Neg(x) }}"
    with pytest.raises(PasslensError, match=r"raw bytes have no shape.*--input-shape"):
        compiled(model, inputs="x.bin")
    compilation = compiled(model, inputs="x.bin", input_shape="x:2,3")
    assert_values(compilation.run(), y=-B)
    assert compilation.triage(expected="y.bin").verdict == "ok"
    assert compiled(model).triage({"x": B}, expected="y.bin").verdict == "ok"


def converted(value, dtype):
    model = f"g ({dtype}[n] x) => ({dtype}[n] y) {{ y = Identity(x) }}"
    return compiled(model).input_values({"x": value})


@pytest.mark.parametrize(
    ("given", "dtype", "expected"),
    [
        (np.float64([0.1, -np.inf, np.nan]), "float", np.float32([0.1, -np.inf, np.nan])),
        (np.int32([-1, 7]), "int64", np.int64([-1, 7])),
        (np.float64([3, -2]), "int64", np.int64([3, -2])),
        (np.int64([0, 255]), "uint8", np.uint8([0, 255])),
        (np.int64([0, 1]), "bool", np.array([False, True])),
        (np.uint8([200]), "float", np.float32([200])),
        (np.float32([1.5]), "bfloat16", np.array([1.5], ml_dtypes.bfloat16)),
        (np.array([b"cat"]), "string", np.array(["cat"], object)),
    ],
)
def test_values_take_the_models_dtype(given, dtype, expected):
    assert_values(converted(given, dtype), x=expected)


@pytest.mark.parametrize(
    ("given", "dtype", "message"),
    [
        (np.float64([1, 2.5]), "int64", "holds 2.5, which int64 cannot hold"),
        (np.float64([np.nan]), "int64", "holds nan"),
        (np.int64([2**31]), "int32", "holds 2147483648"),
        (np.int64([-1]), "uint64", "holds -1"),
        (np.int64([2]), "bool", "holds 2"),
        (np.int64([2**24 + 1]), "float", "holds 16777217"),
        (np.float32([70000]), "float16", "holds 70000"),
        (np.int8([8]), "int4", "holds 8"),
        (np.uint16([0x3F80]), "bfloat16", "or the bits of bfloat16"),
        (np.array([1j]), "float", "complex numbers"),
        (np.array(["1"]), "float", "holds text"),
    ],
)
def test_no_conversion_changes_an_integer_or_overflows(given, dtype, message):
    with pytest.raises(PasslensError, match=message):
        converted(given, dtype)


def test_an_integer_output_is_compared_exactly_though_it_is_given_as_floats():
    compilation = compiled("g (int64[2] x) => (int64[2] y) { y = Neg(x) }", inputs={"x": [10**6, 1]})
    verdicts = [compilation.triage(expected={"y": np.float64([-1e6, y])}).verdict for y in (-1, -2)]
    assert verdicts == ["ok", "diverged"]


class Marker:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("x.npy", np.array([Marker()]), "never unpickled"),
        ("x.npz", {"x": np.array([Marker()])}, "never unpickled"),
        ("x.json", polygraphy_inputs({"x": np.array([Marker()])}), "never unpickled"),
        ("x.json", [{"x": {"tensor": "", "polygraphy_class": "Tensor"}}], "never unpickled"),
        ("x.npy", pickle.dumps(Marker()), "not a .npy file"),
    ],
    ids=["npy", "npz", "Polygraphy", "PyTorch in Polygraphy", "pickle"],
)
def test_nothing_is_unpickled(file, content, message):
    save({file: content})
    with pytest.raises(PasslensError, match=message):
        compiled(ONE, inputs=file)
    assert not Path("unpickled").exists()


RUNS = [{"b": B + n, "a": A + n} for n in range(3)]
NUMBERED = list(zip((1, 2, 10), RUNS, strict=True))


@pytest.mark.parametrize(
    ("files", "argument"),
    [
        ({"v.json": polygraphy_inputs(*RUNS)}, "v.json"),
        ({f"d/{n}.json": polygraphy_inputs(run)[0] for n, run in NUMBERED}, "d"),
        ({f"d/{n}/{x}.bin": run[x] for n, run in NUMBERED for x in run}, "d"),
        ({f"d/{x}_{n}.npy": run[x] for n, run in NUMBERED for x in run}, "d"),
        ({f"d/test_data_set_{n}/input_{'ba'.index(x)}.pb": run[x] for n, run in NUMBERED for x in run}, "d"),
        ({f"{x}/{n}.npy": run[x] for n, run in NUMBERED for x in run}, ["a=a", "b=b"]),
        ({f"{x}.npy": np.stack([run[x] for run in RUNS]) for x in "ab"}, ["a.npy", "b.npy"]),
        ({}, [(run["b"], run["a"]) for run in RUNS]),
    ],
)
def test_calibration_keeps_each_run_together(files, argument):
    save(files)
    for values, run in zip(compiled(PAIR, calibration=argument).inputs.calibration, RUNS, strict=True):
        assert_values(values, **run)


@pytest.mark.parametrize("names", [("cat", "dog"), ("x", "x_1"), ("input_0", "input_1")])
def test_each_file_in_a_folder_calibrates_the_only_input(names):
    save({f"d/{name}.npy": value for name, value in zip(names, (A, B), strict=True)})
    assert [each["x"].tolist() for each in compiled(ONE, calibration="d").inputs.calibration] == [
        A.tolist(),
        B.tolist(),
    ]


def test_the_files_of_an_argument_are_known_before_it_is_read(tmp_path):
    save({"a.npy": A, "d/b.bin": B, "v.json": []})
    assert files_of(["a=a.npy", "d"], "v.json#1", {"x": B}, None) == [
        *map(Path, ("a.npy", "d/b.bin", "v.json"))
    ]
    assert Settings(inputs="a=a.npy", calibration=["d"]).files == [*map(Path, ("a.npy", "d", "d/b.bin"))]
    assert read_settings({"inputs": ["b=b.bin"]}, Path("d")) == {"inputs": [f"b={tmp_path / 'd/b.bin'}"]}
