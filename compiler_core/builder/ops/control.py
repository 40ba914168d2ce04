"""Branches and loops. Their functions are called once, while the graph is built, to stage the bodies."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compiler_core.builder.callbacks import called
from compiler_core.builder.errors import BuildError
from compiler_core.builder.freezing import close, nested
from compiler_core.builder.graph import current
from compiler_core.builder.staging import common_device, stage, stage_node, stage_weight, tensor
from compiler_core.builder.types import TensorType
from compiler_core.builder.value import Value
from compiler_core.ir import DType, Sym, Weight
from compiler_core.ir.dims import surely_differ
from compiler_core.ir.handles import is_buffer

Results = Value | Sequence[Value] | None


def cond(
    pred: Value,
    out_types: Sequence[TensorType] | None,
    then_fn: Callable[[], Results],
    else_fn: Callable[[], Results],
) -> list[Value]:
    """The results of `then_fn` if `pred` holds, and else those of `else_fn`. Both are compiled.

    They must give the `out_types` or, if that is None, the same types as each other.
    """
    pred = _predicate(pred, "the predicate of cond")
    if out_types is not None and not (
        isinstance(out_types, list | tuple) and all(isinstance(each, TensorType) for each in out_types)
    ):
        raise BuildError(
            "cond takes (pred, out_types, then_fn, else_fn), and out_types is None or a list of types"
        )
    wanted, whose = out_types, "out_types has"
    bodies = []
    for name, function in (("then_fn", then_fn), ("else_fn", else_fn)):
        with nested(current(pred), name.removesuffix("_fn")) as body:
            results = _results(function, (), name)
            if wanted is None:
                wanted, whose = [each.type for each in results], "then_fn gives"
            _require_types(results, wanted, name, whose)
            body.output(*results or [_placeholder(pred)])
        bodies.append(body)
    (then, otherwise), captures = close(bodies)
    branches = {"then_branch": then, "else_branch": otherwise}
    return _stage_holder("If", [pred], branches, bodies[0]._results, captures, pred)[: len(results)]


def while_loop(
    initial_values: Value | Sequence[Value], predicate: Callable[..., Value], body: Callable[..., Results]
) -> list[Value]:
    """Replaces the values with `body(*values)` for as long as `predicate(*values)` holds, and gives the last.

    Each keeps its type. Both functions may also read outer values, and use buffers.
    """
    initial = _listed(initial_values, "while_loop")
    if any(is_buffer(each.desc) for each in initial):
        raise BuildError("a loop carries tensors, not buffers; its functions can use a buffer as it is")
    first = _predicate(called(predicate, initial, "predicate"), "what the predicate gives")
    carried = initial or [_placeholder(first)]
    with nested(current(first), "body") as graph:
        graph.input("trip", DType.INT64, (), first.device)
        graph.input("going", DType.BOOL, (), first.device)
        given = [graph.input(f"carried{i}", x.dtype, x.shape, x.device) for i, x in enumerate(carried)]
        results = _results(body, given[: len(initial)], "body")
        _require_types(results, [each.type for each in initial], "body", "the loop carries")
        again = _predicate(called(predicate, results, "predicate"), "what the predicate gives")
        graph.output(again, *results or given)
    [frozen], captures = close([graph])
    finals = _stage_holder("Loop", [None, first, *carried], {"body": frozen}, carried, captures, first)
    return finals[: len(initial)]


def parallel(
    inputs: Sequence[Value] | Sequence[Sequence[Value]],
    body_fn: Callable[..., Results],
    *,
    buffers: Sequence[Value] | None = None,
) -> list[Value] | list[list[Value]]:
    """Applies `body_fn` to each input, on that input's device. No launch waits for another.

    `inputs` has a value for each launch, and so has the result. Or it is a list of such bundles, one for each
    of the function's arguments, and the result has a bundle for each of the function's results. A launch's
    entry in `buffers` is a last argument.
    """
    if not isinstance(inputs, list | tuple) or not inputs:
        raise BuildError(f"parallel needs a list of values, one for each launch, not {inputs!r}")
    is_flat = isinstance(inputs[0], Value)
    bundles = [_listed(each, "parallel") for each in ([inputs] if is_flat else inputs)]
    bundles += [] if buffers is None else [_listed(buffers, "parallel")]
    for bundle in bundles:
        if not bundle or len(bundle) != len(bundles[0]):
            raise BuildError(f"parallel has {len(bundles[0])} launches, but a bundle of {len(bundle)}")
        for odd in (each for each in bundle if each.desc != bundle[0].desc):
            raise BuildError(
                f"the launches of parallel must have one type, not {bundle[0].desc} and {odd.desc}"
            )
    graph, launches = current(*bundles[0]), []
    for number, arguments in enumerate(zip(*bundles, strict=True)):
        with graph, graph.scope(f"launch{number}"), graph.on_device(common_device("parallel", arguments)):
            launches.append(_results(body_fn, arguments, "body_fn"))
    if len({len(each) for each in launches}) > 1:
        raise BuildError("body_fn must give as many values on every launch")
    results = [list(each) for each in zip(*launches, strict=True)]
    return results[0] if is_flat and len(results) == 1 else results


def _stage_holder(
    op: str,
    inputs: Sequence[Value | None],
    bodies: dict[str, Any],
    like: Sequence[Value],
    captures: Sequence[Value],
    pred: Value,
) -> list[Value]:
    devices = [each.device for each in like]
    return stage_node(
        op, inputs, bodies, len(like), captures=captures, device=pred.device, result_devices=devices
    )


def _placeholder(beside: Value) -> Value:
    """ONNX's If and Loop must give something, even if they are there only for their effects."""
    return stage_weight(Weight.of(np.array(False)), beside.device, like=[beside])


def _predicate(value: object, what: str) -> Value:
    if not isinstance(value, Value) or value.dtype is not DType.BOOL or is_buffer(value.desc):
        raise BuildError(f"{what} must be a bool value of the graph, not {value!r}")
    if any(surely_differ(size, 1) for size in value.shape):
        raise BuildError(f"{what} must have one element, but is {value.desc}")
    return stage("Reshape", value, np.zeros(0, np.int64)) if value.rank else value


def _results(function: object, arguments: Sequence[Value], name: str) -> list[Value]:
    results = _listed(called(function, arguments, name), f"the result of {name}")
    if any(is_buffer(each.desc) for each in results):
        raise BuildError(f"{name} cannot give a buffer; what it stores is there afterwards anyway")
    return results


def _listed(values: Any, what: str) -> list[Value]:
    listed = [] if values is None else values if isinstance(values, list | tuple) else [values]
    return [tensor(each, what) for each in listed]


def _require_types(results: Sequence[Value], wanted: Sequence[TensorType], name: str, whose: str) -> None:
    if len(results) != len(wanted):
        raise BuildError(f"{name} gives {len(results)} values, but {whose} {len(wanted)}")
    for index, (value, kind) in enumerate(zip(results, wanted, strict=True)):
        same_shape = value.rank == len(kind.shape) and all(map(_may_agree, value.shape, kind.shape))
        if (value.dtype, value.device) != (kind.dtype, kind.device) or not same_shape:
            raise BuildError(f"result {index} of {name} is {value.type}, but {whose} {kind}")


def _may_agree(a: int | Sym, b: int | Sym) -> bool:
    """A size that depends on values cannot be compared with another."""
    return a == b or any(isinstance(size, Sym) and size.is_anonymous for size in (a, b))
