"""Python's built-in functions, on values that may be traced."""

import builtins
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator

import numpy as np

from unified.core.dtypes import complex128, float64
from unified.core.errors import ConversionError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.control.branches import choose
from unified.frontend.control.conditions import known_truth, negation
from unified.frontend.control.errors import check
from unified.frontend.control.messages import print_when_run, printable
from unified.frontend.python import attributes, iteration, numbers, operators, sparse_matrices
from unified.frontend.python.items import get_item, length, set_item
from unified.frontend.python.iteration import Add, Fold, Steps, append, fold_over, iterate
from unified.frontend.python.operators import binary, truth, unary
from unified.frontend.python.users import call, special_method
from unified.frontend.values import known
from unified.frontend.values.arrays import operand, stacked
from unified.frontend.values.known import if_plain
from unified.frontend.values.labels import Label
from unified.frontend.values.ragged import Ragged
from unified.frontend.values.rows import has_rows
from unified.frontend.values.session import new
from unified.frontend.values.slots import UNBOUND, MaybeBound, Undefined, Value
from unified.ops.interop.scipy_matrices import is_our_matrix

_Function = Callable[..., Value]

# Types


def example_of(value: Value) -> Value:
    """A value of the type that this one would have in plain Python."""
    if isinstance(value, Steps):
        return range(0)
    if isinstance(value, Label):
        return value.options[0]
    if is_our_matrix(value):
        return sparse_matrices.example_of(value)
    return known.example_of(value.padded if isinstance(value, Ragged) else value)


def _isinstance(value: Value, kinds: Value) -> bool:
    if type(value).__module__ == "unified.interpolate":  # It may stand for SciPy's of that name.
        theirs = getattr(sys.modules.get("scipy.interpolate"), type(value).__name__, type(value))
        return issubclass(theirs, kinds) or isinstance(value, kinds)
    return isinstance(example_of(value), kinds) or (
        (isinstance(value, Tensor) or is_our_matrix(value)) and isinstance(value, kinds)
    )


def _getattr(value: Value, name: str, *default: Value) -> Value:
    try:
        return attributes.get_attribute(value, name)
    except AttributeError:
        if default:
            return default[0]
        raise


# Numbers


def _conversion(kind: type, of_tensor: _Function) -> _Function:
    def convert(*args: Value, **options: Value) -> Value:
        if len(args) == 1 and (method := special_method(args[0], f"__{kind.__name__}__")):
            return method()
        args = tuple(if_plain(operand(x)) for x in args)
        return (of_tensor if any(isinstance(x, Tensor) for x in args) else kind)(*args, **options)

    return convert


def _complex(real: Value, imag: Value = 0.0) -> Value:
    return numbers.as_number(as_tensor(real) + 1j * imag, complex128)


def _round(number: Value, ndigits: Value = None) -> Value:
    if not isinstance(number := if_plain(operand(number)), Tensor):
        return round(number, ndigits)
    if ndigits is None:
        return numbers.to_int(np.rint(number) if number.dtype.kind == "f" else number)
    is_float = number._handle.weak and number.dtype.kind == "f"
    rounded = numbers.round_float(number, ndigits) if is_float else round(number, ndigits)
    return numbers.as_number(rounded, number.dtype) if number._handle.weak else rounded


def _pow(base: Value, exp: Value, mod: Value = None) -> Value:
    return binary("pow", base, exp) if mod is None else pow(*map(operator.index, (base, exp, mod)))


# Folds


def _finished(state: Value) -> Value:
    if isinstance(state, Undefined):
        raise ConversionError(state.reason)
    return state


def _sum(fold: Fold, /, start: Value = 0) -> Value:
    return _finished(fold(start, lambda total, item: binary("add", total, item)))


def _product(fold: Fold, /, *, start: Value = 1) -> Value:
    return _finished(fold(start, lambda total, item: binary("mul", total, item)))


def _any(fold: Fold, /) -> Value:
    return fold(False, lambda found, item: operators.or_(found, lambda: truth(item)))


def _all(fold: Fold, /) -> Value:
    return negation(
        _any(lambda start, add: fold(start, lambda x, item: add(x, negation(truth(item)))))
    )


def _extreme(beats: str) -> _Function:
    def better(best: Value, entry: tuple[Value, ...]) -> Value:
        """An entry is an item, with its key before it if it has one."""
        if isinstance(best, MaybeBound):
            return choose(best.is_bound, lambda: better(best.value, entry), lambda: entry)
        if best is UNBOUND:
            return entry
        return choose(truth(binary(beats, entry[0], best[0])), lambda: entry, lambda: best)

    def of_fold(fold: Fold, /, *, key: _Function | None = None, default: Value = UNBOUND) -> Value:
        # The state is in a tuple, so that it is a value even while there is no best entry.
        def add(state: tuple[Value], item: Value) -> tuple[Value]:
            return (better(state[0], (call(key, item), item) if key else (item,)),)

        (best,) = _finished(fold((UNBOUND,), add))
        error = ValueError("min() or max() of an empty sequence")
        if best is UNBOUND and default is UNBOUND:
            raise error
        if not isinstance(best, MaybeBound):
            return default if best is UNBOUND else best[-1]
        if default is not UNBOUND:
            return choose(best.is_bound, lambda: best.value[-1], lambda: default)
        check(best.is_bound, error)
        return best.value[-1]

    return of_fold


def _as_list(fold: Fold, /) -> Value:
    items = new([])

    def add(_: None, item: Value) -> None:
        append(items, item)

    # The list cannot be the state: in a call named `any` or `all`, a true state ends the loop.
    fold(None, add)
    return items


#: For the functions that take items one by one: the same, of a `Fold`.
_FOLDS: dict[_Function, _Function] = {
    sum: _sum,
    math.fsum: lambda fold: FUNCTIONS[float](_sum(fold)),
    math.prod: _product,
    any: _any,
    all: _all,
    min: _extreme("lt"),
    max: _extreme("gt"),
}


def fold_comprehension(
    function: _Function,
    comprehension: Callable[[Value, Value, Add], Value],
    items: Value,
    /,
    *args: Value,
    **options: Value,
) -> Value:
    """A call whose first argument is a comprehension, which has become a function that folds."""
    fold = functools.partial(comprehension, items)
    if any(function is x for x in _FOLDS) and not (args and function in (min, max)):
        return _FOLDS[function](fold, *args, **options)
    return call(function, _as_list(fold), *args, **options)


def _folding(function: _Function, of_vector: _Function | None) -> _Function:
    def run(items: Value, /, *args: Value, **options: Value) -> Value:
        if function in (min, max) and args:
            return _FOLDS[function](
                lambda start, add: functools.reduce(add, (items, *args), start), **options
            )
        is_table = has_rows(items) and not isinstance(items[0], list | tuple)
        values = stacked(items) if is_table else operand(items)
        if of_vector and _adds_like_numpy(values) and not (args or options):
            return call(of_vector, values, axis=0)
        is_traced = isinstance(values, Tensor | Ragged | Steps) or _has_tensors(values)
        if is_traced or options.get("key"):
            return _FOLDS[function](fold_over(values), *args, **options)
        if isinstance(values, Iterator) and function in (any, all):
            return function(known_truth(truth(x)) for x in iterate(values))
        listed = list(iterate(values))
        if _has_tensors(listed) or not all(map(np.isscalar, listed)) or _has_tensors(args):
            return _FOLDS[function](fold_over(listed), *args, **options)
        return function(listed, *args, **options)

    return run


def _adds_like_numpy(items: Value) -> bool:
    """Whether Python's sum of these is NumPy's, which widens narrow integers."""
    if not isinstance(items, Tensor | Ragged) or not items.ndim:
        return False
    return items.dtype.kind not in "iu" or items.dtype == np.int64


def _has_tensors(items: Value) -> bool:
    return isinstance(items, list | tuple) and any(isinstance(x, Tensor) for x in items)


# Iterators


def _over_items(function: _Function, first: int = 0, count: int | None = None) -> _Function:
    """A function whose arguments from `first` on, or `count` of them, are iterables."""

    def run(*args: Value, **options: Value) -> Value:
        given, last = list(args), len(args) if count is None else first + count
        given[:first] = [x and functools.partial(call, x) for x in args[:first]]
        given[first:last] = map(iterate, args[first:last])
        return new(function(*given, **options))

    return run


def _hashing(kind: type) -> _Function:
    return lambda items=(): new(kind(map(known.hashable, iterate(items))))


def _dict(items: Value = (), /, **others: Value) -> Value:
    if not hasattr(items, "keys"):
        items = [(known.hashable(key), value) for key, value in map(iterate, iterate(items))]
    return new(dict(items, **others))


def _reversed(items: Value) -> Value:
    is_ours = isinstance(items, Tensor | Ragged | np.ndarray | Steps)
    return new(
        iter(iteration.call_for_loop(reversed, items)) if is_ours else reversed(operand(items))
    )


def _next(iterator: Value, *default: Value) -> Value:
    return next(iterate(iterator), *default)


def _text(function: _Function) -> _Function:
    return lambda *args: function(*map(printable, args))


#: What stands for each function.
FUNCTIONS: dict[_Function, _Function] = {
    isinstance: _isinstance,
    type: lambda *args: type(example_of(args[0])) if len(args) == 1 else type(*args),
    hasattr: lambda value, name: hasattr(example_of(value), name),
    getattr: _getattr,
    setattr: attributes.set_attribute,
    object.__setattr__: attributes.store_attribute,
    delattr: lambda value, name: attributes.Attributes(value).__delitem__(name),
    len: lambda items: items.count() if isinstance(items, Steps) else length(items),
    range: iteration.make_range,
    bool: lambda value=False: truth(value),
    int: _conversion(int, numbers.to_int),
    float: _conversion(float, lambda x: numbers.as_number(x, float64)),
    complex: _conversion(complex, _complex),
    round: _round,
    pow: _pow,
    divmod: lambda a, b: (binary("floordiv", a, b), binary("mod", a, b)),
    abs: functools.partial(unary, "abs"),
    **{f: _folding(f, {sum: np.sum, math.prod: np.prod}.get(f)) for f in _FOLDS},  # type: ignore[arg-type]
    **{f: _over_items(f, count=1) for f in (list, tuple, enumerate)},
    **{f: _hashing(f) for f in (set, frozenset)},
    dict: _dict,
    **{f: _over_items(f, first=1) for f in (map, filter)},
    zip: _over_items(zip),
    iter: lambda *args: (
        new(iterate(*args)) if len(args) == 1 and not isinstance(args[0], Iterator) else iter(*args)
    ),
    reversed: _reversed,
    next: _next,
    **{f: _text(f) for f in (str, repr, format)},
    builtins.print: lambda *args, **options: print_when_run(lambda: (args, options)),
    functools.reduce: lambda f, items, *start: functools.reduce(
        functools.partial(call, f), iterate(items), *start
    ),
    operator.getitem: get_item,
    operator.setitem: set_item,
    **{
        f: functools.partial(unary if name in ("neg", "pos", "invert", "abs") else binary, name)
        for name, f in numbers.OPERATORS.items()
    },
}
