"""passlens: a visual debugger for graph compilers.

The public Python API is what `__all__` names here and in `passlens.plugin`. The rest may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from compiler_core.support.errors import PasslensError

if TYPE_CHECKING:
    from compiler_core.builder import BufferType, BufferValue, BuildError, Graph, TensorType, Value

    from . import ops
    from .api import Compilation
    from .loading.sources import SourceLike

__all__ = [
    "BufferType",
    "BufferValue",
    "BuildError",
    "Graph",
    "PasslensError",
    "TensorType",
    "Value",
    "compile",
    "ops",
]


def __getattr__(name: str) -> Any:
    """The builder is imported at its first use, so that `passlens --help` does not load the compiler."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "ops":
        return import_module(".ops", __name__)
    return getattr(import_module("compiler_core.builder"), name)


def compile(source: SourceLike, **options: Any) -> Compilation:
    """Compiles a model: an .onnx, .onnxtxt or .py file, a sample's name, a `Graph` or an `onnx.ModelProto`.

    A list of these, or a folder, is taken as the steps of another compiler.

    Each command-line option is a keyword, such as `device="ascend910b"` or `disable=["fuse_ops"]`;
    `--with` is `with_`.
    A graph that is invalid still gives a compilation, whose `diagnostics` say what is wrong. Input that
    cannot be read raises `PasslensError`.
    """
    # Imported here, so that `passlens --help` does not load the compiler.
    from .api import Compilation

    compilation = Compilation.of(source, options)
    compilation.advance()
    return compilation
