"""The truth of a value, which is Python's own wherever it is known."""

import functools
import operator
from typing import TypeAlias

from unified.core.dims import differ
from unified.core.dtypes import bool_
from unified.core.errors import ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.frontend.values import integers
from unified.frontend.values.known import constant, has_value

#: A tensor only if it is not known. It then stands for a Python bool.
Truth: TypeAlias = bool | Tensor


def _as_bool(x: Tensor) -> Tensor:
    return x if x._handle.weak and x.dtype == bool_ else apply("Cast", x, dtype=bool_, weak=True)


def truth_of_tensor(x: Tensor) -> Truth:
    """`bool(x)`."""
    if differ(x.size, 1):
        raise ShapeError(
            f"the truth value of an array of shape {x.shape} is ambiguous; use a.any() or a.all()"
        )
    if has_value(x):
        return bool(x.numpy())
    if integers.is_integer(x) and (answer := integers.decided(operator.ne, x, 0)) is not None:
        return answer
    return _as_bool(apply("Reshape", x, shape=()) if x.shape else x)


def negation(truth: Truth) -> Truth:
    """`not truth`."""
    return _as_bool(~truth) if isinstance(truth, Tensor) else not truth


def any_flag(*flags: Truth) -> Truth:
    """Whether any of these is true."""
    if any(flag is True for flag in flags):
        return True
    traced = [flag for flag in flags if isinstance(flag, Tensor)]
    return truth_of_tensor(functools.reduce(operator.or_, traced)) if traced else False


def known_truth(truth: Truth) -> bool:
    """A truth that Python itself has to branch on."""
    use = "a condition in a generator, a `match`, a dict or set comprehension, or beside `:=`"
    return bool(constant(truth, use))
