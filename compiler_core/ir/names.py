"""Unique names, and module paths."""

import itertools
import re
from collections.abc import Iterable, Iterator

from onnx import NodeProto

TORCH_SCOPES = "pkg.torch.onnx.name_scopes"


class Names:
    """Hands out each name once. A reserved name is kept for the first that owns it."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._reserved = set(reserved)
        self._taken: set[str] = set()
        self._counters: dict[str, Iterator[int]] = {}

    def take(self, wish: str, owned: bool = False) -> str:
        if wish in self._taken or (wish in self._reserved and not owned):
            return self.numbered(wish)
        self._taken.add(wish)
        return wish

    def numbered(self, stem: str) -> str:
        """The first of stem_1, stem_2, ... that is free."""
        names = (f"{stem}_{number}" for number in self._counters.setdefault(stem, itertools.count(1)))
        return self.take(
            next(name for name in names if name not in self._taken and name not in self._reserved)
        )


def scope_of(node: NodeProto) -> tuple[str, ...]:
    """The path of the module that a node came from, as its exporter recorded it."""
    for entry in node.metadata_props:
        if entry.key == TORCH_SCOPES:  # "['', 'encoder', 'encoder.layer.0', 'linear']"; the last is the op
            paths = [path for path in re.findall(r"'([^']*)'", entry.value)[:-1] if path]
            return tuple(path.removeprefix(f"{outer}.") for outer, path in itertools.pairwise(["", *paths]))
    return tuple(part for part in node.name.split("/")[:-1] if part)
