"""Answering NumPy's own functions and ufuncs with ours of the same name."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.errors import ArgumentError, DroppedGradientError, TracingError
from unified.core.tensor.tensor import Tensor, library
from unified.ops.array.indexing import scatter_add
from unified.ops.basic.creation import asarray

_MODULES = {"numpy": None, "numpy.linalg": "linalg", "numpy.fft": "fft"}
# These need no values, or give no array: NumPy can answer them itself.
_OF_SPECS = {"shape", "ndim", "size", "iscomplexobj", "isrealobj", "common_type"}
_OF_VALUES = {"array_equiv", "may_share_memory", "shares_memory"}
_EXPORTS = {"array2string", "array_repr", "array_str", "save", "savetxt", "savez"}
_EXPORTS |= {"savez_compressed", "copyto"}
_FOLDS = {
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
_UFUNC_DEFAULTS: dict[str, Any] = {
    "where": True,
    "casting": "same_kind",
    "order": "K",
    "subok": True,
}
_HIDDEN_DEFAULTS = {"einsum": {"casting": "safe", "order": "K"}, "clip": _UFUNC_DEFAULTS}
_Parameter = inspect.Parameter


def _missing(name: str) -> ArgumentError:
    return ArgumentError(
        f"unified has no counterpart of {name}, so it cannot take a tensor. Write it with other "
        "functions, wrap it with un.define_op, or give it x.numpy(), which no gradient follows"
    )


def _ours(module: str | None, name: str, full_name: str) -> Callable[..., Any]:
    namespace = getattr(library.namespace, module) if module else library.namespace
    if name not in namespace.__all__:
        raise _missing(full_name)
    function: Callable[..., Any] = getattr(namespace, name)
    return function


def _with_arrays(arguments: Any, convert: Callable[[Tensor], Any]) -> Any:
    return tree.map(lambda x: convert(x) if isinstance(x, Tensor) else x, arguments)


def _blank(x: Tensor) -> Any:
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


@functools.cache
def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:
        return None


_our_signature = functools.cache(inspect.signature)


@functools.cache
def _renames(function: Callable[..., Any], counterpart: Callable[..., Any]) -> dict[str, str]:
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


def _without_defaults(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    def is_default(value: Any, default: Any) -> bool:
        return value is default or (type(value) in (str, int) and value == default)

    return {
        key: value
        for key, value in options.items()
        if key not in defaults or not is_default(value, defaults[key])
    }


@functools.cache
def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    signature = _signature(function)
    shown = {key: p.default for key, p in signature.parameters.items()} if signature else {}
    return {"out": None} | shown | _HIDDEN_DEFAULTS.get(function.__name__, {})


def _check_options(options: Iterable[str], ours: Callable[..., Any], name: str) -> None:
    known = _our_signature(ours).parameters
    for key in options:
        if key not in known:
            raise ArgumentError(
                f"{name} cannot take {key}= with a tensor; there is {ours.__name__}"
                f"({', '.join(known)})"
            )


def _call_alike(
    function: Callable[..., Any], ours: Callable[..., Any], name: str, args: Any, kwargs: Any
) -> Any:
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
        return _delivered(ours(*args, **options), out, name)
    given = theirs.bind(*args, **kwargs).arguments
    given.update(given.pop("kwargs", {}))
    given = _without_defaults(given, _defaults(function))
    renames, out = _renames(function, ours), given.pop("out", None)
    bound = signature.bind_partial()
    bound.arguments.update({renames.get(key, key): value for key, value in given.items()})
    _check_options(bound.arguments, ours, name)
    return _delivered(ours(*bound.args, **bound.kwargs), out, name)


def _delivered(result: Any, out: Any, name: str) -> Any:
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


def call_function(function: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> Any:
    """What a NumPy function gives when some of its arguments are tensors."""
    module, name = function.__module__, function.__name__
    if function in (np.shape, np.ndim, np.size) and len(args) == 1 and not kwargs:
        return getattr(args[0], name)  # A size may be unknown, which no array's is.
    for names, convert in ((_OF_SPECS, _blank), (_OF_VALUES, Tensor.numpy), (_EXPORTS, np.asarray)):
        if module == "numpy" and name in names:
            args, kwargs = _with_arrays((args, kwargs), convert)
            return function(*args, **kwargs)
    full_name = f"{module}.{name}"
    if module not in _MODULES:
        raise _missing(full_name)
    if function is np.where and len(args) == 1:
        return library.functions["nonzero"](*args)
    return _call_alike(function, _ours(_MODULES[module], name, full_name), full_name, args, kwargs)


@functools.cache
def _for_ufunc(ufunc: np.ufunc) -> Callable[..., Any]:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return _ours(None, name, f"numpy.{name}")
    if getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        return _ours("special", name, f"scipy.special.{name}")
    raise _missing(f"the ufunc {name}")


def _cast(inputs: Sequence[Any], dtype: Any) -> Sequence[Any]:
    return inputs if dtype is None else [asarray(x, dtype=dtype) for x in inputs]


def _folded(fold: str, name: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """A ufunc's `reduce` or `accumulate`, by our function of this name."""
    ours = operator.attrgetter(fold)(library.namespace)
    if "dtype" not in _our_signature(ours).parameters:
        inputs = _cast(inputs, options.pop("dtype", None))
    _check_options(options, ours, name)
    return ours(*inputs, **{"axis": 0} | options)


def _elementwise(
    ufunc: np.ufunc, method: str, name: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    """A call of a ufunc, or its `outer`."""
    inputs = _cast(inputs, options.pop("dtype", None))
    if options:
        raise ArgumentError(f"{name} cannot take {min(options)}= with a tensor")
    if method == "outer":
        left, right = map(asarray, inputs)
        inputs = left.reshape(left.shape + (1,) * right.ndim), right
    return _for_ufunc(ufunc)(*inputs)


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """What a ufunc, or one of its methods, gives for tensors. `ndarray * tensor` comes here too."""
    if method == "__call__" and not options:
        return _for_ufunc(ufunc)(*inputs)
    called = f"{ufunc.__name__}.{method}".removesuffix(".__call__")
    name, options = f"numpy.{called}", _without_defaults(options, _UFUNC_DEFAULTS)
    out, *other_outs = options.pop("out", [None])
    if other_outs:
        raise ArgumentError(f"{name} cannot take out= with a tensor")
    if called == "add.at":
        _delivered(scatter_add(*inputs), inputs[0], name)
        return None
    if called in _FOLDS:
        return _delivered(_folded(_FOLDS[called], name, inputs, options), out, name)
    if method in ("__call__", "outer"):
        return _delivered(_elementwise(ufunc, method, name, inputs, options), out, name)
    raise _missing(name)
