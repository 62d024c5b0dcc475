"""The functions of Python's standard library that look into values, or call the user's code."""

import copy
import dataclasses
import functools
import itertools
import logging
import math
import statistics
from collections.abc import Callable

import numpy as np

from unified.core.tensor import Tensor
from unified.frontend.python.iteration import iterate
from unified.frontend.python.operators import binary
from unified.frontend.python.users import call
from unified.frontend.values.arrays import operand
from unified.frontend.values.reach import arrays_within, is_behind, reaches_tensors
from unified.frontend.values.session import made_by, new
from unified.frontend.values.slots import Value

_Function = Callable[..., Value]


def _deep_copy(value: Value, memo: dict[int, Value] | None = None) -> Value:
    copies = {} if memo is None else memo
    for array in arrays_within(value):
        if isinstance(array, Tensor) or is_behind(array):
            copies.setdefault(id(array), copy.deepcopy(operand(array)))
    result = copy.deepcopy(value, copies)
    for each in copies.values():
        new(each)
    return result


def _of_a_copy(function: _Function) -> _Function:
    return lambda record, **options: made_by(function, _deep_copy(record), **options)


def _replace(record: Value, /, **changes: Value) -> Value:
    """`dataclasses.replace`, with `__post_init__` converted."""
    fields = dataclasses.fields(record)
    if not changes.keys() <= {field.name for field in fields if field.init}:
        return made_by(dataclasses.replace, record, **changes)
    kept = {field.name: getattr(record, field.name) for field in fields if field.init}
    return call(type(record), **kept | changes)


def _chain(rows: Value) -> Value:
    return new(itertools.chain.from_iterable(map(iterate, iterate(rows))))


def _accumulate(iterable: Value, func: Value = None, *, initial: Value = None) -> Value:
    add = functools.partial(call, func) if func else functools.partial(binary, "add")
    return new(itertools.accumulate(iterate(iterable), add, initial=initial))


def _starmap(function: Value, rows: Value, /) -> Value:
    return new(itertools.starmap(functools.partial(call, function), map(iterate, iterate(rows))))


def _statistic(function: _Function, of_vector: _Function) -> _Function:
    def compute(data: Value, *args: Value, **options: Value) -> Value:
        items = list(iterate(data))
        if args or options or len(items) < 2 or not reaches_tensors(items):
            return function(items, *args, **options)
        return call(of_vector, call(np.array, items))

    return compute


def _distance(p: Value, q: Value, /) -> Value:
    pairs = zip(iterate(p), iterate(q), strict=True)
    return call(math.hypot, *(binary("sub", call(float, a), call(float, b)) for a, b in pairs))


_STATISTICS: dict[_Function, _Function] = {
    statistics.mean: np.mean,
    statistics.fmean: np.mean,
    statistics.median: np.median,
    statistics.pstdev: np.std,
    statistics.pvariance: np.var,
    statistics.stdev: functools.partial(np.std, ddof=1),
    statistics.variance: functools.partial(np.var, ddof=1),
}

#: What stands for each function.
FUNCTIONS: dict[_Function, _Function] = {
    copy.deepcopy: _deep_copy,
    dataclasses.asdict: _of_a_copy(dataclasses.asdict),
    dataclasses.astuple: _of_a_copy(dataclasses.astuple),
    dataclasses.replace: _replace,
    itertools.chain: lambda *rows: _chain(rows),
    itertools.chain.from_iterable: _chain,
    itertools.accumulate: _accumulate,
    itertools.starmap: _starmap,
    logging.getLogger: logging.getLogger,  # It has no effect that a graph would have to repeat.
    math.dist: _distance,
    **{function: _statistic(function, ours) for function, ours in _STATISTICS.items()},
}
