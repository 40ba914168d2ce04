"""Tells a PyTorch model from other sources, without importing torch or running the model."""

import ast
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compiler_core.adapters.pytorch import INDUCTOR
from compiler_core.adapters.pytorch.capturing import has_torch
from compiler_core.adapters.pytorch.worker import CAPTURED_SCRIPT, RECORDING_FILE
from compiler_core.adapters.workers.process import Interpreter
from compiler_core.support.source_lines import parse_python
from compiler_core.support.text_files import read_text

CODE_SUFFIXES = (".py", ".pt2")  # loading a .pt2 can unpickle, so it is code too


def is_torch_file(path: Path) -> bool:
    """Any other script builds a graph with passlens."""
    if path.suffix.lower() != ".py":
        return True
    nodes, packages = _syntax_of(path), imported_packages(path)
    assigned = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    is_builder = "passlens" in packages or ("graph" in assigned and "model" not in assigned)
    return not is_builder and ("torch" in packages or assigned >= {"model", "inputs"})


def imported_packages(path: Path) -> set[str]:
    nodes = _syntax_of(path)
    modules = [x.module or "" for x in nodes if isinstance(x, ast.ImportFrom)]
    modules += [alias.name for x in nodes if isinstance(x, ast.Import) for alias in x.names]
    return {name.partition(".")[0] for name in modules}


def _syntax_of(path: Path) -> list[ast.AST]:
    try:
        return list(ast.walk(parse_python(read_text(path))))
    except (SyntaxError, ValueError):  # whoever runs it says where
        return []


def is_capture(path: Path) -> bool:
    """Whether it is a folder of `passlens capture`, with graphs that can be run."""
    return all(os.path.isfile(path / name) for name in (RECORDING_FILE, CAPTURED_SCRIPT))


def is_for_inductor(options: Mapping[str, Any]) -> bool:
    return INDUCTOR in (options.get("with_"), options.get("with"))


def for_triage(sources: Sequence[str | Path], options: Mapping[str, Any]) -> dict[str, Any]:
    """A captured folder is compiled again wherever there is torch. That runs code, so the page never asks."""
    if options.get("with_") or len(sources) != 1 or not is_capture(Path(sources[0])):
        return {}
    return {"with_": INDUCTOR} if options.get("python") or has_torch(Interpreter.at()) else {}


def is_torch_module(value: object) -> bool:
    """Whoever has one has imported torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)
