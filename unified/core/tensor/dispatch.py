"""The one path from the user's values to an operation, and back."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from unified.core import tree, watchers
from unified.core.context import AbstractOperation, stack
from unified.core.dims import Dim
from unified.core.dtypes import SCALAR_DTYPES
from unified.core.handles import ArrayHandle, Handle
from unified.core.marks import MARKED, execute_marked
from unified.core.scope import Scope
from unified.core.tensor.inputs import literal
from unified.core.tensor.tensor import Tensor, TensorLike as TensorLike, library

_new, _top = object.__new__, stack.get


def box(handle: Handle, scope: Scope) -> Tensor:
    """`Tensor(handle)` as if made in `scope`, without the checks."""
    tensor = _new(Tensor)
    tensor._handle, tensor._scope, tensor._log, tensor._view = handle, scope, None, None
    tensor._is_array = True
    return tensor


def boxes(handles: Iterable[Handle]) -> list[Tensor]:
    """A new box for each handle."""
    scope = stack.get()[0].scope
    return [box(handle, scope) for handle in handles]


def tensors_read(scope: Scope) -> list[tuple[Tensor, Handle]]:
    """`scope.reads()`, for callers that know that every box is a tensor."""
    return cast(list[tuple[Tensor, Handle]], scope.reads())


def as_array(fresh: Tensor) -> Tensor:
    """A box that nobody else holds, marked so that `+=` writes to it even if it has no axes."""
    fresh._is_array = True
    return fresh


def as_result(x: Tensor) -> Tensor:
    """`x` as the result of a computation, which NumPy makes a scalar if it has no axes."""
    if x._handle.shape or not x._is_array:
        return x
    scalar = box(x.handle, stack.get()[0].scope)
    scalar._is_array = False
    return scalar


def is_scalar(value: object) -> bool:
    """Whether a leaf is a number, which `+=` rebinds, and not an array, which it changes."""
    return value._is_scalar if isinstance(value, Tensor) else np.isscalar(value)


def mark_scalars(fresh: list[Tensor], flags: Iterable[bool]) -> list[Tensor]:
    """Boxes that nobody else holds, each marked as a scalar or as an array."""
    for tensor, flag in zip(fresh, flags, strict=True):
        tensor._is_array = not flag
    return fresh


def holds_tensors(value: object) -> bool:
    """Whether `value` is a nested list with a tensor, or an unknown size, somewhere in it."""
    return isinstance(value, (list, tuple)) and any(
        isinstance(x, Tensor | Dim) for x in tree.leaves(value)
    )


def unbox(value: TensorLike) -> Handle:
    """The handle of anything that may stand for a tensor."""
    if type(value) in SCALAR_DTYPES:
        return ArrayHandle(value)
    if isinstance(value, Tensor):
        return value.handle
    if type(value) is Dim:
        return execute("Size", size=value)[0]
    return library.functions["asarray"](value).handle if holds_tensors(value) else literal(value)


def as_tensor(value: TensorLike) -> Tensor:
    """`value` itself if it is a tensor. Unlike `asarray`, this leaves Python scalars weak."""
    return value if isinstance(value, Tensor) else box(unbox(value), stack.get()[0].scope)


Dim.set_tensor_factory(as_tensor)


def apply(op_type: str, /, *operands: TensorLike, **attrs: object) -> Tensor:
    """Run an op that has one output under the current context."""
    # Every eager op comes through here, so `unbox` and `box` are spelt out, in a plain loop.
    frame = _top()[0]
    scope, handles = frame.scope, []
    for x in operands:
        if type(x) is Tensor and x._scope is scope and x._view is None:
            handles.append(x._handle)
        else:
            handles.append(ArrayHandle(x) if type(x) is float else unbox(x))
    if watchers.recording != frame.watchers:
        watchers.refuse_unseen_use(frame, handles)
    context, y = frame.context, _new(Tensor)
    operation = (
        context.create_operation(op_type, **attrs) if attrs else context.create_operation(op_type)
    )
    if MARKED:
        y._handle = execute_marked(operation, op_type, attrs, handles)[0]
    elif len(handles) == 2:  # Python runs a call without a star much sooner.
        y._handle = operation.execute(handles[0], handles[1])[0]
    elif len(handles) == 1:
        y._handle = operation.execute(handles[0])[0]
    else:
        y._handle = operation.execute(*handles)[0]
    y._scope, y._log, y._view = scope, None, None
    y._is_array = False
    return y


def execute(op_type: str, /, *handles: Handle, **attrs: object) -> tuple[Handle, ...]:
    """Run an op on handles under the current context."""
    frame = stack.get()[0]
    if watchers.recording != frame.watchers:
        watchers.refuse_unseen_use(frame, handles)
    operation: AbstractOperation = frame.context.create_operation(op_type, **attrs)
    if MARKED:
        return execute_marked(operation, op_type, attrs, handles)
    return operation.execute(*handles)


def apply_many(op_type: str, /, *operands: TensorLike, **attrs: object) -> list[Tensor]:
    """Run an op that has any number of outputs under the current context."""
    return boxes(execute(op_type, *map(unbox, operands), **attrs))
