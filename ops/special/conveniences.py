"""Short formulas that SciPy has names for: power transforms, losses and distribution functions."""

import math

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import abs, exp, expm1, floor, hypot, log, log1p, sin, square
from unified.ops.math.logic import where
from unified.ops.special.definitions import as_float64, as_floats
from unified.ops.special.entropy import log_domain, rel_entr, weigh
from unified.ops.special.incomplete import gammainc, gammaincc, gammainccinv
from unified.ops.special.integrals import exprel


def _boxcox(x: Tensor, logarithm: Tensor, power: Tensor) -> Tensor:
    exponent = weigh(power, logarithm)
    return where(abs(exponent) > 1, (x**power - 1) / power, logarithm * exprel(exponent))


def boxcox(x: TensorLike, lmbda: TensorLike, /) -> Tensor:
    """`(x**lmbda - 1) / lmbda`, which is `log(x)` where `lmbda` is 0."""
    dtype, (x, lmbda) = as_float64("boxcox", x, lmbda)
    return astype(_boxcox(x, log(x), lmbda), dtype, copy=False)


def boxcox1p(x: TensorLike, lmbda: TensorLike, /) -> Tensor:
    """`boxcox(1 + x, lmbda)`, accurate for small `x`."""
    dtype, (x, lmbda) = as_float64("boxcox1p", x, lmbda)
    return astype(_boxcox(1 + x, log1p(x), lmbda), dtype, copy=False)


def _log_of_inverse(y: Tensor, power: Tensor) -> Tensor:
    logarithm = log1p(weigh(power, y))
    return where(abs(logarithm) > 1, logarithm / power, y / exprel(logarithm))


def inv_boxcox(y: TensorLike, lmbda: TensorLike, /) -> Tensor:
    """The inverse of `boxcox`."""
    dtype, operands = as_float64("inv_boxcox", y, lmbda)
    return astype(exp(_log_of_inverse(*operands)), dtype, copy=False)


def inv_boxcox1p(y: TensorLike, lmbda: TensorLike, /) -> Tensor:
    """The inverse of `boxcox1p`."""
    dtype, operands = as_float64("inv_boxcox1p", y, lmbda)
    return astype(expm1(_log_of_inverse(*operands)), dtype, copy=False)


def exp10(x: TensorLike, /) -> Tensor:
    """`10 ** x`."""
    return 10 ** as_floats("exp10", x)


def cosm1(x: TensorLike, /) -> Tensor:
    """`cos(x) - 1`, accurate for small `x`."""
    return -2 * square(sin(as_floats("cosm1", x) / 2))


def kl_div(x: TensorLike, y: TensorLike, /) -> Tensor:
    """The terms of a Kullback-Leibler divergence: `rel_entr(x, y) - x + y`."""
    dtype, (x, y) = as_float64("kl_div", x, y)
    return astype(rel_entr(x, y) - x + y, dtype, copy=False)


def huber(delta: TensorLike, r: TensorLike, /) -> Tensor:
    """Huber's loss: `r**2 / 2` up to a size of `delta`, and linear from there."""
    dtype, (delta, r) = as_float64("huber", delta, r)
    loss = where(abs(r) <= delta, 0.5 * square(r), delta * (abs(r) - 0.5 * delta))
    return astype(where(delta < 0, math.inf, loss), dtype, copy=False)


def pseudo_huber(delta: TensorLike, r: TensorLike, /) -> Tensor:
    """A smooth form of Huber's loss: `delta**2 * (sqrt(1 + (r / delta)**2) - 1)`."""
    dtype, (delta, r) = as_float64("pseudo_huber", delta, r)
    length = hypot(delta, r)
    loss = where(abs(r) < delta, r * (r / (1 + hypot(1, r / delta))), delta * (length - delta))
    return astype(where(delta < 0, math.inf, loss), dtype, copy=False)


def chdtr(v: TensorLike, x: TensorLike, /) -> Tensor:
    """The chi-square distribution function, with `v` degrees of freedom."""
    dtype, (v, x) = as_float64("chdtr", v, x)
    return astype(gammainc(v / 2, x / 2), dtype, copy=False)


def chdtrc(v: TensorLike, x: TensorLike, /) -> Tensor:
    """`1 - chdtr(v, x)`, accurate for large `x`."""
    dtype, (v, x) = as_float64("chdtrc", v, x)
    return astype(gammaincc(v / 2, x / 2), dtype, copy=False)


def chdtri(v: TensorLike, p: TensorLike, /) -> Tensor:
    """The `x` at which `chdtrc(v, x)` is `p`."""
    dtype, (v, p) = as_float64("chdtri", v, p)
    return astype(2 * gammainccinv(v / 2, p), dtype, copy=False)


def pdtr(k: TensorLike, m: TensorLike, /) -> Tensor:
    """The probability that a Poisson variable of mean `m` is at most `k`."""
    dtype, (k, m) = as_float64("pdtr", k, m)
    return astype(gammaincc(floor(log_domain(k)) + 1, m), dtype, copy=False)


def pdtrc(k: TensorLike, m: TensorLike, /) -> Tensor:
    """`1 - pdtr(k, m)`, accurate where that is small."""
    dtype, (k, m) = as_float64("pdtrc", k, m)
    return astype(gammainc(floor(log_domain(k)) + 1, m), dtype, copy=False)
