"""Which of several models is the source, where nobody has said so: in a folder, or among dropped files.

Triage takes the source to be right, so a pair that is the wrong way round blames the good file.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from compiler_core.ir import CONSTANT, DType, Graph
from compiler_core.ir.metadata import ModelPart
from compiler_core.support.errors import PasslensError

if TYPE_CHECKING:
    from .model_source import Source

# Words of a file's name. The first say which file is which; the others only say what a file is.
EARLIER = re.compile(
    r"(before|pre|orig(inal)?|source|src|ref(erence)?|baseline|old|raw|good|correct|expected|golden|input"
    r"|(un|no[nt]?)(opt\w*|fused|simplified))\d*"
)
LATER = re.compile(
    r"(after|post|new|bad|broken|buggy|wrong|actual|output"
    r"|opt(imi[sz]ed)?|sim(plified)?|slim(med)?|fused|converted)\d*"
)
WIDE = re.compile(r"(fp|f|float)(32|64)")
NARROW = re.compile(r"(fp|f|bf|b?float)(8|16)|half|u?int[48]|q[48]|qdq|quant(i[sz]ed)?")
QUANTISED = re.compile("Quantize|QLinear|Integer|NBits")  # of ops
TOOL = re.compile(r"quant|slim|optimi[sz]er|onnxruntime|onnxsim|simplifier|olive|amct", re.IGNORECASE)


def by_name(paths: Sequence[Path]) -> list[Path]:
    """These files, with one such as before.onnx or model_fp32.onnx moved first, unless they are numbered."""
    return list(paths) if _are_numbered(paths) else sorted(paths, key=_stage_by_name)


def in_order(source: Source) -> Source:
    """A pair in the order of its evidence, with `order` saying what that was."""
    if not can_swap(source) or len(source.paths) != 2:
        return source
    reason, is_backwards = _evidence(source)
    ordered = swapped(source) if is_backwards else source
    return replace(
        ordered, swapped_from=None, order=f"{ordered.paths[0].name} is taken as the source, {reason}"
    )


def can_swap(source: Source) -> bool:
    return len(source.stages) == 2 and all(stage.graph for stage in source.stages) and not source.is_opaque


def swapped(source: Source) -> Source:
    if not can_swap(source):
        raise PasslensError("only two models that can both be read can be swapped")
    if source.swapped_from:
        return source.swapped_from
    first, second = source.stages
    assert second.graph
    name = " → ".join(source.name.split(" → ")[::-1])
    turned = replace(source, name=name, graph=second.graph, stages=(second, first), paths=source.paths[::-1])
    return replace(turned, order="", lineage=object(), swapped_from=source)


def _evidence(source: Source) -> tuple[str, bool]:
    """The first sign in which the two differ, and whether it marks the second as the source."""
    paths, graphs = source.paths, [stage.graph for stage in source.stages if stage.graph]
    if _stage_by_name(paths[0]) != _stage_by_name(paths[1]) or _are_numbered(paths):
        return "by its name", False
    for reason, lateness in _SIGNS.items():
        first, second = map(lateness, graphs)
        if first != second:
            return reason, first > second
    first_name, second_name = (path.stem.lower() for path in paths)
    if first_name != second_name and (first_name in second_name or second_name in first_name):
        return "as the other's name builds on its name", second_name in first_name
    first, second = (len(graph.operators) for graph in graphs)
    if first != second:
        return "as it has more operators", first < second
    return "though nothing tells the two apart", False


def _stage_by_name(path: Path) -> tuple[int, int, int]:
    """Lower for an earlier file. A folder's name counts too, as in before/model.onnx."""

    def stage(name: str, early: re.Pattern[str], late: re.Pattern[str]) -> int:
        words = _words(name)
        return any(map(late.fullmatch, words)) - any(map(early.fullmatch, words))

    return (
        stage(path.stem, EARLIER, LATER),
        stage(path.stem, WIDE, NARROW),
        stage(path.parent.name, EARLIER, LATER),
    )


def _words(name: str) -> list[str]:
    """A negation stays with its word, or not_optimized.onnx would pass for optimised."""
    spaced = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.sub(r"\b(un|no[nt]?) ", r"\1", spaced).split()


def _are_numbered(paths: Sequence[Path]) -> bool:
    """As 01_parse and 02_fold are, or v1 and v2. The numbers of fp16 and fp32 are no order."""
    firsts = [re.match(r"(?:step|stage|pass)?[\W_]?([0-9]+)", path.stem, re.IGNORECASE) for path in paths]
    if len({each[1] for each in firsts if each}) == len(paths):
        return True
    forms = {(re.sub("[0-9]+", "#", path.stem), _stage_by_name(path)) for path in paths}
    return len(forms) == 1 and len({path.stem for path in paths}) == len(paths)


def _has_halves(graph: Graph) -> bool:
    """A weight, an input or a Cast."""
    codes = {node.attrs.get("to") for node in graph.walk() if node.op == "Cast"}
    codes |= {node.weight.desc.dtype.code for node in graph.walk() if node.op == CONSTANT}
    codes |= {desc.dtype.code for node in graph.input_nodes if (desc := node.attrs.get("desc"))}
    return not codes.isdisjoint([DType.FLOAT16.code, DType.BFLOAT16.code])


def _producer(graph: Graph) -> str:
    about = graph.metadata.get((ModelPart.MODEL,))
    return str(about.fields.get("producer_name", "")) if about else ""


_SIGNS: dict[str, Callable[[Graph], int]] = {
    "as the other is quantised": lambda graph: any(QUANTISED.search(node.op) for node in graph.walk()),
    "as the other has half-precision tensors": _has_halves,
    "as an optimiser has written the other": lambda graph: bool(TOOL.search(_producer(graph))),
    "as the other has a runtime's own ops": lambda graph: any("." in node.op for node in graph.walk()),
}
