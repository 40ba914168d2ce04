"""ATC's two files that overrule the choice of precision: `keep_dtype` and `modify_mixlist`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compiler_core.options import KeepDtype, MixList
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import read_json, read_text

WHITE, GREY, BLACK = "white", "grey", "black"
OP_TYPE = "OpType::"
_OP_LINE = re.compile(r"optype\s*::([^#;]*)", re.IGNORECASE)  # a node's name, unlike an op's, may hold a #
_LISTS = {"white-list": WHITE, "gray-list": GREY, "grey-list": GREY, "black-list": BLACK}


def read_keep_dtype(path: str | Path) -> KeepDtype:
    """Reads one node name, or `OpType::Type`, a line. Lines that start with # are comments."""
    lines = dict.fromkeys(line.strip() for line in read_text(path).splitlines())
    entries = [line for line in lines if line and not line.startswith("#")]
    ops = [found[1].strip() for found in map(_OP_LINE.match, entries) if found]
    if "" in ops:
        raise PasslensError(f"{path}: {OP_TYPE} must be followed by an op type, as in {OP_TYPE}Conv")
    return KeepDtype(tuple(entry for entry in entries if not _OP_LINE.match(entry)), tuple(ops))


def read_mixlist(path: str | Path) -> MixList:
    """Reads `{"black-list": {"to-add": [...], "to-remove": [...]}, "white-list": {...}}`."""
    document = read_json(path)
    changes: dict[str, dict[str, str]] = {"to-add": {}, "to-remove": {}}
    for title, section in _entries(document, _LISTS, path, "the file"):
        for change, ops in _entries(section, changes, path, title):
            if not isinstance(ops, list) or not all(isinstance(op, str) for op in ops):
                raise PasslensError(f'{path}: {title}.{change} must be a list of op types, as in ["Add"]')
            for op in map(str.strip, ops):
                if (other := changes[change].setdefault(op, _LISTS[title])) != _LISTS[title]:
                    raise PasslensError(
                        f"{path}: {op} is under {change} of both the {other}-list and the {title}"
                    )
    return MixList(changes["to-add"], changes["to-remove"])


def _entries(
    value: object, keys: Mapping[str, object], path: str | Path, where: str
) -> list[tuple[str, Any]]:
    if not isinstance(value, dict):
        raise PasslensError(f"{path}: {where} must be a JSON object with keys among {', '.join(keys)}")
    for key in value:
        if key.lower() not in keys:
            raise PasslensError(f"{path}: {where} has the unknown key {key!r}; choose from {', '.join(keys)}")
    return [(key.lower(), each) for key, each in value.items()]


def keep_dtype_text(keep: KeepDtype, comment: str) -> str:
    lines = [f"# {' '.join(comment.split())}", *keep.nodes, *(OP_TYPE + op for op in keep.ops)]
    return "\n".join(lines) + "\n"
