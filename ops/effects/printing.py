"""Printing from compiled code."""

from typing import Any

import numpy as np

from unified.core import dims
from unified.core.errors import ArgumentError
from unified.core.opdef import REQUIRED, define
from unified.core.spec import TensorSpec
from unified.core.tensor.dispatch import TensorLike, apply_many


def _text(template: str, *values: Any) -> str:
    try:
        return template.format(*[np.asarray(value)[()] for value in values])
    except (LookupError, ValueError, TypeError, AttributeError) as error:
        raise ArgumentError(
            f"the template {template!r} does not fit {len(values)} tensor(s): {error}"
        ) from None


def _print(*values: Any, template: str) -> tuple[()]:
    print(_text(template, *values), flush=True)
    return ()


def _infer_print(*specs: TensorSpec, template: str) -> tuple[()]:
    _text(
        template,
        *[np.broadcast_to(np.zeros((), x.dtype), [*map(dims.guess, x.shape)]) for x in specs],
    )
    return ()


define(
    "DebugPrint",
    _print,
    _infer_print,
    arity=None,
    defaults={"template": REQUIRED},
    several_outputs=True,
    stateful=True,
    runs_once=True,
)


def debug_print(template: str, *tensors: TensorLike) -> None:
    """Print `template.format(*tensors)` whenever this line runs, also in compiled code.

    Under `vmap`, it prints once for each lane if any of the tensors differs between them.
    """
    if not isinstance(template, str):
        raise ArgumentError('debug_print takes a template first, as in debug_print("x = {}", x)')
    apply_many("DebugPrint", *tensors, template=template)
