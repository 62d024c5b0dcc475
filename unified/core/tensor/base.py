"""What a tensor can tell without running an op: its spec, and its value in Python's terms."""

import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from unified.core import watchers
from unified.core.context import current_frame, stack
from unified.core.devices import DeviceLike
from unified.core.dims import Size, product
from unified.core.dtypes import DType
from unified.core.errors import (
    ArgumentError,
    DTypeError,
    GradientError,
    LeakError,
    ShapeError,
    TracingError,
)
from unified.core.handles import Array, Handle
from unified.core.scope import Box, Scope
from unified.core.spec import Shape, spec_of
from unified.core.tensor.stale import warn_of_stale_view
from unified.core.tensor.views import View
from unified.core.wrapping import inspector

_DLPACK_CPU = (1, 0)


class BaseTensor(Box):
    """The part of `Tensor` that runs no op."""

    __slots__ = ("_is_array", "_view")

    #: Without axes: whether it stands for an array, and not for one of NumPy's scalars.
    _is_array: bool
    _view: View[Self] | None

    @property
    def handle(self) -> Handle:
        """The current value, for use with operations."""
        scope = stack.get()[0].scope
        if (view := self._view) is not None:
            if not view.is_alias:
                if self._is_stale(scope):
                    warn_of_stale_view()
            elif self._is_stale(scope) or not scope.sees_every_write_to(view):
                scope.read(self)  # A trace has to know that it uses this, in case it is passed too.
                return view.take().handle
        return self._handle if self._scope is scope else scope.read(self)

    def _shared_view(self) -> View[Self] | None:
        """What this is a view of. A reshape that NumPy would copy becomes a root of its own."""
        if self._view is not None and self._view.is_copy():
            self._view = None
        return self._view

    def _is_stale(self, scope: Scope) -> bool:
        view = self._view
        if view is None:
            return False
        if view.root._scope is scope and view.log.latest < view.time and view.missed is None:
            return False
        if not (view.is_settled or scope.is_written(view)):
            return False
        return self._shared_view() is not None and scope.is_stale(view)

    def _warn_if_stale(self, index: Callable[[], tuple[Any, ...]]) -> None:
        """Warn if the elements that a NumPy index picks from this view are out of date."""
        scope = current_frame().scope
        view = self._view if self._is_stale(scope) else None
        if view and not view.is_alias and scope.is_stale(view, index()):
            warn_of_stale_view()

    @property
    def _is_scalar(self) -> bool:
        """Whether it stands for a scalar of Python or NumPy, which `+=` leaves as it is."""
        return self._handle.weak or not (self._handle.shape or self._is_array)

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._handle.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._handle.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._handle.shape)

    @property
    def size(self) -> Size:
        """The number of elements."""
        return product(self._handle.shape)

    @property
    def itemsize(self) -> int:
        """The size of one element in bytes."""
        return self._handle.dtype.itemsize

    @property
    def nbytes(self) -> Size:
        """The size of all the elements in bytes."""
        return self.size * self.itemsize

    @property
    def device(self) -> DeviceLike:
        """Where the value lies: "cpu", or the parallel or remote context that keeps it."""
        device: DeviceLike = self._handle.device
        return device

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentError("a tensor with no axes has no length, and cannot be iterated over")
        return operator.index(self.shape[0])

    def __repr__(self) -> str:
        name = type(self).__name__
        value = self._shown()
        if value is None:
            return f"{name}(<{spec_of(self._handle)}, value not known here>)"
        body = np.array2string(value, separator=", ", prefix=f"{name}(")
        shape = "" if value.size else f"shape={self.shape}, "
        return f"{name}({body}, {shape}dtype={self.dtype})"

    def __str__(self) -> str:
        return repr(self) if (value := self._shown()) is None else str(value)

    def __format__(self, template: str) -> str:
        return format(self.numpy()[()], template) if template else str(self)

    def _shown(self) -> Array | None:
        try:
            return self.numpy()
        except (TracingError, LeakError, GradientError):
            return None

    # Leaving the library

    def numpy(self) -> Array:
        """The value as a read-only array. No gradient follows it."""
        handle = self.handle
        if listener := inspector(current_frame()):
            listener.value_read(handle)
        return handle.numpy()

    def item(self) -> Any:
        """The only element, as a Python scalar. No gradient follows it."""
        if self.size != 1:
            raise ShapeError(
                f"only a tensor of one element is a Python scalar, and this has shape "
                f"{self.shape}; "
                "index it, or reduce it with un.sum, un.any or un.all"
            )
        return self.numpy().item()

    def tolist(self) -> Any:
        """The value as nested Python lists. No gradient follows it."""
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise DTypeError(f"expected an integer, but got a {spec_of(self._handle)} tensor")
        return operator.index(self.item())

    def __float__(self) -> float:
        return float(self._exported_scalar())

    def __complex__(self) -> complex:
        return complex(self._exported_scalar())

    def _exported_scalar(self) -> Any:
        repair = (
            "Decorate the function with un.convert, under which math and NumPy's arrays take such "
            "values. Or use un.sin in place of math.sin and so on, un.zeros for an array to assign "
            "to, or .item() to take just the value"
        )
        watchers.refuse_export(
            current_frame(), self.handle, "converting to a Python number", repair
        )
        return self.item()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        repair = (
            "Decorate the function with un.convert. Or write un.array([t, u]) in place of "
            "np.array([t, u]), un.asarray(a)[t] in place of a[t], and un.zeros for an array to "
            "assign to; wrap other code with un.define_op"
        )
        watchers.refuse_export(
            current_frame(),
            self.handle,
            "converting to a NumPy array",
            f"{repair}, or use .numpy() to take just the value",
        )
        try:
            return np.array(self.numpy(), dtype, copy=copy)
        except TracingError:
            raise TracingError(
                f"this {spec_of(self._handle)} tensor is traced or mapped, so it has no one value "
                f"to make a NumPy array of. {repair}"
            ) from None

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU
