"""Polynomials, as vectors of coefficients with the highest power first."""

import numpy as np

from unified.core.errors import ArgumentError, ShapeError, TracingError
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.core.tensor.tensor import library
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import as_floating, copy, eye, in_double_precision, to_tensor, zeros
from unified.ops.basic.shaping import as_integer, concat, reshape
from unified.ops.control.loops import scan
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import answers
from unified.ops.reductions.sorting import argsort
from unified.ops.signal.convolution import convolve
from unified.ops.signal.sampled import vander


def _coefficients(p: TensorLike) -> Tensor:
    x = to_tensor(p)
    if x.ndim > 1:
        raise ShapeError(f"a polynomial is a vector of coefficients, not of shape {x.shape}")
    return x if x.ndim else reshape(x, 1)


def _padded(a1: TensorLike, a2: TensorLike) -> list[Tensor]:
    both = [_coefficients(a1), _coefficients(a2)]
    return [concat([zeros(max(map(len, both)) - len(p), p.dtype), p]) for p in both]


@answers(np.polyadd)
def _polyadd(a1: TensorLike, a2: TensorLike) -> Tensor:
    first, second = _padded(a1, a2)
    return first + second


@answers(np.polysub)
def _polysub(a1: TensorLike, a2: TensorLike) -> Tensor:
    first, second = _padded(a1, a2)
    return first - second


@answers(np.polymul)
def _polymul(a1: TensorLike, a2: TensorLike) -> Tensor:
    """Leading zeros stay, as the length cannot depend on values."""
    return convolve(_coefficients(a1), _coefficients(a2))


def _check_order(m: int) -> int:
    if (m := as_integer(m, "the order")) < 0:
        raise ArgumentError(f"the order cannot be negative, but is {m}")
    return m


@answers(np.polyder)
def _polyder(p: TensorLike, m: int = 1) -> Tensor:
    x = _coefficients(p)
    for _ in range(_check_order(m)):
        x = x[:-1] * np.arange(len(x) - 1, 0, -1)
    return x


@answers(np.polyint)
def _polyint(p: TensorLike, m: int = 1, k: TensorLike | None = None) -> Tensor:
    x, constants = _coefficients(p), _coefficients(0.0 if k is None else k)
    order = _check_order(m)
    if len(constants) != 1 and len(constants) < order:
        raise ArgumentError(f"k should be a scalar, or hold {m} constants")
    for i in range(order):
        x = concat([x / np.arange(len(x), 0, -1), constants[i % len(constants)][None]])
    return x


@answers(np.polyfit)
def _polyfit(
    x: TensorLike,
    y: TensorLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: TensorLike | None = None,
    cov: bool | str = False,
) -> Tensor | tuple[TensorLike, ...]:
    linalg = library.namespace.linalg
    x, given, count = as_floating(x), as_floating(y), _check_order(int(deg)) + 1
    if x.ndim != 1 or given.ndim not in (1, 2) or not require_equal(x.size, given.shape[0]):
        raise ShapeError(f"polyfit needs a row of y for each x, not {given.shape} for {x.shape}")
    rcond = len(x) * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    powers, right = vander(in_double_precision(x), count), reshape(given, (x.size, -1))
    if w is not None:
        weights = reshape(w, (x.size, 1))
        powers, right = powers * weights, right * weights
    scale = linalg.vector_norm(powers, axis=0)  # Columns of one length are better conditioned.
    powers = powers / scale
    solution, residuals, rank, singular_values = linalg.lstsq(powers, right, rcond)
    fitted = reshape(solution / scale[:, None], (count, *given.shape[1:]))
    if full:
        return fitted, residuals, rank, singular_values, rcond
    if not cov:
        return fitted
    spread = linalg.inv(powers.T @ powers) / (scale[:, None] * scale)
    if cov == "unscaled":
        return fitted, spread if given.ndim == 1 else spread[..., None]
    if len(x) <= count:
        raise ArgumentError("scaling the covariance needs more points than coefficients")
    spread = spread[..., None] * residuals / (len(x) - count)
    return fitted, reshape(spread, (count, count, *given.shape[1:]))


@answers(np.polydiv)
def _polydiv(u: TensorLike, v: TensorLike) -> tuple[Tensor, Tensor]:
    """The remainder keeps leading zeros, as its length cannot depend on values."""
    top, bottom = as_floating(_coefficients(u)), as_floating(_coefficients(v))
    top, degree = to_tensor(top, promote(top._handle, bottom._handle)), len(bottom) - 1
    if len(top) <= degree:
        return zeros(1, top.dtype), copy(top)

    def step(rest: Tensor, following: Tensor) -> tuple[Tensor, Tensor]:
        rest = concat([rest, following[None]])
        factor = rest[0] / bottom[0]
        return (rest - factor * bottom)[1:], factor

    remainder, quotient = scan(step, top[:degree], top[degree:])
    return quotient, remainder if degree else zeros(1, top.dtype)


@answers(np.poly)
def _poly(seq_of_zeros: TensorLike) -> Tensor:
    """Complex roots give complex coefficients, even if they come in conjugate pairs."""
    given = as_floating(to_tensor(seq_of_zeros))
    roots = library.namespace.linalg.eigvals(given) if given.ndim == 2 else _coefficients(given)
    if not len(roots):
        return to_tensor(1.0)

    def step(product: Tensor, root: Tensor) -> tuple[Tensor, None]:
        return concat([product[:1], product[1:] - root * product[:-1]]), None

    product = scan(step, eye(1, len(roots) + 1, dtype=roots.dtype)[0], roots)[0]
    return product if given.dtype.kind == "c" else copy(product.real)


@answers(np.roots)
def _roots(p: TensorLike) -> Tensor:
    """They are always complex, as eigenvalues are."""
    x = as_floating(_coefficients(p))
    try:
        x = x[len(x) - len(np.trim_zeros((x != 0).numpy(), "f")) :]
    except TracingError:
        message = "traced, roots cannot drop a leading coefficient of 0, as its shape is fixed"
        require(x[:1] != 0, message)
    if len(x) < 2:
        return zeros(0, np.promote_types(x.dtype, np.complex64))
    companion = concat([-x[None, 1:] / x[0], eye(len(x) - 2, len(x) - 1, dtype=x.dtype)])
    found: Tensor = library.namespace.linalg.eigvals(companion)
    return found[argsort(found == 0)]  # NumPy puts the roots of trailing zeros last.
