"""Expert parallelism: the experts of a layer are spread evenly over the devices, and tokens travel to them.

    tokens ─ ExpertDispatch ─ each device's experts ─ ExpertCombine ─ weighted sum for each token

Each expert has `capacity` rows, so that every size is known at compile time. Tokens take an expert's rows
in the order of their devices and then in their own. A token's *slot* is expert × capacity + row, or −1 if
it found no room or asked for the expert −1.
"""

from collections.abc import Sequence

import numpy as np

from ..ir import Array, Dim, DType, TensorDesc
from ..ir.dtypes import FLOATS
from ..metadef import Attribute, InferenceError, Port, Site, at_least
from .collectives import DEVICES, _Collective, groups, require_alike
from .operands import divided, require_rank, require_shape

INDICES = frozenset({DType.INT32, DType.INT64})


def _require_matrices(descs: Sequence[TensorDesc], what: str, dtypes: frozenset[DType] | None) -> None:
    """One for each device, which differ only in their number of rows."""
    require_rank(descs[0], what, 2)
    require_alike(descs, what, but_for_axis=0)
    if dtypes and descs[0].dtype not in dtypes:
        expected = " or ".join(sorted(map(str, dtypes)))
        message = f"{what} must be {expected}, not {descs[0].dtype}"
        raise InferenceError(message, where=what, expected=expected, actual=descs[0].dtype)


class _Routing(_Collective):
    inputs = (Port("X", variadic=True, mixed=True),)
    outputs = (Port("Y", variadic=True, mixed=True),)


class ExpertDispatch(_Routing):
    """Sends each token to the devices of the experts that it chose.

    Inputs: tokens [T, H] and expert ids [T, K]. Outputs: each local expert's rows [experts, capacity, H],
    filled up with zeros; how many of them are in use; and each choice's slot [T, K].
    """

    attributes = {
        **DEVICES,
        "experts": Attribute(int, required=True, range=at_least(1)),
        "capacity": Attribute(int, range=at_least(1)),  # without it, a row for every token of every device
    }
    input_groups = 2

    def results(
        self, site: Site, tokens: Sequence[TensorDesc], ids: Sequence[TensorDesc]
    ) -> list[TensorDesc]:
        _require_matrices(tokens, "tokens", None)
        _require_matrices(ids, "expert ids", INDICES)
        for index, (own, chosen) in enumerate(zip(tokens, ids, strict=True)):
            require_shape(chosen, f"expert ids {index}", (own.dims[0], chosen.dims[1]))
        count = len(tokens)
        local = divided(site["experts"], count, "experts", "the number of experts")
        capacity: Dim = site["capacity"] or sum(each.dims[0] for each in tokens)
        return [
            *[TensorDesc(tokens[0].dtype, (local, capacity, tokens[0].dims[1]))] * count,
            *[TensorDesc(DType.INT32, (local,))] * count,
            *(TensorDesc(DType.INT32, each.shape) for each in ids),
        ]

    def evaluate(self, site: Site, *inputs: Array) -> tuple[Array, ...]:
        own_tokens, own_ids = groups(site, inputs)
        tokens, ids, experts = np.concatenate(own_tokens), np.concatenate(own_ids), site["experts"]
        if (wrong := ids[(ids < -1) | (ids >= experts)]).size:
            raise ValueError(f"a token asks for expert {wrong[0]}, but they go from 0 to {experts - 1}")
        capacity = site["capacity"] or len(tokens)
        rows = np.zeros((experts, capacity, tokens.shape[1]), tokens.dtype)
        counts, slots = np.zeros(experts, np.int32), np.full(ids.shape, -1, np.int32)
        for expert in range(experts):
            token, choice = (each[:capacity] for each in np.nonzero(ids == expert))
            rows[expert, : len(token)], counts[expert] = tokens[token], len(token)
            slots[token, choice] = expert * capacity + np.arange(len(token))
        count, ends = len(own_ids), np.cumsum([len(each) for each in own_ids])
        return (*np.split(rows, count), *np.split(counts, count), *np.split(slots, ends[:-1]))


class ExpertCombine(_Routing):
    """Brings the experts' results back to each token's device, and sums them by the router's weights.

    Inputs: each local expert's rows [experts, capacity, H], the slots [T, K] that ExpertDispatch gave, and
    weights [T, K]. Output: [T, H].
    """

    input_groups = 3

    def results(
        self,
        site: Site,
        rows: Sequence[TensorDesc],
        slots: Sequence[TensorDesc],
        weights: Sequence[TensorDesc],
    ) -> list[TensorDesc]:
        require_rank(rows[0], "results", 3)
        require_alike(rows, "results")
        _require_matrices(slots, "slots", INDICES)
        _require_matrices(weights, "weights", FLOATS)
        _require_matrices([rows[0].with_shape(rows[0].dims[1:])], "results", FLOATS)
        for index, (own, weight) in enumerate(zip(slots, weights, strict=True)):
            require_shape(weight, f"weights {index}", own.dims)
        return [TensorDesc(rows[0].dtype, (own.dims[0], rows[0].dims[2])) for own in slots]

    def evaluate(self, site: Site, *inputs: Array) -> tuple[Array, ...]:
        rows, slots, weights = groups(site, inputs)
        by_slot = np.concatenate([each for own in rows for each in own])
        by_slot = np.pad(by_slot, ((0, 1), (0, 0)))  # the slot −1 finds zeros
        return tuple(
            (by_slot[own] * weight[..., None]).sum(1) for own, weight in zip(slots, weights, strict=True)
        )
