"""Lowers a trial's graph as the pipeline will, so that a search measures the final program."""

from collections.abc import Sequence
from dataclasses import replace

from compiler_core.context import Context
from compiler_core.ir import Graph
from compiler_core.passes.base import Pass
from compiler_core.passes.device.assign_layout import AssignLayout
from compiler_core.passes.device.elide_copies import ElideCopies
from compiler_core.passes.device.fuse_kernels import FuseKernels
from compiler_core.passes.device.place import Place
from compiler_core.passes.device.plan_memory import PlanMemory
from compiler_core.passes.device.schedule import Schedule
from compiler_core.passes.graph.fold_shapes import FoldShapes
from compiler_core.passes.graph.specialize import Specialize
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.program import Program
from compiler_core.rewrite import Editor
from compiler_core.support.errors import InvalidGraphError

from .fuse_int8 import FuseInt8
from .scheme import Scheme

TO_DTYPES = (Specialize(), FoldShapes(), AssignPrecision())
TO_KERNELS = (Place(), AssignLayout(), FuseKernels(), ElideCopies(), Schedule(), PlanMemory())


def with_integer_layers(scheme: Scheme, context: Context) -> Graph:
    editor = Editor(scheme.graph, context.registry, context.cancel)
    scheme.install(editor)
    return _after([FuseInt8()], editor.freeze(), context)[0]


def with_dtypes(integer: Graph, context: Context) -> Graph:
    """Far enough to give the program's numbers."""
    return _after(TO_DTYPES, integer, context)[0]


def program_for(scheme: Scheme, context: Context) -> Program:
    program = _after([*TO_DTYPES, *TO_KERNELS], with_integer_layers(scheme, context), context)[1]
    assert program is not None, "schedule cannot be switched off"
    return program


def _after(passes: Sequence[Pass], graph: Graph, context: Context) -> tuple[Graph, Program | None]:
    program = None
    for each in passes:
        if each.required or context.is_enabled(each.name):
            editor = Editor(graph, context.registry, context.cancel)
            program = each.run(editor, replace(context, program=program, warn=editor.report))
            editor.commit(each.name)
            graph = editor.freeze()
            if invalid := next((node for node in graph if node.outputs is None), None):
                raise InvalidGraphError(f"{invalid.name} is not valid after {each.name}")
    return graph, program
