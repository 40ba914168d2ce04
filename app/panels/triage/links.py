"""The names of nodes, as links into the graph."""

from collections.abc import Sequence

from compiler_core.pipeline import IMPORT

from ...drawing.labels import shorten
from ..base import Children
from ..widgets.elements import link

MOST_NAMES = 12


def source_links(names: Sequence[str]) -> list[Children]:
    """Each leads to the node as the source has it."""
    parts: list[Children] = []
    for name in names[:MOST_NAMES]:
        parts += [link(shorten(name, 30, keep_end=True), name, step=IMPORT, node=name), ", "]
    return [*parts, f"and {len(names) - MOST_NAMES:,} more"] if len(names) > MOST_NAMES else parts[:-1]
