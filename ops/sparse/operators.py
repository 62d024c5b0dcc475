"""Matrices that are given by their products with vectors."""

from collections.abc import Callable

from attrs import frozen

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.basic.shaping import ravel, stack
from unified.ops.sparse.matrix import Operand, as_sparse, is_sparse


@frozen(eq=False)
class LinearOperator:
    """Stands for SciPy's, where its function closes over traced values."""

    __array_ufunc__ = None

    shape: tuple[int, int]
    _users_function: Callable[[Tensor], TensorLike]

    def matvec(self, x: TensorLike) -> Tensor:
        """The product with a vector, or with each column of a matrix."""
        if (x := as_tensor(x)).ndim == 2:
            return stack([self.matvec(column) for column in x.T], axis=1)
        return ravel(self._users_function(x))

    matmat = dot = __call__ = __matmul__ = matvec


def as_function(operator: Operand) -> Callable[[Tensor], TensorLike]:
    """The product with a matrix, a function, or a `LinearOperator` of SciPy's."""
    if type(operator).__module__.startswith("scipy.sparse.linalg"):
        # SciPy's own methods would make an array of the vector.
        parts = vars(operator)
        inner = parts.get("A", parts.get("_CustomLinearOperator__matvec_impl"))
        return operator.matvec if inner is None else as_function(inner)
    if callable(operator):
        return operator  # type: ignore[no-any-return]
    return lambda x: (as_sparse(operator) if is_sparse(operator) else as_tensor(operator)) @ x
