"""Calls into libraries: NumPy's and SciPy's go to ours if an operand is traced."""

import collections
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MethodType

import numpy as np

from unified.core import tree
from unified.core.dims import Dim
from unified.core.errors import ConversionError, DroppedGradientError, TracingError
from unified.core.origin import is_our_module
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.control.messages import printable
from unified.frontend.python import indexing, sparse_matrices
from unified.frontend.python.entering import converting, original_of
from unified.frontend.python.numbers import as_number
from unified.frontend.python.purity import STRUCTURAL, check_purity, module_of, name_of
from unified.frontend.python.users import is_users, package_of
from unified.frontend.values import ragged, ragged_functions
from unified.frontend.values.arrays import can_write_directly, locate, operand, resolved, write
from unified.frontend.values.known import as_python, example_of, is_constant, is_plain
from unified.frontend.values.ragged import Ragged, unsupported
from unified.frontend.values.reach import arrays_within, reaches_stale_memory, reaches_tensors
from unified.frontend.values.rows import has_rows
from unified.frontend.values.session import current_session, made_by
from unified.frontend.values.shadows import as_view_of_shadow, shadow_of
from unified.frontend.values.slots import Value
from unified.ops.interop import scipy_calls
from unified.ops.interop.counterparts import no_function_error
from unified.ops.interop.numpy_dispatch import NoCounterpartError, call_function
from unified.ops.interop.scipy_matrices import take_over_operators
from unified.ops.interop.ufunc_dispatch import call_ufunc
from unified.ops.sparse.dense_results import as_for_matrices

Arguments = Sequence[Value]
Options = Mapping[str, Value]

#: The functions and methods that write to their first argument.
_WRITERS = {"copyto", "put", "putmask", "place", "fill_diagonal", "put_along_axis", "at"}
_TAKE_CALLBACKS = (np.apply_along_axis, np.piecewise)
#: The modules whose functions take a function first.
_SOLVERS = ("scipy.integrate", "scipy.optimize")
#: The modules whose functions only move the items of a list around.
_REARRANGING = {"heapq", "_heapq", "bisect", "_bisect", "random"}
_WRITING_METHODS = {"fill", "sort", "put", "partition", "resize", "itemset", "byteswap"}


def as_callback(function: Value) -> Value:
    """What a library can call in the place of a function, to run it converted."""
    return converting(function, within=current_session())


def _callback_if_users(value: Value) -> Value:
    """An argument for a library: converted, if it is a function of the user's."""
    inner = value.func if isinstance(value, functools.partial) else value
    if isinstance(inner, MethodType):
        inner = inner.__func__
    return as_callback(value) if is_users(inner) else value


def _arrays_in(value: Value) -> Iterator[Tensor | Ragged]:
    if isinstance(value, Tensor | Ragged):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            if not isinstance(item, float | int):
                yield from _arrays_in(item)


def _replacing(value: Value, replace: Callable[[Value], Value]) -> Value:
    if type(value) in (list, tuple) and next(_arrays_in(value), None) is not None:
        return type(value)(_replacing(item, replace) for item in value)
    if type(value) is dict and next(_arrays_in(value), None) is not None:
        return {key: _replacing(item, replace) for key, item in value.items()}
    return replace(value) if isinstance(value, Tensor) else value


def _refuse_stale_memory(function: Value, *arguments: Value) -> None:
    if reaches_stale_memory(function, *arguments):
        raise ConversionError(
            f"{name_of(function)} could read an array inside an object, but that array has been "
            "given values which only converted code can see. Pass the array itself, or a .copy()"
        )


def _call_unconverted(function: Value, args: Arguments, options: Options) -> Value:
    """Call a library that knows nothing of tensors, or of shadows."""
    _refuse_stale_memory(function, args, options)
    try:
        return _call_as_it_is(function, args, options)
    except (DroppedGradientError, TracingError) as error:
        # Those tell the user to convert the caller, which is converted.
        if isinstance(error, ConversionError) or "un.convert" not in str(error):
            raise
        raise ConversionError(
            f"{name_of(function)} cannot take traced or differentiated values, as it is not "
            "converted. Write this with NumPy's functions, or wrap it with un.define_op"
        ) from error


def _call_with_values(function: Value, args: Arguments, options: Options) -> Value:
    """Call a library with the values of some constants. What it writes to those is passed on."""
    given: list[tuple[Tensor, Value]] = []

    def value_of(x: Tensor) -> Value:
        given.append((x, as_python(x)))
        return given[-1][1]

    result = _call_unconverted(function, *_replacing((tuple(args), dict(options)), value_of))
    for tensor, array in given:
        if isinstance(array, np.ndarray) and array.tobytes() != tensor.numpy().tobytes():
            write(locate(tensor), as_tensor(array))
    return result


def _ufunc_and_method(function: Value) -> tuple[np.ufunc, str] | None:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return owner, function.__name__
    return (function, "__call__") if isinstance(function, np.ufunc) else None


def _call_on_ragged(function: Value, args: Arguments, options: Options) -> Value:
    if function in ragged_functions.FUNCTIONS:
        return ragged_functions.FUNCTIONS[function](*args, **options)
    if isinstance(function, np.ufunc) and function.nout == 1 and not function.signature:
        return ragged.elementwise(functools.partial(function, **options), *args)
    raise unsupported(name_of(function))


def _joining_rows(function: Value, args: Arguments, options: Options) -> Value | None:
    """What joining some arrays gives, if that is simple now that they are stacked."""
    if len(args) > 2 or options.keys() - {"axis"}:  # Such as `out` or `dtype`.
        return None
    rows, axis = args[0], args[1] if args[1:] else options.get("axis", 0)
    if function is np.stack:
        return np.moveaxis(rows, 0, axis).copy()
    if function is np.column_stack and rows.ndim == 2:
        return rows.T.copy()
    if function is np.vstack and rows.ndim <= 2:
        return rows.reshape(len(rows), -1)
    is_end_to_end = function in (np.concatenate, np.vstack) and axis == 0 and rows.ndim > 1
    if is_end_to_end or (function is np.hstack and rows.ndim <= 2):
        return rows.reshape(-1, *rows.shape[2:])
    return None


def _call_ours(function: Value, args: Arguments, options: Options) -> Value:
    """Call our counterpart of a function of NumPy's or SciPy's."""
    if pair := _ufunc_and_method(function):
        return call_ufunc(*pair, args, dict(options))
    if package_of(module_of(function)) == "numpy":
        return call_function(function, args, options)
    if (ours := scipy_calls.counterpart(function)) is None:
        raise NoCounterpartError(f"unified has no counterpart of {name_of(function)}")
    if isinstance(ours, functools.partial):  # It has the parameters of a frozen distribution.
        return ours.func(*resolved(ours.args), *args, **resolved(ours.keywords), **options)
    _refuse_stale_memory(function)
    return made_by(ours, *args, **options)


def _no_counterpart_error(function: Value, error: Exception) -> ConversionError:
    reason = str(error.args[0])
    if "no counterpart" in reason:
        reason = (
            f"unified has no counterpart of {name_of(function)}, which has a traced operand here"
        )
    if "define_op" not in reason:
        reason += ". Write it with other functions, or wrap it with un.define_op"
    return ConversionError(reason)


def _is_known_number(x: Tensor | Ragged) -> bool:
    return isinstance(x, Tensor) and x._is_scalar and is_constant(x)


def _are_constants(arrays: Sequence[Tensor | Ragged]) -> bool:
    return all(isinstance(x, Tensor) and is_constant(x) for x in arrays)


def _call_as_it_is(function: Value, args: Arguments, options: Options) -> Value:
    check_purity(function, (*args, *options.values()))
    return made_by(function, *args, **options)


def _callbacks_in(value: Value) -> list[Value]:
    return [original_of(x) or x for x in (value if type(value) is list else [value]) if callable(x)]


def _hides_traced_values(args: Arguments, options: Options) -> bool:
    """Whether an object or a callback among the arguments holds a tensor that is no constant."""
    given = [original_of(x) or x for x in (*args, *options.values())]
    return any(isinstance(x, Tensor) and _is_traced(x) for x in arrays_within(given))


def _is_traced(x: Tensor) -> bool:
    return not x._handle._has_ended and not is_constant(x)


def _has_unknown_size(value: Value) -> bool:
    return any(map(_has_unknown_size, value)) if type(value) is tuple else type(value) is Dim


def _call_numerical(function: Value, args: Arguments, options: Options) -> Value:
    """A function of NumPy's or SciPy's."""
    arrays = list(_arrays_in((*args, *options.values())))
    # A callback may close over traced values.
    if package_of(module_of(function)) == "numpy":
        needs_ours = _has_unknown_size((*args, *options.values())) or (
            any(function is x for x in _TAKE_CALLBACKS)
            and reaches_tensors([*map(_callbacks_in, args)])
        )
    elif "sparse" in module_of(function):
        take_over_operators()  # The user's function may have imported it just now.
        if getattr(function, "__name__", "") in sparse_matrices.CHANGING_METHODS:
            sparse_matrices.refuse_traced_entries(function.__self__, *args, *options.values())
            return _call_with_values(function, args, options)
        given = [original_of(x) or x for x in (*args, *options.values())]
        objects = [x for x in given if not isinstance(x, Tensor)]
        needs_ours = reaches_tensors(objects) or any(
            is_our_module(type(x).__module__) for x in objects
        )
        if needs_ours and isinstance(function, type):  # A `LinearOperator` takes functions.
            args, options = (
                [*map(_callback_if_users, args)],
                {name: _callback_if_users(x) for name, x in options.items()},
            )
    else:
        hides_tensors = any(map(original_of, args)) or reaches_stale_memory(function)
        needs_ours = hides_tensors and scipy_calls.counterpart(function) is not None
    # SciPy's own frozen distribution has more methods than ours, and takes traced points too.
    suits_theirs = _are_constants(arrays) and scipy_calls.is_family(function)
    lack = None
    if not (suits_theirs or (all(map(_is_known_number, arrays)) and not needs_ours)):
        try:
            return _call_ours(function, args, options)
        except NoCounterpartError as error:
            if not _are_constants(arrays):
                raise _no_counterpart_error(function, error) from None
            lack = error
    try:
        return _call_with_values(function, args, options)
    except Exception as error:  # SciPy has errors of its own for what a callback gives it.
        if package_of(module_of(function)) == "scipy" and _hides_traced_values(args, options):
            raise _no_counterpart_error(
                function, lack or no_function_error(name_of(function))
            ) from error
        raise


def _call_foreign(function: Value, args: Arguments, options: Options) -> Value:
    """A function of any other library. It gets arrays where it can, and otherwise tensors."""
    if not _are_constants(list(_arrays_in((*args, *options.values())))):
        return _call_unconverted(function, args, options)
    # If it wrote to an array that has a shadow, the shadow would miss that.
    args = [as_view_of_shadow(x) if isinstance(x, np.ndarray) and shadow_of(x) else x for x in args]
    return _call_with_values(function, args, options)


def _call_reader(function: Value, args: Arguments, options: Options) -> Value:
    """A call that writes to none of its arguments, as far as we know."""
    package = package_of(module_of(function))
    if package in STRUCTURAL or package in _REARRANGING:
        # It may keep or change an argument, which then has to be the user's own.
        return _call_as_it_is(function, [*map(operand, args)], options)
    is_numerical = package in ("numpy", "scipy")
    is_dense = is_numerical and "sparse" not in module_of(function)
    if is_dense and sparse_matrices.has_traced_matrices(args):
        on_arrays = lambda f, *plain, **same: _call_reader(f, plain, same)  # noqa: E731
        return as_for_matrices(function, *args, _call=on_arrays, **options)
    had_rows = is_numerical and bool(args) and has_rows(args[0])

    def prepared(value: Value) -> Value:
        if is_numerical and type(value) is collections.deque:
            value = list(value)
        value = resolved(value, stacks_rows=is_numerical)
        if package == "unified" and tree.is_container(type(value)) and reaches_stale_memory(value):
            value = tree.map(operand, value)
        return value if isinstance(function, type) else _callback_if_users(value)

    args, options = [*map(prepared, args)], {name: prepared(x) for name, x in options.items()}
    is_solver = module_of(function).startswith(_SOLVERS)
    if is_solver and args and callable(args[0]) and not original_of(args[0]):
        args[0] = as_callback(args[0])  # Even a library's function will be given traced values.
    is_stacked = had_rows and isinstance(args[0], Tensor)
    if is_stacked and (joined := _joining_rows(function, args, options)) is not None:
        return joined
    if any(isinstance(x, Ragged) for x in _arrays_in((*args, *options.values()))):
        theirs = getattr(np, function.__name__, function) if package == "unified" else function
        return _call_on_ragged(theirs, args, options)
    if is_numerical:
        return _call_numerical(function, args, options)
    return (_call_as_it_is if package == "unified" else _call_foreign)(function, args, options)


# Calls that write


@functools.lru_cache(maxsize=1024)
def _place_of_out(function: Value) -> int | None:
    if isinstance(function, np.ufunc):
        return function.nin
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 2 if function is np.dot else None
    names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
    return names.index("out") if "out" in names else None


def _target_of(function: Value, args: Arguments, options: Options) -> int | str | None:
    """The position or the name of the argument that a call writes to."""
    if package_of(module_of(function)) not in ("numpy", "scipy", "unified"):
        return None
    if options.get("out") is not None:
        return "out"
    if args and getattr(function, "__name__", "") in _WRITERS:
        return 0
    is_numpys = (
        isinstance(function, np.ufunc) or type(function) is type(np.sum) or function is np.dot
    )
    place = _place_of_out(function) if is_numpys and len(args) > 1 else None
    return place if place is not None and place < len(args) and args[place] is not None else None


def _call_writer(
    run: Callable[[Arguments, Options], Value], where: int | str, args: Arguments, options: Options
) -> Value:
    """Let a call write to a copy of its target, and then write that under all its names."""
    given = options[where] if isinstance(where, str) else args[where]
    target = given[0] if type(given) is tuple and len(given) == 1 else given
    if isinstance(target, Ragged):
        raise unsupported("out=")
    if type(target) is tuple:
        raise ConversionError("out= takes one array here")
    others = resolved([x for x in (*args, *options.values()) if x is not given])
    is_known = all(isinstance(x, Tensor) and is_plain(x) for x in _arrays_in(others))
    if not isinstance(target, Tensor | np.ndarray) or (
        isinstance(target, np.ndarray) and is_known and can_write_directly(target)
    ):
        return run(*_replacing((tuple(map(operand, args)), dict(options)), as_python))
    copy = Tensor(as_tensor(operand(target)).handle)
    if isinstance(where, str):
        result = run(args, {**options, where: copy})
    else:
        result = run([*args[:where], copy, *args[where + 1 :]], options)
    indexing.set_all_elements(target, copy)
    return None if result is None else target


def call_library(function: Value, args: Arguments, options: Options) -> Value:
    """Call a function that is not the user's."""
    if (where := _target_of(function, args, options)) is None:
        return _call_reader(function, args, options)
    return _call_writer(functools.partial(_call_reader, function), where, args, options)


# The methods of arrays


def _to_list(x: Tensor) -> Value:
    if x.shape:
        return [_to_list(row) for row in x]
    return as_number(
        x, np.result_type({"b": bool, "f": float, "c": complex}.get(x.dtype.kind, int))
    )


def _as_python_numbers(x: Tensor, name: str, position: Arguments) -> Value:
    """`x.tolist()` or `x.item(*position)`."""
    if name == "tolist":
        return _to_list(x)
    if len(position) > 1:
        return _to_list(x[tuple(position)])
    return _to_list(x.reshape(-1)[position[0]] if position else x.reshape(()))


def _call_method_of_tensor(name: str, x: Tensor, args: Arguments, options: Options) -> Value:
    if name in ("item", "tolist") and not is_plain(x):
        return _as_python_numbers(x, name, args)
    if name == "nonzero" and not is_constant(x):
        return indexing.nonzero(x)
    if not hasattr(x, name):
        raise NoCounterpartError("unified has no counterpart")
    return getattr(x, name)(*args, **options)


def _call_method(name: str, args: Arguments, options: Options) -> Value:
    args, options = resolved((tuple(args), dict(options)))
    array, arrays = args[0], list(_arrays_in((*args, *options.values())))
    if any(isinstance(x, Ragged) for x in arrays):
        if not hasattr(np, name) or name in _WRITING_METHODS:
            raise unsupported(f".{name}()")
        return _call_on_ragged(getattr(np, name), args, options)
    kind = np.ndarray if array.shape else type(example_of(array))
    theirs = getattr(kind if hasattr(kind, name) else np.generic, name)
    if isinstance(array, np.ndarray) and all(map(_is_known_number, arrays)):
        return _call_with_values(theirs, args, options)
    try:
        return _call_method_of_tensor(name, as_tensor(array), args[1:], options)
    except NoCounterpartError as error:
        if not _are_constants(arrays):
            raise _no_counterpart_error(theirs, error) from None
        return _call_with_values(theirs, args, options)


def call_array_method(array: Value, name: str, args: Arguments, options: Options) -> Value:
    """`array.name(*args, **options)`."""
    run = functools.partial(_call_method, name)
    where = 0 if name in _WRITING_METHODS else "out" if options.get("out") is not None else None
    if where is None:
        return run((array, *args), options)
    return _call_writer(run, where, (array, *args), options)


def in_text(function: Value, args: Arguments, options: Options) -> Value:
    """Call what makes text of its arguments, such as `str.format` or an error's class."""
    return made_by(function, *map(printable, args), **{x: printable(y) for x, y in options.items()})
