"""Ops and weights that we can show, but neither infer nor compute."""

from collections.abc import Callable, Collection

from ..ir import Array, TensorDesc, Weight
from ..metadef import Family, MetaDef, Op, Registry, Tier, Trait
from ..metadef.schema import Primitive, Schema
from ..ops import builtin_registry
from ..ops.host import find_on_host
from ..support.errors import PasslensError


def opaque_registry(family_of: Callable[[str], Family | None], kernels: Collection[str] = ()) -> Registry:
    """Our ops, for inputs, weights, outputs and fused kernels, and every name that has a family.

    The body of one of the `kernels` is a few fused ops, and not a program of its own.
    """

    def find(name: str, opset: int) -> MetaDef | None:
        if (family := family_of(name)) is None:
            return find_on_host(
                name, opset
            )  # of a source model that stands before the other compiler's steps
        traits = Trait.SEALED if name in kernels else Op.traits
        op = type("OpaqueOp", (Op,), {"name": name, "family": family, "traits": traits})
        return MetaDef(Primitive(name, (), (), ()), Schema(1, {}, {}, is_open=True), op(), Tier.EXTERNAL)

    return Registry(map(type, builtin_registry().native.values()), find)


class AbsentWeight(Weight):
    """A weight of which we have only the descriptor."""

    def __init__(self, desc: TensorDesc, why: str) -> None:
        self.desc, self._why = desc, why

    def load(self, keep: bool = True) -> Array:
        raise PasslensError(self._why)

    def sample(self) -> Array | None:
        return self.load()
