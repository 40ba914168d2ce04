"""The kernel registry: from an op and its version to the factories that can run it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from compiler_core.metadef import MetaDef, Tier

from .factory import KernelFactory


class KernelRegistry:
    """The kernels of one compilation. A plug-in extends a copy, and so never the process."""

    def __init__(self, factories: Iterable[type[KernelFactory]]) -> None:
        self._by_name: dict[str, KernelFactory] = {}
        for factory in (cls() for cls in factories):
            known = self._by_name.get(factory.label)
            if known is None or factory.version >= known.version:
                self._by_name[factory.label] = factory

    def __iter__(self) -> Iterator[KernelFactory]:
        return iter(self._by_name.values())

    def extended(self, factories: Iterable[type[KernelFactory]]) -> KernelRegistry:
        return KernelRegistry([*map(type, self), *factories])

    def find(self, metadef: MetaDef) -> list[KernelFactory]:
        """The factories that name the op or, if none does, those that take it for one of its traits."""
        able = [each for each in self if each.implements(metadef)]
        named = [each for each in able if metadef.primitive.name in each.ops]
        if named or metadef.tier is not Tier.NATIVE:
            return named
        return [each for each in able if each.trait & metadef.op.traits]

    def names_for(self, metadef: MetaDef) -> list[str]:
        return [each.label for each in self.find(metadef)]
