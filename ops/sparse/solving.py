"""Direct solves and the log determinant.

Their ops take a square matrix as triplets: values, rows and columns. They give NaN where they fail.
"""

from typing import TYPE_CHECKING

import numpy as np

from unified.core.attributes import Attribute, check_count, check_flag
from unified.core.dims import Size
from unified.core.dtypes import DType, int64
from unified.core.errors import DTypeError, LinAlgError, MatrixShapeError, ShapeError
from unified.core.handles import Array
from unified.core.opdef import OpDef, define
from unified.core.process import lazy
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_result
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import moveaxis, reshape
from unified.ops.batching.context import Lanes, batches, lane_by_lane
from unified.ops.effects.checks import fail_unless
from unified.ops.linalg.matrices import as_inexact, spec_like
from unified.ops.math.logic import isfinite, isnan
from unified.ops.reductions import reduce
from unified.ops.sparse.dense_results import unwrap_matrix
from unified.ops.sparse.entries import Entries, constant
from unified.ops.sparse.matrix import Operand, as_sparse, entries_of, is_sparse
from unified.ops.sparse.reading import from_dense

if TYPE_CHECKING:
    from unified.ops.sparse.factors import Factors


def _factors(values: Array, rows: Array, columns: Array, size: int) -> "Factors":
    """Importing SciPy's solvers takes a while, so it waits for the first one to run."""
    _check_triplets(*map(spec_like, (values, rows, columns)), kinds="fc")
    found: Factors = lazy.load("unified.ops.sparse.factors").factors_of(values, rows, columns, size)
    return found


def _check_triplets(values: TensorSpec, *indices: TensorSpec, kinds: str) -> None:
    if values.dtype.kind not in kinds:
        raise DTypeError(f"this cannot take a sparse matrix of {values.dtype}")
    if values.ndim != 1 or any(x != TensorSpec(values.shape, int64) for x in indices):
        raise ShapeError(f"{values} needs as many rows and columns, not {indices}")


def _infer_solution(*specs: TensorSpec, transpose: bool) -> TensorSpec:
    *triplets, b = specs
    _check_triplets(*triplets, kinds="fc")
    if b.ndim != 2 or b.dtype != triplets[0].dtype:
        raise ShapeError(f"a solve needs a matrix of {triplets[0].dtype} on the right, not {b}")
    return b


def _solve(values: Array, rows: Array, columns: Array, b: Array, transpose: bool) -> Array:
    if not b.size:
        return b
    return _factors(values, rows, columns, len(b)).solve(b, transpose).astype(b.dtype, order="C")


define(
    "SparseSolve",
    _solve,
    _infer_solution,
    arity=4,
    attributes={"transpose": Attribute(check_flag, default=False)},
)


@batches("SparseSolve")
def _batch_solve(op: OpDef, size: Size, *operands: Lanes, transpose: bool) -> Tensor:
    *triplets, b = operands
    if any(x.batched for x in triplets):
        solve = lambda *xs: [apply(op.name, *xs, transpose=transpose)]  # noqa: E731
        return lane_by_lane(size, solve, operands)[0].value
    height, width = b.shape
    columns = reshape(moveaxis(b.value, 0, 1), (height, size * width))
    x = apply(op.name, *(x.value for x in triplets), columns, transpose=transpose)
    return moveaxis(reshape(x, (height, size, width)), 1, 0)


def _pivots(factors: "Factors", dtype: DType) -> Array | None:
    """Those of a positive definite matrix, whose values were rounded to this dtype."""
    if factors.unpivoted is None:
        return None
    pivots: Array = factors.unpivoted.U.diagonal()
    # Rounding leaves a singular matrix a tiny pivot of either sign, which grows with its size.
    epsilon = np.finfo(dtype).eps
    noise = min(4 * len(pivots) * epsilon, epsilon**0.5) * abs(factors.ordered_matrix.diagonal())
    return pivots if np.all(pivots > noise) else None


def _log_determinant(values: Array, rows: Array, columns: Array, size: int) -> Array:
    pivots = _pivots(_factors(values, rows, columns, size), values.dtype) if size else np.ones(0)
    return np.array(np.nan if pivots is None else np.log(pivots).sum(), values.dtype)


def _inverse(values: Array, rows: Array, columns: Array, size: int) -> Array:
    factors = _factors(values, rows, columns, size) if len(values) else None
    if factors is None or _pivots(factors, values.dtype) is None:
        return np.full_like(values, np.nan)
    found: Array = lazy.load("unified.ops.sparse.inverse").transposed_inverse(factors)
    return found.astype(values.dtype)


def _infer_inverse(*triplets: TensorSpec, size: int) -> TensorSpec:
    _check_triplets(*triplets, kinds="f")
    return triplets[0]


_SIZE = {"size": Attribute(check_count)}
define(
    "SparseLogDet",
    _log_determinant,
    lambda *specs, size: TensorSpec((), _infer_inverse(*specs, size=size).dtype),
    arity=3,
    attributes=_SIZE,
)
# The gradient of that: for each entry `(i, j)`, element `(j, i)` of the inverse.
define("SparseInverse", _inverse, _infer_inverse, arity=3, attributes=_SIZE)


def square_entries(name: str, matrix: Operand) -> Entries:
    """The entries of a square matrix, as floats. `name` is for the error."""
    values, pattern = entries_of(matrix)
    if pattern.shape[0] != pattern.shape[1]:
        raise MatrixShapeError(f"{name} needs a square matrix, but got the shape {pattern.shape}")
    return Entries(as_inexact(values), pattern)


def _triplets(a: Entries) -> tuple[Tensor, Tensor, Tensor]:
    return a.values, constant(a.pattern.rows), constant(a.pattern.columns)


def solve_or_nan(a: Entries, b: Tensor, *, transpose: bool = False) -> Tensor:
    """The solution for a vector or a matrix of the same dtype. It is NaN if there is none."""
    x = apply("SparseSolve", *_triplets(a), b if b.ndim == 2 else b[:, None], transpose=transpose)
    return apply("Reshape", x, shape=b.shape)


def _checked(result: Tensor, operands: list[Tensor], message: str) -> Tensor:
    """NaN from finite operands is a failure."""
    holds = ~reduce.any(isnan(result))
    for x in operands:
        holds = holds | ~reduce.all(isfinite(x))
    return fail_unless(holds, result, message, error=LinAlgError)


def solve(name: str, matrix: Operand, right: Operand, *, transpose: bool = False) -> Tensor:
    """The solution, in the shape of the dense right-hand side. `name` is for errors."""
    (values, pattern), b = square_entries(name, matrix), as_inexact(unwrap_matrix(right))
    if b.ndim not in (1, 2) or b.shape[0] != pattern.shape[0]:
        raise ShapeError(f"{name}: a matrix of shape {pattern.shape} does not fit b of {b.shape}")
    dtype = promote(values._handle, b._handle)
    x = solve_or_nan(Entries(astype(values, dtype), pattern), astype(b, dtype), transpose=transpose)
    return _checked(
        x, [values, b], "the sparse matrix is singular, so its system has no one solution"
    )


def spsolve(A: Operand, b: Operand) -> Operand:  # noqa: N803 (as in SciPy)
    """The `x` for which `A @ x == b`, by SuperLU. A singular matrix raises `LinAlgError`.

    `b` is a vector or a matrix. As in SciPy, one column gives a vector, and several sparse ones a
    sparse matrix, which has every entry. Derivatives use the same factors, and so do other solves
    with the same matrix.
    """
    x = solve("spsolve", A, entries_of(b).dense() if is_sparse(b) else b)
    if x.shape[1:] == (1,):
        return apply("Reshape", x, shape=x.shape[:1])
    return as_sparse(A)._like(from_dense(x)) if is_sparse(b) else x


def logdet(A: Operand) -> Tensor:  # noqa: N803
    """The logarithm of the determinant of a real, positive definite matrix.

    Give both of its triangles. One that is not definite, or is singular but for rounding, raises
    `LinAlgError`. The gradient takes only those elements of the inverse that lie in the pattern,
    and costs about as much as the value.
    """
    a = square_entries("logdet", A)
    if a.values.dtype.kind == "c":
        raise DTypeError(f"logdet takes a real matrix, not one of {a.values.dtype}")
    found = apply("SparseLogDet", *_triplets(a), size=a.shape[0])
    return as_result(_checked(found, [a.values], "the sparse matrix is not positive definite"))
