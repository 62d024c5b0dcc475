"""Raising an error that depends on data, from compiled code too."""

from typing import Any

import numpy as np

from unified.core.errors import ArgumentError, UnifiedError
from unified.core.opdef import REQUIRED, define
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply_many


def _require(holds: Any, *shown: Any, error: type[UnifiedError], message: str) -> tuple[()]:
    if not np.all(holds):
        holds, *values = np.broadcast_arrays(holds, *shown)
        if holds.size:
            first = [value.item(holds.argmin()) for value in values]
            raise error(message.format(*first) if first else message)
    return ()


define(
    "Require",
    _require,
    lambda *specs, **_: (),
    arity=None,
    defaults={"error": REQUIRED, "message": REQUIRED},
    several_outputs=True,
    can_raise=lambda *specs, **_: True,
)


def require(
    holds: Tensor | bool,
    message: str,
    *shown: TensorLike,
    error: type[UnifiedError] = ArgumentError,
) -> None:
    """Raise unless every element holds; if traced, when the function runs.

    Each `{}` in the message shows one of `shown`, at the first place that fails.
    """
    if isinstance(holds, Tensor):
        apply_many("Require", holds, *shown, error=error, message=message)
    else:
        _require(holds, *shown, error=error, message=message)
