"""What one compilation runs on: the values and sizes that its settings give, and else random ones."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from compiler_core.execute.examples import Examples
from compiler_core.ir import DType, Graph, TensorDesc
from compiler_core.ir.dims import is_static
from compiler_core.metadef import Value
from compiler_core.metadef.validation import validate_graph
from compiler_core.passes.graph.specialize import bind_sizes
from compiler_core.support.errors import PasslensError

from ..loading.calibration import examples_for, read_calibration
from ..loading.inputs import InputsLike, check_inputs, declared_shapes, files_of, gather_sequences, shapes_of
from ..loading.random_inputs import random_inputs
from ..loading.settings import Shapes
from ..loading.tensor_io.casts import converted
from ..loading.tensor_io.paths import RAW_SUFFIXES
from ..loading.tensor_io.ports import INPUT, OUTPUT, Ports
from ..loading.tensor_io.sets import one_set
from .compilers import Compiler


class ModelInputs:
    """Reads and checks all that is given when it is made, so that a mistake shows before any pass runs."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler, self._graph, settings = compiler, compiler.graph, compiler.settings
        self._cut_away = input_names(compiler.source.graph) - input_names(self._graph)  # by `outputs`
        self.given = None if settings.inputs is None else self.checked(settings.inputs)
        sets = settings.calibration
        self.calibration = [] if sets is None else read_calibration(sets, self._graph, self._input_ports)
        self.shapes = self._agreed(settings.shapes)

    def checked(self, inputs: InputsLike) -> dict[str, Value]:
        """A value of the model's dtype for each of its inputs."""
        return check_inputs(self._graph, one_set(inputs, self._input_ports), set())

    def expected(self, outputs: InputsLike, imported: Graph) -> dict[str, Value]:
        """Expected values for some of the outputs, or for all. `imported` has their descriptors."""
        if any(file.suffix.lower() in RAW_SUFFIXES for file in files_of(outputs)):  # they have no shapes
            imported, _ = validate_graph(_with_sizes(imported, self.shapes), self._compiler.registry)
        descs = {
            node.attrs["name"]: imported.desc(ref) if imported[ref.node].outputs else None
            for node, ref in zip(imported.output_nodes, imported.results, strict=True)
        }
        ports = Ports.of(OUTPUT, descs, list(descs), self._compiler.source.graph)
        values = gather_sequences(one_set(outputs, ports), descs)
        for name in values.keys() - descs.keys():
            raise PasslensError(f"the expected {name} is an element of a sequence that lacks an earlier one")
        if not values:
            raise PasslensError(f"the expected outputs hold no array for {', '.join(descs)}")
        return {name: _comparable(name, value, descs[name]) for name, value in values.items()}

    def random(self, imported: Graph, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Value]:
        """`imported` has its descriptors, which say how large an index may be."""
        compiler = self._compiler
        values = random_inputs(imported, compiler.registry, shapes, compiler.settings.seed)
        return check_inputs(self._graph, values, self._cut_away)

    def examples(self, graph: Graph) -> Examples:
        """What a pass measures on, for the graph of its step."""
        compiler = self._compiler
        compiler.require_runnable()
        given = self.calibration or ([self.given] if self.given else [])
        is_bound = all(node.outputs and is_static(node.desc().shape) for node in graph.input_nodes)
        shapes = bind_sizes(graph, {} if is_bound else self.shapes).shapes
        return examples_for(graph, given, compiler.registry, shapes, compiler.settings.seed)

    @cached_property
    def _input_ports(self) -> Ports:
        nodes = _with_sizes(self._graph, self._compiler.settings.shapes).input_nodes
        descs = {node.attrs["name"]: node.attrs.get("desc") for node in nodes}
        needed = [
            node.attrs["name"]
            for node, desc in zip(nodes, descs.values(), strict=True)
            if "default" not in node.attrs and not (desc and desc.container[:1] == ("optional",))
        ]
        return Ports.of(INPUT, descs, needed, self._compiler.source.graph)

    def _agreed(self, named: Shapes) -> Shapes:
        """The shapes of `input_shape` and of the given values together; or else the calibration's."""
        shapes = {name: sizes for name, sizes in named.items() if name not in self._cut_away}
        for name, sizes in shapes_of(self._graph, self.given).items() if self.given else ():
            if shapes.setdefault(name, sizes) != sizes:
                raise PasslensError(
                    f"the shape of {name} is given as {shapes[name]}, but its value has {sizes}"
                )
        if self.calibration and not shapes:
            shapes = shapes_of(self._graph, self.calibration[0])
        bind_sizes(self._graph, shapes)  # a shape that does not fit is the user's mistake, not a finding
        return shapes


def input_names(graph: Graph) -> set[str]:
    return {node.attrs["name"] for node in graph.input_nodes}


def _with_sizes(graph: Graph, shapes: Shapes) -> Graph:
    """Its inputs with the open sizes that these shapes settle. The others stay open."""
    declared = declared_shapes(graph)
    pairs = (zip(declared.get(name) or (), sizes, strict=False) for name, sizes in shapes.items())
    known = {size: number for each in pairs for size, number in each if not isinstance(size, int)}
    nodes = dict(graph.nodes)
    for node in (each for each in graph.input_nodes if each.attrs["name"] in declared):
        name, desc = node.attrs["name"], node.attrs["desc"]
        shape = shapes.get(name) if desc.shape is None else tuple(known.get(x, x) for x in desc.shape)
        nodes[node.id] = node.with_attrs(desc=replace(desc, shape=shape))
    return replace(graph, nodes=nodes)


def _comparable(name: str, value: Value, desc: TensorDesc | None) -> Value:
    """In the output's dtype, which decides how it is compared. A reference keeps float32's digits."""
    if desc is None:
        return value if value is None or isinstance(value, list | dict) else np.asarray(value)
    is_narrow = desc.dtype.is_float and desc.dtype.bits < 32
    if is_narrow and isinstance(value, np.ndarray) and value.itemsize > desc.dtype.numpy.itemsize:
        desc = replace(desc, dtype=DType.FLOAT32)
    return converted(f"the expected {name}", value, desc)
