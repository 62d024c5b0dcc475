"""The user's nested values, as the one vector that a solver works on."""

from collections.abc import Sequence

import numpy as np

from unified.core import tree
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.shapes import broadcasts_to
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.gradients.validation import check_declared_fields
from unified.ops.array.flattening import ravel
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import broadcast_to
from unified.solvers.arguments import to_inexact


def _is_array_literal(value: object) -> bool:
    if type(value) is not list or not value:
        return False
    scalars = not any(tree.is_container(type(x)) or getattr(x, "ndim", 0) for x in value)
    return scalars or (all(map(_is_array_literal, value)) and len(set(map(len, value))) == 1)


class Unknowns:
    """A starting value called `name`. As in SciPy, a list of scalars is an array."""

    def __init__(self, value: tree.Tree, name: str) -> None:
        leaves, self.structure = tree.flatten(
            to_tensor(value) if _is_array_literal(value) else value
        )
        if not leaves:
            raise ArgumentError(f"{name} should hold some numbers, but is {value!r}")
        check_declared_fields(self.structure, lambda: tree.paths(self.structure, name))
        self.name, self.leaves = name, list(map(to_inexact, leaves))
        self.vector, self.unravel = ravel(tree.unflatten(self.structure, self.leaves))

    def check_real(self) -> None:
        """Raise if any of it is complex."""
        if self.vector.dtype.kind == "c":
            raise DTypeError(
                f"{self.name} should be real, but is {self.vector.dtype}; "
                "solve for its real and imaginary parts"
            )

    def name_of_element(self, position: int) -> str:
        """What the user calls one element of the vector, such as `x0['rates'][2]`."""
        for leaf, path in zip(self.leaves, tree.paths(self.structure, self.name), strict=True):
            if position < leaf.size:
                index = ", ".join(map(str, np.unravel_index(position, tuple(map(int, leaf.shape)))))
                return f"{path}[{index}]" if index else path
            position -= int(leaf.size)
        raise IndexError(position)

    def flatten(self, value: tree.Tree, name: str) -> Tensor:
        """A value with the same containers and shapes, as a vector."""
        return self._concatenate(
            tree.flatten_like(self.structure, value, name), name, broadcast=False
        )

    def broadcast_and_flatten(self, value: tree.Tree, name: str) -> Tensor:
        """`flatten`, where one number may stand for an array or a whole container."""
        return self._concatenate(
            tree.flatten_prefix(self.structure, value, name), name, broadcast=True
        )

    def _concatenate(
        self, given: Sequence[TensorLike | None], name: str, *, broadcast: bool
    ) -> Tensor:
        parts = []
        for leaf, like, path in zip(given, self.leaves, tree.paths(self.structure), strict=True):
            if leaf is None:
                raise ArgumentError(f"{name}{path} should be like {self.name}{path}, but is None")
            part = as_tensor(leaf)
            if part.shape != like.shape:
                if not (broadcast and broadcasts_to(part.shape, like.shape)):
                    raise ShapeError(
                        f"{name}{path} should have shape {like.shape}, as {self.name}{path} has, "
                        f"but has shape {part.shape}"
                    )
                part = broadcast_to(part, like.shape)
            parts.append(part)
        return ravel(parts)[0]
