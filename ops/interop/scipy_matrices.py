"""Letting the operators of SciPy's sparse matrices take tensors, and sparse matrices of ours.

They follow no protocol of NumPy's, and make an array of the other operand. So we wrap them.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from unified.core.context import before_entering
from unified.core.errors import DroppedGradientError, TracingError
from unified.core.process import lazy
from unified.core.tensor import Tensor

_OPERATORS = ["add", "radd", "sub", "rsub", "mul", "rmul", "matmul", "rmatmul", "truediv"]
_METHODS = ["dot", "multiply", *(f"__{name}__" for name in _OPERATORS)]
_FORMATS = ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")


def is_scipy_matrix(value: object) -> bool:
    """Whether it is a sparse matrix or array of SciPy's."""
    is_sparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return is_sparse is not None and is_sparse(value)


def _is_instance(value: object, module: str, name: str) -> bool:
    """Of a class in `ops.sparse`, which imports this package. Until it is loaded, nothing is."""
    return isinstance(value, getattr(sys.modules.get(f"unified.ops.sparse.{module}"), name, ()))


def is_our_matrix(value: object) -> bool:
    """Whether it is a sparse matrix of ours."""
    return _is_instance(value, "matrix", "SparseArray")


def our_matrix(theirs: object, data: Tensor | None = None) -> Any:
    """Ours for a matrix of SciPy's. `data` may stand in for its own."""
    lazy.load("unified.sparse")
    return lazy.load("unified.ops.sparse.matrix").as_sparse(theirs, data)


def _deferring(name: str, theirs: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(theirs)
    def method(self: object, other: object) -> object:
        if isinstance(other, Tensor):
            with contextlib.suppress(DroppedGradientError, TracingError):
                array = np.asarray(other)
                other = array.item() if other._handle.weak else array
        is_dense = isinstance(other, Tensor) or _is_instance(other, "dense_results", "DenseMatrix")
        if is_dense or is_our_matrix(other):
            return getattr(our_matrix(self), name)(other)
        return theirs(self, other)

    return method


def take_over_operators() -> None:
    """If `scipy.sparse` is loaded, let its operators give ours where they would otherwise raise."""
    if not hasattr(sparse := sys.modules.get("scipy.sparse"), "kron"):  # That follows the classes.
        return
    with lazy.exclusively():
        if take_over_operators not in before_entering:
            return
        before_entering.remove(take_over_operators)
        kinds = [getattr(sparse, f"{x}_{y}") for x in _FORMATS for y in ("array", "matrix")]
        for kind, name, theirs in [(x, y, getattr(x, y)) for x in kinds for y in _METHODS]:
            setattr(kind, name, _deferring(name, theirs))
