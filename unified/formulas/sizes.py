"""Shapes as a back end sees them. A graph is given fixed sizes before it is compiled."""

from collections.abc import Iterable
from typing import TypeAlias, cast

from unified.core.dims import Size

FixedShape: TypeAlias = tuple[int, ...]


def fixed_shape(sizes: Iterable[Size]) -> FixedShape:
    """Sizes from a graph that is being compiled, of which none can be unknown."""
    return cast(FixedShape, tuple(sizes))
