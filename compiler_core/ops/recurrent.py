"""Recurrent layers. They share the walk over time, and differ in one step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..ir import Array, TensorDesc
from ..metadef import Family, Op, Site, at_least, one_of
from ..support.errors import UnsupportedError
from .activations import sigmoid
from .matrix import matmul
from .operands import FLAG, require_rank, require_shape

Activation = Callable[[Array], Any]
ACTIVATIONS: dict[str, Activation] = {"sigmoid": sigmoid, "tanh": np.tanh, "relu": lambda x: np.maximum(x, 0)}


@dataclass(frozen=True)
class _Cell:
    """What one direction applies to its hidden state."""

    weights: Array  # hidden × (gates × hidden)
    bias: Array
    peepholes: Array
    activations: list[Activation]
    limit: float | None

    def activate(self, index: int, x: Array) -> Any:
        return self.activations[index](x if self.limit is None else np.clip(x, -self.limit, self.limit))


class _Recurrent(Op):
    family = Family.MATRIX
    ranges = {
        "direction": one_of("forward", "reverse", "bidirectional"),
        "hidden_size": at_least(1),
        "layout": FLAG,
        "input_forget": FLAG,
    }
    gates: ClassVar[int]
    states: ClassVar[int] = 1
    activations: ClassVar[tuple[str, ...]]

    def step(self, site: Site, cell: _Cell, x: Array, *states: Array) -> tuple[Array, ...]:
        """The next states, from the input's share of the gates."""
        raise NotImplementedError

    def infer(
        self, site: Site, x: TensorDesc, w: TensorDesc, r: TensorDesc, *others: TensorDesc | None
    ) -> list[TensorDesc]:
        require_rank(x, "X", 3)
        require_rank(r, "R", 3)
        steps, batch = x.dims[1::-1] if site["layout"] else x.dims[:2]
        directions, hidden = 1 + (site["direction"] == "bidirectional"), site.get("hidden_size", r.dims[2])
        width, hint = self.gates * hidden, f"It has {self.gates} × hidden_size rows for each direction."
        require_shape(w, "W", (directions, width, x.dims[2]), hint)
        require_shape(r, "R", (directions, width, hidden), hint)
        state = (batch, directions, hidden) if site["layout"] else (directions, batch, hidden)
        shapes = {
            "B": (directions, 2 * width),
            "sequence_lens": (batch,),
            "initial_h": state,
            "initial_c": state,
        }
        for (name, shape), desc in zip(
            {**shapes, "P": (directions, 3 * hidden)}.items(), others, strict=False
        ):
            require_shape(desc, name, shape)
        whole = (batch, steps, directions, hidden) if site["layout"] else (steps, *state)
        return [x.with_shape(whole), *[x.with_shape(state)] * self.states]

    def evaluate(self, site: Site, x: Array, w: Array, r: Array, *others: Array | None) -> tuple[Array, ...]:
        bias, lengths, *initial, peepholes = [*others, None, None, None, None, None][:5]
        if site["layout"]:
            x, initial = x.swapaxes(0, 1), [None if each is None else each.swapaxes(0, 1) for each in initial]
        (steps, batch, _), (directions, width, hidden) = x.shape, r.shape
        bias = np.zeros((directions, 2 * width), x.dtype) if bias is None else bias
        peepholes = np.zeros((directions, 3 * hidden), x.dtype) if peepholes is None else peepholes
        is_live = np.arange(steps)[:, None, None] < (steps if lengths is None else lengths[:, None])
        y = np.zeros((steps, directions, batch, hidden), x.dtype)
        states = np.stack(
            [np.zeros(y.shape[1:], x.dtype) if each is None else each for each in initial[: self.states]]
        )
        for side in range(directions):
            cell = _Cell(
                r[side].T, bias[side, width:], peepholes[side], self._functions(site, side), site["clip"]
            )
            inputs = matmul(x, w[side].T) + bias[side, :width]  # for all the steps at once
            for t in range(steps)[:: -1 if side or site["direction"] == "reverse" else 1]:
                after = self.step(site, cell, inputs[t], *states[:, side])
                y[t, side] = np.where(is_live[t], after[0], 0)
                states[:, side] = np.where(is_live[t], after, states[:, side])
        return (y.transpose(2, 0, 1, 3), *states.swapaxes(1, 2)) if site["layout"] else (y, *states)

    def _functions(self, site: Site, side: int) -> list[Activation]:
        count = len(self.activations)
        names = [name.lower() for name in site["activations"] or self.activations * 2][side * count :][:count]
        if len(names) < count or not ACTIVATIONS.keys() >= set(names):
            raise UnsupportedError(f"the recurrent activations {', '.join(site['activations'])}")
        return [ACTIVATIONS[name] for name in names]


class RNN(_Recurrent):
    """A plain recurrent layer."""

    gates = 1
    activations = ("tanh",)

    def step(self, site: Site, cell: _Cell, x: Array, *states: Array) -> tuple[Array, ...]:
        return (cell.activate(0, x + states[0] @ cell.weights + cell.bias),)


class GRU(_Recurrent):
    """A recurrent layer with an update gate and a reset gate."""

    gates = 3
    activations = ("sigmoid", "tanh")

    def step(self, site: Site, cell: _Cell, x: Array, *states: Array) -> tuple[Array, ...]:
        [h] = states
        gated, rest = np.s_[..., : 2 * h.shape[1]], np.s_[..., 2 * h.shape[1] :]
        update, reset = np.split(
            cell.activate(0, x[gated] + h @ cell.weights[gated] + cell.bias[gated]), 2, -1
        )
        if site["linear_before_reset"]:
            recalled = reset * (h @ cell.weights[rest] + cell.bias[rest])
        else:
            recalled = (reset * h) @ cell.weights[rest] + cell.bias[rest]
        return ((1 - update) * cell.activate(1, x[rest] + recalled) + update * h,)


class LSTM(_Recurrent):
    """A recurrent layer with a memory cell, and gates for its input, its output and for forgetting."""

    gates = 4
    states = 2
    activations = ("sigmoid", "tanh", "tanh")

    def step(self, site: Site, cell: _Cell, x: Array, *states: Array) -> tuple[Array, ...]:
        h, memory = states
        enter, leave, forget, new = np.split(x + h @ cell.weights + cell.bias, 4, -1)
        peep_enter, peep_leave, peep_forget = np.split(cell.peepholes, 3)
        enter = cell.activate(0, enter + peep_enter * memory)
        forget = 1 - enter if site["input_forget"] else cell.activate(0, forget + peep_forget * memory)
        memory = forget * memory + enter * cell.activate(1, new)
        return cell.activate(0, leave + peep_leave * memory) * cell.activations[2](memory), memory
