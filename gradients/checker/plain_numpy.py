"""Comparing a function's value on tensors with its value on NumPy arrays."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from unified.core import tree
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.wrapping import InspectingContext
from unified.gradients.checker.known_differences import NoticingContext
from unified.gradients.checker.repeated_warnings import no_warnings
from unified.gradients.checker.rounding import are_close, beyond_rounding
from unified.gradients.checker.users_call import UsersCall

_CAUSES = (
    "Look for a test of a type, such as np.isscalar, a slice that is read after a write to its "
    "parent, a write to an argument, or pandas' labels and missing values"
)


@frozen
class NumPyDifference:
    """What the report says of a function that gives something else on NumPy arrays."""

    note: str
    #: Whether a difference that the manual lists may account for it.
    is_known: bool


class _PlainPythonContext(InspectingContext):
    calls_plain_python = True

    def in_subgraphs(self) -> type[InspectingContext]:
        return InspectingContext


def _as_numpy(leaf: Any) -> object:
    """A copy. Variables and the states of generators have no counterpart, and stay."""
    if type(leaf) is Tensor:
        value = np.array(leaf.numpy())
        return leaf.item() if leaf.handle.weak else value[()] if leaf._is_scalar else value
    if isinstance(leaf, np.ndarray):
        return leaf.copy("K")
    is_table = hasattr(leaf, "__array__") and hasattr(leaf, "axes")
    return leaf.copy() if is_table else leaf


def _numpy_values(call: UsersCall, like: Sequence[Array]) -> list[Array] | None:
    with call.afresh(_PlainPythonContext):
        leaves = tree.leaves(call.function(*tree.map(_as_numpy, call.args)))
        values = [y.numpy() if isinstance(y, Tensor) else np.array(y) for y in leaves]
    if len(values) != len(like) or any(y.dtype.kind not in "biufc" for y in values):
        return None  # Such as a list, which an input signature would have made an array of.
    # A fractional power of a negative float is complex in Python, and NaN in NumPy as here.
    return [
        ours if type(leaf) is complex and ours.shape == () and np.isnan(ours) else value
        for leaf, value, ours in zip(leaves, values, like, strict=True)
    ]


def compare_with_numpy(call: UsersCall, known: Sequence[Array]) -> NumPyDifference | None:
    """How the value differs on NumPy arrays, if it takes them. `known` is the value in float64."""
    listed: list[str] = []
    try:
        with no_warnings(), np.errstate(all="ignore"):
            found = _numpy_values(call, known)
            if found is None or are_close(found, known):
                return None
            if not (differences := beyond_rounding(found, call.values)):
                return None
            call.values(functools.partial(NoticingContext, listed))
    except Exception:  # It is written for tensors alone.
        return None
    described = differences[0].describe(call.name_of_result(differences[0].position), "with NumPy")
    causes = f"It uses {listed[0]}, where the two are known to differ" if listed else _CAUSES
    note = f"{call.name} computes something else on NumPy arrays: {described}. {causes}"
    return NumPyDifference(note, bool(listed))
