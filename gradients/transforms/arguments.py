"""Selecting which of a call's arguments a transform works on."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from attrs import field, mutable

from unified.core import tree
from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError, DTypeError
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import is_converted, reboxed, warning_of_writes
from unified.core.tensor.dispatch import as_tensor, boxes
from unified.gradients.validation import (
    check_declared_fields,
    check_differentiable,
    not_numeric_error,
)
from unified.graph.capture import result_handles
from unified.state.changes import Watch
from unified.state.survey import classes_in

R = TypeVar("R")
T = TypeVar("T")

_LOST_WRITE = (
    "a function that is being differentiated writes to one of its other arguments, which changes a "
    "copy of it. Close over the tensor or make it a un.Variable, or else write to a .copy()"
)
Argnums: TypeAlias = int | Sequence[int]


def positions_of(argnums: Argnums, count: int) -> list[int]:
    """The positions that `argnums` names among `count` arguments."""
    given = argnums if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(number, int) and -count <= number < count for number in given):
        raise ArgumentError(
            f"argnums is {argnums!r}, but the call has {count} positional argument(s)"
        )
    positions = [number % count for number in given]
    if len(set(positions)) != len(positions):
        raise ArgumentError(f"argnums names an argument twice: {argnums!r}")
    return positions


class SelectedArguments:
    """The arguments that `argnums` names, as a flat list of floating tensors.

    `only` has a flag for each of their leaves; those that it leaves out are passed on as they are.
    """

    def __init__(
        self,
        argnums: Argnums,
        args: Sequence[object],
        kwargs: Mapping[str, object] | None = None,
        *,
        only: Sequence[bool] | None = None,
    ) -> None:
        self._args, self._kwargs = args, kwargs or {}
        self._positions = positions_of(argnums, len(args))
        self._several = isinstance(argnums, Sequence)
        self._leaves, self._structure = tree.flatten(tuple([args[i] for i in self._positions]))
        self._leaf_indices = [i for i in range(len(self._leaves)) if only is None or only[i]]
        self.tensors: list[Tensor] = []
        check_declared_fields(self._structure, self._all_paths, only)
        for i, index in enumerate(self._leaf_indices):
            try:
                self.tensors.append(as_tensor(self._leaves[index]))
            except DTypeError as error:
                raise not_numeric_error(self.paths()[i], error) from None
            if not is_inexact(self.tensors[i].dtype):
                check_differentiable(self.tensors[i], self.paths()[i])

    def _all_paths(self) -> list[str]:
        parts = {i: tree.flatten(self._args[i])[1] for i in self._positions}
        return [path for i, part in parts.items() for path in tree.paths(part, f"argument {i}")]

    def paths(self) -> list[str]:
        """A name for each tensor, such as `argument 0['w']`."""
        paths = self._all_paths()
        return [paths[index] for index in self._leaf_indices]

    def call(self, function: Callable[..., R], tensors: Sequence[Tensor]) -> R:
        """Call `function` with `tensors` in the place of the selected ones."""
        for tensor in tensors:
            tensor._is_array = False  # So `y = x; y *= 2` leaves a scalar `x` alone, as in Python.
        given = dict(zip(self._leaf_indices, tensors, strict=True))
        copies: list[object] = []

        def passed_on(value: T) -> T:
            if is_converted(function):  # Its writes reach the caller, as they do in NumPy.
                return value
            if (copy := reboxed(value)) is not value:
                copies.append(copy)
            return copy

        leaves = [given[i] if i in given else passed_on(x) for i, x in enumerate(self._leaves)]
        selected = dict(zip(self._positions, tree.unflatten(self._structure, leaves), strict=True))
        args = [selected[i] if i in selected else passed_on(x) for i, x in enumerate(self._args)]
        kwargs = {name: passed_on(value) for name, value in self._kwargs.items()}
        if not copies:
            return function(*args, **kwargs)
        with warning_of_writes(copies, _LOST_WRITE):
            return function(*args, **kwargs)

    def watch(self, function: Callable[..., object]) -> Watch:
        """The state in Python that `call` may change, as it is now."""
        others = [arg for i, arg in enumerate(self._args) if i not in self._positions]
        selected = set(self._leaf_indices)
        passed_on = [x for i, x in enumerate(self._leaves) if i not in selected]
        classes = classes_in([self._args[i] for i in self._positions])
        roots = [*others, *passed_on, *self._kwargs.values(), *classes]
        return Watch(function, [("an argument", value) for value in roots])

    def unflatten(self, leaves: Sequence[object]) -> tree.Tree:
        """One thing for each tensor, in containers like the selected arguments; else None."""
        given = dict(zip(self._leaf_indices, leaves, strict=True))
        arguments = tree.unflatten(self._structure, map(given.get, range(len(self._leaves))))
        return arguments if self._several else arguments[0]


@mutable(eq=False)
class FlattenedFunction:
    """A user's function as one from a flat list of tensors to another."""

    _function: Callable[..., object]
    _selected: SelectedArguments
    #: The containers of the result, once it has been called.
    structure: tree.Structure = field(init=False)

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        """The leaves of the result."""
        result = self._selected.call(self._function, tensors)
        handles, self.structure = result_handles(result)
        return boxes(handles)
