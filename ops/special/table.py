"""The table of the functions that SciPy computes. Its rows stand in the modules of their topics.

From a row follow an op whose kernel is SciPy's ufunc, a call of SciPy's C code in native code, the
function to export, its rule in `gradients/rules/special_grad.py`, and its test record.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import TypeAlias

from attrs import frozen

from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.ops.special.definitions import define_special, scipy_function

#: A partial derivative, from whichever operands it names, and from the result if it names `out`.
Slope: TypeAlias = Callable[..., Tensor]

Unary: TypeAlias = Callable[[TensorLike], Tensor]
Binary: TypeAlias = Callable[[TensorLike, TensorLike], Tensor]
Ternary: TypeAlias = Callable[[TensorLike, TensorLike, TensorLike], Tensor]
Quaternary: TypeAlias = Callable[[TensorLike, TensorLike, TensorLike, TensorLike], Tensor]


@frozen
class Row:
    """One function of `scipy.special`, or one result of a function that has several."""

    name: str
    #: By the name of each parameter, in order. None for a derivative that we lack, which raises.
    slopes: Mapping[str, Slope | None]
    #: Which of several results it is.
    part: int | None
    #: Whether it works on complex numbers, and not on real ones.
    is_complex: bool
    #: Whether it and its slopes are computed in double precision for any operands.
    widens: bool

    def compute(self, *operands: Array) -> Array:
        """What SciPy gives. Of complex operands only the first is so: the others are options."""
        result = scipy_function(self.name)(operands[0], *[x.real for x in operands[1:]])
        return result if self.part is None else result[self.part]


#: By op type.
TABLE: dict[str, Row] = {}


def row(
    op_type: str,
    doc: str = "",
    /,
    *,
    name: str = "",
    ufunc: str = "",
    part: int | None = None,
    is_complex: bool = False,
    widens: bool = True,
    of_complex: Callable[[Tensor], Tensor] | None = None,
    **slopes: Slope | None,
) -> Callable[..., Tensor]:
    """Add a row, and give its function. The keywords that are left name its parameters.

    SciPy's `name` is by default the op type in lower case, and the `ufunc` behind that has the same
    name. `of_complex` answers a call with a complex operand, which is otherwise refused.
    """
    name = name or op_type.lower()
    TABLE[op_type] = added = Row(name, slopes, part, is_complex, widens)
    define_special(
        op_type,
        added.compute,
        is_complex=is_complex,
        widens=widens,
        arity=len(slopes),
        scipy_function=(ufunc or name, part or 0),
    )

    def function(*operands: TensorLike) -> Tensor:
        if len(operands) != len(slopes):
            raise ArgumentError(f"{name} takes {', '.join(slopes)}, not {len(operands)} operand(s)")
        if of_complex is not None:
            x = as_tensor(*operands)
            return of_complex(x) if x.dtype.kind == "c" else apply(op_type, x)
        return apply(op_type, *operands)

    kind = inspect.Parameter.POSITIONAL_ONLY
    parameters = [inspect.Parameter(x, kind, annotation="TensorLike") for x in slopes]
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    function.__signature__ = inspect.Signature(parameters, return_annotation="Tensor")  # type: ignore[attr-defined]
    return function
