"""`Variable`: a tensor that tapes watch by themselves."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from unified.core import watchers
from unified.core.context import current_frame
from unified.core.dims import differ
from unified.core.dtypes import is_inexact
from unified.core.errors import DTypeError, ShapeError, TracingError
from unified.core.handles import Array, ArrayHandle, Handle
from unified.core.scope import OUTERMOST
from unified.core.spec import promote
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor, execute
from unified.core.tensor.tensor import Tensor, library
from unified.core.writes import WHOLE, Change


class Variable(Tensor):
    """A tensor that tapes watch by themselves.

    Its gradient sums over its reads. Writing to it, in any way, is not differentiated.
    """

    __slots__ = ()

    def __init__(self, value: TensorLike, *, dtype: DTypeLike | None = None) -> None:
        super().__init__(
            apply(
                "StopGradient", library.functions["asarray"](value, dtype=dtype, copy=True)
            ).handle
        )

    @property
    def handle(self) -> Handle:
        """A reading of the current value, of which every tape around has been told."""
        frame = current_frame()
        if frame.tracing and frame.scope is OUTERMOST and isinstance(self._handle, ArrayHandle):
            raise TracingError(
                "a tracing context that is used directly cannot capture a variable; pass it in "
                "through add_parameter, or trace with un.function"
            )
        elsewhere: Sequence[watchers.VariableWatcher] = ()
        if watchers.recording != frame.watchers and not frame.tracing:
            watchers.refuse_unseen_reading(frame)
            elsewhere = watchers.on_other_threads()
        handle = frame.scope.read(self)
        if (frame.watchers or elsewhere) and is_inexact(handle.dtype):
            (handle,) = execute("Identity", handle)
            for watcher in frame.watchers:
                watcher.variable_read(self, handle)
            for watcher in elsewhere:
                watcher.variable_missed(self, handle)
        return handle

    def assign(self, value: TensorLike) -> Self:
        """Replace the value by another of the same shape, and return this variable."""
        new = as_tensor(value)
        if differ(new.shape, self.shape):
            raise ShapeError(
                f"cannot assign a value of shape {new.shape} to a variable of shape {self.shape}; "
                "use v[...] = value to broadcast"
            )
        given = promote(self._handle, new._handle) if new._handle.weak else new.dtype
        if not np.can_cast(given, self.dtype, "same_kind"):
            raise DTypeError(
                f"cannot assign {new.dtype} to a variable of {self.dtype}; cast it with un.astype"
            )
        self._assign(library.functions["asarray"](new, dtype=self.dtype, copy=new is value or None))
        return self

    def assign_add(self, value: TensorLike) -> Self:
        """Add to the value, and return this variable."""
        return self.assign(self + value)

    def assign_sub(self, value: TensorLike) -> Self:
        """Subtract from the value, and return this variable."""
        return self.assign(self - value)

    def _store(self, value: Tensor, change: Change = WHOLE) -> None:
        # Later reads are tied to the old value for gradients, so that they count as reads of this
        # variable even from outside a traced function.
        super()._store(apply("Assign", self, value), change)

    def __copy__(self) -> "Variable":
        return Variable(self)

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[Array]]:
        return type(self), (self.numpy(),)
