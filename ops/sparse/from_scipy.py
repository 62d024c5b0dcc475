"""`scipy.sparse` in terms of `un.sparse`, where their conventions differ."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from attrs import frozen
from numpy.typing import DTypeLike

from unified.core import tree
from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.core.warnings import DensePatternWarning, warn
from unified.ops.array.joining import atleast_2d
from unified.ops.basic.creation import as_floating, to_tensor
from unified.ops.interop.scipy_matrices import is_scipy_matrix
from unified.ops.math.complex_parts import conjugated
from unified.ops.sparse import building, solving
from unified.ops.sparse.dense_results import DenseMatrix
from unified.ops.sparse.entries import Entries, diagonal_places, joined
from unified.ops.sparse.matrix import (
    FORMATS,
    Operand,
    OtherFormat,
    SparseArray,
    as_sparse,
    coo_array,
    entries_of,
    is_sparse,
)
from unified.ops.sparse.operators import LinearOperator, as_operator
from unified.ops.sparse.pattern import MatrixShape, Pattern
from unified.ops.sparse.reading import as_matrix_shape, known_integers

_Function = Callable[..., Any]
_FROM_DENSE = (
    "a sparse matrix that is made from a dense tensor has an entry for each element, even a zero, "
    "so its nnz and data may hold more than SciPy's. Assemble it from (values, (rows, columns)) or "
    "with diags_array, or say so with un.sparse.csr_array(x)"
)


def _as_in_scipy(result: SparseArray, format: str | None, is_matrix: bool) -> SparseArray:
    kind = FORMATS.get(format or "", OtherFormat)
    if type(result) is kind:
        return kind._join((result._pattern, is_matrix), [result._data])
    return kind._of(result._entries, is_matrix)


def _from_columns(data: TensorLike, offsets: TensorLike, shape: MatrixShape) -> Entries:
    """From diagonals as the format "dia" has them: each value is under its column."""
    parts = []
    for values, k in zip(atleast_2d(data), known_integers(offsets, "offsets").ravel(), strict=True):
        rows, columns = diagonal_places(shape, k)
        rows, columns = rows[columns < len(values)], columns[columns < len(values)]
        parts.append(Entries(values[columns], Pattern(shape, rows, columns)))
    return joined(parts)


def _constructor(format: str, is_matrix: bool) -> _Function:
    def construct(arg1: Operand, shape: MatrixShape | None, dtype: DTypeLike, copy: bool) -> object:
        if format == "dia" and isinstance(arg1, tuple):
            arg1 = OtherFormat._of(_from_columns(*arg1, as_matrix_shape(shape)))  # type: ignore[call-arg]
        elif isinstance(arg1, Tensor | DenseMatrix):
            warn(_FROM_DENSE, DensePatternWarning)
            arg1 = atleast_2d(arg1) if is_matrix and isinstance(arg1, Tensor) else arg1
        result = FORMATS.get(format, OtherFormat)(arg1, shape, dtype, copy)
        return _as_in_scipy(result, format, is_matrix)

    return construct


def _diagonals(is_matrix: bool) -> _Function:
    def diags(
        diagonals: TensorLike, offsets: TensorLike, shape: MatrixShape, format: str, dtype: Any
    ) -> SparseArray:
        # The default of the newer releases is a marker of their own.
        dtype = dtype if isinstance(dtype, type | str | np.dtype) else None
        result = building.diags_array(diagonals, offsets=offsets, shape=shape, dtype=dtype)
        return _as_in_scipy(result, format, is_matrix)

    return diags


def _spdiags(data: TensorLike, diags: TensorLike, m: Any, n: Any, format: str | None) -> object:
    if m is None:
        m = n = atleast_2d(data).shape[1]
    shape = m if n is None else (m, n)
    result = OtherFormat._of(_from_columns(data, diags, as_matrix_shape(shape)))
    return _as_in_scipy(result, format, is_matrix=True)


def _is_new_class(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_is_new_class, value))
    return is_sparse(value) and not as_sparse(value)._is_matrix


def _combining(ours: _Function, *, always_new: bool = False) -> _Function:
    """SciPy gives one of its old matrix classes, unless an operand is of a new one."""

    @functools.wraps(ours)
    def combine(*args: Operand, **options: Any) -> SparseArray:
        result = ours(*args, **options)
        format = next((x for x in (*args, *options.values()) if isinstance(x, str)), None)
        return _as_in_scipy(result, format, not (always_new or _is_new_class(args)))

    return combine


def _triangle(ours: _Function, keeps: Callable[[Array, int], Array]) -> _Function:
    """SciPy gives triplets, in the order that they had."""

    def triangle(A: Operand, k: int = 0, format: str | None = None) -> SparseArray:  # noqa: N803
        if format or as_sparse(A).format not in FORMATS or not is_sparse(A):
            return _as_in_scipy(ours(A, k), format, not _is_new_class(A))
        a = entries_of(A)
        kept = a.kept(keeps(a.pattern.columns - a.pattern.rows, k))
        return coo_array._of(kept, not _is_new_class(A))

    return triangle


def _stacking(ours: _Function) -> _Function:
    """SciPy keeps a compressed format that all the blocks have."""

    def stack(blocks: Sequence[Operand], format: str | None, dtype: DTypeLike) -> SparseArray:
        formats = {getattr(x, "format", None) for x in blocks}
        if format is None and formats in ({"csr"}, {"csc"}):
            format = formats.pop()
        return _as_in_scipy(ours(blocks, dtype=dtype), format, not _is_new_class(blocks))

    return stack


def _kronsum(A: Operand, B: Operand, format: str | None = None) -> SparseArray:  # noqa: N803
    a, b = as_sparse(A), as_sparse(B)
    left, right = (building.eye_array(x.shape[0], dtype=x.dtype) for x in (b, a))
    total: SparseArray = building.kron(left, a) + building.kron(b, right)
    return total


@frozen(eq=False)
class Factorised:
    """Stands for SciPy's `SuperLU`. It is a product of matrices, each of which is solved with."""

    _matrices: Sequence[SparseArray]

    @property
    def shape(self) -> MatrixShape:
        """That of the matrix."""
        return self._matrices[0].shape

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"the factors of a traced matrix have no .{name}, only .solve. For a determinant, use "
            "un.sparse.logdet"
        )

    def solve(self, rhs: TensorLike, trans: str = "N") -> Tensor:
        """The solution with the matrix, its transpose "T", or its conjugate transpose "H"."""
        if trans not in ("N", "T", "H"):
            raise ArgumentError(f'trans should be "N", "T" or "H", not {trans!r}')
        x = conjugated(as_floating(rhs)) if trans == "H" else to_tensor(rhs)
        for matrix in self._matrices[:: 1 if trans == "N" else -1]:
            x = solving.solve("solve", matrix, x, transpose=trans != "N")
        return conjugated(x) if trans == "H" else x


tree.register(Factorised, lambda x: (x._matrices, None), lambda _, matrices: Factorised(matrices))


def _splu(A: Operand) -> Factorised:  # noqa: N803
    return Factorised([as_sparse(A).copy()])


def _spsolve_triangular(A: Operand, b: TensorLike, lower: bool, unit_diagonal: bool) -> Tensor:  # noqa: N803
    shift = int(bool(unit_diagonal))
    triangle = building.tril(A, -shift) if lower else building.triu(A, shift)
    if unit_diagonal:
        triangle = triangle + building.eye_array(triangle.shape[0], dtype=triangle.dtype)
    return solving.solve("spsolve_triangular", triangle, b)


def _linear_operator(
    shape: MatrixShape, matvec: _Function, rmatvec: _Function | None = None, *_: Any, **__: Any
) -> LinearOperator:
    """The other products follow from these."""
    return LinearOperator(as_matrix_shape(shape), matvec, rmatvec)


def from_scipy(theirs: Any) -> object | None:
    """Our counterpart of a matrix, an operator or a factorisation."""
    if is_scipy_matrix(theirs):
        return as_sparse(theirs)
    if type(theirs).__name__ != "SuperLU":
        return as_operator(theirs) if callable(theirs) else None
    turns, shape = np.arange(theirs.shape[0]), theirs.shape
    units = to_tensor(np.ones(len(turns), theirs.L.dtype))
    before = OtherFormat._of(Entries(units, Pattern(shape, turns, theirs.perm_r)))
    after = OtherFormat._of(Entries(units, Pattern(shape, theirs.perm_c, turns)))
    return Factorised([before, as_sparse(theirs.L), as_sparse(theirs.U), after])


def _is_format(format: str | None) -> _Function:
    def is_format(x: Operand) -> bool:
        if not is_sparse(x):
            return False
        matrix = as_sparse(x)
        return matrix._is_matrix and format in (None, matrix.format)

    return is_format


#: By the name within `scipy.sparse`: the name of our function, or a function that adapts it.
TABLE: dict[str, str | _Function] = {
    **{
        f"{format}_{kind}": _constructor(format, kind == "matrix")
        for format in ("coo", "csc", "csr", "dia", "lil")
        for kind in ("array", "matrix")
    },
    **{f"isspmatrix_{format}": _is_format(format) for format in FORMATS},
    "block_array": _combining(building.block_array, always_new=True),
    "block_diag": _combining(building.block_diag),
    "bmat": _combining(building.block_array),
    "diags": _diagonals(is_matrix=True),
    "diags_array": _diagonals(is_matrix=False),
    "hstack": _stacking(building.hstack),
    "issparse": is_sparse,
    "isspmatrix": _is_format(None),
    "kron": _combining(building.kron),
    "kronsum": _combining(_kronsum),
    "spdiags": _spdiags,
    "tril": _triangle(building.tril, np.less_equal),
    "triu": _triangle(building.triu, np.greater_equal),
    "vstack": _stacking(building.vstack),
    "linalg.LinearOperator": _linear_operator,
    "linalg.aslinearoperator": lambda A: as_operator(A),  # noqa: N803
    "linalg.cg": "sparse.cg",
    "linalg.factorized": lambda A: _splu(A).solve,  # noqa: N803
    "linalg.gmres": "sparse.gmres",
    "linalg.splu": _splu,
    "linalg.spsolve": "sparse.spsolve",
    "linalg.spsolve_triangular": _spsolve_triangular,
}
