"""The functions of NumPy's that need more in converted code than a counterpart for tensors."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from unified.core.dims import is_unknown
from unified.core.errors import ConversionError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor, holds_tensors, mark_scalars
from unified.frontend.python import indexing
from unified.frontend.python.builtin_functions import example_of
from unified.frontend.python.iteration import iterate, range_bounds
from unified.frontend.python.libraries import as_callback, call_library
from unified.frontend.python.users import call
from unified.frontend.values import integers
from unified.frontend.values.arrays import operand, resolved
from unified.frontend.values.known import has_value, if_constant
from unified.frontend.values.ragged import Extent, Ragged
from unified.frontend.values.reach import reaches_tensors
from unified.frontend.values.slots import Value
from unified.ops.basic.creation import range_in_parts, to_tensor
from unified.ops.batching.api import vmap

_Function = Callable[..., Value]
_LONGEST_TRACED_RANGE = 2**24


def _of_the_type(function: _Function) -> _Function:
    return lambda *args: function(*map(example_of, args))


def _like(function: _Function) -> _Function:
    """Such an array is known, whatever the values of the one that it is like."""

    def make(like: Value, *args: Value, **options: Value) -> Value:
        is_fixed = isinstance(like, Tensor) and not is_unknown(*like.shape)
        return call_library(function, (example_of(like) if is_fixed else like, *args), options)

    return make


def _uninitialised(shape: Value, dtype: Value = float, *args: Value, **options: Value) -> Value:
    if args or options.keys() - {"order"}:
        return call_library(np.ndarray, (shape, dtype, *args), options)
    return call_library(np.zeros, (shape, dtype), options)


def _scalar_type(kind: type[np.generic]) -> _Function:
    def convert(value: Value = 0) -> Value:
        if isinstance(value := resolved(value, stacks_rows=True), Ragged):
            return call(np.astype, value, kind)
        if not (isinstance(value, Tensor) or holds_tensors(value)):
            return call_library(kind, (value,), {})
        result = to_tensor(value, kind, copy=True)
        return mark_scalars([result], [not result.shape])[0]

    return convert


def _from_iterator(items: Value, dtype: Value, count: int = -1) -> Value:
    listed = list(itertools.islice(iterate(items), None if count < 0 else count))
    if len(listed) < count or not reaches_tensors(listed):
        return call_library(np.fromiter, (listed, dtype, count), {})
    return call(np.array, listed, dtype)


def _is_traced(value: Value) -> bool:
    return isinstance(value, Tensor) and not has_value(value)


def _positions(function: _Function, finish: Callable[[Tensor], Value]) -> _Function:
    def find(condition: Value, *args: Value, **options: Value) -> Value:
        if _is_traced(condition := operand(condition)) and not (args or options):
            return finish(condition)
        return call_library(function, (condition, *args), options)

    return find


def _arange(*args: Value, **options: Value) -> Value:
    given = [if_constant(operand(x)) for x in args]
    if not any(map(_is_traced, given)) or not all(map(integers.is_integer, given)) or options:
        return call_library(np.arange, tuple(given), options)
    start, stop, step = map(integers.as_int, range_bounds(given))
    count = integers.count_of_range(start, stop, step)
    if (room := integers.bounds(count)[1]) > _LONGEST_TRACED_RANGE:
        raise ConversionError("np.arange has a traced length here; slice a longer one, as r[:n]")
    values = range_in_parts(room) * step + start
    return values if isinstance(count, int) else Ragged(values, (Extent(count),))


def call_vectorized(function: np.vectorize, *args: Value, **options: Value) -> Value:
    """A call of what `np.vectorize` has made."""
    if function.signature or function.excluded:
        return call_library(function, args, options)
    operands = resolved([*args, *options.values()])

    def of_elements(*elements: Value) -> Value:
        named = dict(zip(options, elements[len(args) :], strict=True))
        return call(function.pyfunc, *elements[: len(args)], **named)

    arrays = call(np.broadcast_arrays, *operands)
    columns, shape = [x.reshape(-1) for x in arrays], arrays[0].shape
    if any(isinstance(x, Tensor) for x in arrays):
        results = vmap(as_callback(of_elements))(*map(as_tensor, columns))
    else:  # The function may still close over traced values.
        rows = [of_elements(*row) for row in zip(*columns, strict=True)]
        results = (
            tuple(map(list, zip(*rows, strict=True))) if rows and type(rows[0]) is tuple else rows
        )
    parts = results if type(results) is tuple else (results,)
    dtypes = function.otypes or [None] * len(parts)
    outputs = [
        call(np.reshape, call(np.array, x, dtype), shape)
        for x, dtype in zip(parts, dtypes, strict=True)
    ]
    return tuple(outputs) if type(results) is tuple else outputs[0]


_SCALAR_TYPES = {np.dtype(code).type for code in "?bhilqBHILQefdFD"}

#: What stands for each function.
FUNCTIONS: dict[_Function, _Function] = {
    **{f: _of_the_type(f) for f in (np.isscalar, np.iterable, np.result_type)},
    **{f: _like(f) for f in (np.zeros_like, np.ones_like, np.full_like)},
    **{kind: _scalar_type(kind) for kind in _SCALAR_TYPES},
    # Zeros, so that no result differs between the modes.
    np.empty: functools.partial(call, np.zeros),
    np.empty_like: _like(np.zeros_like),
    np.ndarray: _uninitialised,
    np.arange: _arange,
    np.fromiter: _from_iterator,
    np.nonzero: _positions(np.nonzero, indexing.nonzero),
    np.where: _positions(np.where, indexing.nonzero),
    np.flatnonzero: _positions(np.flatnonzero, lambda x: indexing.nonzero(x.reshape(-1))[0]),
}
