"""The files that `DUMP_GE_GRAPH` leaves behind, as the stages of a compilation."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from compiler_core.adapters.steps import ExternalStep
from compiler_core.ir.names import Names
from compiler_core.metadef import Registry
from compiler_core.support.errors import PasslensError
from compiler_core.support.garbage_collection import collecting_rarely
from compiler_core.support.text_files import read_text

from .edges import check_edges, edges_of
from .graph import build_graph
from .ops import ge_registry
from .records import GraphRecord, read_records
from .text import parse

__all__ = ["GeReader", "ge_registry", "is_ge_dump", "read_ge_dumps"]

SUFFIXES = (".txt", ".pbtxt")
_NAME = re.compile(r"ge_(proto|onnx)_(?:(\d+)(?:_|$))?(?:graph_(\d+)(?:_|$))?(.*)", re.IGNORECASE)
_PROCESS_FOLDER = re.compile(r"(pid_)?\d+(_deviceid_\d+)?")


@dataclass(frozen=True)
class _Dump:
    path: Path
    is_onnx_form: bool
    index: int
    graph_id: int | None
    stage: str

    @staticmethod
    def named(path: Path, position: int) -> _Dump:
        parts = _NAME.fullmatch(path.stem)
        if parts is None:
            return _Dump(path, False, position, None, path.stem)
        graph_id = int(parts[3]) if parts[3] else None
        return _Dump(
            path, parts[1].lower() == "onnx", int(parts[2] or position), graph_id, parts[4] or path.stem
        )


class GeReader:
    limit = "GE's dumps can be shown and checked, but not run, exported or simulated"

    def accepts(self, path: Path) -> bool:
        return is_ge_dump(path)

    def read(self, paths: Sequence[Path]) -> list[ExternalStep]:
        return read_ge_dumps(*paths)

    def opaque_ops(self) -> Registry:
        return ge_registry()


def is_ge_dump(path: Path) -> bool:
    """Whether it is a dump, or a folder with dumps. A file that was renamed is known by its content."""
    if os.path.isdir(path):
        return any(_dumps_in(folder) for folder in (path, *_process_folders(path)))
    if path.suffix.lower() not in SUFFIXES or not os.path.isfile(path):
        return False
    return _is_named_as_dump(path) or bool(re.search(r'\bop\s*:?\s*[{<]|["\']ge:\w', read_text(path)))


def read_ge_dumps(*paths: Path) -> list[ExternalStep]:
    """The stages in the order of their index. Those of one graph id stay together."""
    return [stage for files in stage_files(*paths) for stage in _read_stages(files)]


def stage_files(*paths: Path) -> list[dict[str, Path]]:
    """For each graph id, its files by stage name."""
    files = [file for path in paths for file in (_files_of(path) if path.is_dir() else [path])]
    dumps = _one_form_each([_Dump.named(file, position) for position, file in enumerate(files)])
    if all(map(_is_named_as_dump, files)) and len({file.parent for file in files}) == 1:
        dumps.sort(key=lambda dump: dump.index)
    rank = {id: place for place, id in enumerate(dict.fromkeys(dump.graph_id for dump in dumps))}
    dumps.sort(key=lambda dump: rank[dump.graph_id])
    names, graphs = Names(), []
    for id, group in groupby(dumps, lambda dump: dump.graph_id):
        prefix = f"graph_{id}_" if len(rank) > 1 and id is not None else ""
        graphs.append({names.take(prefix + dump.stage): dump.path for dump in group})
    return graphs


def read_file(path: Path) -> list[GraphRecord]:
    text = read_text(path)
    if not text.strip():
        raise PasslensError(f"{path} is empty")
    return read_records(parse(text, str(path)))


def _read_stages(paths: dict[str, Path]) -> list[ExternalStep]:
    graphs, edges = [], []
    for name, path in paths.items():  # a file's text is let go before the next is read
        with collecting_rarely():
            records = read_file(path)
            graphs.append(build_graph(records))
            edges.append((name, edges_of(records)))
            del records
    found = zip(paths.items(), graphs, check_edges(edges), strict=True)
    return [
        ExternalStep(name, graph, f"As GE wrote it to {path.name}.", tuple(new))
        for (name, path), graph, new in found
    ]


def _is_named_as_dump(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and _NAME.fullmatch(path.stem) is not None


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise PasslensError(f"cannot read {folder}: {(error.strerror or str(error)).lower()}") from error


def _dumps_in(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if _is_named_as_dump(path) and path.is_file()]


def _process_folders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if _PROCESS_FOLDER.fullmatch(path.name) and path.is_dir()]


def _files_of(folder: Path) -> list[Path]:
    if files := _dumps_in(folder):
        return files
    runs = [each for each in _process_folders(folder) if _dumps_in(each)]
    if not runs:
        raise PasslensError(f"{folder} holds no ge_proto_*.txt or ge_onnx_*.pbtxt file")
    if len(runs) > 1:
        listed = ", ".join(each.name for each in runs[:8])
        raise PasslensError(f"{folder} holds the dumps of {len(runs)} processes ({listed}); name one of them")
    return _dumps_in(runs[0])


def _one_form_each(dumps: Sequence[_Dump]) -> list[_Dump]:
    """Where a stage was written in both forms, `ge_proto` says more. The two may count differently."""
    protos = {(dump.path.parent, dump.graph_id, dump.stage) for dump in dumps if not dump.is_onnx_form}
    return [
        dump
        for dump in dumps
        if not dump.is_onnx_form or (dump.path.parent, dump.graph_id, dump.stage) not in protos
    ]
