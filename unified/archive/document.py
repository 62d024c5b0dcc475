"""The JSON document of a file: its types, and following the numbers by which its parts refer."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

from unified.core.attributes import expect_type
from unified.core.errors import FileFormatError

T = TypeVar("T")

#: What writers give. Readers take an `object`, as a file may hold anything, and check its type.
Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
JsonObject: TypeAlias = dict[str, Json]


def item_at(items: Sequence[T], position: object) -> T:
    """The item that a number in the document refers to."""
    number = expect_type(position, int)
    if not 0 <= number < len(items):
        raise FileFormatError(f"it refers to item {position} of {len(items)}")
    return items[number]
