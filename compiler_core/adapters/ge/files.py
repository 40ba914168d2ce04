"""Which files are GE's dumps, and which of them are stages of the same graph.

A folder often holds several graphs: one that initialises the variables and one that trains, a graph for each
single op, or the partitions of one. Names of files do not always tell them apart, so their ops do.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from compiler_core.ir.names import Names
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import read_text

from .names import INSERTED

SUFFIXES, OM = (".txt", ".pbtxt"), ".om"
_NAME = re.compile(
    r"ge_(proto|onnx)_(?:([0-9]{1,18})(?:_|$))?(?:((?:aclop_)?graph_[0-9]+)(?:_|$))?(.*)", re.IGNORECASE
)
_PROCESS_FOLDER = re.compile(r"(pid_)?[0-9]+(_(deviceid_)?[0-9]+)?")
_ABOVE_PROCESSES = (".", "graph", "extra-info/graph", "dfx/graph")
_RELATED = (
    0.2  # the share of its ops' names that the smaller of two stages must have in common with the other
)

_TEXT = r"""\s*:\s*["']([^"'\n]*)["']"""
_OP_NAME = re.compile(rf"\bop\s*:?\s*[{{<]\s*name{_TEXT}|\bname{_TEXT}\s*op_type")
_ANY_TEXT = re.compile(rf"\bs(?:trings)?{_TEXT}")
_GRAPH_ID = re.compile(r"""_session_graph_id["'][^"']{0,80}["']-?[0-9]+_([0-9]+)["']""")
_PARTITION = re.compile(r"""\bname\s*:\s*["'](partition[0-9]+_rank[0-9]+_\w+)["']""")
_GRAPH_NAME = re.compile(rf"\bgraph\s*:?\s*[{{<]\s*name{_TEXT}")
_OF_A_SUBGRAPH = re.compile(r"(^|_)sub_?graph(_|$)", re.IGNORECASE)  # a stage that is dumped for one alone
_IN_EVERY_GRAPH = re.compile(rf"{INSERTED.pattern}|Node_Output|ge_global_step|(PlaceHolder|End|Data)_?[0-9]*")


@dataclass(frozen=True)
class _Dump:
    path: Path
    is_onnx_form: bool
    index: int
    graph: str  # such as graph_1; empty if it does not say
    stage: str
    partition: str = ""
    ops: frozenset[str] = frozenset()
    texts: frozenset[str] = field(default=frozenset(), repr=False)  # among them, the names of fused ops

    @staticmethod
    def named(path: Path, position: int) -> _Dump:
        parts = _NAME.fullmatch(path.stem)
        if parts is None:
            return _Dump(path, False, position, "", path.stem)
        graph = (parts[3] or "").lower()
        return _Dump(
            path, parts[1].lower() == "onnx", int(parts[2] or position), graph, parts[4] or path.stem
        )

    def skimmed(self) -> _Dump:
        """With what a search finds in its text, which takes a small part of the time of parsing it."""
        if is_om(self.path):
            from .om import read_om

            ops = [op for record in read_om(self.path) for op in record.ops]
            lists = (x for op in ops for x in op.attrs.values() if isinstance(x, tuple))
            texts = frozenset(each for values in lists for each in values if isinstance(each, str))
            return replace(self, ops=_telling([op.name for op in ops]), texts=texts)
        text = read_text(self.path)
        id = _GRAPH_ID.search(text)
        partition = (_GRAPH_NAME if _OF_A_SUBGRAPH.search(self.stage) else _PARTITION).search(text)
        return replace(
            self,
            graph=self.graph or (f"graph_{id[1]}" if id else ""),
            partition=partition[1] if partition else "",
            ops=_telling([a or b for a, b in _OP_NAME.findall(text)]),
            texts=frozenset(_ANY_TEXT.findall(text)),
        )

    def continues(self, other: _Dump) -> bool:
        """Ids count only within one process, and a second run into the same folder uses them again."""
        ids = {each.graph.removeprefix("aclop_") for each in (self, other)}
        has_ids = self.path.parent == other.path.parent and "" not in ids
        if self.partition != other.partition or (has_ids and len(ids) > 1):
            return False
        common = max(len(a.ops & (b.ops | b.texts)) for a, b in ((self, other), (other, self)))
        fewest = min(len(self.ops), len(other.ops))
        return common >= (min(1, fewest) if has_ids else _RELATED * fewest)


def _telling(names: Sequence[str]) -> frozenset[str]:
    return frozenset(name for name in names if not _IN_EVERY_GRAPH.fullmatch(name))


def is_om(path: Path) -> bool:
    return path.suffix.lower() == OM and not os.path.isdir(path)


def is_ge_dump(path: Path) -> bool:
    """Whether it is a dump, a folder with dumps, or an .om. A renamed dump is known by its content."""
    if os.path.isdir(path):
        return any(_dumps_in(folder) for folder in (path, *_process_folders(path)))
    if path.suffix.lower() not in SUFFIXES or not os.path.isfile(path):
        return is_om(path)
    return _is_named_as_dump(path) or bool(re.search(r'\bop\s*:?\s*[{<]|["\']ge:\w', read_text(path)))


def stage_files(*paths: Path) -> dict[str, dict[str, Path]]:
    """For each graph by its name, its files by stage name, in the order of their index."""
    files = [file for path in paths for file in (_files_of(path) if path.is_dir() else [path])]
    dumps = [_Dump.named(file, position) for position, file in enumerate(files)]
    if all(map(_is_named_as_dump, files)) and len({file.parent for file in files}) == 1:
        dumps.sort(key=lambda dump: dump.index)
    dumps = _one_form_each(dumps)
    graphs: list[list[_Dump]] = []
    for dump in (each.skimmed() if len(dumps) > 1 else each for each in dumps):
        if (own := next((each for each in reversed(graphs) if dump.continues(each[-1])), None)) is None:
            graphs.append(own := [])
        own.append(dump)
    graph_names, found = Names(), {}
    for own in map(_without_twins, graphs):
        name = next((each.partition or each.graph for each in own if each.partition or each.graph), "")
        stage_names = Names()
        found[graph_names.take(name or own[0].path.stem)] = {stage_names.take(x.stage): x.path for x in own}
    return found


def _one_form_each(dumps: Sequence[_Dump]) -> list[_Dump]:
    """Where a stage was written in both forms, `ge_proto` says more. The two may count differently."""
    protos = {(dump.path.parent, dump.graph, dump.stage) for dump in dumps if not dump.is_onnx_form}
    return [x for x in dumps if not x.is_onnx_form or (x.path.parent, x.graph, x.stage) not in protos]


def _without_twins(dumps: Sequence[_Dump]) -> list[_Dump]:
    """Now that they are known to be of one graph, even if only one of the two names says which."""
    name = next((each.graph for each in dumps if each.graph), "")
    return _one_form_each([replace(each, graph=name) for each in dumps])


def _is_named_as_dump(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and _NAME.fullmatch(path.stem) is not None


def entries_of(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise PasslensError(f"cannot read {folder}: {(error.strerror or str(error)).lower()}") from error


def _dumps_in(folder: Path) -> list[Path]:
    return [path for path in entries_of(folder) if _is_named_as_dump(path) and path.is_file()]


def _process_folders(folder: Path) -> list[Path]:
    above = [folder / each for each in _ABOVE_PROCESSES if os.path.isdir(folder / each)]
    return [x for each in above for x in entries_of(each) if _PROCESS_FOLDER.fullmatch(x.name) and x.is_dir()]


def _files_of(folder: Path) -> list[Path]:
    if files := _dumps_in(folder):
        return files
    runs = [each for each in _process_folders(folder) if _dumps_in(each)]
    if not runs:
        raise PasslensError(f"{folder} holds no ge_proto_*.txt or ge_onnx_*.pbtxt file")
    if len(runs) > 1:
        listed = ", ".join(str(each.relative_to(folder)) for each in runs[:8])
        raise PasslensError(f"{folder} holds the dumps of {len(runs)} processes ({listed}); name one of them")
    return _dumps_in(runs[0])
