"""Running NumPy kernels the same way for every back end."""

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core.errors import IndexingError, RangeError, UnifiedError
from unified.core.handles import Array
from unified.core.opdef import Attrs, Kind, OpDef
from unified.core.origin import blamed_line

_silenced = contextvars.Context()
_silenced.run(np.seterr, all="ignore")

#: `quiet().run(f, *args)` calls `f` with NumPy's floating-point warnings off. NumPy keeps that
#: setting in a context variable, and copying a context costs a tenth of `np.errstate`.
quiet = _silenced.copy


def bound_kernel(op: OpDef, attrs: Attrs) -> Callable[..., Any]:
    """The op's kernel as a function of its operands alone."""
    return functools.partial(op.kernel, **attrs) if attrs else op.kernel


def run_kernel(op: OpDef, attrs: Attrs, operands: Sequence[Any]) -> Sequence[Any]:
    """Each output of the op's kernel, for code that runs it just once."""
    results = quiet().run(bound_kernel(op, attrs), *operands)
    return list(results) if op.several_outputs else [results]


def with_true_as_one(array: Array) -> Array:
    """Any byte but 0 is a true boolean. But XLA, and NumPy's sorts, use the byte as it is."""
    return np.asarray(array.view(np.uint8) != 0) if array.dtype.kind == "b" else array


def explained(op: OpDef, error: Exception) -> Exception:
    """A kernel's error in this library's terms, where its shape rule could not foresee it."""
    if isinstance(error, UnifiedError) and not (op.unroll or op.is_users):
        error.origin = blamed_line() or error.origin  # A kernel cannot see whom its caller blames.
    if type(error) is OverflowError and op.operand_dtypes is not None:
        return RangeError(f"{op.name}: {error}; cast the tensor to a wider dtype first")
    if type(error) is IndexError and op.kind is Kind.MOVEMENT:  # A file may lack the index's check.
        return IndexingError(f"{op.name}: {error}")
    return error
