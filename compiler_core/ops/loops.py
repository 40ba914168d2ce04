"""Loop and Scan, which run a nested graph again and again. control_flow.py says how it gets its inputs."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from math import log2
from typing import Any

import numpy as np

from ..ir import UNKNOWN, Array, Dim, DType, Graph, Sym, TensorDesc
from ..ir.dims import surely_differ
from ..metadef import InferenceError, Site, Value, at_least, one_of
from ..support.errors import PasslensError
from ..support.limits import MOST_TRIPS, require_room
from ._endless import Gaps, is_stuck, measuring_gaps, nears_an_end
from ._joins import join, seen_from_outside, with_sizes
from .control_flow import _ControlOp, require_one_element, require_outputs
from .operands import axis_of

WATCH_EVERY = 100  # trips
SUSPICIOUS_TRIPS = 10_000  # from here on, a loop with no bound must be seen to near its end
SUSPICIOUS_WORK = 250_000  # trips times nodes: a small body, whose trips cost little, is given more of them


class Loop(_ControlOp):
    """Runs a graph for a number of trips, or while a condition holds, and carries tensors along."""

    def infer(self, site: Site, *inputs: Any) -> list[TensorDesc]:
        (limit, condition, *initial), captures = _split(site, inputs, least=2)
        require_one_element(limit, "M")
        require_one_element(condition, "cond")
        require_outputs(site, "body", 1 + site.output_count)
        if site.output_count < len(initial):
            raise InferenceError("it must have an output for each tensor that it carries")
        trip, going = _counter_shapes(site["body"])
        # The condition that a trip is given is true, or the loop would have ended.
        counters = [TensorDesc(DType.INT64, trip), TensorDesc.of(np.ones(going, bool))]
        carried, (again, *results) = _settle(site, initial, lambda state: [*counters, *state, *captures], 1)
        require_one_element(again, "the body's condition")
        trips = (
            _trip_count(limit) if _is_true(again) and (condition is None or _is_true(condition)) else UNKNOWN
        )
        finals = [replace(x, container=last.container) for x, last in zip(carried, results, strict=False)]
        scans = [_stacked(seen_from_outside(each, inputs), trips, 0) for each in results[len(carried) :]]
        return [*finals, *scans]

    def evaluate(self, site: Site, *inputs: Value) -> tuple[Value, ...]:
        (limit, condition, *state), captures = _split(site, inputs, least=2)
        body, carried = site["body"], len(state)
        trip_shape, going_shape = _counter_shapes(body)
        history: list[list[Value]] = []
        is_bounded = limit is not None and limit.item() <= MOST_TRIPS
        gaps: list[Gaps] = []  # after a quarter of the suspicious trips, and after each doubling
        while (limit is None or len(history) < limit.item()) and (condition is None or condition.item()):
            site.runtime.cancel.check()
            if len(history) == MOST_TRIPS:
                raise PasslensError(f"{site.node.name} (Loop) has not ended after {MOST_TRIPS:,} trips")
            counters = [np.full(trip_shape, len(history), np.int64), np.ones(going_shape, bool)]
            # Runtimes heed the body's condition even where the node itself is given none.
            is_measured = not is_bounded and len(history) == SUSPICIOUS_TRIPS // 4 << len(gaps)
            with measuring_gaps(site.runtime) if is_measured else nullcontext() as measured:
                condition, *results = site.runtime.run(body, [*counters, *state, *captures])
            before, state = state, results[:carried]
            history.append(results[carried:])
            if len(history) % WATCH_EVERY == 0 and condition.item():
                _require_an_end(site, is_bounded, before, state, history)
            if measured is not None and condition.item():
                gaps.append(measured)
                _require_progress(site, gaps, len(history) - 1)
        scans = range(site.output_count - carried)
        return (*state, *(_stack(site, [trip[i] for trip in history], carried + i, 0) for i in scans))


def _require_an_end(
    site: Site, is_bounded: bool, before: list[Value], after: list[Value], history: list[list[Value]]
) -> None:
    name = f"{site.node.name} (Loop)"
    require_room(len(history) * sum(each.nbytes for each in history[-1]), f"what {name} collects")
    if not is_bounded and is_stuck(site["body"], before, after, site.runtime):
        raise PasslensError(
            f"{name} would not end within {MOST_TRIPS:,} trips: "
            "its condition is true, and nothing that it depends on changes"
        )


def _require_progress(site: Site, gaps: list[Gaps], trips: int) -> None:
    is_suspicious = len(gaps) > 2 and trips * len(site["body"].nodes) >= SUSPICIOUS_WORK
    if is_suspicious and not nears_an_end(gaps[-3], gaps[-2], gaps[-1], log2(MOST_TRIPS / trips)):
        raise PasslensError(
            f"{site.node.name} (Loop) has not ended after {trips:,} trips, and nothing that it compares "
            f"draws near enough to end it within {MOST_TRIPS:,}. If it does end, give it a trip count"
        )
    site.runtime.cancel.set_status(f"A long loop is running: {site.node.name}")


def _counter_shapes(body: Graph) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A body takes the trip number and the condition as scalars, unless it declares them as vectors."""
    descs = [*(node.attrs.get("desc") for node in body.input_nodes[:2]), None, None]
    trip, going = ((1,) if desc and desc.shape else () for desc in descs[:2])
    return trip, going


def _is_true(condition: TensorDesc) -> bool:
    return condition.constant is not None and bool(condition.constant.all())


def _trip_count(limit: TensorDesc | None) -> Dim:
    count = limit.integers[0] if limit and limit.integers else UNKNOWN
    if isinstance(count, Sym):
        return count if count.is_nonnegative else UNKNOWN
    return max(count, 0) if count <= MOST_TRIPS else UNKNOWN


class Scan(_ControlOp):
    """Runs a graph on each slice of its inputs, and carries a state along."""

    since = 9  # before, everything had a batch axis
    ranges = {
        "num_scan_inputs": at_least(1),
        "scan_input_directions": one_of(0, 1),
        "scan_output_directions": one_of(0, 1),
    }

    def infer(self, site: Site, *inputs: TensorDesc) -> list[TensorDesc]:
        own, captures = _split(site, inputs, least=site["num_scan_inputs"])
        initial, scanned = own[: -site["num_scan_inputs"]], own[-site["num_scan_inputs"] :]
        require_outputs(site, "body", site.output_count)
        axes = _each(site, "scan_input_axes", len(scanned))
        lengths, slices = zip(*map(_sliced, scanned, axes), strict=True)
        length = next((each for each in lengths if isinstance(each, int)), lengths[0])
        if any(surely_differ(length, each) for each in lengths):
            raise InferenceError("the scanned inputs differ in length", actual=list(lengths))
        carried, results = _settle(site, initial, lambda state: [*state, *slices, *captures], 0)
        scans = [seen_from_outside(each, inputs) for each in results[len(carried) :]]
        axes = _each(site, "scan_output_axes", len(scans))
        return [*carried, *(_stacked(each, length, axis) for each, axis in zip(scans, axes, strict=True))]

    def evaluate(self, site: Site, *inputs: Value) -> tuple[Value, ...]:
        count = site["num_scan_inputs"]
        own, captures = _split(site, inputs, least=count)
        state, carried = own[:-count], len(own) - count
        ways = zip(
            _each(site, "scan_input_axes", count), _each(site, "scan_input_directions", count), strict=True
        )
        rows = [
            np.moveaxis(x, axis, 0)[:: -1 if back else 1]
            for x, (axis, back) in zip(own[-count:], ways, strict=True)
        ]
        history: list[list[Value]] = []
        for slices in zip(*rows, strict=True):
            site.runtime.cancel.check()
            arrays = [np.asarray(each, row.dtype) for each, row in zip(slices, rows, strict=True)]
            results = site.runtime.run(site["body"], [*state, *arrays, *captures])
            state = results[:carried]
            history.append(results[carried:])
        axes = _each(site, "scan_output_axes", site.output_count - carried)
        scans = [
            _stack(site, [trip[i] for trip in history][:: -1 if back else 1], carried + i, axes[i])
            for i, back in enumerate(_each(site, "scan_output_directions", len(axes)))
        ]
        return (*state, *scans)


def _each(site: Site, name: str, count: int) -> tuple[int, ...]:
    values: tuple[int, ...] = site[name] or (0,) * count
    if len(values) != count:
        raise InferenceError(
            f"{name} must have {count} values", where=name, expected=count, actual=len(values)
        )
    return values


def _sliced(desc: TensorDesc, axis: int) -> tuple[Dim, TensorDesc]:
    """The number of slices along an axis, and one of them."""
    if desc.shape is None:
        return UNKNOWN, desc
    axis = axis_of(axis, desc.rank)
    return desc.shape[axis], with_sizes(desc, desc.shape[:axis] + desc.shape[axis + 1 :])


# What the loops share


def _settle(
    site: Site,
    initial: Sequence[TensorDesc | None],
    body_inputs: Callable[[list[TensorDesc]], list[TensorDesc]],
    first: int,
) -> tuple[list[TensorDesc], list[TensorDesc]]:
    """Descriptors of the carried tensors that hold on every trip, and the body's outputs for them.

    Each round forgets the sizes that a trip changed. There are only so many to forget, so it ends.
    """
    if None in initial:
        raise InferenceError("a carried tensor is left out")
    state = [replace(each, value=None) for each in initial if each]
    while True:
        results = site.infer_body("body", body_inputs(state))
        pairs = zip(state, results[first:], strict=False)
        wider = [join(old, new, "a carried tensor") for old, new in pairs]
        if len(wider) < len(state):
            raise InferenceError("the body must have an output for each tensor that it carries")
        if wider == state:
            return state, results
        state = wider


def _split(site: Site, inputs: Sequence[Any], least: int) -> tuple[list[Any], list[Any]]:
    """The node's own inputs, and the captured ones."""
    count = len(inputs) - site.node.captures
    if count < least and site.node.op == "Scan":
        raise InferenceError(f"it has {count} inputs, too few to scan {least}", where="num_scan_inputs")
    return [*inputs[:count], *[None] * (least - count)], list(inputs[count:])


def _stacked(desc: TensorDesc, count: Dim, axis: int) -> TensorDesc:
    if desc.container:
        raise InferenceError(f"only tensors can be collected from each trip, not {desc}")
    if desc.shape is None:
        return desc
    axis = axis_of(axis, desc.rank + 1)
    return with_sizes(desc, (*desc.shape[:axis], count, *desc.shape[axis:]))


def _stack(site: Site, values: list[Array], output: int, axis: int) -> Array | None:
    desc = site.node.outputs[output] if site.node.outputs else None
    if values or desc is None:
        return np.stack(values, axis) if desc else None
    sizes = [size if isinstance(size, int) else 0 for size in desc.shape or (0,)]  # no trip has told them
    return np.zeros(sizes, desc.dtype.numpy)
