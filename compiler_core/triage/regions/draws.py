"""Values on which rewrites tend to go wrong: large, negative, zero, equal, and the nodes' own constants."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import ml_dtypes
import numpy as np

from compiler_core.execute.distances import MASKS_FROM, floats
from compiler_core.ir import CONSTANT, Array, DType, Node, Sym, Weight
from compiler_core.ir.dtypes import FLOATS
from compiler_core.metadef import Family, Registry, Tier, Trait

from .terms import Term, TermOutput

LARGE = 8  # times a standard normal; any more, and scores would outgrow the masks of attention
MODERATE = 1e3  # a model may well meet such values, so an overflow on them counts
SMALL = 4096  # elements: such inputs are drawn more often, as each draw tries little and costs little
MOST_CONSTANTS, MOST_TRIPS = 6, 1000
PAST_FLOAT32 = 2**24 + 1  # the first integer that it cannot hold; an int32 holds the sum of a hundred

Shape = Sequence[int]
Draw = Callable[[Shape], Array]


class Draws:
    """Yields what each set of values is like, their size, and the set."""

    def __init__(self, roots: Mapping[TermOutput, Array], terms: Sequence[Term], registry: Registry) -> None:
        self._roots = {x: value for x, value in roots.items() if _is_number(value)}
        self._terms, self._registry, self._random = terms, registry, np.random.default_rng(0)
        inner = (each for term in terms for body in term.node.bodies.values() for each in body.walk())
        self._nodes = [*(term.node for term in terms), *inner]

    def __iter__(self) -> Iterator[tuple[str, float, dict[TermOutput, Array]]]:
        for what, size, draw in self._kinds() if self._roots else ():
            with np.errstate(all="ignore"):
                values = {x: self._fitted(x, draw(_sizes(x, real))) for x, real in self._roots.items()}
            yield what, size, values

    def _kinds(self) -> Iterator[tuple[str, float, Draw]]:
        normal, choice = self._random.standard_normal, self._random.choice
        yield "large", LARGE, lambda shape: LARGE * normal(shape)
        yield "negative", 1, lambda shape: -np.abs(normal(shape))
        ops = {node.op for node in self._nodes}
        if "Round" in ops:
            yield "halfway", 1, lambda shape: np.floor(LARGE * normal(shape)) + 0.5
        if "IsNaN" in ops and "Softmax" not in ops:  # there it guards against a row that is all masked
            yield "NaN", 1, lambda shape: np.full(shape, np.nan)
        if self._is_delicate:
            return
        special = [0, 1, -1, 0.5, -0.5, 2.5, *(c + d for c in self._constants for d in (0, 1, -1))]
        yield "special", np.inf, lambda shape: np.asarray(choice(special, shape))
        yield "very large", np.inf, lambda shape: normal(shape) * 10 ** self._random.uniform(1, 9, shape)
        if max(value.size for value in self._roots.values()) > SMALL:
            return
        yield "spiky", np.inf, lambda shape: normal(shape) ** 10  # only these get a norm to its limits
        for size in (1e2, 1e3, 1e5, 1e9):
            yield "very large", size, lambda shape, size=size: size * normal(shape)  # type: ignore[misc]
        levels = dict.fromkeys([0.0, 1.0, *(x for c in self._constants for x in (c, c + 1, 2 * c, -2 * c))])
        for level in levels:
            yield "uniform", np.inf, lambda shape, level=level: np.full(shape, level)  # type: ignore[misc]
        for _ in range(6 if sum(value.size for value in self._roots.values()) < 64 else 0):
            yield "random", 1, lambda shape: 2 * normal(shape)

    def _fitted(self, root: TermOutput, drawn: Array) -> Array:
        """As the kind of value that the root holds."""
        real, drawn = self._roots[root], np.asarray(drawn, np.float64)
        if DType.from_numpy(real.dtype) in FLOATS:
            return drawn.astype(real.dtype)
        is_flag = real.dtype.kind == "b" or (real.size and real.min() >= 0 and real.max() <= 1)
        if self._is_delicate and is_flag and drawn.ndim and not self._tables(root):
            length = self._random.integers(1, drawn.shape[-1] + 1)  # padded at the end, and never all
            return np.broadcast_to(np.arange(drawn.shape[-1]) < length, drawn.shape).astype(real.dtype)
        if real.dtype.kind == "b":
            return np.asarray(drawn > 0)
        if tables := self._tables(root):
            return self._indices(tables, drawn).astype(real.dtype)
        low, high = self._limits(root)
        return np.asarray(np.clip(np.floor(drawn), low, high)).astype(real.dtype)

    def _limits(self, root: TermOutput) -> tuple[float, float]:
        real = self._roots[root]
        descs = [
            x for term in self._terms for each, x in zip(term.inputs, term.descs, strict=True) if each == root
        ]
        if any(x and x.dtype.bits < 8 * real.itemsize for x in descs):  # its type was narrowed on purpose
            return -100, 100
        computing = (node for node in self._nodes if node.is_operator and node.op not in ("Cast", "If"))
        if all(self._registry.traits(node) & (Trait.ELEMENTWISE | Trait.VIEW) for node in computing):
            info = ml_dtypes.iinfo(real.dtype)
            return max(info.min, -(2.0**52)), min(info.max, 2.0**52)
        if self._is_data(root):
            info = ml_dtypes.iinfo(real.dtype)
            return max(info.min, -PAST_FLOAT32), min(info.max, PAST_FLOAT32)
        return 0, MOST_TRIPS if real.size == 1 else LARGE  # it may be a size or a count

    def _is_data(self, root: TermOutput) -> bool:
        """Whether it is only moved and computed with, and never becomes a size, an axis or an index."""
        reached = {root}
        for term in self._terms:
            if ports := [port for port, each in enumerate(term.inputs) if each in reached]:
                if not all(self._takes_data(term.node, port) for port in ports):
                    return False
                reached.update(term.tensors.values())
        return True

    def _takes_data(self, node: Node, port: int) -> bool:
        traits = self._registry.traits(node)
        if Trait.ELEMENTWISE in traits or node.op in ("Cast", "Concat", "MatMul"):
            return True
        reduces = self._registry.family(node) is Family.REDUCTION
        return port == 0 and bool(reduces or traits & (Trait.VIEW | Trait.MOVES_DATA))

    def _tables(self, root: TermOutput) -> list[tuple[Weight, int]]:
        """The weights that it may index, each with its axis."""
        gathers = (x for x in self._terms if x.node.op == "Gather" and x.reads[0].is_constant)
        indexed = (x for x in gathers if x.reads[1] == root or root in x.reads[1].term.reads)
        return [(x.reads[0].term.node.weight, x.node.attrs.get("axis", 0)) for x in indexed]

    def _indices(self, tables: list[tuple[Weight, int]], drawn: Array) -> Array:
        """The ends of the first table, and the rows in which another version of it differs."""
        (table, axis), (other, _) = tables[0], tables[-1]
        length = table.desc.sizes[axis]
        rows = [length - 1, -1]
        if other is not table and other.desc == table.desc:
            differs = np.moveaxis(table.load(keep=False) != other.load(keep=False), axis, 0)
            rows = [*np.flatnonzero(differs.reshape(length, -1).any(1))[:4], *rows]
        picked = self._random.choice(rows, drawn.shape)
        return np.asarray(np.where(drawn < 0, picked, self._random.integers(0, length, drawn.shape)))

    @cached_property
    def _constants(self) -> list[float]:
        """Limits and thresholds, which a value must reach to matter."""
        weights = [x.term.node.weight for term in self._terms for x in term.reads if x.is_constant]
        weights += [node.weight for node in self._nodes if node.op == CONSTANT]
        scalars = (x.load() for x in weights if x.desc.elements == 1 and x.desc.value is not None)
        numbers = {float(floats(x).item()) for x in scalars if _is_number(x)}
        return sorted((x for x in numbers if np.isfinite(x)), key=abs)[-MOST_CONSTANTS:]

    @cached_property
    def _is_delicate(self) -> bool:
        """A mask only works beside moderate scores, and the host's ops have no float64 to settle a doubt."""
        operators = [node for node in self._nodes if node.is_operator]
        metadefs = (self._registry.find(node.op, node.opset) for node in operators)
        has_mask = (
            any(x.op == "Softmax" for x in operators) and min(self._constants, default=0) <= -MASKS_FROM
        )
        is_native = all(each and each.tier is Tier.NATIVE for each in metadefs)
        return has_mask or not is_native or any("Attention" in node.op for node in operators)


def _sizes(root: TermOutput, real: Array) -> Shape:
    """What is empty by chance is given a few elements. An empty cache, which the user has sized, is not."""
    dims = (root.desc and root.desc.shape) or real.shape
    by_chance = (root.term.node.is_operator and isinstance(x, Sym) and x.is_anonymous for x in dims)
    return [size or 3 * is_free for size, is_free in zip(real.shape, by_chance, strict=True)]


def _is_number(value: Array) -> bool:
    dtype = DType.from_numpy(value.dtype)
    return dtype in FLOATS or dtype is DType.BOOL or (dtype.is_integer and dtype.bits >= 8)
