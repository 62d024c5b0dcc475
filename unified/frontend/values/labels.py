"""A string, or a member of an enum, that traced data has chosen from a few, such as a state."""

import enum
from collections.abc import Sequence
from typing import NoReturn

from attrs import frozen

from unified.core.errors import ConversionError
from unified.core.tensor import Tensor
from unified.frontend.values.known import is_constant
from unified.frontend.values.session import current_session
from unified.frontend.values.slots import Value

MOST_OPTIONS = 32


def can_be_a_label(value: Value) -> bool:
    """Whether a traced number may stand for it."""
    return type(value) is str or isinstance(value, enum.Enum)


@frozen(eq=False, repr=False)
class Label:
    """One of some options, which have one type. Only converted code can look at it."""

    options: tuple[Value, ...]
    position: Tensor

    def refuse(self, *_: object) -> NoReturn:
        """Raise the error for any other use."""
        raise ConversionError(
            f"traced data decides whether this is {self.described}. Such a value can be compared, "
            "or be the key of a dict that is read. For anything else, use an `if` for each case"
        )

    @property
    def described(self) -> str:
        """The options, for a message."""
        return " or ".join(map(repr, self.options))

    # Python's defaults would give an answer, and a wrong one.
    __eq__ = __ne__ = __hash__ = __bool__ = __repr__ = __str__ = __format__ = refuse
    __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = __len__ = __index__ = refuse


def chosen(options: Sequence[Value], position: Tensor) -> Value:
    """`options[position]`."""
    if is_constant(position):
        return options[int(position)]
    label = Label(tuple(options), position)
    current_session().labels[id(label)] = label
    return label
