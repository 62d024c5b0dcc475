"""Marking the result of an op as a view, so that writes to it reach its root."""

import weakref
from collections.abc import Callable

import numpy as np

from unified.core.context import current_frame
from unified.core.errors import TracingError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.core.tensor.views import SameIf, Step, View, blank_like

# A view of a view has one more step. So that slicing in a loop takes no more and more, this many
# are made into one.
_MOST_STEPS = 8


def _strided(view: View[Tensor]) -> Step[Tensor] | None:
    """One step that does what all of a view's do, as an offset and strides, if those are known."""
    if any(step.cover or isinstance(step, SameIf) for step in view.steps) or not view.is_settled:
        return None
    try:
        whole = blank_like(view.root)
        part = view.locate(whole)
    except TracingError:
        return None
    if part.dtype != whole.dtype:
        return None
    start = (part.ctypes.data - whole.ctypes.data) // whole.itemsize if part.size else 0
    shape, strides = part.shape, [stride // whole.itemsize for stride in part.strides]

    def locate(array: Array) -> Array:
        in_bytes = [stride * array.itemsize for stride in strides]
        return np.lib.stride_tricks.as_strided(array.reshape(-1)[start:], shape, in_bytes)

    def positions() -> Array:
        terms = (i * stride for i, stride in zip(np.indices(shape), strides, strict=True))
        return np.asarray(sum(terms, start))

    def flat(root: Tensor) -> Tensor:
        return apply("Reshape", root, shape=(root.size,))

    def put(root: Tensor, new: Tensor) -> Tensor:
        updated = apply("Scatter", flat(root), new, positions(), accumulate=False)
        return apply("Reshape", updated, shape=root.shape)

    is_writable = all(step.put for step in view.steps)
    return Step(
        lambda root: apply("Gather", flat(root), positions()), put if is_writable else None, locate
    )


def as_view(
    result: Tensor,
    parent: TensorLike,
    take: Callable[[Tensor], Tensor],
    put: Callable[[Tensor, Tensor], Tensor] | None,
    locate: Callable[[Array], Array],
    *,
    reshapes: bool = False,
    cover: Callable[[Array], Array] | None = None,
) -> Tensor:
    """`result`, which is `take(parent)`, marked as a view. `Step` explains the arguments."""
    if not isinstance(parent, Tensor) or parent._is_scalar:
        return result
    step, scope = Step(take, put, locate, reshapes, cover), current_frame().scope
    if parent._view is None or (outer := parent._shared_view()) is None:
        view = View(parent, (step,), scope)
    else:
        merged = _strided(outer) if len(outer.steps) >= _MOST_STEPS else None
        view = View(outer.root, (merged, step) if merged else (*outer.steps, step), scope)
        if not outer.is_alias:
            view.time, view.missed = scope.age_of(outer)  # As stale as that part of its parent.
        view.is_inherited = not scope.sees_every_write_to(outer)
        view.parents = [weakref.ref(parent), *(x for x in outer.parents if x() is not None)]
        view.is_settled = outer.is_settled and not reshapes
        if reshapes:
            view.allow_for_either_layout()
    result._view, result._is_array = view, True
    return result
