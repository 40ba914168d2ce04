"""A rule is a pattern and a function that builds its replacement.

    @rule(op.Relu(op.Relu("x")))
    def merge_relus(g: Builder, x: Tensor) -> Tensor:
        '''A second Relu changes nothing.'''
        return g.add("Relu", x)

The function gets those of the pattern's names that it asks for, and `root` for the pattern's result.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..context import Context
from ..ir import CONSTANT, Array, DType, Node, Ref, Shape, TensorDesc, Weight
from ..metadef.validation import validate_node
from ..support.copying import replace
from ..support.source_lines import source_line
from .editor import Editor
from .patterns import Pattern
from .records import Reason
from .tensor import RefusedError, Tensor

Replacement = Tensor | Sequence[Tensor | None]  # one tensor for each output of the root


class Listing(NamedTuple):
    """Source code that has come from another process."""

    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Rule:
    """A named rewrite. One without a pattern is applied by its pass, and is listed so that it can be read."""

    name: str
    summary: str
    source: str
    function: Callable[..., Any]
    pattern: Pattern | None = None
    parameters: tuple[str, ...] = ()
    outdated: bool = False  # it matches nodes of old opsets, as only those of `normalize` may
    step: str = "fuse_ops"  # for a plug-in's rule: the pass that it joins
    across_devices: bool = False  # it may match nodes of several devices, and says where its own go
    listings: tuple[Listing, ...] | None = None  # of another compiler's rule, in the place of `function`

    @staticmethod
    def of(function: Callable[..., Any], pattern: Pattern | None = None, outdated: bool = False) -> Rule:
        summary = " ".join(inspect.cleandoc(function.__doc__ or "").split("\n\n")[0].split())
        parameters = tuple(inspect.signature(function).parameters)[1:]
        return Rule(
            function.__name__, summary, source_line(function), function, pattern, parameters, outdated
        )


def rule(
    pattern: Pattern, *, outdated: bool = False, step: str = "fuse_ops", across_devices: bool = False
) -> Callable[[Callable[..., Replacement]], Rule]:
    return lambda function: replace(
        Rule.of(function, pattern, outdated), step=step, across_devices=across_devices
    )


class Builder:
    """Collects a rule's new nodes. They enter the graph only if the driver accepts the rewrite."""

    def __init__(self, editor: Editor, context: Context, root: Node) -> None:
        self.editor = editor
        self.context = context
        self.staged: list[Node] = []  # their ids count down from -1
        self.device = root.device  # of the nodes to come; only a rule `across_devices` has cause to change it
        self._root = root

    def add(self, op: str, *inputs: Tensor | None, **attrs: Any) -> Tensor:
        """A new node. Attributes that are None, and inputs that are None at the end, are left out."""
        return self.add_many(op, 1, *inputs, **attrs)[0]

    def add_many(self, op: str, count: int, *inputs: Tensor | None, **attrs: Any) -> list[Tensor]:
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        attrs = {key: tuple(x) if isinstance(x, list) else x for key, x in attrs.items() if x is not None}
        refs = tuple(each.ref if each else None for each in inputs)
        node = Node(-1 - len(self.staged), "", op, refs, attrs, ("new",) * count, device=self.device)
        node, found = validate_node(
            node, [each.desc if each else None for each in inputs], self.editor.registry
        )
        if node.outputs is None:
            raise RefusedError(Reason.INVALID, f"the replacement is invalid: {found[0].message}", self._root)
        self.staged.append(node)
        return [Tensor(self.editor, node, Ref(node.id, index)) for index in range(count)]

    def constant(self, value: ArrayLike | Weight, dtype: DType | None = None) -> Tensor:
        if not isinstance(value, Weight):
            value = Weight.of(np.asarray(value).astype(dtype.numpy) if dtype else np.asarray(value))
        return self.add(CONSTANT, value=value)

    def derive(
        self, function: Callable[..., Array], *constants: Tensor, shape: Shape, dtype: DType
    ) -> Tensor:
        """A constant that `function` will compute from others, when its value is first needed."""
        weights = [each.weight for each in constants]
        derived = self.constant(Weight.derive(TensorDesc(dtype, shape), function, weights))
        if constants:  # so that the user still finds the weight by its name
            self.staged[-1] = replace(self.staged[-1], name=constants[0].node.name)
        return derived
