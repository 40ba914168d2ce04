"""The base of the native ops that ONNX Runtime defines, as its "contrib" ops.

Their schemas grow with every release of ONNX Runtime, with no new version number. So each op lists the
inputs and attributes that it honours, and a node that uses any other is left to the host.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from ..metadef import Op, Site
from ..support.errors import UnsupportedError

MICROSOFT = "com.microsoft."


def padded(inputs: Sequence[Any], count: int) -> list[Any]:
    """So many, with None for the optional ones that a node leaves out at the end."""
    return [*inputs, *[None] * count][:count]


class _Contrib(Op):
    is_contrib = True
    most_inputs: ClassVar[int]
    left_outputs: ClassVar[tuple[int, ...]] = ()  # that only the host computes
    honoured: ClassVar[tuple[str, ...]]  # attributes

    def require_native(self, site: Site) -> None:
        node = site.node
        changed = (name for name, value in node.attrs.items() if value != (site.defaults.get(name) or 0))
        unknown = [f"the attribute {x}" for x in changed if x not in self.honoured and not x.startswith("_")]
        unknown += [f"input {i}" for i in range(self.most_inputs, len(node.inputs)) if node.inputs[i]]
        unknown += [f"output {i}" for i in self.left_outputs if any(node.tensor_names[i : i + 1])]
        if unknown:
            raise UnsupportedError(f"{node.op} with {unknown[0]}")
