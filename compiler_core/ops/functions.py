"""Mathematical functions of one element."""

from typing import Any

import numpy as np

from ..ir import Array, TensorDesc
from ..metadef import Site
from .elementwise import _Unary, map_sizes
from .sizes import at_most


def erf(x: Array) -> Any:
    import scipy.special  # slow to import, and only needed once something runs

    return scipy.special.erf(x)


class Abs(_Unary):
    """The absolute value."""

    function = np.abs

    def propagate(self, site: Site, x: TensorDesc) -> Array | None:
        return map_sizes(lambda size: size if at_most(0, size) else -size if at_most(size, 0) else None, x)


class Neg(_Unary):
    """Changes the sign."""

    function = np.negative

    def propagate(self, site: Site, x: TensorDesc) -> Array | None:
        return map_sizes(lambda size: -size, x)


class Erf(_Unary):
    """The error function."""

    def evaluate(self, site: Site, x: Array) -> Any:
        return erf(x)


class Ceil(_Unary):
    """Rounds up."""

    function = np.ceil


class Floor(_Unary):
    """Rounds down."""

    function = np.floor


class Round(_Unary):
    """Rounds to the nearest integer, and halves to the even one."""

    function = np.rint


class Sign(_Unary):
    """-1, 0 or 1, by the sign."""

    function = np.sign


class Reciprocal(_Unary):
    """1 / x."""

    function = np.reciprocal


class Sqrt(_Unary):
    """The square root."""

    function = np.sqrt


class Exp(_Unary):
    """e to the power of x."""

    function = np.exp


class Expm1(_Unary):
    """exp(x) - 1, accurate near zero."""

    function = np.expm1


class Log(_Unary):
    """The natural logarithm."""

    function = np.log


class Log1p(_Unary):
    """log(1 + x), accurate near zero."""

    function = np.log1p


class Sin(_Unary):
    """The sine."""

    function = np.sin


class Cos(_Unary):
    """The cosine."""

    function = np.cos


class Tan(_Unary):
    """The tangent."""

    function = np.tan


class Asin(_Unary):
    """The inverse sine."""

    function = np.arcsin


class Acos(_Unary):
    """The inverse cosine."""

    function = np.arccos


class Atan(_Unary):
    """The inverse tangent."""

    function = np.arctan


class Sinh(_Unary):
    """The hyperbolic sine."""

    function = np.sinh


class Cosh(_Unary):
    """The hyperbolic cosine."""

    function = np.cosh


class Asinh(_Unary):
    """The inverse hyperbolic sine."""

    function = np.arcsinh


class Acosh(_Unary):
    """The inverse hyperbolic cosine."""

    function = np.arccosh


class Atanh(_Unary):
    """The inverse hyperbolic tangent."""

    function = np.arctanh
