"""Answering ufuncs and their methods, as `numpy_dispatch` does NumPy's other functions."""

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from unified.core.errors import ArgumentError
from unified.core.tensor.dispatch import TensorLike
from unified.core.tensor.tensor import Tensor, library
from unified.ops.basic.creation import asarray
from unified.ops.interop.counterparts import (
    check_options,
    no_function_error,
    no_option_error,
    our_signature,
    unknown_option,
)
from unified.ops.interop.numpy_dispatch import (
    UFUNC_DEFAULTS,
    candidates_for,
    convert_tensors,
    numpy_only_table,
    options_in_effect,
    public_function,
)
from unified.ops.interop.pandas_objects import call_with_labels
from unified.ops.interop.writing import as_mask, store_in_out

# Ours for these lose the labels, but pandas aligns the operands of every ufunc.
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


@functools.cache
def _ufunc_counterpart(ufunc: np.ufunc) -> Callable[..., Any]:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        public, name = public_function(None, name), f"numpy.{name}"
    elif getattr(sys.modules.get("scipy.special._ufuncs"), name, None) is ufunc:
        public, name = public_function("special", name), f"scipy.special.{name}"
    else:
        public, name = None, f"the ufunc {name}"
    if ours := next(candidates_for(ufunc, public), None):
        return ours
    raise no_function_error(name)


def _cast(inputs: Sequence[TensorLike], dtype: DTypeLike | None) -> Sequence[TensorLike]:
    return inputs if dtype is None else [asarray(x, dtype=dtype) for x in inputs]


def _call_fold(
    ufunc: np.ufunc, method: str, name: str, inputs: Sequence[TensorLike], options: dict[str, Any]
) -> Any:
    """A ufunc's `reduce`, `accumulate` or `reduceat`."""
    candidates = candidates_for(getattr(ufunc, method), None)
    if reduction := _REDUCTIONS.get(f"{ufunc.__name__}.{method}"):
        public = operator.attrgetter(reduction)(library.namespace)
        candidates = itertools.chain(
            candidates_for(getattr(np, reduction, None), public), candidates
        )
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
        ufunc.at(inputs[0], *convert_tensors(tuple(inputs[1:]), np.asarray))
    elif ours := numpy_only_table().get(ufunc.at):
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
    options = options_in_effect(options, UFUNC_DEFAULTS)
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
        return store_in_out(folded, outs[0], name, broadcasts=False)
    mask = as_mask(options.pop("where")) if "where" in options else None
    casting = options.pop("casting") if options.get("casting") == "unsafe" else "same_kind"
    result = _call_elementwise(ufunc, method, name, inputs, options)
    if ufunc.nout == 1:
        return store_in_out(result, outs[0], name, mask, casting)
    pairs = zip(result, outs, strict=True)
    return tuple(store_in_out(part, out, name, mask, casting) for part, out in pairs)
