"""What stands for two kinds of SciPy's results: a sparse vector, and an `np.matrix`."""

import functools
import operator
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from unified.core import tree
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor


class SparseVector(Tensor):
    """One row or column of a sparse array, which SciPy keeps sparse."""

    __slots__ = ()

    def toarray(self) -> Tensor:
        """The same, as a plain tensor."""
        return Tensor(self.handle)

    todense = toarray


class DenseMatrix:
    """The `np.matrix` that SciPy's old matrix classes give for a dense result.

    Its `*` and `**` are those of matrices, and most results of it are matrices too. It is no
    tensor, so code that knows nothing of this raises instead of taking it for a plain array.
    """

    __array_ufunc__ = None  # So that arrays and tensors leave their operators to it.

    def __init__(self, values: Tensor) -> None:
        #: The same, as a plain tensor.
        self.A = values

    def __repr__(self) -> str:
        return f"matrix({self.A!r})"

    def __array__(self, *args: Any, **options: Any) -> Array:
        return np.array(self.A, *args, **options)

    @property
    def A1(self) -> Tensor:  # noqa: N802 (as in NumPy)
        """Its elements, as a vector."""
        return self.A.ravel()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(Tensor, name):
            raise AttributeError(
                f"an np.matrix of traced values has no .{name}; its .A is a tensor"
            )
        if callable(getattr(np.matrix, name)):
            method = lambda x, *args, **options: getattr(x, name)(*args, **options)  # noqa: E731
            return functools.partial(as_for_matrices, method, self)
        return as_for_matrices(getattr, self, name)

    def __len__(self) -> int:
        return len(self.A)

    def __iter__(self) -> Any:
        return (as_for_matrices(operator.getitem, self, i) for i in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        self.A[_plain(key)] = _plain(value)

    def __mul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmul__(self, other: Any) -> Any:
        return _product(other, self)

    def __pow__(self, power: int) -> "DenseMatrix":
        return DenseMatrix(np.linalg.matrix_power(self.A, power))  # type: ignore[arg-type]

    def _update(self, name: str, other: Any) -> Self:
        self[...] = getattr(operator, name)(self, other)
        return self


def _product(a: Any, b: Any) -> Any:
    if hasattr(a, "tocsr") or hasattr(b, "tocsr"):
        return NotImplemented
    a, b = (as_tensor(_plain(x)) for x in (a, b))
    # NumPy takes a vector for a row.
    return DenseMatrix(np.atleast_2d(a) @ np.atleast_2d(b) if a.ndim and b.ndim else a * b)


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if any(hasattr(x, "tocsr") for x in operands):
            return NotImplemented
        return as_for_matrices(getattr(operator, name), *operands[:: -1 if is_reflected else 1])

    return method


for _name in ("neg", "abs", "getitem", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(DenseMatrix, f"__{_name}__", _operator(_name))
for _name in ("add", "sub", "truediv", "matmul"):
    setattr(DenseMatrix, f"__{_name}__", _operator(_name))
    setattr(DenseMatrix, f"__r{_name}__", _operator(_name, is_reflected=True))
for _name in ("add", "sub", "truediv", "mul"):
    setattr(DenseMatrix, f"__i{_name}__", functools.partialmethod(DenseMatrix._update, _name))
tree.register(DenseMatrix, lambda x: ([x.A], None), lambda _, values: DenseMatrix(*values))


def is_dense_matrix(value: object) -> bool:
    """Whether it is an `np.matrix`, or stands for one."""
    return isinstance(value, DenseMatrix | np.matrix)


def unwrap_matrix(value: Any) -> Any:
    """The plain array or tensor of a dense matrix. Any other value is returned as it is."""
    return value.A if is_dense_matrix(value) else value


def _replacing(replace: Callable[[Any], object], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_replacing(replace, x) for x in value)
    return replace(value)


def _plain(value: Any) -> Any:
    return _replacing(unwrap_matrix, value)


def _example(value: Any) -> Any:
    """An array that most functions accept, in place of a tensor."""
    if isinstance(value, DenseMatrix):
        return _example(value.A).view(np.matrix)
    if not isinstance(value, Tensor):
        return value
    if value.ndim == 2:
        return np.eye(*map(operator.index, value.shape), dtype=value.dtype)
    return np.zeros([*map(operator.index, value.shape)], value.dtype)


def _shaped_like(example: Any, result: Any) -> Any:
    if isinstance(example, tuple | list) and isinstance(result, tuple | list):
        return getattr(result, "_make", type(result))(map(_shaped_like, example, result))
    if isinstance(example, np.matrix):
        return DenseMatrix(as_tensor(result).reshape(example.shape))
    return result.reshape(example.shape) if isinstance(example, np.ndarray) else result


def as_for_matrices(
    function: Callable[..., Any],
    /,
    *args: Any,
    _call: Callable[..., Any] = operator.call,
    **options: Any,
) -> Any:
    """A function of plain arrays, with the results that it gives where operands are matrices.

    Which of those are matrices, and with which shapes, is asked of NumPy on examples.
    """
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        example = function(*_replacing(_example, args), **options)
    return _shaped_like(example, _call(function, *_plain(args), **options))
