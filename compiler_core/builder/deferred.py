"""The registry that graphs are built with. It takes the word of a node whose plug-in is not loaded yet."""

from functools import cache

from ..ir import TensorDesc
from ..metadef import InferenceError, MetaDef, Op, Port, Registry, Site, Tier, Trait
from ..metadef.schema import Primitive, Schema
from ..ops import builtin_registry
from ..ops.host import find_on_host

_ANY = (Port("X", optional=True, variadic=True, mixed=True),)


class _Deferred(Op):
    traits = Trait.RAW

    def infer(self, site: Site, *inputs: TensorDesc | None) -> tuple[TensorDesc | None, ...]:
        if len(site.node.declared) != site.output_count:
            raise InferenceError("it is not a known op, and the types of its results are not given")
        return site.node.declared


def _find(name: str, opset: int) -> MetaDef | None:
    known = find_on_host(name, opset)
    if known or name in builtin_registry().native:
        return known
    return MetaDef(
        Primitive(name, _ANY, _ANY, ()), Schema(1, {}, {}, is_open=True), _Deferred(), Tier.EXTERNAL
    )


@cache
def building_registry() -> Registry:
    return Registry(map(type, builtin_registry().native.values()), _find)
