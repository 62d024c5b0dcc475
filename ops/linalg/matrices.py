"""Checking and arranging stacks of matrices, and running a kernel on each."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core.dims import Dim, Size, differ
from unified.core.dtypes import DType, complex128, float16, float64
from unified.core.errors import DTypeError, LinAlgError, MatrixShapeError
from unified.core.handles import Array
from unified.core.spec import Shape, TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import arange, as_floating, eye, to_tensor
from unified.ops.basic.shaping import reshape
from unified.ops.effects.checks import fail_unless
from unified.ops.math.complex_parts import conjugated, is_complex, real
from unified.ops.math.logic import isfinite, isnan, where
from unified.ops.reductions import reduce


def is_floating(a: TensorSpec, **_: object) -> bool:
    """What an op that calls LAPACK accepts: real or complex floats."""
    return a.dtype.kind in "fc"


def check_matrices(name: str, shape: Shape, *, square: bool = False) -> None:
    """Raise unless this is the shape of a matrix, or of a stack of them."""
    if len(shape) < 2 or (square and differ(shape[-1], shape[-2])):
        kind = "square matrix" if square else "matrix"
        raise MatrixShapeError(
            f"{name} needs a {kind}, or a stack of them in the last two axes, "
            f"but got the shape {shape}"
        )


def as_inexact(x: TensorLike) -> Tensor:
    """`as_floating`, after which a Python scalar no longer adapts to other dtypes."""
    return as_floating(to_tensor(x))


def as_matrices(name: str, x: TensorLike, *, square: bool = False) -> Tensor:
    """`x` as a stack of matrices that LAPACK can take. `name` is for errors."""
    tensor = as_inexact(x)
    check_matrices(name, tensor.shape, square=square)
    if square:
        require_equal(tensor.shape[-2], tensor.shape[-1], f"{name} needs a square matrix")
    if tensor.dtype == float16:
        raise DTypeError(f"{name} does not take float16; cast with un.astype(x, un.float32) first")
    return tensor


def real_dtype(dtype: DType) -> DType:
    """The dtype of the parts of a complex one; a real one itself."""
    return np.finfo(dtype).dtype


def double_dtype(dtype: DType) -> DType:
    """The dtype in which LAPACK works on this one."""
    return complex128 if dtype.kind == "c" else float64


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return conjugated(x).mT


def triangle(size: Size, *, lower: bool, strict: bool = False) -> Tensor:
    """The mask of one triangle of a square matrix; if `strict`, without the diagonal."""
    if isinstance(size, Dim):
        below = arange(size)[:, None] - arange(size)
        return (below if lower else -below) >= int(strict)
    mask = np.tri(size, k=-strict, dtype=bool)
    return to_tensor(mask if lower else mask.T)


def on_diagonal(size: Size) -> Tensor:
    """The mask of the diagonal of a square matrix."""
    return eye(size, dtype=bool)


def main_diagonal(x: Tensor) -> Tensor:
    """The diagonal of each square matrix."""
    size = x.shape[-1]
    return reshape(x, (*x.shape[:-2], size * size))[..., :: size + 1]


def diagonal_matrices(x: Tensor) -> Tensor:
    """The square matrices that have these diagonals."""
    return where(on_diagonal(x.shape[-1]), x[..., None], 0)


def hermitian_from_lower(x: Tensor) -> Tensor:
    """The Hermitian matrices that the lower triangles of these stand for."""
    size = x.shape[-1]
    full = where(triangle(size, lower=True), x, adjoint(x))
    return where(on_diagonal(size), real(x), full) if is_complex(x) else full


def fail_if_nan(result: Tensor, operands: Sequence[Tensor], message: str) -> Tensor:
    """The result of an op that gives NaN where it fails. For finite operands, that raises."""
    holds = ~reduce.any(isnan(result), (-2, -1), keepdims=True)
    for x in operands:
        holds = holds | ~reduce.all(isfinite(x), (-2, -1), keepdims=True)
    return fail_unless(holds, result, message, error=LinAlgError)


@functools.cache
def routine(name: str, dtype: DType, *, single: bool = False) -> Callable[..., Any]:
    """The LAPACK or BLAS routine for real or complex operands: in doubles, unless `single`."""
    from scipy.linalg import blas, lapack

    letters = "sc" if single else "dz"
    name = letters[dtype.kind == "c"] + name
    function: Callable[..., Any] = getattr(lapack, name, None) or getattr(blas, name)
    return function


def row_order(swaps: Array) -> list[int]:
    """The rows of a matrix, in the order that the swaps of `getrf` leave them."""
    order = list(range(len(swaps)))
    for row, other in enumerate(swaps.tolist()):
        order[row], order[other] = order[other], order[row]
    return order


def each_matrix(
    kernel: Callable[..., Sequence[Array | float]], specs: Sequence[TensorSpec], *stacks: Array
) -> list[Array]:
    """Arrays of these specs, from a kernel that takes one matrix of each stack."""
    results = [np.empty(spec.shape, spec.dtype) for spec in specs]
    batch = stacks[0].shape[:-2]
    for index in np.ndindex(batch) if batch else [()]:
        for result, part in zip(results, kernel(*[x[index] for x in stacks]), strict=True):
            result[index] = part
    return results


def spec_like(x: Array) -> TensorSpec:
    """The spec of an array."""
    return TensorSpec(x.shape, x.dtype)
