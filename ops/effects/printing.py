"""Printing from compiled code."""

import math

import numpy as np
from numpy.typing import ArrayLike

from unified.core import dims
from unified.core.attributes import Attribute, check_template
from unified.core.errors import ArgumentError
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor.dispatch import TensorLike, apply_many

# NumPy prints so many elements of a long axis.
_PRINTED_PER_AXIS = 6
_MOST_PRINTED = 10**5


def _format(template: str, *values: ArrayLike) -> str:
    try:
        return template.format(*[np.asarray(value)[()] for value in values])
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise ArgumentError(
            f"the template {template!r} does not fit {len(values)} tensor(s): {error}"
        ) from None


def _print(*values: ArrayLike, template: str) -> tuple[()]:
    print(_format(template, *values), flush=True)
    return ()


def _infer_print(*specs: TensorSpec, template: str) -> tuple[()]:
    _format(
        template,
        *[np.broadcast_to(np.zeros((), x.dtype), [*map(dims.guess, x.shape)]) for x in specs],
    )
    return ()


def _prints_little(*operands: TensorSpec, template: str) -> bool:
    shown = [[min(dims.bounds(n)[1], _PRINTED_PER_AXIS) or 1 for n in x.shape] for x in operands]
    return all(math.prod(sizes) <= _MOST_PRINTED for sizes in shown)


define(
    "DebugPrint",
    _print,
    _infer_print,
    arity=None,
    attributes={"template": Attribute(check_template)},
    accepts=_prints_little,
    several_outputs=True,
    stateful=True,
    runs_once=True,
)


def debug_print(template: str, *tensors: TensorLike) -> None:
    """Print `template.format(*tensors)` whenever this line runs, also in compiled code.

    Under `vmap`, it prints once for each item if any of the tensors differs between them.
    """
    if not isinstance(template, str):
        raise ArgumentError('debug_print takes a template first, as in debug_print("x = {}", x)')
    apply_many("DebugPrint", *tensors, template=template)
