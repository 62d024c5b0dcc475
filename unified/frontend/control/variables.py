"""The variables of converted code."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from types import CellType

from attrs import frozen

from unified.core.errors import ConversionError
from unified.frontend.control.errors import check
from unified.frontend.values.forms import Clash, Form, Maybe
from unified.frontend.values.session import new, will_change
from unified.frontend.values.slots import (
    UNBOUND,
    Contents,
    MaybeBound,
    Undefined,
    Value,
    Variable,
    cells_in,
)
from unified.state.places import Binding, Slot


@frozen
class Variables:
    """Those that a block may bind."""

    cells: Mapping[str, CellType]
    #: The names of those that may be read afterwards.
    live: Collection[str]

    def slots(self) -> tuple[list[Slot], dict[Hashable, Slot]]:
        """All of them as they are now, and the live ones by key."""
        slots = {name: Variable(name, cell) for name, cell in self.cells.items()}
        return list(slots.values()), {slots[name].key: slots[name] for name in self.live}

    def adding(self, name: str, cell: CellType) -> "Variables":
        """These, and one more that is live."""
        return Variables({**self.cells, name: cell}, (*self.live, name))


NO_VARIABLES = Variables({}, ())
FIXED_LENGTH = (
    "The number of items must not depend on traced data; write them into an array that is long "
    "enough, and count them"
)


def restore(slots: Iterable[Slot]) -> None:
    """Let each place hold what it did."""
    for slot in slots:
        slot.restore()


def check_form(slot: Slot, form: Form, where: str, *, may_be_undefined: bool) -> Form:
    """The form that a place has after a branch or a step, or an error if it cannot have that."""
    if isinstance(form, Clash) and isinstance(slot, Contents):
        raise ConversionError(f"{slot.path} has no one form {where}: {form.reason}. {FIXED_LENGTH}")
    if isinstance(form, Clash) and "has no one shape and type" not in form.reason:
        form = Clash(
            f"{slot.path} has no one shape and type {where}: {form.reason}. Give it one on every "
            "path, as by starting from np.zeros(shape) in place of 0 or None"
        )
    is_variable = isinstance(slot, Variable)
    if isinstance(form, Clash) and not (is_variable and may_be_undefined):
        raise ConversionError(form.reason)
    assert is_variable or not isinstance(form, Maybe)
    return form


def load(value: Value, name: str) -> Value:
    """The value of a variable."""
    if value is not UNBOUND and type(value) not in (MaybeBound, Undefined):
        return value
    error = UnboundLocalError(
        f"cannot access local variable {name!r} where it is not associated with a value"
    )
    if value is UNBOUND:
        raise error
    if isinstance(value, Undefined):
        raise ConversionError(value.reason)
    check(value.is_bound, error)
    return value.value


def result(value: Value, may_end: bool) -> Value:
    """What a function gives. If it `may_end` with no `return`, that would be None."""
    if value is UNBOUND:
        return None
    if isinstance(value, MaybeBound):
        if may_end and value.value is not None:
            message = "this function ends with no result here, but has one for other data"
            check(value.is_bound, TypeError(message))
        return value.value
    return load(value, "")


def new_cells(variables: Callable[[], object]) -> None:
    """Note that the variables of a function which has just been called are new."""
    for cell in cells_in(variables).values():
        new(cell)


def will_rebind(nonlocals: Callable[[], object], global_names: Iterable[str]) -> None:
    """Note the outer variables that a function may bind."""
    for name, cell in cells_in(nonlocals).items():
        will_change(cell, lambda: Variable(name, cell), (id(cell), "cell_contents"))  # noqa: B023
    for name in global_names:
        namespace = nonlocals.__globals__
        will_change(namespace, lambda: Binding(namespace, name, name), (id(namespace), name))  # noqa: B023
