"""Writes the inputs of a script: small ones as literals, and others as raw bytes in a file beside it.

Faults depend on layout. So strides, open sizes, and the memory that inputs share are all kept.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from . import internals
from .tensors import span

INPUTS_FILE = "inputs.bin"
MOST_INLINE = 512  # elements of all inputs
ALIGNMENT = 16  # bytes, as in the widest element

READER = f'''\
@functools.cache
def memory(start, end, device):
    data = numpy.fromfile(Path(__file__).with_name("{INPUTS_FILE}"), "uint8", end - start, offset=start)
    return torch.from_numpy(data).to(device, copy=True).untyped_storage()


def stored(memory, dtype, offset, shape, strides):
    return torch.empty(0, dtype=dtype, device=memory.device).set_(memory, offset, shape, strides)
'''
HELPERS = {"stored(": READER, "with_open_sizes(": internals.OPEN_SIZES, "DynamicInt(": internals.OPEN_INTEGER}


class Input(NamedTuple):
    value: Any
    example: Any  # its fake, of which the symbolic sizes are left open


class _Block(NamedTuple):
    """A stretch of memory, by its addresses, and the names of the tensors in it."""

    start: int
    end: int
    names: list[str]


def inputs_text(expressions: Mapping[str, str]) -> str:
    """The definition of `inputs`, after the helpers that it needs."""
    lines = "".join(f"    {text},  # {name}\n" for name, text in expressions.items())
    return "\n\n".join([*(text for call, text in HELPERS.items() if call in lines), f"inputs = (\n{lines})"])


def stored_size(inputs: Mapping[str, Input]) -> int:
    return sum(each.end - each.start for each in _blocks(_tensors(inputs)))


def expressions(inputs: Mapping[str, Input], folder: Path, may_inline: bool) -> dict[str, str]:
    """The Python for each input. It appends the bytes to the folder's file."""
    tensors = _tensors(inputs)
    blocks = _blocks(tensors)
    if may_inline and len(blocks) == len(tensors) and _are_small_and_plain(tensors.values()):
        made = {name: _literal(each) for name, each in tensors.items()}
    else:
        made = {name: text for block in blocks for name, text in _stored(block, tensors, folder)}
    return {name: _expression(made.get(name), *each) for name, each in inputs.items()}


def _expression(tensor: str | None, value: Any, example: Any) -> str:
    if tensor is None:
        is_open = isinstance(example, torch.SymInt)
        return f"DynamicInt({internals.size_hint(value)})" if is_open else repr(value)
    tensor += ".requires_grad_()" * value.requires_grad
    axes = [axis for axis, size in enumerate(getattr(example, "shape", ())) if type(size) is not int]
    return f"with_open_sizes({tensor}, {axes})" if axes else tensor


def _tensors(inputs: Mapping[str, Input]) -> dict[str, Any]:
    tensors = {name: each.value for name, each in inputs.items() if isinstance(each.value, torch.Tensor)}
    return {name: each.detach().resolve_conj().resolve_neg() for name, each in tensors.items()}


def _blocks(tensors: Mapping[str, Any]) -> list[_Block]:
    """Not whole storages, as a batch may be a slice of all the data."""
    found: list[_Block] = []
    for name in sorted(tensors, key=lambda name: span(tensors[name])):
        (start, end), base = span(tensors[name]), tensors[name].untyped_storage().data_ptr()
        if end == start:
            found.insert(0, _Block(0, 0, [name]))
        elif found and start < found[-1].end:
            found[-1] = _Block(found[-1].start, max(end, found[-1].end), [*found[-1].names, name])
        else:
            found.append(_Block(start - (start - base) % ALIGNMENT, end, [name]))
    return found


def _stored(block: _Block, tensors: Mapping[str, Any], folder: Path) -> Iterable[tuple[str, str]]:
    storage = tensors[block.names[0]].untyped_storage()
    data = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    with (folder / INPUTS_FILE).open("ab") as file:
        start = file.tell()
        file.write(data[block.start - storage.data_ptr() :][: block.end - block.start].cpu().numpy())
        memory = f'memory({start}, {file.tell()}, "{storage.device}")'
    for name, x in ((name, tensors[name]) for name in block.names):
        offset = (x.data_ptr() - block.start) // x.element_size() if x.numel() else 0
        yield name, f"stored({memory}, {x.dtype}, {offset}, {list(x.shape)}, {list(x.stride())})"


def _are_small_and_plain(tensors: Collection[Any]) -> bool:
    are_plain = all(each.is_contiguous() and not each.is_complex() for each in tensors)
    return are_plain and sum(each.numel() for each in tensors) <= MOST_INLINE


def _literal(tensor: Any) -> str:
    digits = 17 if tensor.dtype == torch.float64 else 9  # enough to give the same bits again
    numbers = (
        repr(float(f"{x:.{digits}g}") if isinstance(x, float) else x) for x in tensor.flatten().tolist()
    )
    device = "" if tensor.device.type == "cpu" else f', device="{tensor.device}"'
    return f"torch.tensor([{', '.join(numbers)}], dtype={tensor.dtype}{device}).reshape({list(tensor.shape)})"
