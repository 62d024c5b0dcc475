"""Where a tensor's value lies: in this process's memory, or with a context that keeps it."""

import itertools
import weakref
from typing import TypeAlias

from unified.core.context import AbstractContext, Frame, OpDefContext
from unified.core.errors import ArgumentError, DeviceError
from unified.core.handles import CPU, Handle

#: "cpu", or the context that keeps a value.
DeviceLike: TypeAlias = str | AbstractContext

_live: weakref.WeakValueDictionary[int, AbstractContext] = weakref.WeakValueDictionary()
_numbers = itertools.count()


class ImmediateContext(OpDefContext):
    """A context in which ops end up and really run. Nothing around it sees them."""

    def _frame_over(self, outer: Frame) -> Frame:
        return Frame(self, self, failure=outer.failure)


class Device(ImmediateContext):
    """A context whose values lie elsewhere. It is the `device` of its handles."""

    def __init__(self) -> None:
        super().__init__()
        _live[next(_numbers)] = self

    def check_operands(self, op_type: str, handles: tuple[Handle, ...]) -> None:
        """Raise unless each lies here, or in this process's memory."""
        for handle in handles:
            if handle.device not in (self, CPU):
                raise mixed_devices(op_type, self, handle.device)


def mixed_devices(op_type: str, one: DeviceLike, other: DeviceLike) -> DeviceError:
    """The error for an op that meets two devices."""
    return DeviceError(
        f"{op_type} cannot use both {one} and {other}; move a tensor with x.to_device(device)"
    )


def devices() -> tuple[DeviceLike, ...]:
    """Every device: "cpu", then each parallel and remote context that exists."""
    return (CPU, *dict.fromkeys(_live.values()))


def check_device(device: object) -> None:
    """Raise unless a `device` argument is None, "cpu" or a context."""
    if device is not None and device != CPU and not isinstance(device, AbstractContext):
        known = ", ".join(map(str, devices()))
        raise ArgumentError(f"there is no device {device!r}; there are: {known}")
