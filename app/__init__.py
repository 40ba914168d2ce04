"""passlens: a visual debugger for graph compilers.

The public Python API is what `__all__` names here and in `passlens.plugin`. The rest may change.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from compiler_core.errors import PasslensError

if TYPE_CHECKING:
    from .compilation import Compilation
    from .sources import SourceLike

__all__ = ["PasslensError", "compile"]


def compile(source: SourceLike, **options: Any) -> Compilation:
    """Compiles a model: an .onnx or .onnxtxt file, a sample's name, or an `onnx.ModelProto`.

    A list of these, or a folder, is taken as the steps of another compiler.

    Each command-line option is a keyword, such as `device="ascend910b"` or `disable=["fuse_ops"]`;
    `--with` is `with_`.
    A graph that is invalid still gives a compilation, whose `diagnostics` say what is wrong. Input that
    cannot be read raises `PasslensError`.
    """
    # Imported here, so that `passlens --help` does not load the compiler.
    from .compilation import Compilation
    from .settings import Settings
    from .sources import load_source

    settings = Settings.of(options)
    compilation = Compilation(load_source(source), settings)
    compilation.advance()
    return compilation
