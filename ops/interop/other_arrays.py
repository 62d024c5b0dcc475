"""Giving other array types their turn, such as those with units, as NumPy's protocols ask.

A type that overrides a protocol means something of its own by it, which a tensor of its values
would lose. Matrices and masked arrays override nothing, and the objects of pandas defer to us.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.tensor.tensor import PLAIN_OPERANDS, Tensor
from unified.ops.interop.numpy_dispatch import call_function
from unified.ops.interop.ufunc_dispatch import call_ufunc

#: For the function behind each operator, the method that Python tries on the right operand. That of
#: a comparison is left out: were it to decline too, `==` would compare identities.
_REFLECTED = {
    "add": "__radd__",
    "subtract": "__rsub__",
    "multiply": "__rmul__",
    "divide": "__rtruediv__",
    "floor_divide": "__rfloordiv__",
    "remainder": "__rmod__",
    "divmod": "__rdivmod__",
    "pow": "__rpow__",
    "matmul": "__rmatmul__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "bitwise_left_shift": "__rlshift__",
    "bitwise_right_shift": "__rrshift__",
}
#: Their arrays count as plain ones, as pandas' do: neither could pass a gradient on.
_PLAIN_LIBRARIES = ("dask.", "xarray.")


def has_own_meaning(kind: type, protocol: str = "__array_ufunc__") -> bool:
    """Whether the objects of this class answer one of NumPy's protocols in a way of their own."""
    usual = getattr(np.ndarray, protocol)
    if getattr(kind, protocol, usual) is usual or issubclass(kind, Tensor):
        return False
    if any(str(base.__module__).startswith(_PLAIN_LIBRARIES) for base in kind.__mro__):
        return False
    return bool(getattr(kind, "__pandas_priority__", np.inf) >= Tensor.__pandas_priority__)


def _can_hold_no_tensor(kinds: Iterable[type]) -> bool:
    """Subclasses of `ndarray` compute through its methods, which decline if they meet a tensor."""
    return all(issubclass(kind, np.ndarray) for kind in kinds)


def _call_with_arrays(
    function: Callable[..., Any], args: Sequence[object], options: dict[str, Any]
) -> object:
    """Call again with the values of the tensors. That raises if it would lose a gradient."""
    outs = [x for x in tree.leaves(options.get("out")) if isinstance(x, Tensor)]
    copies = {id(x): np.array(x) for x in outs}

    def convert(x: object) -> object:
        if isinstance(x, Tensor):
            return copies[id(x)] if id(x) in copies else np.asarray(x)
        return x

    args, options = tree.map(convert, (args, options))
    result = function(*args, **options)
    for out in outs:
        out[...] = copies[id(out)]
    return next((out for out in outs if result is copies[id(out)]), result)


def answer_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], options: dict[str, Any]
) -> object:
    """What `Tensor.__array_ufunc__` gives."""
    operands = (*inputs, *options.get("out", ()), options.get("where"))
    for operand in operands:
        if type(operand) not in PLAIN_OPERANDS and has_own_meaning(type(operand)):
            if _can_hold_no_tensor(filter(has_own_meaning, map(type, operands))):
                return _call_with_arrays(getattr(ufunc, method), inputs, options)
            return NotImplemented
    return call_ufunc(ufunc, method, inputs, options)


def answer_function(
    function: Callable[..., object],
    kinds: Iterable[type],
    args: Sequence[object],
    kwargs: dict[str, object],
) -> object:
    """What `Tensor.__array_function__` gives."""
    protocol = "__array_function__"
    for kind in kinds:
        if kind not in PLAIN_OPERANDS and has_own_meaning(kind, protocol):
            # A tensor in a sequence of some other class would bring the call back here.
            is_hidden = not any(isinstance(x, Tensor) for x in tree.leaves((args, kwargs)))
            if is_hidden or not _can_hold_no_tensor(
                x for x in kinds if has_own_meaning(x, protocol)
            ):
                return NotImplemented
            return _call_with_arrays(function, args, kwargs)
    return call_function(function, args, kwargs)


def pass_operator_on(name: str, left: object, right: object, out: Tensor | None) -> object:
    """What an operator gives for a tensor and an operand that `has_own_meaning`."""
    other = right if isinstance(left, Tensor) else left
    if out is not None:  # Python would take NotImplemented as leave to rebind the name.
        return getattr(np, name)(left, right, out=out)
    refuses_ufuncs = getattr(type(other), "__array_ufunc__") is None  # noqa: B009
    if refuses_ufuncs or (other is right and hasattr(other, _REFLECTED.get(name, ""))):
        return NotImplemented
    return getattr(np, name)(left, right)
