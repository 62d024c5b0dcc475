"""Handles: the immutable values that operations take and give."""

from abc import ABC
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from unified.core.dtypes import SCALAR_DTYPES, DType
from unified.core.errors import GradientError, LeakError, UnifiedError
from unified.core.spec import HasSpec, Shape, spec_of

Array: TypeAlias = NDArray[Any]

#: This process's memory, as a device. Any other device is a context.
CPU = "cpu"


def is_permuted(array: Array) -> bool:
    """Whether the axes of an array lie in memory in another order than C's."""
    if array.flags.c_contiguous:
        return False
    steps = [
        abs(step) for step, n in zip(array.strides, array.shape, strict=True) if step and n > 1
    ]
    return steps != sorted(steps, reverse=True)


class AbstractTensorHandle(ABC):
    """An immutable value. A subclass supplies `shape` and `dtype`, and `numpy` if it can."""

    if not TYPE_CHECKING:  # Subclasses supply the slots.
        __slots__ = ()

    shape: Shape
    dtype: DType
    #: Whether this is a Python scalar, which takes the dtype of the array it meets.
    weak: bool = False
    #: "cpu", or the context that keeps the value. Ops on it go there unless another is current.
    device: Any = CPU
    #: Set by the first tape that tracks this value.
    token: "Token | None" = None

    def numpy(self) -> Array:
        """The value as a read-only array, if it has one."""
        raise self.misplaced()

    @property
    def _is_permuted(self) -> bool:
        """Whether NumPy may keep this value with its axes in another order than C's."""
        return False

    @property
    def _has_ended(self) -> bool:
        """Whether the trace or transform that it belongs to is over."""
        return False

    def _replaces(self, old: "AbstractTensorHandle") -> None:  # noqa: B027
        """Hear that a tensor gives up `old` for this value, which may yet fail to be computed."""

    def misplaced(self) -> UnifiedError:
        """The error to raise when this handle reaches a context that cannot use it."""
        return LeakError(
            f"this {spec_of(self)} tensor belongs to another context ({type(self).__name__}); "
            "use it inside that context"
        )


class ArrayHandle(AbstractTensorHandle):
    """A value in this process's memory: a NumPy array or scalar, or a weak Python scalar."""

    __module__ = "unified.types"
    __slots__ = (
        "__weakref__",
        "_place",
        "_was_permuted",
        "dtype",
        "shape",
        "token",
        "value",
        "weak",
    )

    #: Room for `eager.versions`, which may change the class of a handle to a subclass.
    _place: Any

    def __init__(self, value: Any) -> None:
        self.value = value
        self.token = None
        if type(value) in SCALAR_DTYPES:
            self.shape, self.dtype, self.weak = (), SCALAR_DTYPES[type(value)], True
        else:
            self.shape, self.dtype, self.weak = value.shape, value.dtype, False

    def numpy(self) -> Array:
        """The value as a read-only array."""
        view: Array = np.asarray(self.value).view()
        view.flags.writeable = False
        return view

    @property
    def _is_permuted(self) -> bool:
        if hasattr(self, "_was_permuted"):
            return True
        return isinstance(self.value, np.ndarray) and is_permuted(self.value)

    def _replaces(self, old: AbstractTensorHandle) -> None:
        # Compiled code writes in C order, and putting it back in NumPy's would cost a copy.
        if len(self.shape) > 1 and old._is_permuted:
            self._was_permuted = True


def in_memory(handle: AbstractTensorHandle) -> ArrayHandle:
    """A handle to the same value in this process's memory."""
    value = handle.numpy()
    return ArrayHandle(value.item() if handle.weak else value)


class Token(AbstractTensorHandle):
    """The identity, shape and dtype of a handle, without the memory of its value."""

    __slots__ = ("__weakref__", "dtype", "shape", "weak")

    def __init__(self, handle: HasSpec) -> None:
        self.shape, self.dtype, self.weak = handle.shape, handle.dtype, handle.weak

    @property
    def token(self) -> "Token":  # type: ignore[override]
        """A token stands in for its handle, so it is its own token."""
        return self

    def misplaced(self) -> UnifiedError:
        """A token is only ever computed with by a rule that did not ask for the value."""
        return GradientError(
            "the tape kept only the shape of this value: its rule does not read it"
        )


Handle: TypeAlias = AbstractTensorHandle
