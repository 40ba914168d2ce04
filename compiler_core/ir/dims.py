"""Sizes: integers, or polynomials over named symbols such as `batch*seq + 1`.

Two sizes that compare equal are equal at run time, so `==` on shapes is a proof. To keep it so, an
inferer's `UNKNOWN` never enters a graph: validation gives each one a symbol of its own, starting with "?".
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeGuard

Monomial = tuple[str, ...]  # the symbols of one product, sorted; empty for the constant term


@dataclass(frozen=True, slots=True)
class Sym:
    """A size that is not known until the inputs are."""

    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def named(name: str) -> Sym:
        return Sym((((name,), 1),))

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset(symbol for monomial, _ in self.terms for symbol in monomial)

    @property
    def is_anonymous(self) -> bool:
        """Whether it depends on a size that the model gave no name."""
        return any("?" in symbol for symbol in self.symbols)

    @property
    def is_nonnegative(self) -> bool:
        """Whether it is surely at least zero, as every plain size is."""
        rounds_a_difference = any("//" in symbol and "-" in symbol for symbol in self.symbols)
        return not rounds_a_difference and all(factor > 0 for _, factor in self.terms)

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms, *_terms(other)])

    def __mul__(self, other: Dim) -> Dim:
        return _sum((tuple(sorted(m + n)), a * b) for m, a in self.terms for n, b in _terms(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _floor_divide(other, self)

    def __str__(self) -> str:
        return "?" if self.is_anonymous else repr(self)

    def __repr__(self) -> str:
        products = ("*".join(m if a == 1 and m else (str(a), *m)) for m, a in reversed(self.terms))
        return "+".join(products).replace("+-", "-").replace("-1*", "-")


Dim = int | Sym
Shape = tuple[Dim, ...]
UNKNOWN = Sym.named("?")


def _terms(size: Dim) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Sym) else (((), int(size)),)


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: Counter[Monomial] = Counter()
    for monomial, factor in terms:
        if "?" in monomial:
            return UNKNOWN
        total[monomial] += factor
    kept = tuple(sorted(term for term in total.items() if term[1]))
    return Sym(kept) if any(monomial for monomial, _ in kept) else total[()]


def divide_exactly(size: Dim, divisor: Dim) -> Dim | None:
    """`size / divisor` if it surely leaves no remainder."""
    if divisor == 0 or UNKNOWN in (size, divisor):
        return None
    symbols, factor = _terms(divisor)[-1]
    needed = Counter(symbols)
    quotients = [
        (tuple(sorted((Counter(monomial) - needed).elements())), a // factor)
        for monomial, a in _terms(size)
        if a % factor == 0 and needed <= Counter(monomial)
    ]
    guesses = [_sum(quotients), *(_sum([quotient]) for quotient in quotients)]
    return next((guess for guess in guesses if guess * divisor == size), None)


class Quotient(str):
    """The name of a symbol such as `(h//2)`, which remembers what it was made of."""

    size: Dim
    divisor: Dim


def _floor_divide(size: Dim, divisor: Dim) -> Dim:
    if UNKNOWN in (size, divisor):
        return UNKNOWN
    quotient = divide_exactly(size, divisor)
    if quotient is None and isinstance(size, Sym) and isinstance(divisor, int) and divisor > 0:
        quotient = _simpler_quotient(size, divisor)
    if quotient is not None:
        return quotient
    # No polynomial, so it becomes a symbol. Nothing evaluates it: `specialize` infers again from numbers.
    name = Quotient(f"({_bracket(size)}//{_bracket(divisor)})")
    name.size, name.divisor = size, divisor
    return Sym.named(name)


def _simpler_quotient(size: Sym, divisor: int) -> Dim | None:
    """Gives quotients one form, so that `(h-1)//2 + 1` equals `(h+1)//2`, and `h//2//2` equals `h//4`."""
    constant = dict(size.terms).get((), 0)
    if (whole := divide_exactly(size - constant, divisor)) is not None:
        return whole + constant // divisor
    inner = min(size.symbols)
    if isinstance(inner, Quotient) and size - constant == Sym.named(inner):
        first = inner.divisor
        if isinstance(first, int) and first > 0:
            return (inner.size + constant * first) // (first * divisor)
    carried = constant // divisor
    return (size - carried * divisor) // divisor + carried if carried else None


def _bracket(size: Dim) -> str:
    text = repr(size)
    return text if text.replace("_", "").isalnum() else f"({text})"


def product(sizes: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = result * size
    return result


def ceil_divide(size: Dim, divisor: int) -> Dim:
    return (size + (divisor - 1)) // divisor


def is_static(shape: Shape | None) -> TypeGuard[tuple[int, ...]]:
    return shape is not None and Sym not in map(type, shape)


def surely_differ(a: Dim, b: Dim) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b


def shapes_conflict(a: Shape | None, b: Shape | None) -> bool:
    """Whether no choice of the symbols can make the two shapes equal."""
    if a is None or b is None:
        return False
    return len(a) != len(b) or any(map(surely_differ, a, b))


def format_shape(shape: Shape | None) -> str:
    if shape is None:
        return "any rank"
    return "×".join(f"({size})" if _is_sum(size) else str(size) for size in shape) or "scalar"


def _is_sum(size: Dim) -> bool:
    return isinstance(size, Sym) and len(size.terms) > 1 and not size.is_anonymous
