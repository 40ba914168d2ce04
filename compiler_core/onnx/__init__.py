"""ONNX import and export.

Import goes from reader.py to importer.py, and export from export.py through standardize.py.
"""

from .cutting import cut_graph
from .excerpts import excerpt_of
from .export import export_model, save_model
from .importer import import_model
from .reader import parse_text, read_graph, read_model, read_outline
from .tensors import external_files

__all__ = [
    "cut_graph",
    "excerpt_of",
    "export_model",
    "external_files",
    "import_model",
    "parse_text",
    "read_graph",
    "read_model",
    "read_outline",
    "save_model",
]
