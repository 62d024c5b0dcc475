"""Matrices with a set structure. Leading axes of their vectors make stacks, as in SciPy."""

import itertools

import numpy as np
from numpy.typing import DTypeLike

from unified.core.dims import Size, same
from unified.core.errors import ArgumentError, ShapeError
from unified.core.process import lazy
from unified.core.shapes import broadcast_shapes
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import arange, eye, to_tensor, zeros, zeros_like
from unified.ops.basic.shaping import as_integer, broadcast_to, concat, reshape
from unified.ops.effects.checks import require
from unified.ops.linalg.matrices import check_matrices, diagonal_matrices
from unified.ops.math.arithmetic import abs
from unified.ops.math.complex_parts import conjugated
from unified.ops.math.logic import where


def _at_least(ndim: int, x: TensorLike) -> Tensor:
    tensor = to_tensor(x)
    return tensor[(None,) * (ndim - tensor.ndim)]


def _joined(name: str, parts: list[Tensor], axis: int) -> Tensor:
    """`concat` of vectors (`axis` -1) or of matrices' rows (-2), whose stacks are broadcast."""
    batch = broadcast_shapes(f"the leading axes of {name}", *[x.shape[:axis] for x in parts])
    return concat([broadcast_to(x, (*batch, *x.shape[axis:])) for x in parts], axis=axis)


def _padded(x: Tensor, before: Size, after: Size) -> Tensor:
    """With zeros at both ends of the last axis."""
    ends = [zeros((*x.shape[:-1], count), dtype=x.dtype) for count in (before, after)]
    return concat([ends[0], x, ends[1]], axis=-1)


def block_diag(*arrs: TensorLike) -> Tensor:
    """The matrices along a diagonal, with zeros elsewhere. A vector counts as a row."""
    blocks = [_at_least(2, x) for x in arrs or [[]]]
    ends = list(itertools.accumulate(x.shape[-1] for x in blocks))
    rows = [
        _padded(x, end - x.shape[-1], ends[-1] - end) for x, end in zip(blocks, ends, strict=True)
    ]
    return _joined("block_diag", rows, -2)


def toeplitz(c: TensorLike, r: TensorLike | None = None) -> Tensor:
    """The matrix with constant diagonals that has this first column and first row.

    `r[0]` is ignored, and without `r` it is the conjugate of `c`.
    """
    column = _at_least(1, c)
    row = conjugated(column) if r is None else _at_least(1, r)
    values = _joined("toeplitz", [column[..., ::-1], row[..., 1:]], -1)
    return values[..., arange(column.shape[-1])[::-1, None] + arange(row.shape[-1])]


def circulant(c: TensorLike) -> Tensor:
    """The matrix with this first column, in which each column is the one before, rolled by one."""
    column = _at_least(1, c)
    return toeplitz(column, concat([column[..., :1], column[..., :0:-1]], axis=-1))


def hankel(c: TensorLike, r: TensorLike | None = None) -> Tensor:
    """The matrix with constant antidiagonals that has this first column and last row.

    `r[0]` is ignored, and without `r` it is zeros.
    """
    column = _at_least(1, c)
    row = zeros_like(column) if r is None else _at_least(1, r)
    if column.ndim > 1 or row.ndim > 1:  # SciPy is changing what it makes of those.
        raise ShapeError("hankel takes only vectors; flatten them, or for a stack use un.vmap")
    return concat([column, row[1:]])[arange(column.size)[:, None] + arange(row.size)]


def convolution_matrix(a: TensorLike, n: int, mode: str = "full") -> Tensor:
    """The matrix whose product with a vector `v` of length `n` is `convolve(a, v, mode)`."""
    kernel, n = _at_least(1, a), as_integer(n, "n")
    if n < 1 or same(kernel.shape[-1], 0):
        raise ShapeError(f"convolution_matrix needs sizes above 0, not {kernel.shape} and {n}")
    if mode not in ("full", "same", "valid"):
        raise ArgumentError(f"mode should be 'full', 'same' or 'valid', not {mode!r}")
    short, long = sorted([int(kernel.shape[-1]), n])
    first, count = {
        "full": (0, long + short - 1),
        "same": ((short - 1) // 2, long),
        "valid": (short - 1, long - short + 1),
    }[mode]
    rows = arange(first, first + count)[:, None]
    return _padded(kernel, n - 1, n - 1)[..., rows + arange(n)[::-1]]


def _monic(name: str, a: TensorLike) -> Tensor:
    """The coefficients of a polynomial after the first, divided by minus that."""
    coefficients = _at_least(1, a)
    if coefficients.shape[-1] < 2:
        raise ShapeError(f"{name} needs at least two coefficients, not {coefficients.shape[-1]}")
    leading = coefficients[..., :1]
    require(leading != 0, f"{name}: the first coefficient should not be 0", error=ShapeError)
    return -(coefficients[..., 1:] / leading)


def companion(a: TensorLike) -> Tensor:
    """The matrix whose eigenvalues are the roots of a polynomial, given highest power first."""
    row = _monic("companion", a)[..., None, :]
    size = row.shape[-1]
    return _joined("companion", [row, eye(size - 1, size, dtype=row.dtype)], -2)


def fiedler_companion(a: TensorLike) -> Tensor:
    """A matrix with the eigenvalues of `companion(a)` and only five diagonals."""
    c = _monic("fiedler_companion", a)
    size = int(c.shape[-1])
    i, j = np.indices((size, size))
    # An even row has two coefficients and then a 1; an odd row has only a 1.
    holds_coefficient = (i % 2 == 0) & np.where(i == 0, j < 2, (j == i - 1) | (j == i + 1))
    which = np.where(j < i, i, j).clip(max=size - 1)
    holds_one = np.where(i % 2, j == np.maximum(i - 2, 0), j == i + 2)
    return where(holds_coefficient, c[..., which], to_tensor(holds_one, dtype=c.dtype))


def leslie(f: TensorLike, s: TensorLike) -> Tensor:
    """The matrix with the fecundities `f` in its first row, and the survival rates `s` below."""
    births, survivals = _at_least(1, f), _at_least(1, s)
    if same(survivals.shape[-1], 0) or not require_equal(births.shape[-1], survivals.shape[-1] + 1):
        raise ShapeError(
            "leslie needs at least one survival rate, and one fecundity more, not the shapes "
            f"{births.shape} and {survivals.shape}"
        )
    below = _padded(diagonal_matrices(survivals), 0, 1)
    return _joined("leslie", [births[..., None, :], below], -2)


def fiedler(a: TensorLike) -> Tensor:
    """The matrix of the distances `abs(a[i] - a[j])`."""
    values = _at_least(1, a)
    return abs(values[..., None] - values[..., None, :])


def khatri_rao(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product of each column of `a` with the same column of `b`."""
    x, y = to_tensor(a), to_tensor(b)
    for each in (x, y):
        check_matrices("khatri_rao", each.shape)
    if not require_equal(x.shape[-1], y.shape[-1]):
        raise ShapeError(f"khatri_rao needs equally many columns, not {x.shape} and {y.shape}")
    products = x[..., None, :] * y[..., None, :, :]
    return reshape(products, (*products.shape[:-3], x.shape[-2] * y.shape[-2], x.shape[-1]))


def _constant(name: str, n: int, *options: object) -> Tensor:
    """A matrix that depends on no tensor, which SciPy makes."""
    size = as_integer(n, "n")
    try:
        matrix = getattr(lazy.load("scipy.linalg"), name)(size, *options)
    except ValueError as error:
        raise ArgumentError(f"{name}: {error}") from None
    if matrix.dtype == object:
        raise ArgumentError(f"{name}({n}) may not fit 64-bit integers; pass exact=False")
    return to_tensor(matrix)


def hilbert(n: int) -> Tensor:
    """The matrix whose element `[i, j]` is `1 / (i + j + 1)`."""
    return _constant("hilbert", n)


def invhilbert(n: int, exact: bool = False) -> Tensor:
    """The inverse of `hilbert(n)`; if `exact`, as integers."""
    return _constant("invhilbert", n, exact)


def pascal(n: int, kind: str = "symmetric", exact: bool = True) -> Tensor:
    """The "symmetric", "lower" or "upper" matrix of binomials, as floats unless `exact`."""
    return _constant("pascal", n, kind, exact)


def invpascal(n: int, kind: str = "symmetric", exact: bool = True) -> Tensor:
    """The inverse of `pascal(n, kind)`."""
    return _constant("invpascal", n, kind, exact)


def hadamard(n: int, dtype: DTypeLike = int) -> Tensor:
    """Sylvester's matrix of orthogonal rows of 1 and -1. `n` is a power of two."""
    return _constant("hadamard", n, dtype)


def helmert(n: int, full: bool = False) -> Tensor:
    """`n - 1` orthonormal rows that each sum to zero; if `full`, after a constant one."""
    return _constant("helmert", n, full)


def dft(n: int, scale: str | None = None) -> Tensor:
    """The matrix of the discrete Fourier transform, divided by "sqrtn" or "n" if `scale` says."""
    return _constant("dft", n, scale)
