"""Tells a JAX script from other scripts, without importing JAX."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .torch_sources import imported_packages

XLA = "xla"


def is_for_xla(path: Path, options: Mapping[str, Any]) -> bool:
    """A JAX script has no other way in, so `--with xla` may be left out."""
    if tool := options.get("with_") or options.get("with"):
        return bool(tool == XLA)
    packages = imported_packages(path)
    return bool(packages & {"jax", "flax", "equinox"}) and not packages & {"torch", "passlens"}
