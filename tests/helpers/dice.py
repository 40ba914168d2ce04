"""Random uses of one op: what a generator draws from, and the model that its result becomes."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import onnx
from onnx import helper

from compiler_core.metadef.onnx_defs import CURRENT_OPSET, find_definition
from compiler_core.ops.runtime_internals import runtime_schemas

GENERATORS = {}
NUMBERS = ("float32", "float32", "float64", "int32", "int64")
ANY = ("float32", "int64", "int32", "bool", "uint8", "float16")


def generates(names, examples=30):
    def register(function):
        GENERATORS.update(dict.fromkeys(names.split(), (function, examples)))
        return function

    return register


def i64(values):
    return np.array(values, np.int64)


@dataclass
class Case:
    op: str
    opset: int
    inputs: list
    attrs: dict = field(default_factory=dict)
    outputs: int | tuple[int, ...] = 1  # how many, or which

    @property
    def feeds(self):
        return {f"x{index}": value for index, value in enumerate(self.inputs) if value is not None}

    def model(self, constants=()):
        """The inputs whose names are in `constants` become initializers."""
        names = ["" if value is None else f"x{index}" for index, value in enumerate(self.inputs)]
        wanted = range(self.outputs) if isinstance(self.outputs, int) else self.outputs
        ports = [f"y{index}" if index in wanted else "" for index in range(max(wanted, default=-1) + 1)]
        results, (domain, _, op) = list(filter(None, ports)), self.op.rpartition(".")
        is_known = find_definition(self.op, self.opset) or self.op in runtime_schemas()
        node = helper.make_node(op, names, ports, domain=domain if is_known else "passlens", **self.attrs)
        feeds = self.feeds
        inputs = [helper.make_value_info(name, _type(feeds[name])) for name in feeds if name not in constants]
        weights = [onnx.numpy_helper.from_array(feeds[name], name) for name in constants]
        graph = helper.make_graph(
            [node], "g", inputs, list(map(helper.make_empty_tensor_value_info, results)), weights
        )
        opsets = [helper.make_opsetid(*each) for each in {domain: 1, "": self.opset}.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def _type(value):
    if isinstance(value, list):
        sizes = [each[0] if len(set(each)) == 1 else None for each in zip(*map(np.shape, value), strict=True)]
        element = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value[0].dtype), sizes)
        return helper.make_sequence_type_proto(element)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


@cache
def versions(op):
    """The first opset of each version that the importer reads, the newest first."""
    usual = 21 if op in runtime_schemas() else CURRENT_OPSET  # ONNX Runtime does not load the newest
    found = filter(None, (find_definition(op, opset) for opset in range(7, CURRENT_OPSET + 1)))
    return sorted({max(each.since_version, 7) for each in found}, reverse=True) or [usual]


class Dice:
    def __init__(self, random, op):
        self.random, self.op = random, op
        self.opset = self.pick(*versions(op))
        self.schema = find_definition(op, self.opset)
        self.values = np.random.default_rng(self.int(0, 999))

    def draw(self):
        return GENERATORS[self.op][0](self)

    def int(self, low, high):
        return self.random.randint(low, high)

    def ints(self, count, low, high):
        return [self.int(low, high) for _ in range(count)]

    def pick(self, *options):
        return options[self.int(0, len(options) - 1)]

    def maybe(self, value):
        return self.pick(None, value)

    def flag(self):
        return self.pick(None, 0, 1, 1)

    def shuffled(self, values):
        values = list(values)
        return [values.pop(self.int(0, len(values) - 1)) for _ in list(values)]

    def has(self, name):
        """Whether this version of the op has such an attribute or input."""
        return name in self.schema.attributes or any(port.name == name for port in self.schema.inputs)

    def shape(self, least=0, most=4, empty=True):
        sizes = (2, 3, 1, 4, 5, 2, 3, 1, 4, 6, 3, 0 if empty else 2)
        return [self.pick(*sizes) for _ in range(self.int(least, most))]

    def stretchable(self, shape):
        """A shape that broadcasts to this one."""
        return [self.pick(size, size, 1) for size in shape[self.pick(0, self.int(0, len(shape))) :]]

    def axis(self, rank):
        return self.int(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.shuffled(range(rank))[: self.int(least, rank)]
        return [self.pick(axis, axis - rank) if self.opset >= 11 else axis for axis in chosen]

    def dtype(self, *options, port=0):
        """One of those that this version allows."""
        variable = self.schema.inputs[port].type_str
        allowed = next(each for each in self.schema.type_constraints if each.type_param_str == variable)
        names = {"float32": "float", "float64": "double"}
        return self.pick(*(x for x in options if f"tensor({names.get(x, x)})" in allowed.allowed_type_strs))

    def array(self, shape, dtype="float32", low=-4, high=4):
        if dtype == "bool":
            return np.asarray(self.values.random(shape) < 0.5)
        if "int" in dtype:
            return np.asarray(self.values.integers(max(low, np.iinfo(dtype).min), high + 1, shape), dtype)
        return np.asarray(self.values.uniform(low, high, shape), dtype)

    def tensor(self, least=0, most=4, dtypes=ANY, empty=True):
        return self.array(self.shape(least, most, empty), self.dtype(*dtypes))

    def case(self, *inputs, outputs=1, **attrs):
        """Takes the newest version's inputs and attributes, and leaves what this version has of them."""
        inputs = list(inputs)
        if self.schema:
            for index, port in enumerate(find_definition(self.op, CURRENT_OPSET).inputs[: len(inputs)]):
                name = {"K": "k", "constant_value": "value"}.get(port.name, port.name)
                if name in self.schema.attributes and inputs[index] is not None:
                    is_list = self.schema.attributes[name].type.name.endswith("S")
                    attrs[name] = inputs[index].tolist() if is_list else inputs[index].item()
                    inputs[index] = None
            attrs = {name: value for name, value in attrs.items() if name in self.schema.attributes}
        while inputs and inputs[-1] is None:
            inputs.pop()
        return Case(self.op, self.opset, inputs, {k: v for k, v in attrs.items() if v is not None}, outputs)
