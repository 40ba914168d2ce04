"""`fold_constants`: what does not depend on the inputs is computed once, at compile time.

    w ─► Transpose ─► MatMul    ──►    wᵀ ─► MatMul

Small results are known already, as inference carries them along in descriptors. Large ones become lazy
weights, so nothing is computed here.
"""

from functools import partial

import numpy as np

from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Array, Node, TensorDesc
from compiler_core.ir.tensor_desc import SMALL
from compiler_core.metadef import Trait
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Builder, Reason, RefusedError, Tensor, op, require, rule, var
from compiler_core.support.errors import PasslensError

from .inline import inline_taken_branch

MAX_GROWTH = 1 << 20  # elements; a result may be any size if its inputs have as many, or as many bytes


def _results(node: Node) -> list[TensorDesc]:
    return [desc for desc in node.outputs or () if desc]


def _is_known(tensor: Tensor) -> bool:
    return all(desc.constant is not None for desc in _results(tensor.node))


def _reads_only_constants(tensor: Tensor) -> bool:
    plain = not tensor.node.bodies and not any(desc.container for desc in _results(tensor.node))
    return plain and all(each is None or each.is_constant for each in tensor.inputs)


def _check_not_quantized(root: Tensor) -> None:
    message = f"{root} restores a quantised weight, which is smaller as it is"
    require(root.op != "DequantizeLinear", Reason.NO_GAIN, message, root)


@rule(var().where(_is_known))
def fold_known_value(g: Builder, root: Tensor) -> list[Tensor | None]:
    """Inference has already worked out this node's value, so a constant takes its place."""
    _check_not_quantized(root)
    return [
        None if desc is None else g.constant(np.asarray(desc.constant)) for desc in root.node.outputs or ()
    ]


@rule(var().where(_reads_only_constants))
def fold_weights(g: Builder, root: Tensor) -> list[Tensor | None]:
    """All of this node's inputs are constants, so its result is one too. It is computed when first needed."""
    _check_not_quantized(root)
    impure = g.editor.traits(root.node) & (Trait.RANDOM | Trait.EFFECTS)
    require(not impure, Reason.EFFECT, f"{root} may give another result each time", root)
    inputs = [each for each in root.inputs if each]
    given = sum(each.desc.elements for each in inputs)
    run = partial(_run, Interpreter(g.editor.registry), root.node, g.editor.input_descs(root.node))
    results: list[Tensor | None] = []
    try:
        for index, desc in enumerate(root.node.outputs or ()):
            if desc is None:
                results.append(None)
            elif desc.is_static:
                message = f"{root} would grow {given:,} elements into {desc.elements:,}"
                is_unpacked = desc.nbytes <= sum(each.desc.nbytes for each in inputs)
                require(is_unpacked or desc.elements <= given + MAX_GROWTH, Reason.TOO_LARGE, message, root)
                results.append(g.derive(partial(run, index), *inputs, shape=desc.dims, dtype=desc.dtype))
            else:  # its size depends on the values, so only computing it tells
                require(given <= SMALL, Reason.TOO_LARGE, f"the size of {root} is not known ahead", root)
                results.append(g.constant(run(index, *(each.value for each in inputs))))
    except PasslensError as error:
        raise RefusedError(Reason.INVALID, str(error), root) from error
    return results


def _run(
    interpreter: Interpreter, node: Node, descs: list[TensorDesc | None], output: int, *values: Array
) -> Array:
    given = iter(values)
    result: Array = interpreter.run_node(node, descs, [next(given) if desc else None for desc in descs])[
        output
    ]
    return result


@rule(op.CastLike("x", "like"))
def resolve_cast_like(g: Builder, root: Tensor, x: Tensor, like: Tensor) -> Tensor:
    """CastLike needs only the dtype of its second input, and that is known."""
    return g.add("Cast", x, to=like.dtype.code, **root.node.attrs)


class FoldConstants(Pass):
    """Computes at compile time whatever does not depend on the inputs' values."""

    name = "fold_constants"
    rules = (fold_known_value, resolve_cast_like, fold_weights, inline_taken_branch)
