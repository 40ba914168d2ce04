"""What one compilation runs on: the values that its settings give, and else random ones."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from compiler_core.adapters.matching.node_matching import match_nodes
from compiler_core.adapters.matching.renumbering import file_names
from compiler_core.execute.examples import Examples
from compiler_core.ir import DType, Graph, Ref, TensorDesc
from compiler_core.ir.dims import is_static, shapes_conflict
from compiler_core.metadef import Value
from compiler_core.metadef.validation import validate_graph
from compiler_core.passes.graph.specialize import bind_sizes
from compiler_core.support.errors import PasslensError

from ..loading.calibration import examples_for, read_calibration
from ..loading.decoders import Phase, settled_value
from ..loading.inputs import InputsLike, check_inputs, declared_shapes, files_of, gather_sequences
from ..loading.random_inputs import random_inputs
from ..loading.settings import Shapes
from ..loading.tensor_io.casts import converted
from ..loading.tensor_io.paths import RAW_SUFFIXES
from ..loading.tensor_io.ports import INPUT, OUTPUT, Ports
from ..loading.tensor_io.records import Records, kernel_dumps, stored_records
from ..loading.tensor_io.sets import one_set
from .compilers import Compiler
from .model_sizes import ModelSizes

# Reads values for these ports, and gives them these other names.
Reading = Callable[[Ports, Mapping[str, str]], dict[str, Value]]


class ModelInputs:
    """Reads and checks all that is given when it is made, so that a mistake shows before any pass runs."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler, self._graph, settings = compiler, compiler.graph, compiler.settings
        self._cut_away = input_names(compiler.source.graph) - input_names(self._graph)  # by `outputs`
        source = compiler.source.original or compiler.source
        self._last = (source.stages and source.stages[-1].graph) or source.graph
        self.kernel_dumps = kernel_dumps(settings.tensors)
        self._stored = (
            None if settings.tensors is None or self.kernel_dumps else stored_records(settings.tensors)
        )
        self.given = self._recorded_inputs() if settings.inputs is None else self.checked(settings.inputs)
        if self._stored is not None and not settings.with_:  # a tool has yet to name its tensors
            self.records(self._last, file_names(self._last))
        sets = settings.calibration
        self.calibration = [] if sets is None else read_calibration(sets, self._graph, self._input_ports)
        self.sizes = ModelSizes(compiler, self.given, self.calibration)
        self.shapes, self.warnings = self.sizes.shapes, self.sizes.warnings

    def checked(self, inputs: InputsLike) -> dict[str, Value]:
        """A value of the model's dtype for each of its inputs."""

        def read(ports: Ports, names: Mapping[str, str]) -> dict[str, Value]:
            return check_inputs(self._graph, _renamed(one_set(inputs, ports), names), set())

        return self._readings(read, self._input_ports)[0]

    def expected(self, outputs: InputsLike, imported: Graph) -> dict[str, Value]:
        """Expected values for some of the outputs, or for all. `imported` has their descriptors."""
        return self.expected_readings(outputs, imported)[0]

    def expected_readings(self, outputs: InputsLike, imported: Graph) -> list[dict[str, Value]]:
        """There are two if the files of a pair have other outputs, and the values fit both."""
        if any(file.suffix.lower() in RAW_SUFFIXES for file in files_of(outputs)):  # they have no shapes
            imported, _ = validate_graph(_with_sizes(imported, self.shapes), self._compiler.registry)
        descs = {
            node.attrs["name"]: imported.desc(ref) if imported[ref.node].outputs else None
            for node, ref in zip(imported.output_nodes, imported.results, strict=True)
        }

        def read(ports: Ports, names: Mapping[str, str]) -> dict[str, Value]:
            values = _renamed(gather_sequences(one_set(outputs, ports), ports.descs), names)
            for name in values.keys() - descs.keys():
                raise PasslensError(
                    f"the expected {name} is an element of a sequence that lacks an earlier one"
                )
            if not values:
                raise PasslensError(f"the expected outputs hold no array for {', '.join(descs)}")
            return {name: _comparable(name, value, descs[name]) for name, value in values.items()}

        return self._readings(read, Ports.of(OUTPUT, descs, list(descs), self._compiler.source.graph))

    def records(self, graph: Graph, names: Mapping[Ref, str]) -> Records:
        """The recorded tensors, by the `names` that this graph's have in its file."""
        records = self._records(graph, names)
        inputs = [name for ref, name in names.items() if ref.node in graph.inputs]
        records.require_results(inputs, self.recorded_model)
        return records

    @property
    def recorded_model(self) -> str:
        """What to call the graph that the recorded tensors are of."""
        stages, tool = self._compiler.source.stages, self._compiler.settings.with_
        return f"the result of {tool}" if tool else stages[-1].name if stages else "the model"

    def _records(self, graph: Graph, names: Mapping[Ref, str]) -> Records:
        descs = {name: _desc_of(graph, ref) for ref, name in names.items()}
        others = (name for node in self._last for name in node.tensor_names)  # weights, and what is cut away
        return Records(self._stored or (), descs, set(others))

    def _recorded_inputs(self) -> dict[str, Value] | None:
        """None unless all that are needed are among the recorded tensors."""
        if self._stored is None:
            return None
        records, names = self._records(self._last, file_names(self._last)), self._source_names(INPUT)
        values = _renamed({name: records[name] for name in input_names(self._last) if name in records}, names)
        is_whole = values.keys() >= set(self._input_ports.needed)
        return check_inputs(self._graph, values, self._cut_away) if is_whole else None

    def _readings(self, read: Reading, ports: Ports) -> list[dict[str, Value]]:
        """Values may be named, ordered and typed as either file of a pair has it. The best fit is first."""
        readings, errors = [], []
        for each, names in [(ports, {}), *self._ports_of_last(ports)]:
            try:
                readings.append(read(each, names))
            except PasslensError as error:
                errors.append(error)
        if not readings:
            raise errors[0]
        return sorted(
            readings, key=lambda values: -sum(_fits(x, ports.descs.get(n)) for n, x in values.items())
        )

    def _ports_of_last(self, ports: Ports) -> list[tuple[Ports, dict[str, str]]]:
        """With the source's name for each. Nothing, if they are just like the source's."""
        own, last = (_ends(each, ports.side) for each in (self._compiler.source.graph, self._last))
        if list(own.items()) == list(last.items()):
            return []
        names, descs = self._source_names(ports.side), {}
        for name, dtype in last.items():
            if names.get(name) in ports.descs:
                desc = ports.descs[names[name]]
                descs[name] = desc and replace(desc, dtype=dtype or desc.dtype)
        needed = [name for name in descs if names[name] in ports.needed]
        return [(Ports.of(ports.side, descs, needed, self._last), names)] if descs else []

    def _source_names(self, side: str) -> dict[str, str]:
        """For each input or output of the last file, that of the source."""
        first = self._compiler.source.graph
        if _ends(self._last, side).keys() <= _ends(first, side).keys():
            return {name: name for name in _ends(self._last, side)}
        nodes = self._last.input_nodes if side == INPUT else self._last.output_nodes
        return {x.attrs["name"]: first[self._pairs[x.id]].attrs["name"] for x in nodes if x.id in self._pairs}

    @cached_property
    def _pairs(self) -> Mapping[int, int]:
        registry = self._compiler.registry
        return match_nodes(validate_graph(self._compiler.source.graph, registry)[0], self._last, registry)

    def random(
        self, graph: Graph, shapes: Mapping[str, tuple[int, ...]], number: int = 0, phase: Phase | None = None
    ) -> dict[str, Value]:
        """The set of this number. `graph` has its descriptors, which say how large an index may be."""
        compiler = self._compiler
        values = random_inputs(graph, compiler.registry, shapes, compiler.settings.seed + number)
        if (decoder := self.sizes.decoder) and (phase := phase or self.sizes.phase_of(shapes)):
            for name in decoder.roles.keys() & values.keys():
                dtype = DType.from_numpy(values[name].dtype)
                values[name] = settled_value(decoder.roles[name], phase, shapes[name], dtype)
        return check_inputs(graph, values, self._cut_away)

    def examples(self, graph: Graph) -> Examples:
        """What a pass measures on, for the graph of its step."""
        compiler = self._compiler
        compiler.require_runnable()
        given = self.calibration or ([self.given] if self.given else [])
        is_bound = all(node.outputs and is_static(node.desc().shape) for node in graph.input_nodes)
        shapes = bind_sizes(graph, {} if is_bound else self.shapes).shapes
        return examples_for(graph, given, partial(self.random, graph, shapes))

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


def input_names(graph: Graph) -> set[str]:
    return {node.attrs["name"] for node in graph.input_nodes}


def _ends(graph: Graph, side: str) -> dict[str, DType | None]:
    """The inputs or the outputs, with the dtypes that the file declares."""
    nodes = graph.input_nodes if side == INPUT else graph.output_nodes
    descs = {x.attrs["name"]: x.attrs.get("desc") or next(iter(x.declared), None) for x in nodes}
    return {name: desc.dtype if desc else None for name, desc in descs.items()}


def _desc_of(graph: Graph, ref: Ref) -> TensorDesc | None:
    node = graph[ref.node]
    if node.id in graph.outputs:
        return graph.input_descs(node)[0] if graph[node.predecessors[0]].outputs else None
    return node.outputs[ref.output] if node.outputs else node.attrs.get("desc")


def _renamed(values: Mapping[str, Value], names: Mapping[str, str]) -> dict[str, Value]:
    return {names.get(name, name): value for name, value in values.items()}


def _fits(value: Value, desc: TensorDesc | None) -> bool:
    return not (desc and isinstance(value, np.ndarray) and shapes_conflict(value.shape, desc.shape))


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
