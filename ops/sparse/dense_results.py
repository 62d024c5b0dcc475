"""Tensors that stand for two kinds of SciPy's results, as far as their usual uses go."""

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.core.tensor.tensor import library


class SparseVector(Tensor):
    """One row or column of a sparse array, which SciPy keeps sparse."""

    __slots__ = ()

    def toarray(self) -> Tensor:
        """The same, as a plain tensor."""
        return Tensor(self.handle)

    todense = toarray


class DenseMatrix(Tensor):
    """The `np.matrix` that SciPy's old matrix classes give for a dense result."""

    __slots__ = ()

    @property
    def A(self) -> Tensor:  # noqa: N802 (as in NumPy)
        """The same, as a plain tensor."""
        return Tensor(self.handle)

    @property
    def A1(self) -> Tensor:  # noqa: N802
        """Its elements, as a vector."""
        return self.A.ravel()

    @property
    def T(self) -> Tensor:  # noqa: N802
        """The transpose."""
        return DenseMatrix(self.A.T.handle)

    def __mul__(self, other: TensorLike) -> Tensor:
        is_scalar = not getattr(other, "shape", None) and not isinstance(other, list | tuple)
        return DenseMatrix((self.A * other if is_scalar else self.A @ other).handle)

    def __rmul__(self, other: TensorLike) -> Tensor:
        left = Tensor(as_tensor(other).handle)
        product = left @ self.A if left.ndim else left * self.A
        return DenseMatrix(library.namespace.atleast_2d(product).handle)

    def __pow__(self, power: TensorLike) -> Tensor:
        return DenseMatrix(library.namespace.linalg.matrix_power(self.A, power).handle)
