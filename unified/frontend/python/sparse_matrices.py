"""Sparse matrices in converted code. One of SciPy's stays that, until it meets a traced value."""

import sys
from collections.abc import Sequence

import numpy as np

from unified.core.errors import ConversionError
from unified.core.origin import is_our_module
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.values.arrays import operand, resolved
from unified.frontend.values.known import if_constant
from unified.frontend.values.slots import Value
from unified.ops.interop.scipy_calls import our_object
from unified.ops.interop.scipy_matrices import is_our_matrix, is_scipy_matrix, our_matrix
from unified.ops.sparse.dense_results import DenseMatrix, is_dense_matrix

#: The methods that change a matrix. Ours would change only a copy of SciPy's.
CHANGING_METHODS = ("setdiag", "resize")


def _no_new_entries(matrix: Value) -> ConversionError:
    return ConversionError(
        f"this {type(matrix).__name__} is SciPy's own, so it cannot gain traced or differentiated "
        "entries, or any once its data is traced. Gather them in lists or arrays, and assemble the "
        "matrix with coo_array((values, (rows, columns))), which sums those at one place"
    )


def refuse_traced_entries(matrix: Value, *values: Value) -> None:
    """Raise if these are about to be stored in a matrix of SciPy's, and are traced."""
    if is_scipy_matrix(matrix) and any(
        isinstance(x := if_constant(operand(value)), Tensor) or is_our_matrix(x) for value in values
    ):
        raise _no_new_entries(matrix)


def ours_beside(value: Value, other: Value) -> Value:
    """An operand of an operator. An `np.matrix` or `LinearOperator` cannot meet a tensor itself."""
    is_operator = type(value).__module__.startswith("scipy.sparse.linalg")
    if not (is_operator or isinstance(value, np.matrix)):
        return value
    if not isinstance(other, Tensor) and not is_our_module(type(other).__module__):
        return value
    return our_object(value) if is_operator else DenseMatrix(as_tensor(operand(value.A)))


def has_traced_matrices(args: Sequence[Value]) -> bool:
    """Whether an `np.matrix` is traced, or meets a tensor, in the arguments of a call."""
    items = [x for arg in args for x in (arg if type(arg) in (list, tuple) else [arg])]
    is_traced = any(isinstance(x, Tensor | DenseMatrix) for x in items)
    return is_traced and any(map(is_dense_matrix, items))


def data_after_assignment(matrix: Value, key: Value, value: Value) -> Tensor | None:
    """The data of a matrix of SciPy's after `matrix[key] = value`. None if SciPy can see to it."""
    if not is_scipy_matrix(matrix):
        return None
    is_ahead = is_our_matrix(operand(matrix))
    if not is_ahead and not isinstance(if_constant(operand(value)), Tensor):
        return None
    if matrix.format not in ("csr", "csc"):
        raise _no_new_entries(matrix)
    ours = our_matrix(operand(matrix))
    new = ours._entries_after(resolved(key), resolved(value, stacks_rows=True))
    if new.pattern != ours._pattern:
        raise _no_new_entries(matrix)
    data: Tensor = new.values
    return data


def example_of(matrix: Value) -> Value:
    """An empty matrix of the class of SciPy's that one of ours stands for."""
    format = "dia" if matrix.format == "other" else matrix.format
    name = f"{format}_{'matrix' if matrix._is_matrix else 'array'}"
    theirs = getattr(sys.modules.get("scipy.sparse"), name, None)
    return matrix if theirs is None else theirs(matrix.shape, dtype=matrix.dtype)
