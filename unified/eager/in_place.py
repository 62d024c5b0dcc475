"""The operations that change part of a large array in place, and those that pass it on unread."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numpy import ndarray

from unified.core.handles import Array, ArrayHandle, Handle
from unified.core.kernels import quiet
from unified.core.memory import is_large, is_small_part
from unified.core.opdef import Attrs, OpDef
from unified.eager.operation import EagerOperation
from unified.eager.versions import Layout, Place, VersionHandle, take_over

_execute = EagerOperation.execute
_AT_HAND = (ArrayHandle, VersionHandle)


class TransparentOperation(EagerOperation):
    """For a transparent op. A version goes through it, and is not read."""

    __slots__ = ()

    def execute(self, *handles: Any) -> tuple[Handle, ...]:
        """Give new handles to the operands that the kernel picks."""
        op = self._op
        for handle in handles:
            if type(handle) is VersionHandle:
                break
        else:
            return _execute(self, *handles)
        if op.arity not in (None, len(handles)) or not _are_at_hand(handles):
            return _execute(self, *handles)
        picked = self._kernel(*handles)
        return tuple(map(_same_value, picked if op.several_outputs else [picked]))


def _are_at_hand(handles: tuple[Handle, ...]) -> bool:
    return all(type(handle) in _AT_HAND for handle in handles)


def _same_value(handle: ArrayHandle) -> ArrayHandle:
    if type(handle) is VersionHandle:
        return VersionHandle(handle._place)
    return ArrayHandle(handle.value)


class ViewingOperation(EagerOperation):
    """For an op that `gives_view`. No view of a version may keep it from being written."""

    __slots__ = ()

    def execute(self, *handles: Any) -> tuple[Handle, ...]:
        """Give a large view as part of the same version, and a small one as a copy."""
        if len(handles) != 1 or type(handles[0]) is not VersionHandle:
            return _execute(self, *handles)
        place = handles[0]._place
        memory = place.version.any_memory()
        whole = place.layout.over(memory)
        try:
            part = self._kernel(whole)
        except Exception:
            part = None  # The usual way explains it.
        if type(part) is ndarray and part.base is memory and not is_small_part(part, whole):
            has_last_write = place.has_last_write and part.size == whole.size
            return (VersionHandle(Place(place.version, Layout.of(part, memory), has_last_write)),)
        if part is None or place.version.memory() is not memory:
            part = _execute(self, *handles)[0].value  # type: ignore[attr-defined]
        is_view = type(part) is ndarray and part.base is place.version.memory()
        return (ArrayHandle(part.copy("K") if is_view else part),)


class UpdatingOperation(EagerOperation):
    """For an op that has an `update`. A small write to a large array goes to its own memory."""

    __slots__ = ("_locate", "_write")

    def __init__(self, op: OpDef, attrs: Attrs) -> None:
        super().__init__(op, attrs)
        assert op.update is not None
        self._locate: Callable[..., Any] = partial(op.update.locate, **attrs)
        self._write: Callable[..., None] = partial(op.update.write, **attrs)

    def execute(self, *handles: Any) -> tuple[Handle, ...]:
        """Write in place if that pays and nobody could tell, and otherwise to a copy."""
        is_plain = len(handles) > 1 and type(handles[0]) in _AT_HAND
        if is_plain and is_large(handles[0]) and _are_at_hand(handles):
            try:
                if place := quiet().run(self._updated, *handles):
                    return (VersionHandle(place),)
            except Exception:
                pass  # The operand has kept its value, and the usual way explains the error.
        return _execute(self, *handles)

    def _updated(self, x: ArrayHandle, values: ArrayHandle, *others: ArrayHandle) -> Place | None:
        is_written_view = type(values) is VersionHandle and values._place.has_last_write
        if is_written_view and not others and (place := self._already_written(x, values)):
            return place
        is_small = is_small_part(values, x)
        if not (is_small or is_written_view):
            return None
        new, indices = values.value, [index.value for index in others]

        def write(array: Array) -> None:
            self._write(array, new, *indices)

        if is_small and (type(x) is VersionHandle or take_over(x)):
            old, locate = x._place, self._locate
            if version := old.version.written(old.layout, lambda a: locate(a, *indices), write):
                return Place(version, old.layout, has_last_write=True)
        # The next write will find this copy free.
        place = Place.of_copy(x.value)
        write(place.array())
        return place

    def _already_written(self, x: ArrayHandle, view: ArrayHandle) -> Place | None:
        """The result, if `view` is the part of `x` that it replaces, after a write in place."""
        if not isinstance(x, VersionHandle) or not x._place.version.is_followed_by(
            version := view._place.version
        ):
            return None
        memory = version.any_memory()
        array, index = self._locate(x._place.layout.over(memory))
        if Layout.of(array[index], memory) != view._place.layout:
            return None
        return Place(version, x._place.layout, has_last_write=True)


def operation_for(op: OpDef, attrs: Attrs) -> EagerOperation:
    """The operation that runs an op's kernel."""
    if op.update is not None:
        return UpdatingOperation(op, attrs)
    if op.gives_view:
        return ViewingOperation(op, attrs)
    return (TransparentOperation if op.transparent else EagerOperation)(op, attrs)
