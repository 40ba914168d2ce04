"""The sizes and inputs of a decoder with a KV cache, which hold only together.

             tokens    cache    mask    positions
prefill N      N         0       N       0 … N−1
decode N       1         N      N+1         N

A static cache has the same size in every phase, so only the mask and the positions tell how full it is.
decoder_roles.py finds out what each input of a graph is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from compiler_core.ir import Array, Dim, DType, Sym
from compiler_core.metadef import Value
from compiler_core.passes.graph.specialize import DEFAULT_BATCH, DEFAULT_LENGTH
from compiler_core.support.errors import PasslensError


class Role(Enum):
    """Of an input whose values follow from the phase."""

    MASK = auto()
    POSITIONS = auto()
    CACHED = auto()  # the number of cached tokens
    LAST = auto()  # the position of the last token, which ONNX Runtime calls seqlens_k
    TOTAL = auto()  # the number of all tokens
    HAS_CACHE = auto()  # the choice between the two graphs of a merged decoder


class Phase(NamedTuple):
    tokens: int  # that are new
    cached: int

    @property
    def total(self) -> int:
        return self.tokens + self.cached

    def __str__(self) -> str:
        if not self.cached:
            return f"a prefill of {self.tokens:,} token{'s' * (self.tokens != 1)}"
        new = "one token" if self.tokens == 1 else f"{self.tokens:,} tokens"
        return f"decoding {new} after {self.cached:,}"


def phase_of(prefill: int | None, decode: int | None) -> Phase | None:
    if prefill is not None and decode is not None:
        raise PasslensError("--prefill and --decode are two runs of a model; give one of them")
    for flag, count, least in (("prefill", prefill, 1), ("decode", decode, 0)):
        if count is not None and (type(count) is not int or count < least):
            raise PasslensError(f"--{flag} takes a whole number of at least {least}, not {count!r}")
    return Phase(prefill, 0) if prefill else None if decode is None else Phase(1, decode)


@dataclass(frozen=True)
class Decoder:
    """The sizes that the model declares for each role. An exporter may have named every one apart."""

    batch: tuple[Dim, ...]
    tokens: tuple[Dim, ...]
    cached: tuple[Dim, ...]
    total: tuple[Dim, ...]
    room: tuple[Dim, ...]  # of static caches
    implied: Mapping[Dim, int]  # by the ops that read the caches, such as a head size
    longest: int | None  # for how many positions it has angles, embeddings or room
    roles: Mapping[str, Role]  # by input
    may_have_spare_room: bool = False  # in a cache of open length, as GroupQueryAttention allows

    @property
    def usual_length(self) -> int:
        """Of a prompt, with room for a token after it."""
        return min(DEFAULT_LENGTH, (self.longest or DEFAULT_LENGTH + 1) - 1) or 1

    @property
    def step(self) -> int:
        """How many tokens it decodes at a time."""
        return _first(self.tokens, {}) or 1

    def phase(self, known: Mapping[Dim, int], seen: int | None = None) -> Phase:
        """The one that these sizes imply. With none, it is a prefill, if the model takes several tokens.

        `seen` is the number of cached tokens, for when the sizes do not tell it.
        """
        tokens, cached, total, room = (
            _first(x, known) for x in (self.tokens, self.cached, self.total, self.room)
        )
        if total is not None and cached is None:
            cached = max(total - (tokens or total), 0)
        elif total is not None and cached is not None and self.may_have_spare_room:
            cached = min(cached, max(total - (tokens or 1), 0))
        if cached is None:
            cached = seen if seen is not None else self.usual_length if self.tokens[0] == 1 else 0
            cached = max(min(cached, room - (tokens or 1)), 0) if room else cached
        if tokens is None:
            usual = min(self.usual_length, max(room - 1, 1)) if room else self.usual_length
            tokens = max(total - cached, 1) if total is not None else 1 if cached else usual
        return Phase(tokens, cached)

    def cached_in(self, values: Mapping[str, Value], tokens: int) -> int | None:
        """How many tokens are cached, where the values tell that and the sizes may not."""
        given = {role: x for name, role in self.roles.items() if np.size(x := values.get(name, ()))}
        if Role.HAS_CACHE in given and not given[Role.HAS_CACHE].any():
            return 0
        if Role.LAST in given:
            return max(int(given[Role.LAST].max()) + 1 - tokens, 0)
        if self.cached or self.total:
            return None
        for role in given.keys() & {Role.POSITIONS, Role.CACHED}:
            return max(int(given[role].min()), 0)
        mask = given.get(Role.MASK)
        return None if mask is None or mask.ndim != 2 else max(int(mask.sum(1).max()) - tokens, 0)

    def require_possible(self, phase: Phase, chosen: Mapping[Dim, int]) -> None:
        """Such faults are in values, such as an index out of range, so inference would let them pass."""
        most = min(filter(None, (_first(self.room, chosen), self.longest)), default=phase.total)
        if not phase.tokens:
            raise PasslensError("a decoder needs at least one new token")
        if phase.total > most:
            raise PasslensError(f"{phase} needs {phase.total:,} positions, and the model has {most:,}")
        if (
            masked := _first(tuple(x for x in self.total if x not in self.tokens), chosen)
        ) and masked < phase.total:
            raise PasslensError(f"{phase} needs a mask of {phase.total:,} tokens, and it has {masked:,}")

    def sizes(self, phase: Phase, batch: int, chosen: Mapping[Dim, int]) -> dict[Dim, int]:
        """Each open size of the model that has a role. Those that the user has `chosen` may add room."""
        room = _first(self.room, chosen) or phase.total
        sizes = {size: chosen.get(size, least) for size, least in self.implied.items()}
        sizes |= {size: room for size in self.room if isinstance(size, Sym)}
        sizes |= {size: batch for size in self.batch if isinstance(size, Sym)}
        roles = {"new tokens": self.tokens, "cached tokens": self.cached, "tokens in the mask": self.total}
        for (role, dims), count in zip(roles.items(), (*phase, phase.total), strict=True):
            for size in dims:
                if (fixed := size if isinstance(size, int) else sizes.setdefault(size, count)) != count:
                    raise PasslensError(f"{phase} has {count:,} {role}, but the model takes {fixed:,} there")
        return sizes

    def batch_size(self, known: Mapping[Dim, int]) -> int:
        return _first(self.batch[:1], known) or _first(self.batch, known) or DEFAULT_BATCH

    def bound_values(self, phase: Phase) -> dict[str, int]:
        """Those of the inputs that the sizes of other tensors depend on."""
        values = {Role.TOTAL: phase.total, Role.HAS_CACHE: int(phase.cached > 0)}
        return {name: values[role] for name, role in self.roles.items() if role in values}


def _first(dims: tuple[Dim, ...], known: Mapping[Dim, int]) -> int | None:
    return next(
        (x if isinstance(x, int) else known[x] for x in dims if isinstance(x, int) or x in known), None
    )


def settled_value(role: Role, phase: Phase, shape: tuple[int, ...], dtype: DType) -> Array:
    """For an input that is not free to be random. Nothing is padded."""
    own = np.arange(phase.cached, phase.total)
    if role is Role.MASK:
        is_causal = len(shape) > 2 and shape[-2] == phase.tokens
        visible = np.arange(shape[-1]) <= (own[:, None] if is_causal else phase.total - 1)
        value = np.where(visible, 0, -np.inf) if dtype.is_float and len(shape) > 2 else visible
    elif role is Role.POSITIONS and shape[-1:] == own.shape:
        value = own
    else:
        numbers = {Role.LAST: phase.total - 1, Role.TOTAL: phase.total, Role.HAS_CACHE: phase.cached > 0}
        value = np.array(numbers.get(role, phase.cached))
    return np.broadcast_to(value, shape).astype(dtype.numpy, order="C")
