"""The tensors that stand for NumPy arrays, once those hold traced values.

The user's variables go on holding the NumPy array, so that all its names and views stay together.
Each operation on one asks here whether a tensor has its values now.
"""

import weakref
from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from unified.core.context import Frame
from unified.core.errors import ConversionError
from unified.core.handles import Array, ArrayHandle
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, box
from unified.core.tensor.inputs import to_array
from unified.core.tensor.views import Step
from unified.frontend.values.session import Retry, Session, Shadow, current_session
from unified.frontend.values.windows import Path, Pick, Span, Window, view_at
from unified.ops.basic.creation import zeros
from unified.ops.basic.shaping import reshape, transpose
from unified.ops.math.complex_parts import imag, real


def owner_of(array: Array) -> Array:
    """The array whose memory this one uses."""
    base = array.base
    while base is not None:
        array, base = base if isinstance(base, np.ndarray) else array, getattr(base, "base", None)
    return array


def attach(session: Session, owner: Array, root: Tensor) -> Shadow:
    """Let a tensor stand for an array, for as long as the array lives."""
    keys, tables = (id(owner), id(root)), (session.shadows, session.shadows_by_root)

    def forget(_: object) -> None:
        for table, key in zip(tables, keys, strict=True):
            table.pop(key, None)

    shadow = Shadow(weakref.ref(owner, forget), root, owner.strides)
    session.shadows[id(owner)] = session.shadows_by_root[id(root)] = shadow
    return shadow


def detach(session: Session, shadows: Iterable[Shadow]) -> None:
    """Give these arrays back to NumPy."""
    for shadow in list(shadows):
        session.shadows.pop(id(shadow.array()), None)
        session.shadows_by_root.pop(id(shadow.root), None)


def shadow_of(array: Array) -> Shadow | None:
    """The shadow of the memory that an array uses, if that has one."""
    shadows = current_session().shadows
    return shadows.get(id(owner_of(array))) if shadows else None


def _tensor_of(owner: Array, frame: Frame) -> Tensor:
    values = to_array(owner)
    if frame.tracing and values.size > 1 and not values.view(np.uint8).any():
        with frame:  # A graph need not store a large array of zeros.
            return zeros(values.shape, values.dtype)
    return box(ArrayHandle(values), frame.scope)


def _ensure_shadow(array: Array) -> Shadow:
    session, owner = current_session(), owner_of(array)
    if (shadow := session.shadows.get(id(owner))) is None:
        # It counts as made where the array was, so that the regions since then carry its writes.
        home = session.regions[-1 - len(session.since(owner))]
        shadow = attach(session, owner, _tensor_of(owner, home.frame))
    return shadow


def will_write(root: Tensor) -> None:
    """Hear that a tensor is about to be written. If it is a shadow, NumPy now falls behind."""
    session = current_session()
    shadow = session.shadows_by_root.get(id(root))
    if shadow is None or shadow.is_ahead or (array := shadow.array()) is None:
        return
    if not array.flags.writeable:
        raise ValueError("assignment destination is read-only")
    regions = session.since(array)
    before = session.regions[-1 - len(regions) :]
    for outer, region in zip(before, regions, strict=False):
        if (
            region.kind == "call"
            and region.frame.tracing
            and region.frame.base is not outer.frame.base
        ):
            raise ConversionError(
                "this function is traced by un.scan, un.cond or the like, and writes to a NumPy "
                "array from outside it. Make that array a tensor, with un.asarray"
            )
    shadow.is_ahead = True
    # What the step has read so far would differ in the next step.
    if loops := [region for region in regions if region.kind == "loop"]:
        raise Retry(loops[0])


def _picks_of(
    array: Array, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[list[Pick], list[int]] | None:
    """How slicing makes this view, and the owner's axis for each of its own. None if it cannot."""
    axes = sorted((i for i, n in enumerate(shape) if n > 1), key=lambda i: -strides[i])
    picks: list[Pick] = [0] * len(shape)
    for axis in axes:
        picks[axis], offset = divmod(offset, strides[axis])
    order = []
    for size, stride in zip(array.shape, array.strides, strict=True):
        if size == 1:
            continue
        axis = next((i for i in axes if strides[i] <= abs(stride)), -1)
        if axis < 0 or stride % strides[axis] or not isinstance(start := picks[axis], int):
            return None
        if not 0 <= start + (size - 1) * (step := stride // strides[axis]) < shape[axis]:
            return None
        picks[axis] = Span(start, step, size)
        order.append(axis)
    return picks, order


def _by_positions(array: Array, offset: int, shadow: Shadow) -> Step[Tensor]:
    """The step for any view at all, as the place of each of its elements."""
    shape = tuple(map(int, shadow.root.shape))
    in_memory = np.empty(int(np.prod(shape)), np.int64)
    item, wide = array.itemsize, in_memory.itemsize
    as_owner = as_strided(in_memory, shape, [x // item * wide for x in shadow.strides])
    as_owner[...] = np.arange(in_memory.size).reshape(shape)
    strides = [x // item * wide for x in array.strides]
    positions = as_strided(in_memory[offset // item :], array.shape, strides).copy()

    def flat(root: Tensor) -> Tensor:
        return apply("Reshape", root, shape=(in_memory.size,))

    def put(root: Tensor, part: Tensor) -> Tensor:
        updated = apply("Scatter", flat(root), part, positions, accumulate=False)
        return apply("Reshape", updated, shape=shape)

    def like(whole: Array) -> Array:
        return as_strided(whole, array.shape, [x // wide * whole.itemsize for x in strides])

    return Step(lambda root: apply("Gather", flat(root), positions), put, like, cover=lambda x: x)


def _is_complex_part(array: Array, owner: Array) -> bool:
    """Whether it is the `.real` or the `.imag` of some of the owner's elements."""
    is_half = owner.dtype.kind == "c" and array.dtype == owner.real.dtype
    is_plain = type(array) is np.ndarray and owner.flags.forc
    return is_half and is_plain and not any(stride % owner.itemsize for stride in array.strides)


def as_view_of_shadow(array: Array) -> Tensor:
    """The tensor that stands for an array, which is given a shadow if it has none."""
    shadow, owner = _ensure_shadow(array), owner_of(array)
    root, offset = shadow.root, array.ctypes.data - owner.ctypes.data
    if _is_complex_part(array, owner):
        start = offset - offset % owner.itemsize
        whole = np.ndarray(array.shape, owner.dtype, owner, start, array.strides)
        return (real if start == offset else imag)(as_view_of_shadow(whole))
    if array.dtype != owner.dtype or type(array) is not np.ndarray:
        raise ConversionError(
            f"this {type(array).__name__} of {array.dtype} is a view of another kind of array, "
            "which has traced values here; make it a plain array of its own, with np.array"
        )
    shape = tuple(map(int, root.shape))
    if (array.shape, array.strides) == (shape, shadow.strides):
        return root
    if array.size and (found := _picks_of(array, offset, shape, shadow.strides)):
        picks, order = found
        view = view_at((root, [Window.of(tuple(picks))]))
        if order != sorted(order):
            view = transpose(view, [sorted(order).index(axis) for axis in order])
        return view if view.shape == array.shape else reshape(view, array.shape)
    if array.size == root.size and array.flags.c_contiguous and owner.flags.c_contiguous:
        return reshape(root, array.shape)
    path: Path = root, [_by_positions(array, offset, shadow)]
    return view_at(path)
