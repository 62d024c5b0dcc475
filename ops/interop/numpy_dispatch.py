"""Answering NumPy's own functions and ufuncs with ours of the same name.

What has no public function, or has an option that the public one lacks, goes to `numpy_only`.
Calls come through NumPy's protocols or straight from converted code, so they are taken in every
form that NumPy takes, and a tensor may lie anywhere in a list.
"""

import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core import tree
from unified.core.errors import ArgumentError, DroppedGradientError, ShapeError, TracingError
from unified.core.handles import Array
from unified.core.marks import internally
from unified.core.process import lazy
from unified.core.tensor.dispatch import TensorLike
from unified.core.tensor.tensor import PLAIN_OPERANDS, Tensor, library
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import asarray, to_tensor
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
from unified.ops.interop.pandas_objects import call_with_labels, pass_labels_on
from unified.ops.interop.writing import as_mask, write_where
from unified.ops.math.logic import where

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
# Ours lose the labels too, but pandas aligns the operands of every ufunc.
_LOSE_LABELS = {np.fmax, np.fmin, np.heaviside, np.logical_and, np.logical_or, np.logical_xor}
_REDUCTIONS = {
    "add.reduce": "sum",
    "multiply.reduce": "prod",
    "maximum.reduce": "max",
    "minimum.reduce": "min",
    "fmax.reduce": "nanmax",
    "fmin.reduce": "nanmin",
    "logical_and.reduce": "all",
    "logical_or.reduce": "any",
    "logaddexp.reduce": "special.logsumexp",
    "add.accumulate": "cumsum",
    "multiply.accumulate": "cumprod",
}
# The options that a ufunc's methods take by place, after the array.
_PLACED_OPTIONS = {
    "reduce": ("axis", "dtype", "out", "keepdims", "initial", "where"),
    "accumulate": ("axis", "dtype", "out"),
    "reduceat": ("indices", "axis", "dtype", "out"),
}
# The defaults that no signature shows.
_UFUNC_DEFAULTS: dict[str, object] = {"where": True, "casting": "same_kind", "order": "K"}
_HIDDEN_DEFAULTS: dict[str, dict[str, object]] = {
    "einsum": {"casting": "safe", "order": "K"},
    "clip": _UFUNC_DEFAULTS,
}
# These change no result that is a tensor.
_IDLE_OPTIONS = ("subok", "overwrite_input")
# NumPy hands the `out=` of these to a ufunc, which broadcasts to it. Other functions refuse to.
_ELEMENTWISE = ("clip", "round", "around", "fix", "isposinf", "isneginf", "outer")
_PLAIN_ARGUMENTS = {*PLAIN_OPERANDS, type(None)}
_Parameter = inspect.Parameter


@functools.cache
def _numpy_only() -> Mapping[object, Callable[..., Any]]:
    lazy.load("unified.ops.interop.numpy_only")
    return NUMPY_ONLY


@functools.cache
def _public(module: str | None, name: str) -> Callable[..., Any] | None:
    namespace = getattr(library.namespace, module) if module else library.namespace
    return getattr(namespace, name) if name in namespace.__all__ else None


def _candidates(theirs: object, public: Callable[..., Any] | None) -> Iterator[Callable[..., Any]]:
    """The functions that may answer, of which the last takes the most options."""
    if public is not None:
        yield public
    if theirs in _numpy_only():
        yield NUMPY_ONLY[theirs]


def answered_names(module: str = "numpy") -> list[str]:
    """The functions and ufuncs of "numpy", "numpy.linalg" or "numpy.fft" that take tensors."""
    namespace = getattr(np, _MODULES[module] or "", np)
    by_numpy = _OF_SPECS | _OF_VALUES | _EXPORTS if module == "numpy" else set()

    def is_answered(function: Any) -> bool:
        if isinstance(function, type) or not callable(function):
            return False
        name = getattr(function, "__name__", "")
        is_public = name != "load" and _public(_MODULES[module], name)  # Ours reads other files.
        return bool(is_public) or name in by_numpy or function in _numpy_only()

    return sorted(name for name in namespace.__all__ if is_answered(getattr(namespace, name)))


def _convert_tensors(arguments: tree.Tree, convert: Callable[[Tensor], Array]) -> tree.Tree:
    return tree.map(lambda x: convert(x) if isinstance(x, Tensor) else x, arguments)


def _zeros_of_spec(x: Tensor) -> Array:
    return np.broadcast_to(np.zeros((), x.dtype), tuple(map(operator.index, x.shape)))


@functools.cache
def _defaults(function: Callable[..., object]) -> dict[str, object]:
    signature = their_signature(function)
    shown = {key: p.default for key, p in signature.parameters.items()} if signature else {}
    return {"out": None} | shown | _HIDDEN_DEFAULTS.get(function.__name__, {})


def _in_effect(options: Mapping[str, Any], defaults: Mapping[str, object]) -> dict[str, Any]:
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
    for ours in _candidates(function, public):
        # That of `arange` denies that the dtype may be given by place.
        theirs = None if function is np.arange else their_signature(function)
        kinds = [p.kind for p in our_signature(ours).parameters.values()]
        if _Parameter.VAR_KEYWORD in kinds:  # They are for a function of the user's.
            return ours(*args, **kwargs)
        if theirs is None or _Parameter.VAR_POSITIONAL in kinds:
            options = _in_effect(kwargs, _defaults(function))
            out = options.pop("out", None)
            places = sum(kind < _Parameter.KEYWORD_ONLY for kind in kinds)
            has_room = _Parameter.VAR_POSITIONAL in kinds or len(args) <= places
            if has_room and not unknown_option(options, ours):
                return _store_in_out(ours(*args, **options), out, name, broadcasts=broadcasts)
            continue
        given = theirs.bind(*args, **kwargs).arguments
        given.update(given.pop("kwargs", {}))
        given = _in_effect(given, _defaults(function))
        names, out = renames(function, ours), given.pop("out", None)
        options = {names.get(key, key): value for key, value in given.items()}
        if not unknown_option(options, ours):
            return _store_in_out(call_by_name(ours, options), out, name, broadcasts=broadcasts)
    if ours is None:
        raise no_function_error(name)
    check_options(options, ours, name)
    raise no_option_error(name, f"{len(args)} arguments by place", "name the options")


def _store_in_out(
    result: Tensor,
    out: Tensor | Array | None,
    name: str,
    mask: Tensor | None = None,
    casting: Any = "same_kind",
    *,
    broadcasts: bool = True,
) -> Tensor | Array:
    if out is None or out is Ellipsis:  # type: ignore[comparison-overlap]
        # What the mask leaves out, NumPy leaves unset.
        return result if mask is None else where(mask, result, False)
    if not isinstance(out, Tensor | np.ndarray):
        raise ArgumentError(f"{name} takes an array for out=, not a {type(out).__name__}")
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise ArgumentError(f"{name} cannot store {result.dtype} in an output of {out.dtype}")
    if not broadcasts:
        message = f"{name} gives the shape {result.shape}, but out= has the shape {out.shape}"
        if not require_equal(result.shape, out.shape, message):
            raise ShapeError(message)
    if isinstance(out, Tensor):
        write_where(out, mask, result)
        return out
    try:
        if mask is None:
            out[...] = result
        else:
            np.copyto(out, np.asarray(result), casting, np.asarray(mask))
    except (DroppedGradientError, TracingError) as error:
        raise type(error)(
            f"{name} cannot write a traced or differentiated tensor into a NumPy array. Decorate "
            "the function with un.convert, write a = a + t in place of a += t, or make the array "
            "a tensor, as with un.zeros"
        ) from None
    return out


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
        args, kwargs = _convert_tensors((args, kwargs), convert)
        return function(*args, **kwargs)
    if function is np.where and len(args) == 1:
        return library.functions["nonzero"](*args)
    full_name = f"{module}.{name}"
    # The public `pad` has the option `mode`, but not all of its values.
    public = _public(_MODULES[module], name) if is_numpys and function is not np.pad else None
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
    function, ours = getattr(np, name), _public(None, name)
    for value in (*args, *kwargs.values()):
        if type(value) not in _PLAIN_ARGUMENTS:
            break  # It may be of another array type, whose turn NumPy's protocol sees to.
    else:
        keeps_labels = name in _KEEP_LABELS or "pandas" not in sys.modules
        if ours and keeps_labels and takes_as_given(function, ours, len(args), *kwargs):
            return ours(*args, **kwargs)
    return function(*args, **kwargs)


@functools.cache
def _ufunc_counterpart(ufunc: np.ufunc) -> Callable[..., Any]:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        public, name = _public(None, name), f"numpy.{name}"
    elif getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        public, name = _public("special", name), f"scipy.special.{name}"
    else:
        public, name = None, f"the ufunc {name}"
    if ours := next(_candidates(ufunc, public), None):
        return ours
    raise no_function_error(name)


def _cast(inputs: Sequence[TensorLike], dtype: DTypeLike | None) -> Sequence[TensorLike]:
    return inputs if dtype is None else [asarray(x, dtype=dtype) for x in inputs]


def _call_fold(
    ufunc: np.ufunc, method: str, name: str, inputs: Sequence[TensorLike], options: dict[str, Any]
) -> Any:
    """A ufunc's `reduce`, `accumulate` or `reduceat`."""
    candidates = _candidates(getattr(ufunc, method), None)
    if reduction := _REDUCTIONS.get(f"{ufunc.__name__}.{method}"):
        public = operator.attrgetter(reduction)(library.namespace)
        candidates = itertools.chain(_candidates(getattr(np, reduction, None), public), candidates)
    ours = None
    for ours in candidates:
        if not unknown_option(options.keys() - {"dtype"}, ours):
            break
    if ours is None:
        raise no_function_error(name)
    if "dtype" not in our_signature(ours).parameters:
        inputs = _cast(inputs, options.pop("dtype", None))
    check_options(options, ours, name)
    return ours(*inputs, **{"axis": 0} | options)


def _call_elementwise(
    ufunc: np.ufunc, method: str, name: str, inputs: Sequence[TensorLike], options: dict[str, Any]
) -> Any:
    """A call of a ufunc, or its `outer`."""
    inputs = _cast(inputs, options.pop("dtype", None))
    if options:
        raise no_option_error(name, f"{min(options)}=")
    if method == "outer":
        left, right = map(asarray, inputs)
        inputs = left.reshape(left.shape + (1,) * right.ndim), right
    return _ufunc_counterpart(ufunc)(*inputs)


def _call_at(ufunc: np.ufunc, name: str, inputs: Sequence[Any]) -> None:
    if not isinstance(inputs[0], Tensor):
        ufunc.at(inputs[0], *_convert_tensors(tuple(inputs[1:]), np.asarray))
    elif ours := _numpy_only().get(ufunc.at):
        ours(*inputs)
    else:
        raise no_function_error(name)


def _name_options(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any], tuple[Any, ...]]:
    """The operands, the options that matter, and for each result its `out` or None."""
    count = 1 if method in _PLACED_OPTIONS else ufunc.nin
    inputs, rest = inputs[:count], tuple(inputs[count:])
    if method in _PLACED_OPTIONS:
        options = dict(zip(_PLACED_OPTIONS[method], rest, strict=False)) | options
        inputs = inputs or [options.pop("array")]
    elif rest:
        if "out" in options or len(rest) > ufunc.nout:
            raise ArgumentError(f"{ufunc.__name__} was given more outputs than its {ufunc.nout}")
        options = options | {"out": rest}
    options = _in_effect(options, _UFUNC_DEFAULTS)
    outs = out if isinstance(out := options.pop("out", None), tuple) else (out,)
    return inputs, options, outs + (None,) * (ufunc.nout - len(outs))


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> object:
    """What a ufunc, or one of its methods, gives for tensors. `ndarray * tensor` comes here too."""
    if method == "__call__" and not options and len(inputs) <= ufunc.nin:
        if ufunc in _LOSE_LABELS and "pandas" in sys.modules:
            return call_with_labels(_ufunc_counterpart(ufunc), inputs)
        return _ufunc_counterpart(ufunc)(*inputs)
    name = f"numpy.{ufunc.__name__}.{method}".removesuffix(".__call__")
    if method == "at":
        _call_at(ufunc, name, inputs)
        return None
    if method not in ("__call__", "outer", *_PLACED_OPTIONS):
        raise no_function_error(name)
    inputs, options, outs = _name_options(ufunc, method, inputs, options)
    if method in _PLACED_OPTIONS:
        folded = _call_fold(ufunc, method, name, inputs, options)
        return _store_in_out(folded, outs[0], name, broadcasts=False)
    mask = as_mask(options.pop("where")) if "where" in options else None
    casting = options.pop("casting") if options.get("casting") == "unsafe" else "same_kind"
    result = _call_elementwise(ufunc, method, name, inputs, options)
    if ufunc.nout == 1:
        return _store_in_out(result, outs[0], name, mask, casting)
    pairs = zip(result, outs, strict=True)
    return tuple(_store_in_out(part, out, name, mask, casting) for part, out in pairs)
