"""Giving a value a name in the graph."""

from unified.core.attributes import Attribute, check_text
from unified.core.errors import ArgumentError
from unified.core.opdef import Kind, define
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply


def named(x: TensorLike, name: str) -> Tensor:
    """The same value, which a graph function's `run` can fetch or feed by this name."""
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"a name is a string such as 'hidden', not {name!r}")
    return apply("Named", x, name=name)


define(
    "Named",
    lambda x, name: x,
    lambda x, name: x,
    attributes={"name": Attribute(check_text)},
    kind=Kind.ELEMENTWISE,
    linear=True,
    transparent=True,
    runs_once=True,  # What a backward pass computes again already has its name.
)
