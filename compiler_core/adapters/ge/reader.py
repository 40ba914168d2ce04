"""GE's dumps and .om files as a `Reader`. The rest of the adapter is imported once there is one to read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_core.metadef import Registry

from ..steps import ExternalStep
from .files import is_ge_dump
from .ops import ge_registry


class GeReader:
    limit = "GE's graphs can be shown and checked, but not run, exported or simulated"

    def accepts(self, path: Path) -> bool:
        return is_ge_dump(path)

    def read(self, paths: Sequence[Path], types: Mapping[str, str] = {}) -> list[ExternalStep]:
        from .dumps import read_ge_dumps

        return read_ge_dumps(*paths, types=types)

    def opaque_ops(self) -> Registry:
        return ge_registry()
