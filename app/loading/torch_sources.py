"""Tells a PyTorch model from other sources, without importing torch or running anything."""

import ast
import sys
from pathlib import Path

from compiler_core.support.source_lines import parse_python
from compiler_core.support.text_files import read_text

CODE_SUFFIXES = (".py", ".pt2")  # loading a .pt2 can unpickle, so it is code too


def is_torch_file(path: Path) -> bool:
    """Any other script builds a graph with passlens."""
    if path.suffix.lower() != ".py":
        return True
    try:
        nodes = list(ast.walk(parse_python(read_text(path))))
    except (SyntaxError, ValueError):  # whoever runs it says where
        return False
    modules = [x.module or "" for x in nodes if isinstance(x, ast.ImportFrom)]
    modules += [alias.name for x in nodes if isinstance(x, ast.Import) for alias in x.names]
    packages = {name.partition(".")[0] for name in modules}
    assigned = {x.id for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    is_builder = "passlens" in packages or ("graph" in assigned and "model" not in assigned)
    return not is_builder and ("torch" in packages or assigned >= {"model", "inputs"})


def is_torch_module(value: object) -> bool:
    """Whoever has one has imported torch."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)
