"""Tables and listings, which stand in a paragraph of their own."""

import ast
import textwrap
from typing import Any

from compiler_core.ir.printer import format_attribute, print_graph
from compiler_core.metadef import MetaDef
from compiler_core.metadef.onnx_defs import CURRENT_OPSET
from compiler_core.support.errors import PasslensError
from compiler_core.support.source_lines import parse_python
from compiler_core.support.text_files import read_text

from ..drawing.labels import title_of
from . import graph_functions, run_functions
from .amounts import Amount
from .calls import one_of
from .compilation_cache import step_of
from .figures import CodeBlock, FigureContext, Table, lesson_function
from .front_matter import file_beside

COMPARED: dict[str, tuple[str, Any]] = {
    "nodes": ("Nodes", graph_functions.nodes),
    "kernels": ("Kernels", run_functions.kernels),
    "copies": ("Copies", run_functions.copies),
    "latency": ("Latency", run_functions.latency),
    "memory": ("Peak memory", run_functions.memory),
    "distance": ("Error", run_functions.distance),
    "verdict": ("Triage", run_functions.verdict),
}


@lesson_function
def compare_table(at: FigureContext, first: str, *others: str, rows: str = "kernels,latency,memory") -> Table:
    variants = [first, *others]
    chosen = [COMPARED[one_of(name.strip(), COMPARED, "row")] for name in rows.split(",")]
    cells = [[title, *(figure(at.on(name)) for name in variants)] for title, figure in chosen]
    return Table(["Simulated" if "latency" in rows else "", *variants], cells)


@lesson_function
def steps_table(at: FigureContext, *, until: str = "last") -> Table:
    last = at.compilation.trace.index(step_of(at.compilation, until).name)
    steps = [x for index, x in enumerate(at.compilation.steps[: last + 1]) if x.rewrites or not index]
    return Table(("Step", "Nodes", "Rewrites"), [(x.name, x.nodes, len(x.rewrites)) for x in steps])


@lesson_function
def rules_table(at: FigureContext) -> Table:
    counts = [(x.rule.name, x.applied, x.matched - x.applied) for x in at.step.rule_counts if x.matched]
    return Table(("Rule", "Applied", "Refused"), counts)


@lesson_function
def tensors_table(at: FigureContext, *nodes: str) -> Table:
    chosen = [at.node(name) for name in nodes] or at.step.graph.operators
    rows = [(x.name, title_of(x), x.outputs[0] if x.outputs else "not inferred") for x in chosen]
    return Table(("Node", "Op", "Result"), rows)


@lesson_function
def problems_table(at: FigureContext) -> Table:
    found = [each for step in at.steps for each in step.diagnostics]
    return Table(("Node", "Problem"), [(x.node or "", f"{x.message} ({x.code})") for x in found])


@lesson_function
def kernels_table(at: FigureContext) -> Table:
    rows = [(run.name, run.unit, Amount(run.duration_us, "us")) for run in run_functions.runs_of(at)]
    return Table(("Kernel", "Unit", "Simulated"), rows)


@lesson_function
def buffers_table(at: FigureContext) -> Table:
    plan = at.compilation.simulate().memory
    rows = [(x.name, x.offset, x.size, f"{x.first}–{max(x.users)}") for x in (plan.buffers if plan else ())]
    return Table(("Buffer", "Offset", "Bytes", "Tasks"), rows)


def _metadef(at: FigureContext, op: str) -> MetaDef:
    registry = at.compilation.registry
    metadef = registry.find(op, None if op in registry.native else CURRENT_OPSET)
    if metadef is None:
        raise PasslensError(f"there is no op {one_of(op, registry.native, 'op')}")
    return metadef


@lesson_function
def default(at: FigureContext, op: str, attribute: str) -> str:
    known = _metadef(at, op).schema.attributes
    return format_attribute(known[one_of(attribute, known, f"attribute of {op} called")].default)


@lesson_function
def schema_table(at: FigureContext, op: str) -> Table:
    metadef = _metadef(at, op)
    sides = {"input": metadef.primitive.inputs, "output": metadef.primitive.outputs}
    rows = [
        (port.name, side, "any number" if port.variadic else "optional" if port.optional else "required")
        for side, ports in sides.items()
        for port in ports
    ]
    for name, each in metadef.schema.attributes.items():
        unset = "required" if each.required else "optional"
        rows.append((name, "attribute", unset if each.default is None else format_attribute(each.default)))
    return Table((op, "Kind", "Default"), rows)


@lesson_function
def graph(at: FigureContext) -> CodeBlock:
    return CodeBlock(print_graph(at.step.graph, details=False))


@lesson_function
def code(at: FigureContext, file: str, name: str = "") -> CodeBlock:
    text = read_text(file_beside(file, at.compilations.lesson.path.parent))
    if not name:
        return CodeBlock(text)
    try:
        found = {
            x.name: x for x in ast.walk(parse_python(text)) if isinstance(x, ast.FunctionDef | ast.ClassDef)
        }
    except SyntaxError as error:
        raise PasslensError(f"{file} has a syntax error in line {error.lineno}") from None
    definition = found[one_of(name, found, f"function or class in {file} called")]
    start = min(each.lineno for each in (definition, *definition.decorator_list))
    return CodeBlock(textwrap.dedent("\n".join(text.split("\n")[start - 1 : definition.end_lineno])))
