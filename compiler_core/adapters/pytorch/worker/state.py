"""All that a model can change besides its arguments: weights, buffers, attributes, closures and globals.

Triage calls a model many times, and must start from the same state each time. It also compares that state
after a call, as a compiler can get a cache or a weight update wrong while the outputs are right.
"""

from __future__ import annotations

import inspect
import operator
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch

from .calls import widen

OPAQUE = ("torch._", "torch.fx", "logging", "threading")  # the packages whose objects are not entered
UNNAMED = ("_modules", "_parameters", "_buffers", "_orig_mod")  # as in `state_dict`
STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class _Globals(NamedTuple):
    """Those that the user's code names. Dynamo keeps its own beside them, which must stay."""

    namespace: dict[str, Any]
    names: list[str]


class State:
    """As it is when this is made."""

    def __init__(self, model: Any) -> None:
        self._model = model
        found = [value for _, value in _reachable(model)]
        self._restorers = list(filter(None, map(_restorer, found)))
        self._tensors = [(x, x.data, x.grad if x.is_leaf else None) for x in found if _is_dense(x)]
        memories = {_address(data): _memory(data) for _, data, _ in self._tensors}
        self._memories = {address: (each, each.clone()) for address, each in memories.items()}

    def tensors(self) -> dict[str, Any]:
        """Those that the model can reach now, by their paths."""
        found: dict[str, Any] = {}
        for name, value in _reachable(self._model):
            if isinstance(value, torch.Tensor):
                found[f"{name}#{len(found)}" if name in found else name] = value
        return found

    def is_unchanged(self, tensor: Any) -> bool:
        known = self._memories.get(_address(tensor)) if _is_dense(tensor) else None
        return known is not None and torch.equal(*known)

    def widen(self) -> None:
        """To float64, until `restore`."""
        for tensor, _, _ in self._tensors:
            widen(tensor)

    def restore(self) -> None:
        for restore in self._restorers:
            restore()
        for tensor, data, _ in self._tensors:
            if _layout(tensor) != _layout(data):
                tensor.data = data
        for tensor, _, gradient in self._tensors:
            if tensor.is_leaf and tensor.grad is not gradient:
                tensor.grad = gradient
        for memory, saved in self._memories.values():
            if not torch.equal(memory, saved):
                memory.copy_(saved)


def _is_dense(value: Any) -> bool:
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return value.layout == torch.strided and not (value.is_meta or value.is_nested or value.is_quantized)


def _layout(tensor: Any) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _address(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _memory(tensor: Any) -> Any:
    """Its whole storage as integers, so that NaN equals itself. Wide ones are quicker to compare."""
    storage = tensor.untyped_storage()
    dtype = torch.uint8 if storage.nbytes() % 8 else torch.int64
    return torch.empty(0, dtype=dtype, device=tensor.device).set_(storage)


def _restorer(holder: Any) -> Callable[[], None] | None:
    """What puts back the objects that it holds now."""
    if isinstance(holder, _Globals):
        return partial(holder.namespace.update, {name: holder.namespace[name] for name in holder.names})
    if isinstance(holder, CellType):
        return next((partial(setattr, holder, "cell_contents", x) for _, x in _members(holder)), None)
    if isinstance(holder, dict | list | deque | set):
        return partial(_refill, holder, dict(holder) if isinstance(holder, dict) else list(holder))
    return None


def _refill(holder: Any, saved: Any) -> None:
    now, before = ([*x, *x.values()] if isinstance(x, dict) else x for x in (holder, saved))
    if len(now) != len(before) or not all(map(operator.is_, now, before)):
        holder.clear()
        (holder.extend if isinstance(holder, list | deque) else holder.update)(saved)


def _reachable(model: Any) -> Iterator[tuple[str, Any]]:
    """Each object once, by its shortest path. A global's path starts with its name."""
    seen, waiting = {id(model): model}, deque([("", model)])
    while waiting:
        path, value = waiting.popleft()
        yield path, value
        for label, member in _members(value):
            if id(member) not in seen and not isinstance(member, int | float | str | None):
                seen[id(member)] = member
                parts = (label,) if isinstance(value, _Globals) else (path, label)
                waiting.append((".".join(x for x in parts if x and x not in UNNAMED), member))


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, torch.Tensor):
        yield "grad", value.grad if value.is_leaf else None
    elif isinstance(value, _Globals):
        yield from ((name, value.namespace[name]) for name in value.names)
    elif isinstance(value, dict):  # an optimiser's keys are tensors
        yield from ((key if isinstance(key, str) else str(i), x) for i, (key, x) in enumerate(value.items()))
    elif isinstance(value, list | tuple | deque):
        yield from ((str(index), each) for index, each in enumerate(value))
    elif isinstance(value, CellType):
        with suppress(ValueError):  # it is empty
            yield "", value.cell_contents
    elif isinstance(value, FunctionType):
        yield from _function_members(value)
    else:
        yield from (("", each) for each in _unnamed_members(value))


def _function_members(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code, namespace = function.__code__, function.__globals__
    yield "", getattr(function, "__wrapped__", None)
    if _is_users(code.co_filename):
        yield from zip(code.co_freevars, function.__closure__ or (), strict=True)
        yield "defaults", function.__defaults__
        yield "", _Globals(namespace, [name for name in _names_in(code) if name in namespace])


def _unnamed_members(value: Any) -> list[Any]:
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, ModuleType):
        names = [name for name in vars(value) if not name.startswith("_")]
        return [_Globals(vars(value), names)] if _is_users(vars(value).get("__file__")) else []
    if isinstance(value, type):
        codes = (each.__code__ for each in vars(value).values() if inspect.isfunction(each))
        return [dict(vars(value)), value.__bases__] if any(_is_users(x.co_filename) for x in codes) else []
    is_opaque = str(type(value).__module__).startswith(OPAQUE) and not isinstance(value, torch.nn.Module)
    return [] if is_opaque else [getattr(value, "__dict__", None), type(value)]


def _names_in(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names_in(each))
    return [*code.co_names, *inner]


def _is_users(file: str | None) -> bool:
    return bool(file and "-packages" not in file and not file.startswith((STANDARD_LIBRARY, "<")))
