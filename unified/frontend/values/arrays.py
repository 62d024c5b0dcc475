"""Reading and writing arrays as NumPy does: a view sees every write, and so does another name."""

import operator
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from unified.core.context import current_frame
from unified.core.dtypes import SCALAR_DTYPES
from unified.core.errors import ConversionError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.core.tensor.views import View
from unified.core.writes import WHOLE, Change
from unified.frontend.values import shadows
from unified.frontend.values.rows import Row, has_rows, runs_in
from unified.frontend.values.session import Link, Region, Retry, Session, current_session
from unified.frontend.values.slots import Value
from unified.frontend.values.windows import Path, path_of, shortened, value_at, view_at
from unified.ops.array.joining import concatenate
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import stack
from unified.ops.interop.scipy_matrices import is_scipy_matrix, our_matrix

# A list of more rows than this is an array in the making, and no tuple of arguments.
_LONGEST_UNSTACKED = 8
MAY_SHARE = (
    "a traced branch or loop has chosen between a view and another array, so it is not known "
    "which memory they share. Take a .copy() where the view is assigned or appended"
)


def _refuse_spoiled(session: Session, root: Tensor) -> None:
    if id(root) in session.spoiled:
        raise ConversionError(f"this reads an array that may have missed a write: {MAY_SHARE}")


def up_to_date(x: Tensor) -> Tensor:
    """A tensor with the values that NumPy's array would have now."""
    if type(x) is Row:
        x = x.as_tensor()
    if (session := current_session()).spoiled:
        _refuse_spoiled(session, path_of(x)[0])
    if (view := x._view) is None or x._shared_view() is None:
        return x
    scope = current_frame().scope
    # In a subgraph, an outer view would miss what later steps write.
    if view.scope is scope and not view.is_inherited and not scope.is_written(view):
        return x
    return view_at(path_of(x))


def operand(value: Value) -> Value:
    """What to compute with, for any value of the user's."""
    if isinstance(value, Tensor):
        return up_to_date(value)
    if isinstance(value, np.ndarray):
        shadow = shadows.shadow_of(value)
        return shadows.as_view_of_shadow(value) if shadow and shadow.is_ahead else value
    if type(value) is list and id(value) in current_session().tables:
        need_whole_list(value, to_change=False)
    elif type(value) not in SCALAR_DTYPES and is_scipy_matrix(value):
        data = operand(getattr(value, "data", None))  # It may have been given traced values.
        return our_matrix(value, data) if isinstance(data, Tensor) else value
    return value


def resolved(value: Value, *, stacks_rows: bool = False) -> Value:
    """`operand`, also for what lists, tuples and dicts hold. One that needs no change stays itself.

    With `stacks_rows`, a list that a compiled loop has made becomes one tensor.
    """
    value = operand(value)
    if stacks_rows and has_rows(value) and len(value) > _LONGEST_UNSTACKED:
        return stacked(value)
    is_named = isinstance(value, tuple) and hasattr(value, "_make")
    if type(value) not in (list, tuple, dict) and not is_named:
        return value
    old = list(value.values()) if type(value) is dict else value
    items = [x if type(x) in SCALAR_DTYPES else resolved(x, stacks_rows=stacks_rows) for x in old]
    if all(map(operator.is_, items, old)):
        return value
    if type(value) is dict:
        return dict(zip(value, items, strict=True))
    return value._make(items) if is_named else type(value)(items)


def stacked(items: Sequence[Value]) -> Tensor:
    """`np.array(items)`, with one op for each run of rows."""
    if all(isinstance(x, list | tuple) for x in items) and len({*map(len, items)}) == 1:
        is_long = len(items) > len(items[0])
        lines = zip(*items, strict=True) if is_long else items
        return stack([stacked(line) for line in lines], axis=int(is_long))
    runs = runs_in(items)
    return concatenate([x if isinstance(x, Tensor) else to_tensor(resolved(x)) for x in runs])


def need_whole_list(items: list[Value], *, to_change: bool) -> None:
    """If a table stands for this list, and cannot serve, trace its loop again without one."""
    table = current_session().tables.get(id(items))
    if table is not None and not table.is_given_up and (to_change or table.is_changed):
        table.give_up()
        raise Retry(table.region)


def as_array(value: Tensor | Array) -> Tensor:
    """The tensor whose writes are those of an array. It may be a view that is out of date."""
    if isinstance(value, np.ndarray):
        return shadows.as_view_of_shadow(value)
    return value.as_tensor() if type(value) is Row else value


def locate(value: Tensor | Array) -> Path:
    """Where an array has its values."""
    path = path_of(as_array(value))
    _refuse_spoiled(current_session(), path[0])
    return path


def can_write_directly(array: Array) -> bool:
    """Whether NumPy itself may write to an array, as that would never have to be undone."""
    session, owner = current_session(), shadows.owner_of(array)
    if id(owner) in session.shadows:
        return False
    if array.dtype.kind not in "biufc":
        if session.traced_since(owner):
            raise ConversionError(
                f"a traced branch or loop cannot write to an array of {array.dtype}"
            )
        return True
    return not current_frame().tracing or session.regions[-1].is_new(owner)


# Arrays that may be the same


def link(copy: Tensor, other: Tensor, is_same: Tensor | None, region: Region | None = None) -> None:
    """Note that an array which has come out of a graph may be another, or overlap it."""
    links = (region or current_session().regions[-1]).links
    entry = Link(weakref.ref(copy), weakref.ref(other), is_same)
    for root in (copy, other):
        links.setdefault(id(root), []).append(entry)


def unlink(copy: Tensor) -> None:
    """Forget what an array may be, as nothing will use it again."""
    for region in current_session().regions:
        for entry in region.links.pop(id(copy), ()):
            for other in (entry.copy(), entry.other()):
                if other is not None and other is not copy:
                    region.links[id(other)].remove(entry)


def partners(root: Tensor) -> Iterator[tuple[Tensor, Link]]:
    """The arrays that may share memory with this one, and are still in use."""
    for region in current_session().regions:
        for entry in region.links.get(id(root), ()):
            copy, other = entry.copy(), entry.other()
            if copy is not None and other is not None and (root is copy or root is other):
                yield (other if root is copy else copy), entry


def store(path: Path, part: Tensor) -> None:
    """Write values of the right shape and dtype to one array, and to no other."""
    root, steps = path
    shadows.will_write(root)
    if not steps:
        root._store(part, WHOLE)
        return
    view = View(root, steps, current_frame().scope)
    view.check_writable()
    view.check_memory_order()
    direct = View(*shortened(path), view.scope)
    root._store(direct.put(part), Change(view.region_in_root(None)))


def write(path: Path, part: Tensor) -> None:
    """Write values of the right shape and dtype to an array, under all of its names."""
    session, (root, steps) = current_session(), path
    part = Tensor(part.handle)  # It may be a view of the same root, and about to go stale.
    others = list(partners(root))
    for other, entry in others:
        if entry.is_same is None:
            if other is not entry.copy() or not current_frame().scope.owns(other):
                raise ConversionError(f"this write may have to reach another array: {MAY_SHARE}")
            session.spoiled[id(other)] = other
    store(path, part)
    for other, entry in others:
        if entry.is_same is not None:
            store((other, steps), apply("Where", entry.is_same, part, value_at((other, steps))))
