"""What the solvers do with a Jacobian, which may be dense or sparse."""

from collections.abc import Callable
from typing import TypeAlias

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.ops.basic.creation import eye
from unified.ops.reductions import reduce
from unified.ops.sparse.building import eye_array
from unified.ops.sparse.entries import Entries
from unified.ops.sparse.matrix import SparseArray
from unified.ops.sparse.solving import solve_or_nan

Matrix: TypeAlias = Tensor | SparseArray


def entries(a: Matrix) -> Tensor:
    """The elements that may be other than zero."""
    return a if isinstance(a, Tensor) else a.data


def with_entries(a: Matrix, function: Callable[[Tensor], Tensor]) -> Matrix:
    """With a function of those."""
    if isinstance(a, Tensor):
        return function(a)
    return a._like(Entries(function(a.data), a._pattern))


def absolute_product(a: Matrix, x: Tensor) -> Tensor:
    """`abs(a) @ x`."""
    product: Tensor = reduce.sum(abs(a) * x, -1) if isinstance(a, Tensor) else abs(a) @ x
    return product


def identity_like(a: Matrix) -> Matrix:
    """The identity, of the same kind."""
    if isinstance(a, Tensor):
        return eye(a.shape[0], dtype=a.dtype)
    return eye_array(a.shape[0], dtype=a.dtype)


def solve(a: Matrix, b: Tensor) -> Tensor:
    """The vector `x` with `a @ x == b`. It is not finite if there is none."""
    if isinstance(a, Tensor):
        return apply("Solve", a, b[:, None])[:, 0]
    return solve_or_nan(a._entries, b)
