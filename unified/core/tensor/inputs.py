"""Taking the user's arrays, scalars and lists in."""

import sys
import weakref
from collections import deque
from typing import Literal

import numpy as np
from numpy import ndarray

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dtypes import SCALAR_DTYPES, SUPPORTED, DType, as_dtype
from unified.core.errors import DTypeError, RangeError, ShapeError, UnifiedError
from unified.core.handles import Array, ArrayHandle
from unified.core.kernels import quiet
from unified.core.marks import is_internal, put_mark
from unified.core.tensor.labels import Labelled
from unified.core.tensor.tables import is_table, table_values
from unified.core.warnings import NumPyMismatchWarning, warn

#: Vector loads are quickest at this alignment, and JAX shares no other memory.
ALIGNMENT = 64
_LEAST_ALIGNED_BYTES = 4096
_MOST_AXES = 64
_SEQUENCES = (list, tuple, deque)

_copies: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def aligned_block(nbytes: int) -> tuple[Array, int]:
    """New memory, and the offset at which this many aligned bytes begin in it."""
    block = np.empty(nbytes + ALIGNMENT, np.uint8)
    return block, -block.ctypes.data % ALIGNMENT


def _aligned_copy(value: Array) -> Array:
    copy: Array = np.ndarray(value.shape, as_dtype(value.dtype), *aligned_block(value.nbytes))
    copy[...] = value
    return copy


def to_array(value: object, dtype: DType | None = None, *, copy: bool | None = True) -> Array:
    """`value` as an array of a supported dtype; by default a copy, which nobody else can change."""
    _refuse_masked(value)
    if isinstance(value, _SEQUENCES):
        _refuse_bottomless(value)
    elif type(value) is not ndarray and copy is not False and is_table(value):
        value = table_values(value)
    if copy and type(value) is ndarray and value.nbytes >= _LEAST_ALIGNED_BYTES and dtype is None:
        return _aligned_copy(value)
    order: Literal["C", "K"] = "C" if copy else "K"
    try:
        array: Array = np.array(value, copy=copy if dtype is None else None, order=order)
        if array.dtype not in SUPPORTED:
            if array.dtype.hasobject and not isinstance(value, np.ndarray):
                array = _only_numbers(array, dtype)
            array = np.array(array, as_dtype(array.dtype), copy=None if copy else copy)
        if dtype is not None:
            # From `value`, so that NumPy checks Python integers against the range of the dtype.
            array = quiet().run(np.array, value, dtype, copy=copy, order=order)
    except UnifiedError:
        raise
    except OverflowError as error:
        raise RangeError(str(error)) from None
    except ValueError as error:
        raise ShapeError(f"cannot make a tensor of this {type(value).__name__}: {error}") from None
    except TypeError as error:
        raise DTypeError(f"cannot make a tensor of this {type(value).__name__}: {error}") from None
    return array


def _refuse_masked(value: object) -> None:
    # It is slow to import. Until some thread has finished doing so, no such array can exist.
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", None)
    if masked is None:
        return
    parts = tree.leaves(value) if isinstance(value, list | tuple) else [value]
    if any(isinstance(part, masked) for part in parts):
        raise DTypeError(
            "a masked array cannot become a tensor, as its mask would be lost; "
            "use x.filled(value), and un.where with the mask"
        )


def _refuse_bottomless(value: object) -> None:
    """NumPy would go down every path of a sequence that contains itself, 64 deep."""
    for _ in range(_MOST_AXES + 1):
        if not (isinstance(value, _SEQUENCES) and value):
            return
        value = value[0]
    raise ShapeError(
        f"a tensor has at most {_MOST_AXES} axes, but these sequences are nested deeper; "
        "does one contain itself?"
    )


def _only_numbers(objects: Array, dtype: DType | None) -> Array:
    """NumPy falls back to objects for integers beyond 64 bits, and for what is no number."""
    for item in objects.flat:
        if hasattr(item, "tocsr"):
            raise DTypeError(
                f"cannot make a tensor of a {type(item).__name__}; use its .toarray(), or "
                "un.sparse.csr_array(a), which can be differentiated and passed to un.function"
            )
        if not isinstance(item, int | float | complex | np.number):
            raise DTypeError(
                f"cannot make a tensor of an object of type {type(item).__name__}; "
                "give an array, a number or a nested list of numbers"
            )
    if dtype is None:
        raise RangeError("an integer is too large for 64 bits; give dtype=un.float64")
    return objects.astype(dtype)


def _have_same_bits(one: Array, other: Array) -> bool:
    if one.dtype.kind == "c":
        return _have_same_bits(one.real, other.real) and _have_same_bits(one.imag, other.imag)
    word = f"u{one.itemsize}"
    return bool((one.view(word) == other.view(word)).all())


def _shared_copy(value: Array) -> Array:
    """A copy, or the last one of the same memory if that is still held and nothing has changed."""
    key = (value.ctypes.data, value.shape, value.strides, value.dtype)
    copy = _copies.get(key)
    if copy is None or not _have_same_bits(copy, value):
        copy = _copies[key] = _aligned_copy(value)
    return copy


def literal(value: object) -> ArrayHandle:
    """A handle to a value that holds no tensors. Python scalars stay weak, and labels are noted."""
    if type(value) in SCALAR_DTYPES:
        return ArrayHandle(value)
    if type(value) is ndarray and value.nbytes >= _LEAST_ALIGNED_BYTES:
        frame = current_frame()
        # A tape or a graph keeps its operands, and would keep a matrix once for each use.
        if (frame.tracing or frame.watchers) and value.dtype in SUPPORTED:
            return ArrayHandle(_shared_copy(value))
    if isinstance(value, np.matrix):
        warn(
            "an np.matrix counts as a plain array here, so * and ** go element by element. Give "
            "np.asarray(m), and write @ for a product",
            NumPyMismatchWarning,
        )
    handle = ArrayHandle(to_array(value))
    if type(value) is not ndarray and is_table(value) and not is_internal.get():
        put_mark(handle, Labelled.of(value, handle.value))
    return handle
