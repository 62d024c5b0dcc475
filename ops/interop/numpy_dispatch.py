"""Answering NumPy's own functions and ufuncs with ours of the same name."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core import tree
from unified.core.errors import ArgumentError, DroppedGradientError, TracingError
from unified.core.handles import Array
from unified.core.marks import internally
from unified.core.tensor.dispatch import TensorLike
from unified.core.tensor.tensor import Tensor, library
from unified.ops.array.indexing import scatter_add
from unified.ops.basic.creation import asarray
from unified.ops.interop.pandas_objects import call_with_labels, pass_labels_on

_MODULES = {"numpy": None, "numpy.linalg": "linalg", "numpy.fft": "fft"}
# These need no values, or give no array: NumPy can answer them itself.
_OF_SPECS = {"shape", "ndim", "size", "iscomplexobj", "isrealobj", "common_type"}
_OF_VALUES = {"array_equiv", "may_share_memory", "shares_memory"}
_EXPORTS = {"array2string", "array_repr", "array_str", "save", "savetxt", "savez"}
_EXPORTS |= {"savez_compressed", "copyto"}
# These call the method of a series or a frame. NumPy's other functions take it for a plain array.
_KEEP_LABELS = {"sum", "prod", "mean", "std", "var", "max", "min", "amax", "amin", "argmax"}
_KEEP_LABELS |= {"argmin", "cumsum", "cumprod", "any", "all", "clip", "transpose", "squeeze"}
# So do these, or they index it. But ours are made of steps that give plain arrays.
_SAME_LABELS = {"round", "around", "argsort", "isneginf", "isposinf"}
_MOVE_LABELS = {"flip", "repeat"}
# Ours lose the labels too, but pandas aligns the operands of every ufunc.
_LOSE_LABELS = {np.fmax, np.fmin, np.heaviside, np.logical_and, np.logical_or, np.logical_xor}
_REDUCTIONS = {
    "add.reduce": "sum",
    "multiply.reduce": "prod",
    "maximum.reduce": "max",
    "minimum.reduce": "min",
    "logical_and.reduce": "all",
    "logical_or.reduce": "any",
    "logaddexp.reduce": "special.logsumexp",
    "add.accumulate": "cumsum",
    "multiply.accumulate": "cumprod",
}
# The defaults that no signature shows.
_UFUNC_DEFAULTS: dict[str, object] = {
    "where": True,
    "casting": "same_kind",
    "order": "K",
    "subok": True,
}
_HIDDEN_DEFAULTS: dict[str, dict[str, object]] = {
    "einsum": {"casting": "safe", "order": "K"},
    "clip": _UFUNC_DEFAULTS,
}
_Parameter = inspect.Parameter


class NoCounterpartError(ArgumentError):
    """We lack a function of NumPy's or SciPy's, or one of its options."""


def _no_counterpart_error(name: str) -> ArgumentError:
    return NoCounterpartError(
        f"unified has no counterpart of {name}, so it cannot take a tensor. Write it with other "
        "functions, wrap it with un.define_op, or give it x.numpy(), which no gradient follows"
    )


def _find_counterpart(module: str | None, name: str, full_name: str) -> Callable[..., Any]:
    namespace = getattr(library.namespace, module) if module else library.namespace
    if name not in namespace.__all__:
        raise _no_counterpart_error(full_name)
    function: Callable[..., Any] = getattr(namespace, name)
    return function


def _convert_tensors(arguments: tree.Tree, convert: Callable[[Tensor], Array]) -> tree.Tree:
    return tree.map(lambda x: convert(x) if isinstance(x, Tensor) else x, arguments)


def _zeros_of_spec(x: Tensor) -> Array:
    return np.broadcast_to(np.zeros((), x.dtype), tuple(map(operator.index, x.shape)))


@functools.cache
def _signature(function: Callable[..., object]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:
        return None


_our_signature = functools.cache(inspect.signature)


@functools.cache
def _renames(function: Callable[..., object], counterpart: Callable[..., object]) -> dict[str, str]:
    """Our name for each of their parameters: the same one, or else the one in the same place."""
    theirs, ours = inspect.signature(function), _our_signature(counterpart)
    positional = [p for p in ours.parameters.values() if p.kind <= _Parameter.VAR_POSITIONAL]
    placed = [p.name for p in theirs.parameters.values() if p.kind < _Parameter.KEYWORD_ONLY]
    by_place = {
        name: our.name
        for name, our in zip(placed, positional, strict=False)
        if our.name not in placed and name not in ("out", "order")
    }
    return by_place | {name: name for name in theirs.parameters if name in ours.parameters}


def _without_defaults(options: Mapping[str, Any], defaults: Mapping[str, object]) -> dict[str, Any]:
    def is_default(value: object, default: object) -> bool:
        return value is default or (type(value) in (str, int) and value == default)

    return {
        key: value
        for key, value in options.items()
        if key not in defaults or not is_default(value, defaults[key])
    }


@functools.cache
def _defaults(function: Callable[..., object]) -> dict[str, object]:
    signature = _signature(function)
    shown = {key: p.default for key, p in signature.parameters.items()} if signature else {}
    return {"out": None} | shown | _HIDDEN_DEFAULTS.get(function.__name__, {})


def _check_options(options: Iterable[str], ours: Callable[..., object], name: str) -> None:
    known = _our_signature(ours).parameters
    for key in options:
        if key not in known:
            raise NoCounterpartError(
                f"{name} cannot take {key}= with a tensor; there is {ours.__name__}"
                f"({', '.join(known)})"
            )


def _call_counterpart(
    function: Callable[..., object],
    ours: Callable[..., Any],
    name: str,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    """Call `ours` with arguments that were meant for NumPy's `function`."""
    if len(args) == 1 and not kwargs:
        return ours(*args)
    theirs, signature = _signature(function), _our_signature(ours)
    if theirs is None or any(
        p.kind is _Parameter.VAR_POSITIONAL for p in signature.parameters.values()
    ):
        options = _without_defaults(kwargs, _defaults(function))
        out = options.pop("out", None)
        _check_options(options, ours, name)
        return _store_in_out(ours(*args, **options), out, name)
    given = theirs.bind(*args, **kwargs).arguments
    given.update(given.pop("kwargs", {}))
    given = _without_defaults(given, _defaults(function))
    renames, out = _renames(function, ours), given.pop("out", None)
    bound = signature.bind_partial()
    bound.arguments.update({renames.get(key, key): value for key, value in given.items()})
    _check_options(bound.arguments, ours, name)
    return _store_in_out(ours(*bound.args, **bound.kwargs), out, name)


def _store_in_out(result: Tensor, out: Tensor | Array | None, name: str) -> Tensor | Array:
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise ArgumentError(f"{name} cannot store {result.dtype} in an output of {out.dtype}")
    try:
        out[...] = result
    except (DroppedGradientError, TracingError) as error:
        raise type(error)(
            f"{name} cannot write a traced or differentiated tensor into a NumPy array. Write "
            "a = a + t in place of a += t, or make the array a tensor, as with un.zeros"
        ) from None
    return out


def call_function(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """What a NumPy function gives when some of its arguments are tensors."""
    module, name = function.__module__, function.__name__
    if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
        return getattr(args[0], name)  # A size may be unknown, which no array's is.
    for names, convert in (
        (_OF_SPECS, _zeros_of_spec),
        (_OF_VALUES, Tensor.numpy),
        (_EXPORTS, np.asarray),
    ):
        if module == "numpy" and name in names:
            args, kwargs = _convert_tensors((args, kwargs), convert)
            return function(*args, **kwargs)
    full_name = f"{module}.{name}"
    if module not in _MODULES:
        raise _no_counterpart_error(full_name)
    if function is np.where and len(args) == 1:
        return library.functions["nonzero"](*args)
    ours = _find_counterpart(_MODULES[module], name, full_name)
    if "pandas" not in sys.modules or name in _KEEP_LABELS:
        return _call_counterpart(function, ours, full_name, args, kwargs)
    with internally():
        result = _call_counterpart(function, ours, full_name, args, kwargs)
    if args and name in _SAME_LABELS:
        pass_labels_on(args[0], result)
    elif args and name in _MOVE_LABELS:
        pass_labels_on(args[0], result, lambda x: np.asarray(function(x, *args[1:], **kwargs)))
    return result


@functools.cache
def _ufunc_counterpart(ufunc: np.ufunc) -> Callable[..., Any]:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return _find_counterpart(None, name, f"numpy.{name}")
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        return _find_counterpart("special", name, f"scipy.special.{name}")
    raise _no_counterpart_error(f"the ufunc {name}")


def _cast(inputs: Sequence[TensorLike], dtype: DTypeLike | None) -> Sequence[TensorLike]:
    return inputs if dtype is None else [asarray(x, dtype=dtype) for x in inputs]


def _call_reduction(
    reduction: str, name: str, inputs: Sequence[TensorLike], options: dict[str, Any]
) -> Any:
    """A ufunc's `reduce` or `accumulate`, by our function of this name."""
    ours = operator.attrgetter(reduction)(library.namespace)
    if "dtype" not in _our_signature(ours).parameters:
        inputs = _cast(inputs, options.pop("dtype", None))
    _check_options(options, ours, name)
    return ours(*inputs, **{"axis": 0} | options)


def _call_elementwise(
    ufunc: np.ufunc, method: str, name: str, inputs: Sequence[TensorLike], options: dict[str, Any]
) -> Any:
    """A call of a ufunc, or its `outer`."""
    inputs = _cast(inputs, options.pop("dtype", None))
    if options:
        raise NoCounterpartError(f"{name} cannot take {min(options)}= with a tensor")
    if method == "outer":
        left, right = map(asarray, inputs)
        inputs = left.reshape(left.shape + (1,) * right.ndim), right
    return _ufunc_counterpart(ufunc)(*inputs)


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> object:
    """What a ufunc, or one of its methods, gives for tensors. `ndarray * tensor` comes here too."""
    if method == "__call__" and not options:
        if ufunc in _LOSE_LABELS and "pandas" in sys.modules:
            return call_with_labels(_ufunc_counterpart(ufunc), inputs)
        return _ufunc_counterpart(ufunc)(*inputs)
    called = f"{ufunc.__name__}.{method}".removesuffix(".__call__")
    name, options = f"numpy.{called}", _without_defaults(options, _UFUNC_DEFAULTS)
    out, *other_outs = options.pop("out", [None])
    if other_outs:
        raise NoCounterpartError(f"{name} cannot take out= with a tensor")
    if called == "add.at":
        _store_in_out(scatter_add(*inputs), inputs[0], name)
        return None
    if called in _REDUCTIONS:
        return _store_in_out(_call_reduction(_REDUCTIONS[called], name, inputs, options), out, name)
    if method in ("__call__", "outer"):
        return _store_in_out(_call_elementwise(ufunc, method, name, inputs, options), out, name)
    raise _no_counterpart_error(name)
