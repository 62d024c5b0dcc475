"""`x[key]`, for any `x`."""

import collections
import operator
from collections.abc import Callable

import numpy as np

from unified.core.errors import ConversionError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.control.branches import choose
from unified.frontend.control.conditions import truth_of_tensor
from unified.frontend.python import indexing, sparse_matrices, tabular
from unified.frontend.python.users import special_method
from unified.frontend.values import integers
from unified.frontend.values.arrays import can_write_directly, need_whole_list, operand, resolved
from unified.frontend.values.known import constant, if_constant, if_plain
from unified.frontend.values.labels import MOST_OPTIONS, Label, chosen
from unified.frontend.values.ragged import Ragged
from unified.frontend.values.session import (
    current_session,
    made_by,
    refuse_side_effect,
    will_change,
)
from unified.frontend.values.slots import Contents, Value
from unified.frontend.values.tables import Table, table_of
from unified.ops.interop.numpy_dispatch import call_function
from unified.ops.interop.scipy_matrices import is_our_matrix
from unified.ops.sparse.dense_results import DenseMatrix, unwrap_matrix
from unified.state.places import CONTAINERS

_MOST_CHOICES_IN_A_STEP = 64


def for_each_option(label: Label, function: Callable[[Value], Value], first: int = 0) -> Value:
    """A function of a label, by a branch for each value that this may have."""
    if first == len(label.options) - 1:
        return function(label.options[first])
    return choose(
        truth_of_tensor(label.position == first),
        lambda: function(label.options[first]),
        lambda: for_each_option(label, function, first + 1),
    )


def will_modify(container: Value) -> None:
    """Note that a list, dict, set or deque is about to change."""
    if type(container) is list:
        need_whole_list(container, to_change=True)
    will_change(container, lambda: Contents(container), (id(container), Contents))


def will_modify_unseen(value: Value) -> None:
    """Refuse a change to a library's object that would have to be undone."""
    if current_session().traced_since(value):
        refuse_side_effect(f"changes a {type(value).__name__}")


def length(x: Value) -> Value:
    """`len(x)`."""
    if isinstance(x, Tensor | Ragged) and x.ndim:
        return x.shape[0]
    if type(x) is list and (table := table_of(x, needed=False)):
        return table.length
    return (special_method(x, "__len__") or (lambda: len(x)))()


def _known_key(key: Value, container: Value) -> Value:
    """A key for one of Python's containers, or for a library's."""
    if isinstance(key, slice):
        return slice(*(_known_key(x, container) for x in (key.start, key.stop, key.step)))
    if type(key) is tuple:
        return tuple(_known_key(x, container) for x in key)
    return constant(operand(key), f"an index into a {type(container).__name__}")


def _table_for(items: Value, key: Value, *, to_change: bool) -> Table | None:
    """The table through which to reach an item of a list or tuple, if it takes one."""
    if not integers.is_integer(key):
        return None
    is_traced = isinstance(key, Tensor)
    table = table_of(items, needed=is_traced)
    if table is None and is_traced and not to_change:
        (table := Table(items)).fill()
    return table if table and (is_traced or to_change or table.is_changed) else None


def _joined(joiner: Value, key: Value) -> Value:
    """`np.r_[key]` or `np.c_[key]`."""
    items = resolved(key if type(key) is tuple else (key,))
    if not any(map(indexing.is_traced, items)) and not any(isinstance(x, list) for x in items):
        return made_by(operator.getitem, joiner, items)
    if any(isinstance(item, str) for item in items):
        raise ConversionError("np.r_ and np.c_ take no string here; use np.concatenate")
    parts = [np.r_[_known_key(x, joiner)] if isinstance(x, slice) else x for x in items]
    if joiner is np.c_:
        return call_function(np.column_stack, [parts], {})
    return call_function(
        np.concatenate, [[call_function(np.atleast_1d, [x], {}) for x in parts]], {}
    )


def get_item(x: Value, key: Value) -> Value:
    """`x[key]`."""
    if isinstance(x, Tensor | Ragged | np.ndarray):
        if hasattr(x, "_layout") and not indexing.is_traced(key):
            return x[key]  # type: ignore[index]
        items = indexing.parse(key)
        if isinstance(x, np.ndarray) and operand(x) is x:
            items = tuple(map(if_plain, items))
            if not any(map(indexing.is_traced, items)):
                return made_by(operator.getitem, x, items if type(key) is tuple else items[0])
        return indexing.get_elements(x, items)
    if method := special_method(x, "__getitem__"):
        return method(key)
    if x is np.r_ or x is np.c_:
        return _joined(x, key)
    if isinstance(key, Label):
        return for_each_option(key, lambda option: get_item(x, option))
    key = if_constant(key)
    if isinstance(key, Tensor) and integers.is_integer(key):
        if type(x) is str and len(letters := sorted(set(x))) <= MOST_OPTIONS:
            return chosen(letters, get_item(np.array([*map(letters.index, x)]), key))
        if (values := tabular.by_position(x)) is not None:
            return get_item(values, key)
    if isinstance(x, list | tuple | range) and (table := _table_for(x, key, to_change=False)):
        return table.get(indexing.position_in(key, table.length, 0))
    key = _known_key(key, x)
    if isinstance(x, collections.defaultdict) and key not in x:
        will_modify(x)
    return made_by(operator.getitem, operand(x), key)


def _set_by_choice(items: list[Value], key: Tensor, value: Value) -> None:
    """Assign at a traced position of a list that has no table, by a choice for each item."""
    is_scalar = value._is_scalar if isinstance(value, Tensor) else np.isscalar(value)
    is_in_loop = any(region.kind == "loop" for region in current_session().since(items))
    if is_in_loop and not (is_scalar and len(items) <= _MOST_CHOICES_IN_A_STEP):
        raise ConversionError("this assigns to a list at a traced position; use an array")
    will_modify(items)
    position = as_tensor(indexing.position_in(key, len(items), 0))
    for i, old in enumerate(items):
        items[i] = choose(truth_of_tensor(position == i), lambda: value, lambda: old)  # noqa: B023


def _set_entries(matrix: Value, key: Value, value: Value) -> None:
    """Assign to a matrix of ours. While its pattern stays, that is a write to an array."""
    if isinstance(matrix, DenseMatrix):
        set_item(matrix.A, key, unwrap_matrix(value))
        return
    if (new := matrix._entries_after(key, value)).pattern == matrix._pattern:
        set_item(matrix._data, ..., new.values)
    else:
        will_modify_unseen(matrix)
        matrix._become(new)


def set_item(x: Value, key: Value, value: Value) -> None:
    """`x[key] = value`."""
    if isinstance(x, Tensor | Ragged | np.ndarray):
        items, value = indexing.parse(key), resolved(value, stacks_rows=True)
        if isinstance(x, np.ndarray) and can_write_directly(x):
            items, value = tuple(map(if_plain, items)), if_plain(value)
            if x.dtype.hasobject or not any(map(indexing.is_traced, (*items, *_leaves(value)))):
                x[items if type(key) is tuple else items[0]] = value
                return
        indexing.set_elements(x, items, value)
    elif method := special_method(x, "__setitem__"):
        method(key, value)
    elif type(x) is list and (table := _table_for(x, key := if_constant(key), to_change=True)):
        table.set(indexing.position_in(key, table.length, 0), value)
    elif type(x) is list and isinstance(key, Tensor) and integers.is_integer(key):
        _set_by_choice(x, key, value)
    elif isinstance(x, CONTAINERS):
        will_modify(x)
        x[_known_key(key, x)] = value  # type: ignore[index]
    elif is_our_matrix(x) or isinstance(x, DenseMatrix):
        _set_entries(x, resolved(key), resolved(value, stacks_rows=True))
    elif (data := sparse_matrices.data_after_assignment(x, key, value)) is not None:
        set_item(x.data, slice(x.nnz), data)
    else:
        sparse_matrices.refuse_traced_entries(x, value)
        will_modify_unseen(x)
        x[_known_key(key, x)] = constant(operand(value), f"what is stored in a {type(x).__name__}")


def _leaves(value: Value) -> list[Value]:
    return (
        [x for item in value for x in _leaves(item)] if isinstance(value, list | tuple) else [value]
    )


class Items:
    """Stands for an object in the target of an assignment to one of its items."""

    __slots__ = ("owner",)

    def __init__(self, owner: Value) -> None:
        self.owner = owner

    def __getitem__(self, key: Value) -> Value:
        return get_item(self.owner, key)

    def __setitem__(self, key: Value, value: Value) -> None:
        set_item(self.owner, key, value)

    def __delitem__(self, key: Value) -> None:
        if method := special_method(owner := self.owner, "__delitem__"):
            method(key)
            return
        (will_modify if isinstance(owner, CONTAINERS) else will_modify_unseen)(owner)
        del owner[_known_key(key, owner)]
