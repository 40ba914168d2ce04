"""The files that `--xla_dump_to` writes, and the reader that opens them. It needs no JAX, and runs nothing.

module_0007.jit_f.before_optimizations.txt
module_0007.jit_f.0011.simplification.after_algsimp.before_dce.txt      the pipeline, and the pass
module_0007.jit_f.cpu_after_optimizations.txt
module_0007.jit_f.cpu_after_optimizations-buffer-assignment.txt
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_core.metadef import Registry
from compiler_core.support.errors import PasslensError

from ..steps import ExternalStep

NO_PASS = "pipeline-start"
_MODULE = re.compile(r"(?:\d+\.)?module_(\d{1,9})\.(.*)")  # XLA can put a timestamp first
_PASS = re.compile(r".*?\.(\d{4,9})\.([^.]+)\.after_(.+?)(?:\.before_(.+))?\.txt")
_END = re.compile(r".*[._](before|after)_optimizations\.txt")
_HLO = re.compile(r".*\.hlo(\.txt)?", re.IGNORECASE)
AS_TEXT = "passlens reads HLO as text. Dump it again with --xla_dump_hlo_as_text --xla_dump_hlo_pass_re=.*"


class Dump(NamedTuple):
    """Dumps sort in the order in which they were written."""

    module: int
    phase: int  # 0 before the passes, 1 among them, 2 after them
    number: int
    path: Path
    pipeline: str = ""
    after: str = ""  # the pass that has just run
    before: str = ""  # and the next


def dump_at(path: Path) -> Dump | None:
    """None for the other files that XLA writes beside them."""
    if not (named := _MODULE.fullmatch(path.name)):
        return None
    if found := _PASS.fullmatch(named[2]):
        return Dump(int(named[1]), 1, int(found[1]), path, found[2], found[3], found[4] or "")
    if found := _END.fullmatch(named[2]):
        return Dump(int(named[1]), 0 if found[1] == "before" else 2, 0, path)
    return None


def dumps_by_module(paths: Iterable[Path]) -> list[list[Dump]]:
    """A process numbers its modules from 0, so a folder that two have written to has some numbers twice."""
    modules = defaultdict(list)
    for dump in sorted(filter(None, map(dump_at, paths))):
        modules[dump.module, dump.path.parent, module_name(dump)].append(dump)
    return list(modules.values())


def module_name(dump: Dump) -> str:
    """Such as module_0007.jit_f."""
    return ".".join(dump.path.name[dump.path.name.index("module_") :].split(".")[:2])


def _files_in(path: Path) -> list[Path]:
    try:
        return (
            [each for each in path.iterdir() if _MODULE.match(each.name)] if os.path.isdir(path) else [path]
        )
    except OSError:
        return []


class XlaReader:
    limit = "XLA's dumps can only be shown. With JAX, `--with xla` compiles and checks a script"

    def accepts(self, path: Path) -> bool:
        if os.path.isdir(path):
            return any(_is_xla_file(each) for each in _files_in(path))
        return _is_xla_file(path) or bool(_HLO.fullmatch(path.name))

    def read(self, paths: Sequence[Path]) -> Sequence[ExternalStep]:
        from .stages import Stages

        files = [file for path in paths for file in _files_in(path)]
        modules = dumps_by_module(files)
        if loose := [each for each in files if _HLO.fullmatch(each.name) and not dump_at(each)]:
            modules.append([Dump(0, 1, number, path) for number, path in enumerate(loose)])
        if not modules:
            raise PasslensError(f"{paths[0]} holds no dump of an HLO module. {AS_TEXT}")
        names = [module_name(each[0]) if dump_at(each[0].path) else each[0].path.stem for each in modules]
        return [
            step._replace(graph_name=name)
            for name, dumps in zip(names, modules, strict=True)
            for step in Stages(dumps).steps
        ]

    def opaque_ops(self) -> Registry:
        from .ops import hlo_registry

        return hlo_registry()


def _is_xla_file(path: Path) -> bool:
    return bool(_MODULE.match(path.name)) and not path.name.lower().endswith((".onnx", ".onnxtxt"))
