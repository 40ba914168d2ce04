"""Turns a compilation's options back into a configuration, for `tune` to write."""

from typing import Any

from compiler_core.options import KeepDtype

from ..loading.config_file import FORMAT, NEED_A_PATH, PLAIN, flag_of, is_built_in
from .compilation import Compilation


def config_of(compilation: Compilation) -> dict[str, Any]:
    """Every option that needs no path, defaults too: a later version may have other defaults."""
    settings, options = compilation.settings, compilation.context.options
    keep = options.keep_dtype
    return {
        "format": FORMAT,
        **({"device": str(settings.device).lower()} if is_built_in(settings.device) else {}),
        **{name: getattr(options, name) for name in PLAIN},
        "score_weights": str(settings.score),
        "disable": sorted(settings.disabled),
        "outputs": settings.output_names,
        "input_shape": {name: list(sizes) for name, sizes in options.input_shape.items()},
        "keep_dtype": {"nodes": list(keep.nodes), "ops": list(keep.ops)} if keep != KeepDtype() else None,
    }


def left_out(compilation: Compilation) -> list[str]:
    """The flags that must be given beside the file, to compile the same again."""
    settings = compilation.settings
    names = [name for name in NEED_A_PATH if getattr(settings, name)]
    return list(map(flag_of, names if is_built_in(settings.device) else ["device", *names]))
