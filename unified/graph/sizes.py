"""The ops that exist for unknown sizes, and matching arguments to the sizes of parameters."""

import itertools
import operator
from collections.abc import Iterable, Sequence

from unified.core import dims
from unified.core.attributes import (
    LARGEST_SIZE,
    Attribute,
    check_size,
    check_text,
    integer_in,
    or_unknown,
)
from unified.core.context import entered_frames
from unified.core.dims import Dim, Size, differ, same
from unified.core.dtypes import int64
from unified.core.errors import ShapeError
from unified.core.opdef import define
from unified.core.spec import Shape, TensorSpec
from unified.core.tensor.dispatch import execute

# A size as a Python int.
define(
    "Size",
    lambda size: operator.index(size),
    lambda size: TensorSpec((), int64, weak=True),
    arity=0,
    attributes={"size": Attribute(or_unknown(integer_in(-LARGEST_SIZE, LARGEST_SIZE)))},
    decompose=lambda size: operator.index(size),
)


def _check_sizes(size: Size, message: str) -> list[TensorSpec]:
    if differ(size, 0):
        raise ShapeError(message)
    return []


# Raises unless `size`, the gap between two sizes, is 0. Its shape rule does that work, once they
# are known. It has no outputs, so nothing runs it.
define(
    "CheckSizes",
    _check_sizes,
    _check_sizes,
    arity=0,
    attributes={"size": Attribute(check_size), "message": Attribute(check_text)},
    several_outputs=True,
)


def require_equal(a: Size | Shape, b: Size | Shape, message: str = "") -> bool:
    """Whether two sizes or shapes can be equal. If that depends on the call, each call checks it.

    It is for code that raises otherwise. A shape rule runs again for each call's sizes anyway, and
    asks `differ`.
    """
    if same(a, b):
        return True
    if differ(a, b):
        return False
    these, those = (x if isinstance(x, tuple) else (x,) for x in (a, b))
    gap = sum(abs(one - other) for one, other in zip(these, those, strict=True))
    execute("CheckSizes", size=gap, message=message or f"{a} and {b} should be equal")
    return True


def match_sizes(rows: Iterable[tuple[str, Shape, Sequence[Size]]]) -> dict[str, Size]:
    """What each symbol stands for, given each argument's name, its shape and its declared one."""
    bindings: dict[str, Size] = {}
    sources: dict[str, str] = {}
    others = []
    for name, given, declared in rows:
        for axis, (size, wanted) in enumerate(zip(given, declared, strict=True)):
            if type(wanted) is not Dim:
                continue
            if wanted.name and wanted.name not in bindings:
                bindings[wanted.name], sources[wanted.name] = size, f"axis {axis} of {name}"
            else:
                others.append((name, given, declared, size, wanted))
    for name, given, declared, size, wanted in others:
        if wanted.symbols <= bindings.keys() and not same(size, due := wanted.evaluate(bindings)):
            known = [f"{x} is {bindings[x]}, from {sources[x]}" for x in sorted(wanted.symbols)]
            message = f"{name} should have shape {declared}, but has shape {given}: "
            if not require_equal(size, due, message := message + ", and ".join(known)):
                raise ShapeError(message)
    return bindings


def symbols_in_use() -> set[str]:
    """The symbols of the traces that are under way."""
    return {name for frame in entered_frames() for name in getattr(frame.base, "symbols", ())}


def name_unknowns(shape: Sequence[Size], taken: set[str]) -> Shape:
    """The shape with a new symbol for each None. Adds its symbols to `taken`."""
    taken |= dims.symbols_in(shape)
    unused = (name for i in itertools.count() if (name := f"?{i}") not in taken)
    named: tuple[Size, ...] = tuple(
        [dims.symbol(next(unused)) if size is None else size for size in shape]
    )
    taken |= dims.symbols_in(named)
    return named
