"""The ops, one file a family. Every public `Op` subclass in this folder is registered.

A new op is a class in its family's file. An op with no class is a fallback op, which host.py hands to ONNX
Runtime or onnx.
"""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from ..metadef import Op, Registry
from .host import find_on_host


def ops_in(module: ModuleType) -> list[type[Op]]:
    """The ops that a module defines. Base classes are `Composite`, and those whose names start with "_"."""
    return [
        each
        for name, each in vars(module).items()
        if isinstance(each, type) and issubclass(each, Op) and each.__module__ == module.__name__
        if not name.startswith("_") and each.__module__ != f"{__name__}.composite"
    ]


@cache
def builtin_registry() -> Registry:
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return Registry([op for module in modules for op in ops_in(module)], find_on_host)
