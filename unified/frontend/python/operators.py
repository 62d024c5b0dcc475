"""Python's operators, for any operands."""

import functools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from unified.core.dims import Dim
from unified.core.dtypes import int64
from unified.core.errors import ConversionError, ShapeError, TracingError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor, holds_tensors
from unified.frontend.control import conditions
from unified.frontend.control.branches import choose, run_branch
from unified.frontend.control.conditions import Truth, any_flag, negation
from unified.frontend.control.messages import percent_format
from unified.frontend.control.variables import Variables
from unified.frontend.python import indexing, numbers
from unified.frontend.python.items import for_each_option, will_modify, will_modify_unseen
from unified.frontend.python.iteration import Steps, append, iterate
from unified.frontend.python.numbers import COMPARISONS, OPERATORS, in_python, is_python_number
from unified.frontend.python.ordering import has_traced_items
from unified.frontend.python.sparse_matrices import ours_beside
from unified.frontend.python.users import special_method
from unified.frontend.values import integers, ragged, ragged_functions
from unified.frontend.values.arrays import (
    MAY_SHARE,
    can_write_directly,
    locate,
    operand,
    partners,
    resolved,
)
from unified.frontend.values.known import constant, if_plain
from unified.frontend.values.labels import Label
from unified.frontend.values.ragged import Ragged
from unified.frontend.values.session import made_by
from unified.frontend.values.shadows import shadow_of
from unified.frontend.values.slots import Value, cells_in
from unified.frontend.values.tables import table_of
from unified.ops.interop.scipy_matrices import is_our_matrix, is_scipy_matrix
from unified.state.places import CONTAINERS

_NUMBERS = frozenset({int, float, bool, complex, np.float64, np.float32, np.int64, np.bool_})
_SEQUENCES = (list, tuple, str)
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


def truth(value: Value) -> Truth:
    """`bool(value)`."""
    if type(value) is bool:
        return value
    if type(value) is list and (table := table_of(value, needed=False)):
        return truth(table.length)
    if isinstance(value, Steps):
        return truth(value.count())
    if isinstance(value := operand(value), Tensor):
        return conditions.truth_of_tensor(value)
    if isinstance(value, Label):
        return truth(for_each_option(value, truth))
    if method := special_method(value, "__bool__") or special_method(value, "__len__"):
        return truth(method())
    return bool(value)


def branch(
    condition: Truth,
    if_true: Callable[[], object] | None,
    if_false: Callable[[], object] | None,
    cells: Callable[[], object],
    live: Collection[str],
) -> None:
    """An `if` statement."""
    if isinstance(condition, Tensor):
        run_branch(condition, if_true, if_false, Variables(cells_in(cells), live))
    elif block := if_true if condition else if_false:
        block()


def and_(first: Value, second: Callable[[], Value]) -> Value:
    """`first and second()`."""
    return choose(truth(first), second, lambda: first)


def or_(first: Value, second: Callable[[], Value]) -> Value:
    """`first or second()`."""
    return choose(truth(first), lambda: first, second)


def _by_users_method(name: str, a: Value, b: Value) -> Value:
    if (method := special_method(a, f"__{name}__")) and (result := method(b)) is not NotImplemented:
        return result
    reflected = special_method(b, f"__{_MIRRORED.get(name, f'r{name}')}__")
    # An array would take the other operand for an element, unless that asks it not to.
    if reflected and not (
        isinstance(a, np.ndarray) and getattr(b, "__array_ufunc__", 0) is not None
    ):
        return reflected(a)
    return NotImplemented


def _of_tensors(name: str, a: Value, b: Value) -> Value:
    if is_python_number(a) and is_python_number(b):
        return numbers.arithmetic(name, a, b)
    for sequence, other in ((a, b), (b, a)):
        if isinstance(sequence, _SEQUENCES) and (
            is_python_number(other) or (name == "mul" and integers.is_integer(other))
        ):
            count = constant(other, f"a number that is combined with a {type(sequence).__name__}")
            return made_by(
                OPERATORS[name], *((sequence, count) if sequence is a else (count, sequence))
            )
    result = OPERATORS[name](resolved(a, stacks_rows=True), resolved(b, stacks_rows=True))
    is_index = isinstance(result, Tensor) and result.dtype == int64
    if is_index and integers.is_integer(a) and integers.is_integer(b):
        integers.note_result(result, name, a, b)
    return result


def _compare_sequences(name: str, a: Sequence[Value], b: Sequence[Value]) -> Value:
    """The first items that differ decide, or else the lengths."""
    result = OPERATORS[name](len(a), len(b))
    for x, y in reversed([*zip(a, b, strict=False)]):
        are_equal = x is y or truth(compare("eq", x, y))
        result = choose(are_equal, lambda: result, lambda: truth(compare(name, x, y)))  # noqa: B023
    return result


def binary(name: str, a: Value, b: Value) -> Value:
    """`a + b`, and so on."""
    if type(a) in _NUMBERS and type(b) in _NUMBERS:
        return in_python(OPERATORS[name], a, b)
    if type(a) is str and name == "mod":
        return percent_format(a, b)
    if (result := _by_users_method(name, a, b)) is not NotImplemented:
        return result
    a, b = operand(ours_beside(a, b)), operand(ours_beside(b, a))
    if isinstance(a, np.ndarray | np.generic) or isinstance(b, np.ndarray | np.generic):
        a, b = resolved(a, stacks_rows=True), resolved(b, stacks_rows=True)
        a, b = (
            as_tensor(x) if isinstance(x, list | tuple) and holds_tensors(x) else x for x in (a, b)
        )
    if isinstance(a, Ragged) or isinstance(b, Ragged):
        if name == "matmul":
            return ragged_functions.matmul(a, b)
        return ragged.elementwise(OPERATORS[name], a, b)
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        return _of_tensors(name, a, b)
    if Steps in (type(a), type(b)) and {type(a), type(b)} <= {Steps, range}:
        raise ConversionError("a range with traced bounds is an operand here; use its bounds")
    are_sequences = any(isinstance(a, kind) and isinstance(b, kind) for kind in (tuple, list))
    if are_sequences and name in COMPARISONS and has_traced_items([a, b]):
        return _compare_sequences(name, a, b)
    try:
        return made_by(OPERATORS[name], a, b)
    except TracingError:
        if name not in COMPARISONS or Dim not in (type(a), type(b)):
            raise
        return OPERATORS[name](as_tensor(a), as_tensor(b))  # Each call settles an unknown size.


def unary(name: str, x: Value) -> Value:
    """`-x`, `+x`, `~x` or `abs(x)`."""
    if method := special_method(x, f"__{name}__"):
        return method()
    if isinstance(x := operand(x), Ragged):
        return ragged.elementwise(OPERATORS[name], x)
    if isinstance(x, Tensor) and x._handle.weak:
        return numbers.unary(name, x)
    return made_by(OPERATORS[name], x)


def _contains(items: Value, item: Value) -> Value:
    if method := special_method(items, "__contains__"):
        return truth(method(item))
    items, item = operand(items), operand(item)
    if isinstance(items, Tensor | Ragged) or (
        isinstance(items, np.ndarray) and isinstance(item, Tensor)
    ):
        equal = binary("eq", items, item)
        return truth((equal.filled(False) if isinstance(equal, Ragged) else equal).any())
    is_listed = isinstance(items, list | tuple | set | frozenset)
    if is_listed and any(isinstance(x, Tensor) for x in (item, *items)):
        return any_flag(*[x is item or truth(binary("eq", x, item)) for x in items])
    return constant(item, f"what is looked for in a {type(items).__name__}") in items


def _is_same(a: Value, b: Value) -> Truth:
    arrays = [
        x for x in (a, b) if isinstance(x, Tensor) or (isinstance(x, np.ndarray) and shadow_of(x))
    ]
    if a is b or len(arrays) < 2:
        return a is b
    (one, steps), (other, other_steps) = locate(a), locate(b)
    flags = [x.is_same for root, x in partners(one) if root is other]
    if any(flag is None for flag in flags):
        raise ConversionError(f"`is` cannot tell whether these are one array: {MAY_SHARE}")
    if steps or other_steps:
        return False
    return one is other or any_flag(*map(truth, flags))


def compare(name: str, a: Value, b: Value, *rest: tuple[str, Callable[[], Value]]) -> Value:
    """`a < b`, or a chain such as `a < b <= c`."""
    if isinstance(a, Label):
        result = for_each_option(a, lambda option: compare(name, option, b))
    elif isinstance(b, Label):
        result = for_each_option(b, lambda option: compare(name, a, option))
    elif name in COMPARISONS:
        result = binary(name, a, b)
    else:
        result = _is_same(a, b) if name.startswith("is") else _contains(b, a)
        result = negation(result) if "not" in name else result
    if not rest:
        return result
    (following, third), *others = rest
    return and_(result, lambda: compare(following, b, third(), *others))


# In place


def _update_array(name: str, x: Tensor | Ragged | np.ndarray, value: Value) -> None:
    value, update = resolved(value, stacks_rows=True), getattr(operator, f"__i{name}__")
    if isinstance(x, np.ndarray):
        value = if_plain(value)
        is_known = not (isinstance(value, Tensor | Ragged) or holds_tensors(value))
        if (is_known and can_write_directly(x)) or not x.flags.writeable or x.dtype.hasobject:
            update(x, value)
            return
    if isinstance(x, Ragged) or isinstance(value, Ragged):
        new = binary(name, x, value)
        if not np.can_cast(new.dtype, x.dtype, "same_kind") or new.ndim > x.ndim:
            raise ShapeError(f"an in-place {name} cannot change the dtype or the axes of an array")
    else:
        new = update(Tensor(as_tensor(operand(x)).handle), value)
    indexing.assign(
        locate(x.padded if isinstance(x, Ragged) else x), getattr(x, "extents", ()), new
    )


def _is_array(x: Value) -> bool:
    return isinstance(x, Ragged | np.ndarray) or (isinstance(x, Tensor) and not x._is_scalar)


def _update_matrix(name: str, x: Value, value: Value) -> Value:
    """Only scaling changes a sparse matrix in place, by writing to its data."""
    data: Value = x._data if is_our_matrix(x) else getattr(x, "data", None)
    is_scalar = type(value) in _NUMBERS or getattr(value, "shape", None) == ()
    if name in ("mul", "truediv") and is_scalar and _is_array(data) and not data.dtype.hasobject:
        _update_array(name, data, value)
        return x
    return binary(name, x, value)


def in_place(name: str, x: Value, value: Value) -> Value:
    """What `x += value` binds, and so on."""
    if type(x) in _NUMBERS:
        return binary(name, x, value)
    if _is_array(x):
        _update_array(name, x, value)
        return x
    if is_scipy_matrix(x) or is_our_matrix(x):
        return _update_matrix(name, x, value)
    method = special_method(x, f"__i{name}__")
    if method and (result := method(value)) is not NotImplemented:
        return result
    if isinstance(x, Tensor) or not hasattr(x, f"__i{name}__"):
        return binary(name, x, value)
    if type(x) is list and name == "add":
        return functools.reduce(append, list(iterate(value)), x)
    (will_modify if isinstance(x, CONTAINERS) else will_modify_unseen)(x)
    return getattr(operator, f"__i{name}__")(x, operand(value))


class Target(NamedTuple):
    """An item or an attribute that is about to be updated, with the value that it had."""

    holder: Value
    key: Value
    value: Value


def fetch(holder: Value, key: Value) -> Target:
    """The first half of `holder[key] += ...`, which comes before the other operand."""
    return Target(holder, key, holder[key])


def update(name: str, place: Target, value: Value) -> None:
    """The second half."""
    new = in_place(name, place.value, value)
    written = new.padded if isinstance(new, Ragged) else new
    is_view = isinstance(written, Tensor) and written._view is not None
    # A write through a view has reached its array already.
    if not (new is place.value and is_view and _is_array(getattr(place.holder, "owner", None))):
        place.holder[place.key] = new
