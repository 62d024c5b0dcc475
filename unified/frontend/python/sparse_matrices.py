"""Sparse matrices in converted code. One of SciPy's stays that, until it meets a traced value."""

import sys

from unified.core.errors import ConversionError
from unified.core.tensor import Tensor
from unified.frontend.values.arrays import operand
from unified.frontend.values.known import if_constant
from unified.frontend.values.slots import Value
from unified.ops.interop.scipy_matrices import is_our_matrix, is_scipy_matrix

#: The methods that change a matrix. Ours would change only a copy of SciPy's.
CHANGING_METHODS = ("setdiag", "resize")


def refuse_traced_entries(matrix: Value, *values: Value) -> None:
    """Raise if these are about to be stored in a matrix of SciPy's, and are traced."""
    if is_scipy_matrix(matrix) and any(
        isinstance(x := if_constant(operand(value)), Tensor) or is_our_matrix(x) for value in values
    ):
        raise ConversionError(
            f"this {type(matrix).__name__} is SciPy's own, so it cannot be given traced or "
            "differentiated entries. Gather them in lists or arrays, and assemble the matrix with "
            "coo_array((values, (rows, columns))), which sums those at one place"
        )


def example_of(matrix: Value) -> Value:
    """An empty matrix of the class of SciPy's that one of ours stands for."""
    format = "dia" if matrix.format == "other" else matrix.format
    name = f"{format}_{'matrix' if matrix._is_matrix else 'array'}"
    theirs = getattr(sys.modules.get("scipy.sparse"), name, None)
    return matrix if theirs is None else theirs(matrix.shape, dtype=matrix.dtype)
