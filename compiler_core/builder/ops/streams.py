"""Regions of a graph that run on a stream of their own."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar, overload

from compiler_core.builder.callbacks import called
from compiler_core.builder.errors import BuildError
from compiler_core.builder.graph import current
from compiler_core.builder.types import as_int
from compiler_core.builder.value import Value

R = TypeVar("R")

MOST_SIDE_STREAMS = 64


@overload
def side_stream(*, stream_id: int = 1) -> AbstractContextManager[None]: ...


@overload
def side_stream(inputs: Sequence[Value], body_fn: Callable[..., R], *, stream_id: int = 1) -> R: ...


def side_stream(
    inputs: Sequence[Value] | None = None, body_fn: Callable[..., R] | None = None, *, stream_id: int = 1
) -> AbstractContextManager[None] | R:
    """Puts the kernels of a `with` block, or of `body_fn(*inputs)`, on their device's side stream.

    They run beside the rest of the graph, and the compiler adds the events. Regions with the same
    `stream_id` share a stream.
    """
    if as_int(stream_id, "stream_id", 1) > MOST_SIDE_STREAMS:
        raise BuildError(f"stream_id must be at most {MOST_SIDE_STREAMS}, not {stream_id}")
    if inputs is None and body_fn is None:
        return current()._region(side_stream=int(stream_id))
    if not isinstance(inputs, list | tuple) or not callable(body_fn):
        raise BuildError("write `with ops.side_stream(stream_id=1):`, or ops.side_stream(inputs, body_fn)")
    with current(*inputs)._region(side_stream=int(stream_id)):
        results: R = called(body_fn, inputs, "body_fn")
    return results
