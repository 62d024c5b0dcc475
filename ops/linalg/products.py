"""The forms that products take in `un.linalg`, where the last axes hold the matrices."""

import itertools
from collections.abc import Sequence

from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.errors import ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.array import diagonals
from unified.ops.basic.creation import to_tensor
from unified.ops.linalg import contractions
from unified.ops.linalg.matrices import check_matrices


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of length 3 along `axis`."""
    return contractions.cross(x1, x2, axis=axis)


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The matrix of each element of one vector times each of another."""
    a, b = to_tensor(x1), to_tensor(x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ShapeError(
            f"linalg.outer needs two vectors, but got the shapes {a.shape} and {b.shape}; "
            "un.outer flattens its arguments"
        )
    return contractions.outer(a, b)


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """The diagonal of each matrix that lies `offset` above the main one."""
    x = to_tensor(x)
    check_matrices("diagonal", x.shape)
    return diagonals.diagonal(x, offset, -2, -1)


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum along the diagonal of each matrix that lies `offset` above the main one."""
    x = to_tensor(x)
    check_matrices("trace", x.shape)
    return contractions.trace(x, offset, -2, -1, dtype)


def multi_dot(arrays: Sequence[TensorLike], /) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. The two ends may be vectors."""
    chain = [to_tensor(x) for x in arrays]
    if len(chain) < 2 or not (
        all(x.ndim == 2 for x in chain[1:-1]) and {chain[0].ndim, chain[-1].ndim} <= {1, 2}
    ):
        raise ShapeError(
            "multi_dot needs two or more matrices, of which the first and last may be vectors, "
            f"but got the shapes {[x.shape for x in chain]}"
        )
    sizes = [1 if chain[0].ndim == 1 else chain[0].shape[0], *(x.shape[-1] for x in chain[:-1])]
    sizes.append(1 if chain[-1].ndim == 1 else chain[-1].shape[1])
    sizes = [dims.guess(size) for size in sizes]
    # For each stretch of the chain: the fewest multiplications, and where to split it for that.
    best = dict.fromkeys(itertools.pairwise(range(len(sizes))), (0, 0))
    for length in range(2, len(sizes)):
        for i, j in enumerate(range(length, len(sizes))):
            best[i, j] = min(
                (best[i, k][0] + best[k, j][0] + sizes[i] * sizes[k] * sizes[j], k)
                for k in range(i + 1, j)
            )

    def product(i: int, j: int) -> Tensor:
        split = best[i, j][1]
        return chain[i] if j == i + 1 else product(i, split) @ product(split, j)

    return product(0, len(chain))
