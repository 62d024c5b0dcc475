"""Answering NumPy's own functions with ours of the same name.

What has no public function, or has an option that the public one lacks, goes to `numpy_only`.
Calls come through NumPy's protocols or straight from converted code, so they are taken in every
form that NumPy takes, and a tensor may lie anywhere in a list.
"""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.handles import Array
from unified.core.marks import internally
from unified.core.process import lazy
from unified.core.tensor.tensor import PLAIN_OPERANDS, Tensor, library
from unified.ops.basic.creation import to_tensor
from unified.ops.interop.counterparts import (
    NOT_GIVEN,
    NUMPY_ONLY,
    NoCounterpartError as NoCounterpartError,
    call_by_name,
    check_options,
    no_function_error,
    no_option_error,
    our_signature,
    renames,
    takes_as_given,
    their_signature,
    unknown_option,
    without_defaults,
)
from unified.ops.interop.pandas_objects import pass_labels_on
from unified.ops.interop.writing import store_in_out

_MODULES = {"numpy": None, "numpy.linalg": "linalg", "numpy.fft": "fft"}
# These need no values, or give no array: NumPy can answer them itself.
_OF_SPECS = {"shape", "ndim", "size", "iscomplexobj", "isrealobj", "common_type", "iterable"}
_OF_SPECS |= {"diag_indices_from", "tril_indices_from", "triu_indices_from", "einsum_path"}
_OF_VALUES = {"may_share_memory", "shares_memory"}
_EXPORTS = {"array2string", "array_repr", "array_str", "save", "savetxt", "savez"}
_EXPORTS |= {"savez_compressed"}
# These write to their first argument. If that is NumPy's own array, they are exports too.
_WRITERS = {"copyto": "dst", "put": "a", "putmask": "a", "place": "arr", "put_along_axis": "arr"}
_WRITERS |= {"fill_diagonal": "a"}
# These call the method of a series or a frame. NumPy's other functions take it for a plain array.
_KEEP_LABELS = {"sum", "prod", "mean", "std", "var", "max", "min", "amax", "amin", "argmax"}
_KEEP_LABELS |= {"argmin", "cumsum", "cumprod", "any", "all", "clip", "transpose", "squeeze"}
# So do these, or they index it. But ours are made of steps that give plain arrays.
_SAME_LABELS = {"round", "around", "argsort", "isneginf", "isposinf", "fix"}
_MOVE_LABELS = {"flip", "repeat"}
# The defaults that no signature shows.
UFUNC_DEFAULTS: dict[str, object] = {"where": True, "casting": "same_kind", "order": "K"}
_HIDDEN_DEFAULTS: dict[str, dict[str, object]] = {
    "einsum": {"casting": "safe", "order": "K"},
    "clip": UFUNC_DEFAULTS,
}
# These change no result that is a tensor.
_IDLE_OPTIONS = ("subok", "overwrite_input")
# NumPy hands the `out=` of these to a ufunc, which broadcasts to it. Other functions refuse to.
_ELEMENTWISE = ("clip", "round", "around", "fix", "isposinf", "isneginf", "outer")
_PLAIN_ARGUMENTS = {*PLAIN_OPERANDS, type(None)}
_Parameter = inspect.Parameter


@functools.cache
def numpy_only_table() -> Mapping[object, Callable[..., Any]]:
    """`NUMPY_ONLY`, which the first call fills."""
    lazy.load("unified.ops.interop.numpy_only")
    return NUMPY_ONLY


@functools.cache
def public_function(module: str | None, name: str) -> Callable[..., Any] | None:
    """Ours of this name, in `unified` or in one of its public modules."""
    namespace = getattr(library.namespace, module) if module else library.namespace
    return getattr(namespace, name) if name in namespace.__all__ else None


def candidates_for(
    theirs: object, public: Callable[..., Any] | None
) -> Iterator[Callable[..., Any]]:
    """The functions that may answer, of which the last takes the most options."""
    if public is not None:
        yield public
    if theirs in numpy_only_table():
        yield NUMPY_ONLY[theirs]


def answered_names(module: str = "numpy") -> list[str]:
    """The functions and ufuncs of "numpy", "numpy.linalg" or "numpy.fft" that take tensors."""
    namespace = getattr(np, _MODULES[module] or "", np)
    by_numpy = _OF_SPECS | _OF_VALUES | _EXPORTS if module == "numpy" else set()

    def is_answered(function: Any) -> bool:
        if isinstance(function, type) or not callable(function):
            return False
        name = getattr(function, "__name__", "")
        # Our `load` reads other files than NumPy's.
        is_public = name != "load" and public_function(_MODULES[module], name)
        return bool(is_public) or name in by_numpy or function in numpy_only_table()

    return sorted(name for name in namespace.__all__ if is_answered(getattr(namespace, name)))


def convert_tensors(arguments: tree.Tree, convert: Callable[[Tensor], Array]) -> tree.Tree:
    """The arguments, with an array in place of each tensor."""
    return tree.map(lambda x: convert(x) if isinstance(x, Tensor) else x, arguments)


def _zeros_of_spec(x: Tensor) -> Array:
    return np.broadcast_to(np.zeros((), x.dtype), tuple(map(operator.index, x.shape)))


@functools.cache
def _defaults(function: Callable[..., object]) -> dict[str, object]:
    signature = their_signature(function)
    shown = {key: p.default for key, p in signature.parameters.items()} if signature else {}
    return {"out": None} | shown | _HIDDEN_DEFAULTS.get(function.__name__, {})


def options_in_effect(options: Mapping[str, Any], defaults: Mapping[str, object]) -> dict[str, Any]:
    """The options that can change the result."""
    options = without_defaults(options, defaults)
    return {key: value for key, value in options.items() if key not in _IDLE_OPTIONS}


def _can_pass_on(
    function: Callable[..., object],
    ours: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> bool:
    """Whether the arguments can go to our function as they are. Most can, and that is quick."""
    for value in (*args, *kwargs.values()):
        if value is NOT_GIVEN:
            return False
    return takes_as_given(function, ours, len(args), *kwargs)


def _call_counterpart(
    function: Callable[..., object],
    public: Callable[..., Any] | None,
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    """Call the first of our functions that takes these arguments, meant for NumPy's `function`."""
    if public is not None and len(args) == 1 and not kwargs:
        return public(*args)
    if public is not None and _can_pass_on(function, public, args, kwargs):
        return public(*args, **kwargs)
    ours, broadcasts = None, function.__name__ in _ELEMENTWISE
    for ours in candidates_for(function, public):
        # That of `arange` denies that the dtype may be given by place.
        theirs = None if function is np.arange else their_signature(function)
        kinds = [p.kind for p in our_signature(ours).parameters.values()]
        if _Parameter.VAR_KEYWORD in kinds:  # They are for a function of the user's.
            return ours(*args, **kwargs)
        if theirs is None or _Parameter.VAR_POSITIONAL in kinds:
            options = options_in_effect(kwargs, _defaults(function))
            out = options.pop("out", None)
            places = sum(kind < _Parameter.KEYWORD_ONLY for kind in kinds)
            has_room = _Parameter.VAR_POSITIONAL in kinds or len(args) <= places
            if has_room and not unknown_option(options, ours):
                return store_in_out(ours(*args, **options), out, name, broadcasts=broadcasts)
            continue
        given = theirs.bind(*args, **kwargs).arguments
        given.update(given.pop("kwargs", {}))
        given = options_in_effect(given, _defaults(function))
        names, out = renames(function, ours), given.pop("out", None)
        options = {names.get(key, key): value for key, value in given.items()}
        if not unknown_option(options, ours):
            return store_in_out(call_by_name(ours, options), out, name, broadcasts=broadcasts)
    if ours is None:
        raise no_function_error(name)
    check_options(options, ours, name)
    raise no_option_error(name, f"{len(args)} arguments by place", "name the options")


def _conversion_for_numpy(
    name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> Callable[[Tensor], Array] | None:
    """If NumPy answers this call itself, what it is given for each tensor."""
    if name in _OF_SPECS:
        return _zeros_of_spec
    if name in _OF_VALUES:
        return Tensor.numpy
    if name in _WRITERS:
        target = args[0] if args else kwargs.get(_WRITERS[name])
        return None if isinstance(target, Tensor) else np.asarray
    return np.asarray if name in _EXPORTS else None


def call_function(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """What a NumPy function gives when some of its arguments are tensors, or lists of them."""
    if isinstance(function, np.vectorize):  # It takes the name of the function that it holds.
        raise no_function_error("numpy.vectorize")
    module = getattr(function, "__module__", None) or "numpy"
    name = getattr(function, "__name__", type(function).__name__)
    if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
        first: Any = args[0]  # A size may be unknown, which no array's is.
        return getattr(first if isinstance(first, Tensor) else to_tensor(first), name)
    is_numpys = module in _MODULES and getattr(sys.modules[module], name, None) is function
    if is_numpys and module == "numpy" and (convert := _conversion_for_numpy(name, args, kwargs)):
        args, kwargs = convert_tensors((args, kwargs), convert)
        return function(*args, **kwargs)
    if function is np.where and len(args) == 1:
        return library.functions["nonzero"](*args)
    full_name = f"{module}.{name}"
    # The public `pad` has the option `mode`, but not all of its values.
    may_be_public = is_numpys and function is not np.pad
    public = public_function(_MODULES[module], name) if may_be_public else None
    if "pandas" not in sys.modules or name in _KEEP_LABELS:
        return _call_counterpart(function, public, full_name, args, kwargs)
    with internally():
        result = _call_counterpart(function, public, full_name, args, kwargs)
    if args and name in _SAME_LABELS:
        pass_labels_on(args[0], result)
    elif args and name in _MOVE_LABELS:
        pass_labels_on(args[0], result, lambda x: np.asarray(function(x, *args[1:], **kwargs)))
    return result


def call_method(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """A tensor's method. NumPy's function of that name has its signature, with the tensor first."""
    function, ours = getattr(np, name), public_function(None, name)
    for value in (*args, *kwargs.values()):
        if type(value) not in _PLAIN_ARGUMENTS:
            break  # It may be of another array type, whose turn NumPy's protocol sees to.
    else:
        keeps_labels = name in _KEEP_LABELS or "pandas" not in sys.modules
        if ours and keeps_labels and takes_as_given(function, ours, len(args), *kwargs):
            return ours(*args, **kwargs)
    return function(*args, **kwargs)
