"""Matrix products."""

from math import prod
from typing import Any

import numpy as np

from ..ir import Array, Dim, Shape, TensorDesc
from ..metadef import Family, InferenceError, Op, Site
from .operands import (
    MATRIX_FORMATS,
    is_before,
    require_broadcasts_to,
    require_rank,
    require_rank_from,
    same_size,
)
from .sizes import broadcast

INNER_HINT = "The rows of A must be as long as the columns of B. One of them may need a transpose."


def product_shape(a: TensorDesc, b: TensorDesc) -> Shape:
    require_rank_from(a, "A", 1)
    require_rank_from(b, "B", 1)
    same_size(a.dims[-1], b.dims[-min(b.rank, 2)], "B", "the inner size", INNER_HINT)
    columns = b.dims[-1:] if b.rank > 1 else ()
    return (*broadcast([a.dims[:-2], b.dims[:-2]]), *a.dims[-2:-1], *columns)


def matmul(a: Array, b: Array) -> Any:
    if a.ndim > 2 and b.ndim == 2:  # one large product is faster than a batch of small ones
        return (a.reshape(prod(a.shape[:-1]), a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    return a @ b


class MatMul(Op):
    """The matrix product, batched over the leading axes."""

    family = Family.MATRIX
    formats = {"A": MATRIX_FORMATS, "B": MATRIX_FORMATS}

    def infer(self, site: Site, a: TensorDesc, b: TensorDesc) -> TensorDesc:
        return a.with_shape(product_shape(a, b))

    def evaluate(self, site: Site, a: Array, b: Array) -> Any:
        return matmul(a, b)


class Gemm(Op):
    """alpha × A·B + beta × C, where A and B may be transposed first."""

    family = Family.MATRIX
    formats = MatMul.formats

    def infer(self, site: Site, a: TensorDesc, b: TensorDesc, c: TensorDesc | None = None) -> TensorDesc:
        require_rank(b, "B", 2)
        if is_before(site, 29):
            require_rank(a, "A", 2)
        left = a.with_shape((*a.dims[:-2], *a.dims[-2:][::-1])) if site["transA"] else a
        shape = product_shape(left, b.with_shape(b.dims[::-1]) if site["transB"] else b)
        require_broadcasts_to(c, "C", shape)
        return a.with_shape(shape)

    def evaluate(self, site: Site, a: Array, b: Array, c: Array | None = None) -> Any:
        y = matmul(a.mT if site["transA"] and a.ndim > 1 else a, b.T if site["transB"] else b)
        if site["alpha"] != 1:
            y = y * site["alpha"]
        if c is None or site["beta"] == 0:
            return y
        return y + (c if site["beta"] == 1 else c * site["beta"])


class Einsum(Op):
    """Sums products over the axes that an equation such as `ij,jk->ik` leaves out."""

    family = Family.MATRIX

    def infer(self, site: Site, *inputs: TensorDesc) -> TensorDesc:
        terms, result = _read_equation(site["equation"], [desc.rank for desc in inputs])
        sizes: dict[int, Dim] = {}
        for term, desc in zip(terms, inputs, strict=True):
            for label, size in zip(term, desc.dims, strict=True):
                if 1 not in (size, sizes.setdefault(label, size)):
                    name = f"the size of {chr(label) if label >= 0 else '...'}"
                    same_size(sizes[label], size, "equation", name)
                [sizes[label]] = broadcast([(sizes[label],), (size,)])
        return inputs[0].with_shape(tuple(sizes[label] for label in result))

    def evaluate(self, site: Site, *inputs: Array) -> Any:
        terms, result = _read_equation(site["equation"], [x.ndim for x in inputs])
        number = {label: index for index, label in enumerate({label for term in terms for label in term})}
        operands: list[Any] = []
        for x, term in zip(inputs, terms, strict=True):
            operands += [x, [number[label] for label in term]]
        return np.einsum(*operands, [number[label] for label in result], optimize=len(inputs) > 1)


def _read_equation(equation: str, ranks: list[int]) -> tuple[list[list[int]], list[int]]:
    """A label for each axis of the inputs and of the result: a letter's code, or -n to -1 for `...`."""

    def wrong(problem: str) -> InferenceError:
        return InferenceError(f"the equation {equation} {problem}", where="equation", actual=equation)

    def labels(term: str, hidden: int) -> list[int]:
        before, dots, after = term.partition("...")
        if not all(letter.isascii() and letter.isalpha() for letter in before + after):
            raise wrong("holds something other than letters and one `...` a term")
        return [*map(ord, before), *(range(-hidden, 0) if dots else ()), *map(ord, after)]

    left, arrow, right = equation.replace(" ", "").partition("->")
    if left.count(",") + 1 != len(ranks):
        raise wrong(f"does not have one term for each of the {len(ranks)} inputs")
    terms = [labels(term, rank + 3 - len(term)) for term, rank in zip(left.split(","), ranks, strict=True)]
    if list(map(len, terms)) != ranks:
        raise wrong(f"does not fit inputs of ranks {', '.join(map(str, ranks))}")
    used = [label for term in terms for label in term]
    if not arrow:
        return terms, sorted(label for label in set(used) if label < 0 or used.count(label) == 1)
    result = labels(right, -min([0, *used]))
    if len(set(result)) < len(result) or not set(result) <= set(used):
        raise wrong("has a result whose letters are repeated or in no input")
    return terms, result
