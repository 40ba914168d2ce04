"""What one compilation runs on: the values and sizes that its settings give, and else drawn ones."""

from collections.abc import Mapping

import numpy as np

from compiler_core.errors import PasslensError
from compiler_core.examples import Examples
from compiler_core.ir import Graph
from compiler_core.ir.dims import is_static
from compiler_core.metadef import Value
from compiler_core.passes.specialize import bind_sizes
from compiler_core.text_files import did_you_mean

from .calibration import examples_for, read_calibration
from .compilers import Compiler
from .drawn_inputs import draw_inputs
from .inputs import InputsLike, check_inputs, gather_sequences, read_inputs, shapes_of
from .settings import Shapes


class ModelInputs:
    """Reads and checks all that is given when it is made, so that a mistake shows before any pass runs."""

    def __init__(self, compiler: Compiler) -> None:
        self._compiler, self._graph, settings = compiler, compiler.graph, compiler.settings
        self._cut_away = input_names(compiler.source.graph) - input_names(self._graph)  # by `outputs`
        self.given = None if settings.inputs is None else self.checked(settings.inputs)
        sets = settings.calibration
        self._calibration = [] if sets is None else read_calibration(sets, self._graph, self._cut_away)
        self.shapes = self._agreed(settings.shapes)

    def checked(self, inputs: InputsLike) -> dict[str, Value]:
        return check_inputs(self._graph, read_inputs(inputs), self._cut_away)

    def expected(self, outputs: InputsLike, imported: Graph) -> dict[str, Value]:
        """Expected values for some of the outputs, or for all. `imported` has their descriptors."""
        names = [node.attrs["name"] for node in imported.output_nodes]
        values = gather_sequences(read_inputs(outputs, "expected outputs"), names)
        for name in values.keys() - names:
            hint = did_you_mean(name, names) or f"; its outputs are {', '.join(names)}"
            raise PasslensError(f"an expected output is called {name!r}, but the model has none such{hint}")
        if not values:
            raise PasslensError("the expected outputs hold no array")
        for name, ref in zip(names, imported.results, strict=True):
            desc = imported[ref.node].outputs and imported.desc(ref)
            if name in values and not (desc and desc.container):
                values[name] = np.asarray(values[name])
                if values[name].dtype.type is np.void:
                    raise PasslensError(f"the expected {name} is raw bytes; save it as float32")
        return values

    def drawn(self, imported: Graph, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Value]:
        """`imported` has its descriptors, which say how large an index may be."""
        compiler = self._compiler
        return self.checked(draw_inputs(imported, compiler.registry, shapes, compiler.settings.seed))

    def examples(self, graph: Graph) -> Examples:
        """What a pass measures on, for the graph of its step."""
        compiler = self._compiler
        compiler.require_runnable()
        given = self._calibration or ([self.given] if self.given else [])
        is_bound = all(node.outputs and is_static(node.desc().shape) for node in graph.input_nodes)
        shapes = bind_sizes(graph, {} if is_bound else self.shapes).shapes
        return examples_for(graph, given, compiler.registry, shapes, compiler.settings.seed)

    def _agreed(self, named: Shapes) -> Shapes:
        """The shapes of `input_shape` and of the given values together; or else the calibration's."""
        shapes = {name: sizes for name, sizes in named.items() if name not in self._cut_away}
        for name, sizes in shapes_of(self._graph, self.given).items() if self.given else ():
            if shapes.setdefault(name, sizes) != sizes:
                raise PasslensError(
                    f"the shape of {name} is given as {shapes[name]}, but its value has {sizes}"
                )
        if self._calibration and not shapes:
            shapes = shapes_of(self._graph, self._calibration[0])
        bind_sizes(self._graph, shapes)  # a shape that does not fit is the user's mistake, not a finding
        return shapes


def input_names(graph: Graph) -> set[str]:
    return {node.attrs["name"] for node in graph.input_nodes}
