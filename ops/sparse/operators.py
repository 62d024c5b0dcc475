"""Matrices that are given by their products with vectors."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from attrs import frozen

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.basic.shaping import ravel, stack
from unified.ops.sparse.matrix import Operand, as_sparse, is_sparse

Product: TypeAlias = Callable[[Tensor], TensorLike]


@frozen(eq=False)
class LinearOperator:
    """Stands for SciPy's, where it meets traced values."""

    __array_ufunc__ = None

    shape: tuple[int, int]
    _product: Product
    #: That of the conjugate transpose, if it was given.
    _adjoint_product: Product | None = None

    def matvec(self, x: TensorLike) -> Tensor:
        """The product with a vector, or with each column of a matrix."""
        if (x := as_tensor(x)).ndim == 2:
            return stack([self.matvec(column) for column in x.T], axis=1)
        return ravel(self._product(x))

    def rmatvec(self, x: TensorLike) -> Tensor:
        """The same for the conjugate transpose."""
        return self.H.matvec(x)

    matmat, rmatmat = matvec, rmatvec

    @property
    def H(self) -> "LinearOperator":  # noqa: N802 (as in SciPy)
        """The conjugate transpose."""
        if self._adjoint_product is None:
            raise ArgumentError("this LinearOperator has no transpose, as it was given no rmatvec")
        return LinearOperator(self.shape[::-1], self._adjoint_product, self._product)

    @property
    def T(self) -> "LinearOperator":  # noqa: N802
        """The transpose."""
        return LinearOperator(
            self.shape[::-1],
            lambda x: self.rmatvec(x.conj()).conj(),
            lambda x: self.matvec(x.conj()).conj(),
        )

    def dot(self, other: Operand) -> Any:
        """The product with another operator, a scalar, a vector or a matrix."""
        if is_operator(other):
            right = as_operator(other)
            return LinearOperator(
                (self.shape[0], right.shape[1]),
                lambda x: self.matvec(right.matvec(x)),
                lambda x: right.rmatvec(self.rmatvec(x)),
            )
        if as_tensor(other).ndim:
            return self.matvec(other)
        return LinearOperator(
            self.shape,
            lambda x: self.matvec(x) * other,
            lambda x: self.rmatvec(x) * as_tensor(other).conj(),
        )

    __call__ = __mul__ = __matmul__ = dot

    def __rmul__(self, other: Operand) -> Any:
        return self.T.matvec(as_tensor(other).T).T if as_tensor(other).ndim else self.dot(other)

    __rmatmul__ = __rmul__

    def __add__(self, other: Operand) -> "LinearOperator":
        right = as_operator(other)
        return LinearOperator(
            self.shape,
            lambda x: self.matvec(x) + right.matvec(x),
            lambda x: self.rmatvec(x) + right.rmatvec(x),
        )

    def __neg__(self) -> Any:
        return self.dot(-1)

    def __sub__(self, other: Operand) -> Any:
        return self + as_operator(other).dot(-1)


def _from_functions(theirs: Any) -> LinearOperator:
    functions = (vars(theirs)[f"_CustomLinearOperator__{x}_impl"] for x in ("matvec", "rmatvec"))
    return LinearOperator(theirs.shape, *functions)


def _from_parts(combine: Callable[..., LinearOperator]) -> Callable[[Any], LinearOperator]:
    return lambda theirs: combine(as_operator(theirs.args[0]), *theirs.args[1:])


# By the name of SciPy's class. Its own methods would make an array of the vector.
_FROM_SCIPY: dict[str, Callable[[Any], LinearOperator]] = {
    "_CustomLinearOperator": _from_functions,
    "IdentityOperator": lambda theirs: LinearOperator(theirs.shape, Tensor.copy, Tensor.copy),
    "MatrixLinearOperator": _from_parts(lambda x: x),
    "_AdjointMatrixOperator": lambda theirs: as_operator(theirs.A),
    "_AdjointLinearOperator": _from_parts(lambda x: x.H),
    "_TransposedLinearOperator": _from_parts(lambda x: x.T),
    "_SumLinearOperator": _from_parts(operator.add),
    "_ProductLinearOperator": _from_parts(operator.mul),
    "_ScaledLinearOperator": _from_parts(operator.mul),
}


def _is_scipys(value: object) -> bool:
    return type(value).__module__.startswith("scipy.sparse.linalg") and callable(value)


def is_operator(value: object) -> bool:
    """Whether it is a `LinearOperator`, ours or SciPy's."""
    return isinstance(value, LinearOperator) or _is_scipys(value)


def _as_matrix(given: Operand) -> Any:
    return as_sparse(given) if is_sparse(given) else as_tensor(given)


def as_operator(given: Operand) -> LinearOperator:
    """Ours for an operator, or for a sparse or dense matrix."""
    if isinstance(given, LinearOperator):
        return given
    if _is_scipys(given) and (convert := _FROM_SCIPY.get(type(given).__name__)):
        return convert(given)
    if callable(given):  # Any other class gets a tensor, and raises if it cannot take one.
        return LinearOperator(given.shape, given.matvec, given.rmatvec)
    return LinearOperator(
        given.shape, lambda x: _as_matrix(given) @ x, lambda x: _as_matrix(given).conj().T @ x
    )


def as_function(given: Operand) -> Product:
    """The product with a matrix, a function, or a `LinearOperator`."""
    if is_operator(given):
        return as_operator(given).matvec
    if callable(given):
        return given  # type: ignore[no-any-return]
    return lambda x: _as_matrix(given) @ x
