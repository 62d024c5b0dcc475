"""The table of the functions that SciPy computes. Its rows stand in the modules of their topics.

From a row follow an op whose kernel is SciPy's ufunc, a call of SciPy's C function in native code,
the public function, its rule in `gradients/rules/special_grad.py`, and its test record.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import TypeAlias

from attrs import frozen

from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.ops.special.definitions import define_special

#: A partial derivative, from whichever operands it names, and from the result if it names `out`.
Slope: TypeAlias = Callable[..., Tensor]

Unary: TypeAlias = Callable[[TensorLike], Tensor]
Binary: TypeAlias = Callable[[TensorLike, TensorLike], Tensor]
Ternary: TypeAlias = Callable[[TensorLike, TensorLike, TensorLike], Tensor]


@frozen
class Row:
    """One function of `scipy.special`."""

    name: str
    #: By the name of each parameter, in order. None for a derivative that we lack, which raises.
    slopes: Mapping[str, Slope | None]
    #: Whether it and its slopes are computed in float64 for any operands, as terms may cancel.
    widens: bool


#: By op type.
TABLE: dict[str, Row] = {}


def row(
    op_type: str, doc: str, /, *, name: str = "", widens: bool = True, **slopes: Slope | None
) -> Callable[..., Tensor]:
    """Add a row, and give its function. SciPy's `name` is by default the op type in lower case."""
    name = name or op_type.lower()
    TABLE[op_type] = Row(name, slopes, widens)
    define_special(op_type, name, widens=widens, arity=len(slopes), scipy_function=name)

    def function(*operands: TensorLike) -> Tensor:
        if len(operands) != len(slopes):
            raise ArgumentError(f"{name} takes {', '.join(slopes)}, not {len(operands)} operand(s)")
        return apply(op_type, *operands)

    kind = inspect.Parameter.POSITIONAL_ONLY
    parameters = [inspect.Parameter(x, kind, annotation=TensorLike) for x in slopes]
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    function.__signature__ = inspect.Signature(parameters, return_annotation=Tensor)  # type: ignore[attr-defined]
    return function
