"""Corrupts a good input for each reader that we wrote. A reader may refuse it, but only with a message."""

import io
import json
import random
import re
from functools import cache
from importlib import resources

import numpy as np
import onnx
from onnx import numpy_helper

import passlens
from compiler_core.backend.memory.buffer_csv import allocate_csv
from device_sim.profiles.measured_kernels import read_op_summary
from device_sim.profiles.op_summary import op_summary_text
from passlens.api import Compilation
from passlens.cli.chip import chip_json
from tests.helpers import caffe_files, hlo_files
from tests.helpers.chip import Chip, small_model
from tests.helpers.chip_files import dump_bytes, om_bytes
from tests.helpers.ge_writer import onnx_text, proto_text, small_network
from tests.helpers.support import parse
from tests.helpers.tensor_writers import polygraphy_inputs, polygraphy_outputs

MODEL = """g (float[n,3,4,4] x) => (float[n,3,4,4] y) <float[3,3,1,1] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}> {
    [conv] c = Conv <strides = [1, 1]> (x, w)
    [sum] y = Add(c, x)
}"""
ODD_WORDS = [
    "", " ", "0", "-1", "1.5", "1e999", "1e-320", "nan", "inf", "9" * 30, "9" * 5000, "0x10", "1_0", "²", "٣",
    "true", "null", "[]", "{}", "[[]]", '{"a": 1}', '""', '"', "'", "\\", "é", "\0", "\n", ",", ";", ":", "=",
    "{", "}", "[" * 2000, "a {" * 2000, '"\\ud800"', '"\\777"', "x" * 200_000, "1979-05-27",
]  # fmt: skip
ODD_NUMBERS = ["0", "1", "2", "7", "-1", "0.5", "1e-300", "1e300", "4097", "2147483648", "9" * 18, "9" * 30]
ODD_BYTES = b"\0\1\2\3\4\x08\x10\x1d\x7f\x80\xff"
PIECES = re.compile(rb'"[^"\n]*"|[\w.+-]+|\s+|.', re.DOTALL)


def corrupted(data, dice):
    """One to three changes, each to a word, a run of words, or a byte."""
    if b"\0" in data and dice.random() < 0.5:  # a binary file's lengths stay right if no byte moves
        changed = bytearray(data)
        for _ in range(dice.choice([1, 1, 2, 3])):
            changed[dice.randrange(min(len(data), dice.choice([400, len(data)])))] = dice.choice(ODD_BYTES)
        return bytes(changed)
    pieces = PIECES.findall(data)
    keeps_syntax = dice.random() < 0.5  # or few would get past the parser
    for _ in range(dice.choice([1, 1, 2, 3])):
        values = [at for at, piece in enumerate(pieces) if re.match(rb'["0-9]', piece)]
        if keeps_syntax and values:
            at = dice.choice(values)
            is_text = pieces[at].startswith(b'"')
            others = [each for each in pieces if each.startswith(b'"')]
            pieces[at] = dice.choice([b'""', *others]) if is_text else dice.choice(ODD_NUMBERS).encode()
            continue
        words = [at for at, piece in enumerate(pieces) if not piece.isspace()] or [0]
        at, span = dice.choice(words), dice.choice([1, 1, 1, 1, 3, 12])
        match dice.randrange(6):
            case 0 | 1:
                pieces[at : at + span] = [dice.choice(ODD_WORDS).encode()]
            case 2:
                pieces[at : at + 1] = pieces[dice.choice(words) :][:1]
            case 3:
                pieces[at:at] = pieces[at : at + span]
            case 4:
                del pieces[at : at + span if dice.random() < 0.8 else None]
            case 5:
                pieces[at : at + 1] = [dice.randbytes(1)]
    return b"".join(pieces)


def compiled(source, **options):
    """A pass that raises has been given something that a reader should have refused."""
    compilation = passlens.compile(source, **options)
    for each in compilation.diagnostics:
        assert each.code != "pass-failed" or " raised " not in each.message, each.message
    return compilation


def option(name, as_text=False, **others):
    def read(path):
        value = path.read_bytes().decode(errors="surrogateescape") if as_text else path
        compiled(parse(MODEL), **{name: value}, **others).simulate()

    return read


def expected(path):
    passlens.compile(parse(MODEL), precision="origin").triage(expected=path)


def opened(path):
    """Beside its source, and with all that `compile` prints."""
    chip_json(compiled([small_model()[0], path]))


def dumped(path):
    model, inputs = small_model()
    Compilation.of(model, {"inputs": inputs, "tensors": path.parent}).triage()


def pasted(path):
    options = dict(each.partition("=")[::2] for each in path.read_bytes().decode(errors="replace").split())
    compiled(parse(MODEL), atc=options)


def hlo_after_a_pass(path):
    path.with_name("a.hlo").write_text(hlo_files.LOOP)
    compiled([path.with_name("a.hlo"), path])


def with_large_weight():
    model = parse("g (float[2,64] x) => (float[2,64] y) { [product] y = MatMul(x, w) }")
    model.graph.initializer.append(
        numpy_helper.from_array(np.frombuffer(b"aaa1" * 4096, "f").reshape(64, 64), "w")
    )
    return model.SerializeToString()


def beside(name, text):
    """Reads a file that goes with this one."""

    def read(path):
        path.with_name(name).write_text(text)
        compiled(path.with_name(name))

    return read


@cache
def readers():
    """By name: the file's name, a good content, and what reads the file."""
    ops = list(small_network().values())[-1]
    device = resources.files("device_sim").joinpath("devices/toy.toml").read_text()
    switches = '{"Switch": {"GraphFusion": {"ALL": "off", "conv_add": "on"}, "UBFusion": {"ALL": "on"}}}'
    mixlist = '{"black-list": {"to-add": ["Add"], "to-remove": ["Pow"]}, "white-list": {"to-add": ["Exp"]}}'
    config = '{"format": 1, "streams": 2, "disable": ["place"], "input_shape": {"x": [2, 3, 4, 4]}}'
    buffers = "id,lower,upper,size\na,0,3,16\nb,2,5,32\nc,4,9,8\n"
    x, npy = np.ones((2, 3, 4, 4), np.float32), io.BytesIO()
    np.save(npy, x[:1])
    dense = caffe_files.network((1, 2), caffe_files.dense("fc", "data", 2), caffe_files.normalised("fc"))
    blobs = {"fc": [np.eye(2), [1, 2]], "fc_batchnorm": [[0, 1], [2, 3], [1]], "fc_scale": [[1, 2], [3, 4]]}
    weights, last_dump = caffe_files.caffemodel(blobs), (f"{hlo_files.LAST}.txt", hlo_files.LOOP)
    chip = Chip().run(*small_model())
    kernel, _, reads, writes = next(each for each in chip.kernels if each[1] == "Conv2D")
    dump = dump_bytes(kernel, [each.stored for each in reads], [each.stored for each in writes])
    counts = {"session_and_graph_id": "0_1", "ub_fusion": {"A": {"match_times": "2", "effect_times": "1"}}}
    atc = "soc_version=Ascend310B4 input_shape_range=x:[-1,3,2~4,4] dynamic_batch_size=1,2 out_nodes=conv:0"
    return {
        ".om": ("model.om", om_bytes(chip.planned()), opened),
        "compressed .om": ("model.om", om_bytes(chip.planned(), newer=True), opened),
        "tensor dump": ("Conv2D.conv.2.1.1704081600000000", dump, dumped),
        "fusion_result": ("fusion_result.json", json.dumps([counts]), lambda x: compiled([parse(MODEL), x])),
        "real profile": ("op_summary.csv", chip.profile(), opened),
        "atc's options": ("options", atc, pasted),
        "GE dump": ("ge_proto_00000000_graph_0_Build.txt", proto_text(ops), compiled),
        "GE dump as ONNX": ("ge_onnx_00000000_graph_0_Build.pbtxt", onnx_text(ops), compiled),
        "Caffe network": ("net.prototxt", caffe_files.RESIDUAL, compiled),
        "Caffe's older network": ("net.prototxt", caffe_files.in_older_form(caffe_files.GROUPED), compiled),
        "Caffe weights": ("dense.caffemodel", weights, beside("dense.prototxt", dense)),
        "HLO": ("module_0000.jit_f.before_optimizations.txt", hlo_files.LOOP, compiled),
        "HLO after a pass": ("b.hlo", hlo_files.LOOP, hlo_after_a_pass),
        "buffer assignment": (
            f"{hlo_files.LAST}-buffer-assignment.txt",
            hlo_files.BUFFERS,
            beside(*last_dump),
        ),
        "ONNX text": ("model.onnxtxt", onnx.printer.to_text(parse(MODEL)), compiled),
        "large ONNX": ("model.onnx", with_large_weight(), compiled),
        "device": ("device.toml", re.sub(r"#.*", "", device), option("device")),
        "switches as JSON": ("switches.cfg", switches, option("fusion_switch_file")),
        "switches as lines": ("switches.cfg", "gelu:off\nsilu:on\n", option("fusion_switch_file")),
        "keep_dtype": ("keep.cfg", "conv\nOpType::Add\n", option("keep_dtype")),
        "mixlist": ("mixlist.json", mixlist, option("modify_mixlist")),
        "configuration": ("config.json", config, option("config")),
        "inputs as .npy": ("x.npy", npy.getvalue(), option("inputs")),
        "inputs as .pb": ("x.pb", numpy_helper.from_array(x, "x").SerializeToString(), option("inputs")),
        "inputs as .bin": ("x.bin", x.tobytes(), option("inputs")),
        "Polygraphy's inputs": ("in.json", json.dumps(polygraphy_inputs({"x": x})), option("calibration")),
        "Polygraphy's outputs": ("out.json", json.dumps(polygraphy_outputs(trt=[{"y": x}])), expected),
        "input shape": ("option", "x:2,3,4,4;", option("input_shape", True)),
        "outputs": ("option", "c,sum", option("outputs", True)),
        "disable": ("option", "gelu,place", option("disable", True)),
        "score weights": ("option", "speed:0.4,accuracy:0.3", option("score_weights", True)),
        "buffers": ("buffers.csv", buffers, lambda path: allocate_csv(path, 0.01, path.with_name("out.csv"))),
        "op_summary": ("op_summary.csv", op_summary_text(compiled(parse(MODEL)).simulate()), read_op_summary),
    }


def fuzz(name, folder, seeds):
    """Yields each seed with what became of it: "read", "refused", or the exception that got out."""
    file_name, good, read = readers()[name]
    path, good = folder / file_name, good if isinstance(good, bytes) else good.encode()
    path.write_bytes(good)
    read(path)
    for seed in seeds:
        path.write_bytes(corrupted(good, random.Random(seed)))
        try:
            read(path)
            yield seed, "read"
        except passlens.PasslensError:
            yield seed, "refused"
        except Exception as error:
            yield seed, error
