"""Sharing memory with other array libraries, through DLPack."""

from typing import Any

import numpy as np

from unified.core import watchers
from unified.core.context import current_frame
from unified.core.devices import DeviceLike
from unified.core.errors import DTypeError
from unified.core.tensor import Tensor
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


def to_dlpack(x: Tensor, copy: bool | None, **options: Any) -> object:
    """A capsule for `Tensor.__dlpack__`. It is marked read-only, if the consumer can be told."""
    repair = "Export un.stop_gradient(x) to take just the value"
    watchers.refuse_export(current_frame(), x.handle, "exporting through DLPack", repair)
    array = x.numpy()
    is_early = (options["max_version"] or (0, 0)) < (1, 0)
    if is_early:
        array = np.asarray(getattr(x.handle, "value", array))
    # Early versions have no read-only mark, and some consumers abort on a negative stride.
    loses_read_only_flag = is_early and not array.flags.writeable
    if copy is None and (loses_read_only_flag or min(array.strides, default=0) < 0):
        copy = True
    return array.__dlpack__(copy=copy, **options)
