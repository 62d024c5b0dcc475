"""Sorting and searching tuples and lists whose items may be traced."""

import bisect
import functools
from collections.abc import Callable, Sequence

import numpy as np

from unified.core.errors import ConversionError
from unified.core.tensor import Tensor
from unified.frontend.python.iteration import iterate
from unified.frontend.python.numbers import to_int
from unified.frontend.python.users import call
from unified.frontend.values.arrays import operand, resolved, stacked
from unified.frontend.values.known import has_value
from unified.frontend.values.session import new
from unified.frontend.values.slots import Value
from unified.frontend.values.tables import Table


def has_traced_items(value: Value) -> bool:
    """Whether it is traced, or is a tuple or a list with something traced in it."""
    if isinstance(value, tuple | list):
        return any(map(has_traced_items, value))
    return isinstance(value := operand(value), Tensor) and not has_value(value)


def _order_of(keys: Sequence[Value]) -> Tensor:
    """The positions of some numbers, or tuples of numbers, from the least to the greatest."""
    is_nested = isinstance(keys[0], tuple | list)
    columns = [stacked(x) for x in zip(*keys, strict=True)] if is_nested else [stacked(keys)]
    if any(column.ndim != 1 for column in columns):
        raise ConversionError("traced keys of a sort have to be numbers, or tuples of numbers")
    order: Value = np.lexsort(tuple(reversed(columns)))
    return order  # type: ignore[no-any-return]


def sort(items: Value, /, *, key: Value = None, reverse: bool = False) -> list[Value]:
    """`sorted`."""
    listed = list(iterate(items))
    keys = resolved([call(key, item) for item in listed] if key else listed)
    if len(listed) < 2 or not has_traced_items(keys):
        positions = sorted(range(len(listed)), key=keys.__getitem__, reverse=reverse)
        return new([listed[i] for i in positions])  # type: ignore[no-any-return]
    # Equal keys keep their order in either direction.
    direction = slice(None, None, -1 if reverse else 1)
    order = _order_of(keys[direction])
    (table := Table(listed[direction])).fill()
    table.seal_items()
    return new([table.get(to_int(position)) for position in order][direction])  # type: ignore[no-any-return]


def _bisect(
    function: Value, side: str, items: Value, x: Value, *args: Value, **options: Value
) -> Value:
    items, x = resolved([items, x])
    if args or options or not (has_traced_items([items, x]) and np.ndim(x) == 0):
        return function(items, x, *args, **options)
    return to_int(call(np.searchsorted, items, x, side))


#: What stands for each function.
FUNCTIONS: dict[Callable[..., Value], Callable[..., Value]] = {
    sorted: sort,
    bisect.bisect_left: functools.partial(_bisect, bisect.bisect_left, "left"),
    bisect.bisect_right: functools.partial(_bisect, bisect.bisect_right, "right"),
}
