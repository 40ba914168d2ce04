"""The files that `DUMP_GE_GRAPH` leaves behind, and .om files, as the stages of a compilation."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from compiler_core.adapters.steps import ExternalStep
from compiler_core.support.errors import PasslensError
from compiler_core.support.garbage_collection import collecting_rarely
from compiler_core.support.text_files import read_text

from ..protobuf.text import parse
from .edges import check_edges, edges_of
from .files import is_ge_dump, is_om, stage_files
from .graph import build_graph
from .memory import memory_overlaps, planned_program
from .om import read_om
from .ops import ge_registry
from .records import GraphRecord, read_records

__all__ = ["ge_registry", "is_ge_dump", "read_ge_dumps"]


def read_ge_dumps(*paths: Path, types: Mapping[str, str] = {}) -> list[ExternalStep]:
    """The stages of each graph in turn. `types` are the ops of the source's nodes, if it is at hand."""
    return [x for name, files in stage_files(*paths).items() for x in _read_stages(name, files, dict(types))]


def read_file(path: Path) -> list[GraphRecord]:
    if is_om(path):
        return read_om(path)
    text = read_text(path)
    if not text.strip():
        raise PasslensError(f"{path} is empty")
    return read_records(parse(text, str(path)))


def _read_stages(graph_name: str, paths: dict[str, Path], types: dict[str, str]) -> list[ExternalStep]:
    graphs, edges = [], []
    for name, path in paths.items():  # a file's text is let go before the next is read
        with collecting_rarely():
            records = read_file(path)
            graphs.append(build_graph(records, types))
            edges.append((name, edges_of(records)))
            del records
        types |= {node.name: node.op for node in graphs[-1].walk() if node.is_operator}
    return [
        ExternalStep(
            name,
            graph,
            f"As {'ATC compiled it' if is_om(path) else 'GE wrote it'} to {path.name}.",
            (*mismatches, *memory_overlaps(graph)),
            model=path,
            graph_name=graph_name,
            plan=planned_program,
        )
        for (name, path), graph, mismatches in zip(paths.items(), graphs, check_edges(edges), strict=True)
    ]
