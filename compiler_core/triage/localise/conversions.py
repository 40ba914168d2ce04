"""Checks the Casts and TransDatas that a device's compiler has inserted. The source has no node for them.

Each must write what it reads, and must read what an earlier kernel wrote.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from compiler_core.adapters.recorded_kernels import KernelTensor, RecordedKernel, UnreadableTensorError
from compiler_core.execute.distances import (
    MASKS_FROM,
    describe,
    epsilon,
    float_info,
    floats,
    max_relative_error,
)
from compiler_core.ir import Array, DType, Ref
from compiler_core.metadef import Value

from ..report import Kind
from .recorded import with_masks_of

SURELY_A_MASK = -1e8
MOST_TRIED = 24  # earlier tensors, where nothing says which one is converted


@dataclass(frozen=True)
class ConversionFault:
    kind: Kind
    message: str
    tensor: Ref | None  # of the source, if it is known which one is converted


@dataclass(frozen=True)
class _Written:
    """A tensor that a conversion may read."""

    writer: RecordedKernel | None  # None for an input of the model
    index: int
    tensor: Ref | None
    read: Callable[[Sequence[int]], Array]


def is_copy(copy: Array, original: Array) -> bool:
    """Whether it has the same elements, but for rounding to its own dtype."""
    if copy.size != original.size:
        return False
    copy, dtype = copy.reshape(original.shape), DType.from_numpy(copy.dtype)
    if not dtype.is_float or original.dtype.kind not in "fViub":
        return bool(np.array_equal(copy, original))
    with np.errstate(all="ignore"):
        rounded = floats(original.astype(copy.dtype))
    is_mask = (want := floats(original)) < -float(float_info(dtype).max)
    copy = np.where(is_mask, rounded, floats(copy))
    return max_relative_error(copy, rounded) <= 2 * epsilon(dtype) or bool(np.array_equal(copy, want))


def range_fault(before: Value, dtype: DType) -> str:
    """Empty if a Cast to this dtype loses nothing but digits, and masks, which mask as well as before."""
    if not dtype.is_float or not isinstance(before, np.ndarray) or before.dtype.kind not in "fViu":
        return ""
    values, largest = floats(before), float(float_info(dtype).max)
    beyond = values[np.isfinite(values) & (np.abs(values) > largest * (1 + epsilon(dtype) / 4))]
    beyond = beyond[beyond > SURELY_A_MASK]
    if not beyond.size:
        return ""
    low = values[(values < -MASKS_FROM) & (values > SURELY_A_MASK)]
    if beyond.max() < 0 and low.size > 1 and np.ptp(low) < -0.01 * low.max():  # a constant, plus some scores
        return ""
    return f"reaches {beyond[np.abs(beyond).argmax()]:.5g}, but {dtype} ends at {largest:.5g}"


class ConversionChecks:
    def __init__(self, inputs: Mapping[Ref, Value], results: Sequence[Ref]) -> None:
        arrays = {ref: value for ref, value in inputs.items() if isinstance(value, np.ndarray)}
        self._written = [_Written(None, 0, ref, partial(_as_it_is, x)) for ref, x in arrays.items()]
        self._inputs, self._results = len(self._written), results
        self._assembled: list[_Written] = []
        self.copied: set[Ref] = set()  # the source's tensors that a conversion is known to have read
        self.unexplained: list[RecordedKernel] = []  # those whose tensor no earlier one accounts for
        self.seen_inputs: set[Ref] = set()  # of the model, that the device is known to have been given

    def add_assembled(self, tensor: Ref, value: Array, last_writer: RecordedKernel) -> None:
        """A tensor that no one kernel has written, as several have each written their part of it."""
        self._assembled.append(_Written(last_writer, -1, tensor, partial(_as_it_is, value)))

    def check(self, kernel: RecordedKernel) -> ConversionFault | None:
        """Takes every kernel, in the order in which they ran."""
        tensors = {index: pairing.tensor for index, pairing in kernel.pairings.items()}
        fault = None
        if kernel.converts:
            try:
                fault, source = self._check(kernel)
                tensors = {0: source.tensor} if source and source.tensor else {}
            except UnreadableTensorError:
                self.unexplained.append(kernel)
        self._written += [_Written(kernel, n, tensors.get(n), x.read) for n, x in enumerate(kernel.outputs)]
        return fault

    def _check(self, kernel: RecordedKernel) -> tuple[ConversionFault | None, _Written | None]:
        before, after = kernel.both_ends() if kernel.both_ends else (None, None)
        own = kernel.inputs[0] if kernel.inputs else kernel.outputs[0]
        source, is_same = self._source_of(kernel, own, None if before is None else before.shape)
        tensor = source.tensor if source else None
        if source and is_same and source.writer is None and source.tensor:
            self.seen_inputs.add(source.tensor)
        if before is None and source and (is_same or source.writer):
            before, after = _pair(source, own, None) or (None, None)
            is_same = True  # for all that we know
        if before is not None and after is not None and (fault := _fault(kernel, before, after, tensor)):
            return fault, source
        if source and source.writer and not is_same and (ends := _pair(source, own, None)):
            return ConversionFault(
                Kind.MEMORY_CORRUPTED, misread(kernel, source.writer.name, *ends), tensor
            ), source
        self.unexplained += [] if source and is_same else [kernel]
        self.copied |= {tensor} if tensor and is_same else set()
        return None, source if is_same else None

    def _source_of(
        self, kernel: RecordedKernel, own: KernelTensor, shape: Sequence[int] | None
    ) -> tuple[_Written | None, bool]:
        """What it converts, and whether `own` is a copy of that."""
        known = next((each for each in self._written if _is_named(each, kernel.converted)), None)
        others = [*self._assembled, *(() if kernel.converted else self._recent())]
        last_result = None
        for each in [known] if known else others:
            if ends := _pair(each, own, shape):
                if is_copy(ends[1], ends[0]) or is_copy(ends[1], _saturated(ends[0], own.dtype)):
                    return each, True
                last_result = last_result or (each if each.tensor in self._results and each.writer else None)
        return (
            known or last_result,
            False,
        )  # nothing else reads a result, so no later kernel would show a fault

    def _recent(self) -> Iterator[_Written]:
        yield from islice(reversed(self._written[self._inputs :]), MOST_TRIED)
        yield from self._written[: self._inputs]


def misread(reader: RecordedKernel, writer: str, written: Array, read: Array) -> str:
    return (
        f"the kernel {reader.name} is right given its own inputs, but it has not read what {writer} "
        f"wrote: that tensor {describe(floats(read), floats(written))}"
    )


def _fault(kernel: RecordedKernel, before: Array, after: Array, tensor: Ref | None) -> ConversionFault | None:
    if overflow := range_fault(before, kernel.outputs[0].dtype):
        return ConversionFault(Kind.OVERFLOW, f"the input of the kernel {kernel.name} {overflow}", tensor)
    return None if is_copy(after, before) else wrong_copy(kernel, before, after, tensor)


def wrong_copy(kernel: RecordedKernel, before: Array, after: Array, tensor: Ref | None) -> ConversionFault:
    after = after.reshape(before.shape) if after.size == before.size else after
    how = describe(with_masks_of(floats(before), floats(after)), floats(before))
    message = f"the kernel {kernel.name} should only convert its input, but its output {how}"
    return ConversionFault(Kind.KERNEL, message, tensor)


def _pair(source: _Written, own: KernelTensor, shape: Sequence[int] | None) -> tuple[Array, Array] | None:
    """The two in one shape, if they have as many elements. Either may be the one that knows it."""
    with suppress(UnreadableTensorError):
        try:
            copy = own.read(shape)
            original = source.read(copy.shape)
        except UnreadableTensorError:
            original = source.read(shape or ())
            copy = own.read(original.shape)
        return (original, copy.reshape(original.shape)) if copy.size == original.size else None
    return None


def _is_named(written: _Written, converted: tuple[str, int] | Ref | None) -> bool:
    if isinstance(converted, Ref):
        return written.writer is None and written.tensor == converted
    return written.writer is not None and (written.writer.name, written.index) == converted


def _saturated(array: Array, dtype: DType) -> Array:
    """Some chips give the largest number in the place of infinity."""
    largest = float(float_info(dtype).max) if dtype.is_float else np.inf
    return np.clip(floats(array), -largest, largest) if array.dtype.kind in "fViu" else array


def _as_it_is(array: Array, shape: Sequence[int]) -> Array:
    return array
