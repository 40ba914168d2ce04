"""ONNX in and out."""

from .importer import import_model
from .reader import parse_text, read_model

__all__ = ["import_model", "parse_text", "read_model"]
