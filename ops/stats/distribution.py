"""What all distributions share: a name, parameters, and freezing those."""

import functools
import inspect
import math
from collections.abc import Hashable, Iterable
from typing import Any

from unified.core import tree
from unified.core.dtypes import float64
from unified.core.errors import ArgumentError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import asarray
from unified.ops.basic.identity import astype
from unified.ops.interop.counterparts import NoCounterpartError
from unified.ops.math.logic import where
from unified.ops.special.definitions import floating_dtype


class NoMethodError(NoCounterpartError, AttributeError):
    """A distribution of ours lacks a method, which SciPy's may have."""


def nan_unless(is_valid: Tensor, value: Tensor) -> Tensor:
    """`value`, or NaN. A product makes the slope NaN too, where a `where` would make it 0."""
    return value * where(is_valid, 1.0, math.nan)


class Distribution:
    """A family of distributions. Its methods take the parameters, and calling it fixes them."""

    __module__ = "unified.stats"  # Pickles look there for the name that `__reduce__` gives.

    def __init__(self, name: str, signature: inspect.Signature) -> None:
        self.name, self._signature = name, signature

    def __repr__(self) -> str:
        return f"un.stats.{self.name}"

    def __reduce__(self) -> str:
        return self.name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NoMethodError(
            f"unified has no counterpart of scipy.stats.{self.name}.{name}. Write it with other "
            "functions, or wrap it with un.define_op"
        )

    def __call__(self, *args: TensorLike, **kwds: TensorLike) -> "Frozen":
        """The frozen distribution that has these parameters."""
        return Frozen(self, self._bind(*args, **kwds))

    def _bind(self, *args: TensorLike, **kwds: TensorLike) -> dict[str, Any]:
        """All the parameters, by name."""
        try:
            bound = self._signature.bind(*args, **kwds)
        except TypeError as error:
            raise ArgumentError(
                f"{self.name} has the parameters {self._signature}: {error}"
            ) from None
        bound.apply_defaults()
        return dict(bound.arguments)

    def _real(self, value: TensorLike) -> Tensor:
        """An operand as SciPy takes it: in float64, and without the labels of a data frame."""
        tensor = asarray(value)
        floating_dtype(self.name, tensor.dtype)
        return astype(tensor, float64, copy=False)


class Frozen:
    """A distribution with its parameters, which its methods then do without.

    It is a container of those, so it can be passed to a transform or carried by a loop.
    """

    def __init__(self, dist: Distribution, parameters: dict[str, Any], **options: bool) -> None:
        self.dist, self._parameters, self._options = dist, parameters, options

    def __repr__(self) -> str:
        listed = ", ".join(
            f"{name}={x!r}" for name, x in (self._parameters | self._options).items()
        )
        return f"{self.dist!r}({listed})"

    def __reduce__(self) -> tuple[object, ...]:
        return self.dist, (*self._parameters.values(), *self._options.values())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in (given := self._parameters | self._options):
            return given[name]
        # `convert` sees through a partial, so it finds what has been written to the parameters.
        return functools.partial(getattr(self.dist, name), **given)

    def _split(self) -> tuple[Iterable[Any], Hashable]:
        layout = self.dist, tuple(self._parameters), tuple(self._options.items())
        return self._parameters.values(), layout


def _join(layout: Any, values: list[Any]) -> Frozen:
    dist, names, options = layout
    return Frozen(dist, dict(zip(names, values, strict=True)), **dict(options))


tree.register(Frozen, Frozen._split, _join)
