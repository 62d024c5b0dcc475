"""Sharing memory with other array libraries, through DLPack."""

import sys
from types import FrameType
from typing import Any

import numpy as np

from unified.core import watchers
from unified.core.context import current_frame
from unified.core.devices import DeviceLike
from unified.core.errors import DTypeError
from unified.core.origin import is_our_module
from unified.core.tensor import Tensor
from unified.core.tensor.borrowing import is_borrowed
from unified.core.tensor.inputs import to_array
from unified.ops.basic.creation import to_tensor


def from_dlpack(
    x: object, /, *, device: DeviceLike | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor over the memory of another library's array, unless `copy` is true.

    A later change to that array changes the tensor, and any gradient that is computed from it.
    """
    if isinstance(x, Tensor):
        return to_tensor(x, device=device, copy=True)
    if not hasattr(x, "__dlpack__"):
        raise DTypeError(f"a {type(x).__name__} does not support DLPack; use un.asarray")
    return to_tensor(np.from_dlpack(x, copy=copy), device=device, copy=False)


def _is_asked_by_jax() -> bool:
    """JAX's arrays cannot be written to, and it does not pass its caller's `copy=False` on."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and is_our_module(frame.f_globals.get("__name__")):
        frame = frame.f_back
    return frame is not None and str(frame.f_globals.get("__name__")).startswith("jax.")


def to_dlpack(x: Tensor, copy: bool | None, **options: Any) -> object:
    """A capsule for `Tensor.__dlpack__`. It holds a copy, unless the memory was lent to us.

    Copies of a tensor, tapes and the constants of functions share its memory, and a read-only mark
    does not protect them: PyTorch ignores it. So our own memory is shared only for `copy=False`,
    and with JAX.
    """
    repair = "Export un.stop_gradient(x) to take just the value"
    watchers.refuse_export(current_frame(), x.handle, "exporting through DLPack", repair)
    array = x.numpy()
    if (options["max_version"] or (0, 0)) < (1, 0):  # It has no read-only mark, so NumPy refuses.
        array = np.asarray(getattr(x.handle, "value", array))
        can_share = array.flags.writeable
    else:
        can_share = True
    can_share = can_share and (is_borrowed(array) or _is_asked_by_jax())
    # Some consumers abort on a negative stride.
    if copy is None and not (can_share and min(array.strides, default=0) >= 0):
        array = to_array(array)  # Unlike NumPy's copy it is aligned, or JAX would make another.
    return array.__dlpack__(copy=copy, **options)
