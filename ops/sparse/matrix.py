"""The classes of sparse matrices. Their formats differ only in the order of their entries."""

import functools
import operator
from collections.abc import Callable, Sized
from typing import Any, ClassVar, NoReturn, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dtypes import DType
from unified.core.errors import ArgumentError, DTypeError, ShapeError, TracingError
from unified.core.handles import Array
from unified.core.shapes import normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor
from unified.core.warnings import DensePatternWarning
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import broadcast_to
from unified.ops.effects.checks import warn_unless
from unified.ops.interop.scipy_matrices import is_scipy_matrix
from unified.ops.reductions import reduce
from unified.ops.sparse import entries, indexing, reading
from unified.ops.sparse.dense_results import (
    DenseMatrix,
    SparseVector,
    is_dense_matrix,
    unwrap_matrix,
)
from unified.ops.sparse.entries import Entries
from unified.ops.sparse.pattern import MatrixShape, Pattern

#: A sparse matrix of ours or of SciPy's, or anything that may stand for a tensor.
Operand: TypeAlias = Any


class SparseArray:
    """A tensor of values, `data`, and a fixed pattern of their places. It is a container of `data`.

    `@` is the matrix product. `*` and `/` go element by element, and broadcast a dense operand. A
    sum with a sparse matrix is sparse, and one with a dense matrix dense. An entry stays in the
    pattern even if its value is zero.
    """

    __module__ = "unified.types"
    __array_ufunc__ = None  # So that arrays and tensors leave their operators to it.

    #: SciPy's name for the order of the entries.
    format: ClassVar[str]
    #: Tells the guards of a traced function that a write to it rebinds its attributes.
    _attributes_change = True

    _data: Tensor
    _pattern: Pattern
    #: Whether it stands for one of SciPy's old matrix classes, whose `*` is the matrix product.
    _is_matrix: bool

    def __init__(
        self,
        arg1: Operand,
        shape: MatrixShape | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
    ) -> None:
        shape = None if shape is None else reading.as_matrix_shape(shape)
        values, pattern = self._read(arg1, shape)
        if shape not in (None, pattern.shape):
            raise ShapeError(f"shape is {shape}, but the matrix has the shape {pattern.shape}")
        self._data = to_tensor(values, dtype, copy=copy or None)
        self._pattern, self._is_matrix = pattern, False

    def _read(self, given: Operand, shape: MatrixShape | None) -> Entries:
        """As in SciPy, values that come in this very format keep their order, and are shared."""
        match given:
            case (int() | np.integer(), int() | np.integer()) if isinstance(given, tuple):
                return Entries(zeros(0), Pattern(reading.as_matrix_shape(given), [], []))
            case tuple((values, indices)) if isinstance(indices, Sized) and len(indices) == 2:
                rows, columns = given[1]
                read = reading.with_values(values, reading.checked_pattern(rows, columns, shape))
                return read if self.format == "coo" else self._of(read)._entries
            case tuple((values, indices, starts)) if self.format == "csr":
                return reading.from_compressed_rows(values, indices, starts, shape)
            case tuple((values, indices, starts)) if self.format == "csc":
                flipped = shape and (shape[1], shape[0])
                return reading.from_compressed_rows(values, indices, starts, flipped).transposed
            case tuple():
                raise ArgumentError("give a sparse matrix its entries as (values, (rows, columns))")
        matrix = as_sparse(given)
        is_shared = matrix.format == self.format and self.format in FORMATS
        return (matrix if is_shared else self._of(matrix._entries))._entries

    @staticmethod
    def _arranged(given: Entries) -> Entries:
        """The entries in the order of this format."""
        return given.canonical()

    @classmethod
    def _join(cls, extra: tuple[Pattern, bool], children: list[tree.Tree]) -> Self:
        matrix = object.__new__(cls)
        (matrix._data,), (matrix._pattern, matrix._is_matrix) = children, extra
        return matrix

    @classmethod
    def _of(cls, given: Entries, is_matrix: bool = False) -> Self:
        """A matrix of this format, whose values are in a box of its own."""
        values, pattern = cls._arranged(given)
        return cls._join((pattern, is_matrix), [Tensor(values.handle)])

    def _like(self, result: Entries) -> "SparseArray":
        """The result of an operator, in the format that SciPy would give it."""
        return (csr_array if self.format == "coo" else type(self))._of(result, self._is_matrix)

    def _mapped(self, function: Callable[[Tensor], Tensor], *, is_linear: bool = True) -> Self:
        """With a function of its values. Only a linear one can take those at one place apart."""
        values, pattern = self._entries
        if not is_linear:
            values, pattern = self._merged()
        return self._join((pattern, self._is_matrix), [Tensor(function(values).handle)])

    def _merged(self) -> Entries:
        """The entries in the order of this format, and with no place twice."""
        return self._entries.canonical() if self.format == "coo" else self._arranged(self._entries)

    def _dense(self, x: Tensor) -> Any:
        """A dense result, which SciPy's old classes give as an `np.matrix`."""
        return DenseMatrix(Tensor(x[(None,) * (2 - x.ndim)].handle)) if self._is_matrix else x

    @property
    def _entries(self) -> Entries:
        values = as_tensor(self._data)
        if values.shape != (len(self._pattern),):
            raise ShapeError(
                f"the data of this sparse matrix has the shape {values.shape}, as a stack from "
                "un.vmap or un.scan has. Use its .data, or map over it, as in "
                "un.vmap(lambda a: a.toarray())(stack)"
            )
        return Entries(values, self._pattern)

    # What it is

    @property
    def data(self) -> Tensor:
        """The value of each entry. It can be assigned to, and written to."""
        return self._data

    @data.setter
    def data(self, values: TensorLike) -> None:
        self._become(reading.with_values(values, self._pattern))

    @property
    def shape(self) -> MatrixShape:
        """The numbers of rows and columns."""
        return self._pattern.shape

    @property
    def ndim(self) -> int:
        """Always 2."""
        return 2

    @property
    def dtype(self) -> DType:
        """The type of the values."""
        return self._data.dtype

    @property
    def nnz(self) -> int:
        """The number of entries."""
        return len(self._pattern)

    def __repr__(self) -> str:
        dtype = getattr(self._data, "dtype", type(self._data).__name__)
        name = f"un.sparse.{type(self).__name__}" if self.format in FORMATS else "sparse matrix"
        return f"<{name} of shape {self.shape}, with {self.nnz} entries of {dtype}>"

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"a sparse matrix of unified's has no .{name}; use its .data or .toarray(), or "
            ".to_scipy() where no gradient is needed"
        )

    def __reduce__(self) -> tuple[object, ...]:
        state = {"_data": self._data, "_is_matrix": self._is_matrix}
        places: tuple[object, ...] = ((self._pattern.rows, self._pattern.columns),)
        if self.format in ("csr", "csc"):
            places = self.indices, self.indptr
        return type(self), ((np.zeros(self.nnz, bool), *places), self.shape), state

    # In other forms

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise DTypeError("a sparse matrix is no array; use its .toarray(), .data or .to_scipy()")

    def toarray(self) -> Tensor:
        """The dense matrix."""
        return self._entries.dense()

    def todense(self) -> Any:
        """The same as `toarray`."""
        return self._dense(self.toarray())

    def to_scipy(self) -> Any:
        """SciPy's sparse array of the same format. It raises if that would lose a gradient."""
        import scipy.sparse

        values, pattern = self._entries
        triplets = np.array(values), (pattern.rows.copy(), pattern.columns.copy())
        formats = {"coo": scipy.sparse.coo_array, "csc": scipy.sparse.csc_array}
        return formats.get(self.format, scipy.sparse.csr_array)(triplets, shape=self.shape)

    def asformat(self, format: str | None, copy: bool = False) -> "SparseArray":
        """The same matrix in the format "csr", "csc" or "coo". SciPy's others are accepted too."""
        if format not in (None, *FORMATS, "bsr", "dia", "dok", "lil"):
            raise ArgumentError(f'format should be "csr", "csc" or "coo", not {format!r}')
        if format in (None, self.format):
            return self.copy() if copy else self
        return FORMATS.get(format or "", OtherFormat)._of(self._entries, self._is_matrix)

    def tocsr(self, copy: bool = False) -> "SparseArray":
        """With its entries row by row, and those at one place summed."""
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> "SparseArray":
        """With its entries column by column, and those at one place summed."""
        return self.asformat("csc", copy)

    def tocoo(self, copy: bool = False) -> "SparseArray":
        """As triplets."""
        return self.asformat("coo", copy)

    def tolil(self, copy: bool = False) -> "SparseArray":
        """A copy. SciPy needs this before an assignment, which any format takes here."""
        return self.asformat("lil")

    def copy(self) -> Self:
        """The same matrix, which later writes to this one do not reach."""
        return self._mapped(lambda x: x)

    __copy__ = copy

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Self:
        """The same matrix in another dtype."""
        return self._mapped(lambda x: astype(x, dtype), is_linear=np.dtype(dtype) == self.dtype)

    @property
    def T(self) -> "SparseArray":  # noqa: N802 (as in NumPy)
        """The transpose. As in SciPy it shares `data`, and so a "csr" becomes a "csc"."""
        if self.format == "other":
            return self._like(self._entries.transposed)
        kind = {"csr": csc_array, "csc": csr_array}.get(self.format, coo_array)
        return kind._join((self._pattern.transposed, self._is_matrix), [self._data])

    def transpose(self, axes: tuple[int, int] | None = None, copy: bool = False) -> "SparseArray":
        """The same as `T`."""
        if axes not in (None, (1, 0)):
            raise ArgumentError(f"a sparse matrix can only swap its two axes, not take {axes!r}")
        return self.T.copy() if copy else self.T

    # Element by element

    def conj(self) -> Self:
        """The complex conjugate."""
        return self._mapped(Tensor.conj)

    conjugate = conj

    @property
    def real(self) -> Self:
        """The real part."""
        return self._mapped(lambda x: x.real)

    @property
    def imag(self) -> Self:
        """The imaginary part."""
        return self._mapped(lambda x: x.imag)

    def __neg__(self) -> Self:
        return self._mapped(operator.neg)

    def __abs__(self) -> Self:
        return self._mapped(abs, is_linear=False)

    def power(self, n: TensorLike) -> Self:
        """Each entry to a power other than zero."""
        if as_tensor(n).shape or (not isinstance(n, Tensor) and n == 0):
            raise ArgumentError(f"the power of a sparse matrix is a number other than 0, not {n!r}")
        return self._mapped(lambda x: x**n, is_linear=False)

    def multiply(self, other: Operand) -> "SparseArray":
        """The product element by element. A dense operand is broadcast."""
        if is_sparse(other):
            return self._like(entries.multiply(self._entries, entries_of(other)))
        return self._scaled(operator.mul, _dense_operand(other))

    def _scaled(self, scale: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> "SparseArray":
        scaled = self._mapped(lambda values: scale(values, entries.at_entries(self._pattern, x)))
        return scaled.tocoo() if x.ndim else scaled

    def __mul__(self, other: Operand) -> Any:
        return self @ other if self._is_matrix and not _is_scalar(other) else self.multiply(other)

    def __rmul__(self, other: Operand) -> Any:
        if self._is_matrix and not _is_scalar(other):
            return self.__rmatmul__(other)
        return self.multiply(other)

    def __truediv__(self, other: Operand) -> "SparseArray":
        if is_sparse(other):
            raise ArgumentError("a quotient of sparse matrices is dense; divide their .toarray()")
        return self._scaled(operator.truediv, _dense_operand(other))

    def __pow__(self, n: Operand) -> "SparseArray":
        if not self._is_matrix:
            return self.power(n)
        if self.shape[0] != self.shape[1] or operator.index(n) < 0:
            raise ArgumentError(f"a matrix of shape {self.shape} has no sparse power {n!r}")
        identity = self._like(entries.eye(self.shape, self.dtype))
        return functools.reduce(operator.matmul, [self] * n, identity)

    def _with_dense(self, combine: Callable[[Tensor, Tensor], Tensor], other: Operand) -> Any:
        """A sum or a difference with a dense matrix, which is dense."""
        result = combine(self.toarray(), broadcast_to(_dense_operand(other), self.shape))
        return DenseMatrix(result) if is_dense_matrix(other) else self._dense(result)

    def __add__(self, other: Operand) -> Any:
        if is_sparse(other):
            return self._like(entries.add(self._entries, entries_of(other)))
        if not _is_scalar(other):
            return self._with_dense(operator.add, other)
        if isinstance(other, Tensor) or other != 0:  # Python's `sum` starts from 0.
            raise ArgumentError(
                "adding a number would fill a sparse matrix. Add a multiple of "
                "un.sparse.eye_array(n) for the diagonal, or add to its .toarray()"
            )
        return self.copy()

    __radd__ = __add__

    def __sub__(self, other: Operand) -> Any:
        if is_sparse(other):
            return self._like(entries.subtract(self._entries, entries_of(other)))
        return self + other if _is_scalar(other) else self._with_dense(operator.sub, other)

    def __rsub__(self, other: Operand) -> Any:
        if is_sparse(other):
            return self._like(entries.subtract(entries_of(other), self._entries))
        return -self + other if _is_scalar(other) else self._with_dense(lambda a, b: b - a, other)

    def _refuse_comparison(self, other: object) -> NoReturn:
        raise ArgumentError("sparse matrices cannot be compared; compare .data or .toarray()")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse_comparison
    __hash__ = None  # type: ignore[assignment]

    # Products and sums

    def __matmul__(self, other: Operand) -> Any:
        if is_sparse(other):
            return self._like(entries.product(self._entries, entries_of(other)))
        product = entries.times_dense(self._entries, _dense_operand(other))
        return DenseMatrix(product) if is_dense_matrix(other) and self._is_matrix else product

    def __rmatmul__(self, other: Operand) -> Any:
        if is_sparse(other):
            return as_sparse(other) @ self
        product = entries.dense_times(_dense_operand(other), self._entries)
        return DenseMatrix(product) if is_dense_matrix(other) and self._is_matrix else product

    def dot(self, other: Operand) -> Any:
        """The matrix product, or that with a scalar."""
        return self * other if _is_scalar(other) else self @ other

    def sum(self, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None) -> Any:
        """The sum of all elements, or a dense vector of the sums along an axis."""
        if out is not None:
            raise ArgumentError("the sum of a sparse matrix takes no out")
        if axis is None:
            return reduce.sum(self._entries.values, dtype=dtype)
        of_rows = normalize_axis(axis, 2) == 1
        values, pattern = self._entries if of_rows else self._entries.transposed
        values = astype(values, dtype or np.sum(np.zeros(0, values.dtype)).dtype)
        sums = entries.add_up(values, pattern.rows, pattern.shape[0])
        return self._dense(sums[:, None] if of_rows and self._is_matrix else sums)

    def mean(
        self, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None
    ) -> Any:
        """The same as `sum`, for the mean. Zeros count."""
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[axis]
        return (self / count).sum(axis, dtype, out)

    def diagonal(self, k: int = 0) -> Tensor:
        """The diagonal that is `k` above the main one, as a dense vector."""
        return self._entries.at(*entries.diagonal_places(self.shape, k))

    def trace(self, offset: int = 0) -> Tensor:
        """The sum of a diagonal."""
        return reduce.sum(self.diagonal(offset))

    # Reading and writing

    def __getitem__(self, key: object) -> Any:
        rows, columns, is_block = indexing.select(key, self.shape)
        if not is_block:
            picked = self._entries.at(rows, columns)
            if picked.ndim == 2:
                return self._like(reading.from_dense(picked))
            return self._dense(picked) if picked.ndim else as_result(picked)
        part = indexing.block(self._entries, rows, columns)
        if self._is_matrix or (rows.ndim and columns.ndim):
            return self._like(part)
        return SparseVector(part.dense().ravel().handle)

    def getrow(self, i: int) -> Any:
        """One row, as a matrix."""
        return self[[i], :].tocsr()

    def getcol(self, j: int) -> Any:
        """One column, as a matrix."""
        return self[:, [j]]

    def _become(self, new: Entries) -> None:
        if not current_frame().scope.owns(self._data) and not current_frame().has_values:
            raise TracingError(
                "a traced function, branch or loop cannot change the pattern of a sparse matrix "
                "from outside it, or rebind its data. "
                "Write to its .data[...], or assemble a new one from (values, (rows, columns))"
            )
        self._data, self._pattern = new

    def _entries_after(self, key: object, value: Operand) -> Entries:
        """Those that it would have after `self[key] = value`, with values in a box of their own."""
        selection = indexing.select(key, self.shape)
        new = entries_of(value) if is_sparse(value) else unwrap_matrix(value)
        # Of SciPy's formats, those that have no `data` drop an entry that is set to zero.
        kept = indexing.replaced(self._entries, selection, new, keeps_zeros=self.format != "other")
        values, pattern = self._arranged(kept)
        return Entries(Tensor(values.handle), pattern)

    def __setitem__(self, key: object, value: Operand) -> None:
        if (new := self._entries_after(key, value)).pattern == self._pattern:
            self._data[...] = new.values
        else:
            self._become(new)

    def setdiag(self, values: TensorLike, k: int = 0) -> None:
        """Replace the diagonal that is `k` above the main one, or as much as there are values."""
        rows, columns = entries.diagonal_places(self.shape, k)
        if (given := as_tensor(values)).ndim:
            given, rows, columns = given[: len(rows)], rows[: len(given)], columns[: len(given)]
        self[rows, columns] = given

    def _scale_in_place(self, update: Callable[[Tensor, Operand], object], other: Operand) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        update(self._data, other)
        return self

    __imul__ = functools.partialmethod(_scale_in_place, operator.imul)
    __itruediv__ = functools.partialmethod(_scale_in_place, operator.itruediv)

    def sum_duplicates(self) -> None:
        """Sort the entries, and merge those that have one place."""
        if (merged := self._merged()).pattern != self._pattern:
            self._become(merged)

    sort_indices = sum_duplicates

    def eliminate_zeros(self) -> None:
        """Warn if there are any. They stay, as the pattern cannot depend on the values."""
        warn_unless(
            reduce.all(self._entries.values != 0),
            "eliminate_zeros cannot drop entries of this matrix, as its pattern is fixed. Its "
            "value is right, but nnz, data and indices have more entries than in SciPy. Leave the "
            "call out, and mask with data != 0 where that matters",
            category=DensePatternWarning,
        )


class csr_array(SparseArray):  # noqa: N801 (as in SciPy)
    """A sparse matrix whose entries go row by row.

    `arg1` is `(values, (rows, columns))`, in which values at one place are summed;
    `(data, indices, indptr)`; a sparse matrix, ours or SciPy's; a shape; or a dense matrix. Of an
    array that takes the elements other than zero, and of a tensor all.
    """

    format = "csr"

    @property
    def indices(self) -> Array:
        """The column of each entry."""
        return self._pattern.columns

    @property
    def indptr(self) -> Array:
        """Where each row begins among the entries, and where the last one ends."""
        return self._pattern.row_starts


class csc_array(SparseArray):  # noqa: N801
    """The same as `csr_array`, but its entries go column by column."""

    format = "csc"

    @staticmethod
    def _arranged(given: Entries) -> Entries:
        return given.transposed.canonical().transposed

    @property
    def indices(self) -> Array:
        """The row of each entry."""
        return self._pattern.rows

    @property
    def indptr(self) -> Array:
        """Where each column begins among the entries, and where the last one ends."""
        return self._pattern.transposed.row_starts


class coo_array(SparseArray):  # noqa: N801
    """The same as `csr_array`, but triplets stay as they are given. Those at one place add up."""

    format = "coo"

    @staticmethod
    def _arranged(given: Entries) -> Entries:
        return given

    @property
    def coords(self) -> tuple[Array, Array]:
        """`row` and `col`."""
        return self.row, self.col

    @property
    def row(self) -> Array:
        """The row of each entry."""
        return self._pattern.rows

    @property
    def col(self) -> Array:
        """The column of each entry."""
        return self._pattern.columns


class OtherFormat(SparseArray):
    """Stands for SciPy's other formats, whose `data` is no vector of entries."""

    __module__ = "unified.types"
    format = "other"

    @property  # type: ignore[misc]
    def data(self) -> Tensor:
        """Raises."""
        raise ArgumentError("this matrix has no data in SciPy's order; call .tocsr() first")


FORMATS: dict[str, type[SparseArray]] = {x.format: x for x in (csr_array, csc_array, coo_array)}
ALL_FORMATS: dict[str, type[SparseArray]] = {**FORMATS, OtherFormat.format: OtherFormat}
for kind in ALL_FORMATS.values():
    tree.register(kind, lambda x: ([x._data], (x._pattern, x._is_matrix)), kind._join)


def is_sparse(value: object) -> bool:
    """Whether it is a sparse matrix, ours or SciPy's."""
    return isinstance(value, SparseArray) or is_scipy_matrix(value)


def _dense_operand(value: Operand) -> Tensor:
    return as_tensor(unwrap_matrix(value))


def _is_scalar(value: Operand) -> bool:
    return not is_sparse(value) and not _dense_operand(value).shape


def as_sparse(matrix: Operand, data: Tensor | None = None) -> SparseArray:
    """Ours for any matrix, which behaves as that does. `data` may stand in for that of SciPy's."""
    if isinstance(matrix, SparseArray):
        return matrix
    if not is_scipy_matrix(matrix):
        return csr_array._of(reading.from_dense(unwrap_matrix(matrix)))
    is_matrix = type(matrix).__name__.endswith("_matrix")
    values, pattern = read = reading.from_scipy(matrix, data)
    if matrix.format in FORMATS:
        return FORMATS[matrix.format]._join((pattern, is_matrix), [values])
    return OtherFormat._of(read, is_matrix)


def entries_of(matrix: Operand) -> Entries:
    """The entries of any matrix."""
    return as_sparse(matrix)._entries
