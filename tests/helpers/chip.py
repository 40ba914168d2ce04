"""A stand-in for ATC and a chip, which shares no code with passlens.

It fuses an ONNX model as GE does, has ONNX Runtime compute each node, stores each kernel's result in float16
and in the chip's formats, and writes the dumps and the .om of that run.
"""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from tests.helpers.chip_files import NUMPY_DTYPES, Stored, dump_bytes, om_bytes
from tests.helpers.ge_writer import Desc, GeOp, planned_size
from tests.helpers.support import parse

TYPES = {"Conv": "Conv2D", "MatMul": "MatMulV2", "Gemm": "MatMulV2", "Softmax": "SoftmaxV2"}
FORMATS = {"Conv": "NC1HWC0", "MaxPool": "NC1HWC0", "MatMul": "FRACTAL_NZ", "Gemm": "FRACTAL_NZ"}
FOLDED = ("BatchNormalization",)  # by graph fusion, which leaves no trace in the name
ELEMENTWISE = ("Relu", "Add", "Mul", "Sigmoid", "Clip", "Div", "Erf", "Sub", "Pow", "Sqrt", "Exp")
VIEWS = ("Reshape", "Flatten", "Identity", "Unsqueeze", "Squeeze")


def small_model():
    """Convolutions with a residual, then a classifier. With its inputs."""
    model = parse("""g (float[n,3,6,6] x) => (float[n,20] y) {
        ["/a.0/Conv"] c = Conv <pads = [1, 1, 1, 1]> (x, w1)
        ["/a.0/Norm"] b = BatchNormalization(c, scale, shift, shift, scale)
        ["/a.0/Relu"] r = Relu(b)
        ["/b/Conv"] d = Conv(r, w2)
        ["/b/Add"] s = Add(d, r)
        ["/pool"] p = GlobalAveragePool(s)
        ["/flat"] f = Flatten(p)
        ["/fc"] m = MatMul(f, w3)
        ["/soft"] y = Softmax(m)
    }""")
    dice = np.random.default_rng(0)
    shapes = {"w1": (18, 3, 3, 3), "w2": (18, 18, 1, 1), "w3": (18, 20), "shift": (18,)}
    weights = {name: dice.normal(0, 0.3, shape) for name, shape in shapes.items()} | {
        "scale": np.full(18, 1.5)
    }
    model.graph.initializer.extend(
        numpy_helper.from_array(x.astype("f"), name) for name, x in weights.items()
    )
    return model, {"x": dice.standard_normal((2, 3, 6, 6), np.float32)}


def packed(array: np.ndarray, format: str) -> np.ndarray:
    """By each element's index, as the formats are defined."""
    index = np.indices(array.shape, sparse=True)
    if format == "NC1HWC0":
        (n, c, h, w), shape = index, (array.shape[0], -(-array.shape[1] // 16), *array.shape[2:], 16)
        places = n, c // 16, h, w, c % 16
    elif format == "FRACTAL_NZ":
        (*batch, m, n), (rows, columns) = index, array.shape[-2:]
        shape = (*array.shape[:-2], -(-columns // 16), -(-rows // 16), 16, 16)
        places = *batch, n // 16, m // 16, m % 16, n % 16
    else:
        return array
    stored = np.full(shape, 7, array.dtype)  # the padding holds whatever was there
    stored[places] = array
    return stored


@dataclass
class Held:
    """A tensor of the source, in one of the forms that it has on the chip."""

    value: np.ndarray
    format: str
    port: str  # the op and output that wrote it
    source: tuple[str, int] | None = None

    @property
    def stored(self) -> Stored:
        return Stored(packed(self.value, self.format), self.format, self.value.shape, self.source)

    @property
    def desc(self) -> Desc:
        dtype, origin = NUMPY_DTYPES[self.value.dtype.name], Desc(self.value.shape)
        return Desc(
            self.stored.array.shape, dtype, self.format, origin, self.source[0] if self.source else ""
        )


@dataclass
class Chip:
    """`faults` change a kernel's result, and `misreads` its first input, by the kernel's name."""

    faults: dict = field(default_factory=dict)
    misreads: dict = field(default_factory=dict)
    keep: tuple[str, ...] = ()  # nodes that stay in float32
    saturates: bool = False
    in_place: tuple[str, ...] = ()  # Concats that run no kernel

    def run(self, model, inputs: dict[str, np.ndarray]) -> "Chip":
        self.model, self.kernels, self.ops = model, [], []
        self.constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        self.held = {name: Held(value, _plain(value), f"{name}:0") for name, value in inputs.items()}
        self.ops += [GeOp(name, "Data", [], [each.desc]) for name, each in self.held.items()]
        for group in self._groups():
            self._run_group(group)
        ends = [self.held[each.name] for each in model.graph.output]
        ends = [self._converted(each, np.float32, _plain(each.value)) for each in ends]
        self.ops.append(GeOp("Node_Output", "NetOutput", [each.port for each in ends]))
        self.outputs = [each.value for each in ends]
        return self

    def _groups(self) -> list[list]:
        """A node joins the kernel that makes its input, if nothing else reads that."""
        graph, groups, last_of = self.model.graph, [], {}
        readers = Counter([*(x for node in graph.node for x in node.input), *(x.name for x in graph.output)])
        for node in graph.node:
            fusable = (last_of[x] for x in node.input if x in last_of and readers[x] == 1)
            group = next(fusable, None) if node.op_type in (*FOLDED, *ELEMENTWISE) else None
            if group is None or (node.name in self.keep) != (group[0].name in self.keep):
                group = []
            groups = [each for each in groups if each is not group] + [group]
            group.append(node)
            if node.op_type in (*TYPES, *FOLDED, *ELEMENTWISE):
                last_of[node.output[0]] = group
        return groups

    def _run_group(self, group: list) -> None:
        first, last = group[0], group[-1]
        made = {name for node in group for name in node.output}
        reads = list(dict.fromkeys(x for node in group for x in node.input if x and x not in made))
        if first.op_type == "Shape" or not any(name in self.held for name in reads):
            self.constants |= self._compute(group, {x: self._value(x) for x in reads})
        elif first.op_type in VIEWS:
            source = self.held[first.input[0]]
            source = self._converted(source, source.value.dtype, _plain(source.value))
            value = self._compute(group, {x: self._value(x) for x in reads})[first.output[0]]
            self.held[first.output[0]] = Held(value.astype(source.value.dtype), "ND", source.port)
        else:
            self._run_kernel(group, reads, [name for name in last.output if name])

    def _run_kernel(self, group: list, reads: list[str], results: list[str]) -> None:
        members = [node.name for node in group if node.op_type not in FOLDED or node is group[0]]
        name, dtype = "".join(members), np.float32 if group[0].name in self.keep else np.float16
        format = FORMATS.get(group[0].op_type, "ND")
        inputs = {x: self._converted(self.held[x], dtype, format) for x in reads if x in self.held}
        self._misread(name, inputs)
        values = {x: self._rounded(self.constants[x], dtype) for x in reads if x not in inputs}
        values = self._compute(group, values | {x: each.value for x, each in inputs.items()})
        outputs = []
        for index, result in enumerate(results):
            value = self._rounded(self.faults.get(name, np.asarray)(values[result]), dtype)
            outputs.append(Held(value, _fitting(format, value), f"{name}:{index}", (group[-1].name, index)))
            self.held[result] = outputs[-1]
        attrs = {"_datadump_original_op_names": [node.name for node in group]} if group[1:] else {}
        attrs |= {"pass_name": "TbeTestFusionPass", "fusion_scope": 1} if members[1:] else {}
        self._launch(
            name, TYPES.get(group[0].op_type, group[0].op_type), list(inputs.values()), outputs, attrs
        )

    def _misread(self, name: str, inputs: dict[str, Held]) -> None:
        if name in self.misreads:
            key = next(iter(inputs))
            inputs[key] = replace(inputs[key], value=self.misreads[name](inputs[key].value))

    def _converted(self, held: Held, dtype, format: str) -> Held:
        format = _fitting(format, held.value)
        if held.format != format and held.format not in ("ND", "NCHW"):
            held = self._insert("TransData", held, held.value.dtype, _plain(held.value))
        if held.value.dtype.kind == "f" and held.value.dtype != dtype:
            held = self._insert("Cast", held, dtype, held.format)
        needs_blocks = format not in ("ND", "NCHW", held.format)
        return self._insert("TransData", held, held.value.dtype, format) if needs_blocks else held

    def _insert(self, type: str, held: Held, dtype, format: str) -> Held:
        name = f"trans_{type}_{len(self.kernels)}"
        self._misread(name, inputs := {"": held})
        value = self._rounded(self.faults.get(name, np.asarray)(inputs[""].value), dtype)
        result = Held(value, format, f"{name}:0")
        self._launch(name, type, list(inputs.values()), [result], {"_datadump_original_op_names": []})
        return result

    def _launch(self, name: str, type: str, inputs: list[Held], outputs: list[Held], attrs: dict) -> None:
        self.kernels += [] if name in self.in_place else [(name, type, inputs, outputs)]
        self.ops.append(GeOp(name, type, [x.port for x in inputs], [x.desc for x in outputs], attrs))

    def _value(self, name: str) -> np.ndarray:
        return self.held[name].value if name in self.held else self.constants[name]

    def _rounded(self, value: np.ndarray, dtype) -> np.ndarray:
        if value.dtype.kind != "f":
            return value
        with np.errstate(all="ignore"):
            largest = np.finfo(dtype).max if self.saturates else np.inf
            return np.asarray(np.clip(value.astype(np.float32), -largest, largest)).astype(dtype)

    def _compute(self, nodes: list, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        feeds = {x: y.astype(np.float32) if y.dtype == np.float16 else y for x, y in values.items()}
        types = {name: helper.np_dtype_to_tensor_dtype(value.dtype) for name, value in feeds.items()}
        inputs = [helper.make_tensor_value_info(name, type, None) for name, type in types.items()]
        names = list(filter(None, nodes[-1].output))
        graph = helper.make_graph(
            nodes, "kernel", inputs, list(map(helper.make_empty_tensor_value_info, names))
        )
        model = helper.make_model(
            graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
        return dict(zip(names, results, strict=True))

    def dump(self, folder: Path, inputs: bool = True, origins: bool = True, only=None) -> Path:
        """Into the folders that the chip makes. `only` are the names of the kernels to dump."""
        run = folder / "20240101120000" / "0" / "model" / "1" / "0"
        run.mkdir(parents=True)
        for task, (name, type, reads, writes) in enumerate(self.kernels):
            outputs = [each.stored if origins else replace(each.stored, source=None) for each in writes]
            file = f"{type}.{re.sub('[/.]', '_', name)}.{task}.2.{1704081600000000 + task}"
            if only is None or name in only:
                path = _with_a_short_name(run, file, task)
                path.write_bytes(dump_bytes(name, [each.stored for each in reads] * inputs, outputs))
        return folder

    def profile(self, runs: int = 1) -> str:
        """The text of an op_summary.csv in which the first kernel takes 1 µs, the second 2 µs, and so on."""
        sides = [f"{side} {x}" for side in ("Input", "Output") for x in ("Shapes", "Data Types", "Formats")]
        rows = [["Infer ID", "Op Name", "OP Type", "Task Type", "Task Duration(us)", *sides]]
        for run, (place, (name, type, *tensors)) in product(range(runs), enumerate(self.kernels, 1)):
            cells = [cell for each in tensors for cell in _profiled([held.desc for held in each])]
            rows.append(
                [
                    run + 1,
                    name,
                    type,
                    "AI_CORE" if type in TYPES.values() else "AI_VECTOR_CORE",
                    place,
                    *cells,
                ]
            )
        csv.writer(text := io.StringIO()).writerows(rows)
        return text.getvalue()

    def planned(self) -> list[GeOp]:
        """Each tensor has bytes of its own."""
        end = 0
        for op in self.ops:
            op.offsets = [(end := end + planned_size(each)) - planned_size(each) for each in op.outputs]
        return self.ops

    def om(self, path: Path) -> Path:
        path.write_bytes(om_bytes(self.planned(), newer=True))
        return path


def _with_a_short_name(folder: Path, name: str, task: int) -> Path:
    if len(name) < 200:
        return folder / name
    with (folder / "mapping.csv").open("a") as mapping:
        mapping.write(f"{10**15 + task},{name}\n")
    return folder / str(10**15 + task)


def _profiled(descs: list[Desc]) -> list[str]:
    shapes = ";".join(",".join(map(str, each.dims)) for each in descs)
    return [f'"{shapes}"', ";".join(x.dtype[3:] for x in descs), ";".join(x.layout for x in descs)]


def _plain(value: np.ndarray) -> str:
    return "NCHW" if value.ndim == 4 else "ND"


def _fitting(format: str, value: np.ndarray) -> str:
    fits = value.dtype.kind == "f" and {"NC1HWC0": value.ndim == 4, "FRACTAL_NZ": value.ndim > 1}.get(format)
    return format if fits else _plain(value)
