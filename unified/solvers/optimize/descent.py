"""Gradient descent on nested parameters: `SGD`, `Adam`, and clipping."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from unified.core import tree
from unified.core.dtypes import DType, float32, float64
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.gradients.validation import as_derivative, check_differentiable, not_numeric_error
from unified.ops.basic.creation import array, to_tensor, zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import stack
from unified.ops.linalg.matrices import real_dtype
from unified.ops.linalg.norms import vector_norm
from unified.ops.math import arithmetic
from unified.ops.math.logic import where
from unified.solvers.arguments import as_nonnegative_scalar, as_scalar

#: From the number of steps taken so far, an integer tensor, to the learning rate.
Schedule: TypeAlias = Callable[[Tensor], TensorLike]


def _as_parameter(leaf: TensorLike, path: str) -> Tensor:
    try:
        return to_tensor(leaf)
    except DTypeError as error:
        raise not_numeric_error(path, error) from None


def _as_rate(value: TensorLike) -> Tensor:
    """A number is checked. A tensor is taken as it is, since it may be under differentiation."""
    is_number = isinstance(value, numbers.Real) or as_tensor(value)._handle.weak
    return (as_nonnegative_scalar if is_number else as_scalar)(value, "learning_rate")


def _validate_setting(value: object, name: str, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < below:
        raise ArgumentError(f"{name} should be a Python number in [0, {below}), not {value!r}")
    return float(value)


def _update_dtype(dtype: DType) -> DType:
    """The dtype of a parameter's update. The squares of float16 gradients would underflow."""
    return np.promote_types(dtype, float32)


def clip_by_global_norm(gradients: tree.Tree, max_norm: TensorLike) -> tree.Tree:
    """Nested gradients, scaled so that their norm, taken as one vector, is at most `max_norm`."""
    limit = as_nonnegative_scalar(max_norm, "max_norm", float64)
    leaves, structure = tree.flatten(gradients)
    tensors = [x if x.dtype.kind in "fc" else astype(x, float64) for x in map(to_tensor, leaves)]
    norms = [astype(vector_norm(astype(x, _update_dtype(x.dtype))), float64) for x in tensors]
    norm = vector_norm(stack(norms)) if norms else zeros(())
    scale = where(norm <= limit, 1, limit / norm)
    scaled = [
        astype(x * astype(scale, real_dtype(_update_dtype(x.dtype))), x.dtype) for x in tensors
    ]
    return tree.unflatten(structure, scaled)


class Optimizer(ABC):
    """What the optimisers share. All that can change is in tensors, so that traces see it."""

    # A setting that was rebound would be missed by a trace, so there is no place to put one.
    __slots__ = ("__weakref__", "_count", "_max_norm", "_moments", "_params", "_rate")

    def __init__(
        self,
        params: tree.Tree,
        learning_rate: TensorLike | Schedule,
        max_norm: float | None,
        moments: Sequence[str],
    ) -> None:
        given, structure = tree.flatten(params)
        paths = tree.paths(structure, "params")
        leaves = list(map(_as_parameter, given, paths))
        self._params = tree.unflatten(structure, leaves)
        seen: dict[int, str] = {}
        for x, path in zip(leaves, paths, strict=True):
            check_differentiable(x, path)
            if seen.setdefault(id(x), path) != path:
                raise ArgumentError(f"{path} is the same tensor as {seen[id(x)]}; list it once")
        self._rate: Tensor | Schedule = (
            learning_rate if callable(learning_rate) else _as_rate(learning_rate)
        )
        self._max_norm = None if max_norm is None else _validate_setting(max_norm, "max_norm")
        self._count = to_tensor(0)
        self._moments = {
            name: [zeros(x.shape, dtype=_update_dtype(x.dtype)) for x in leaves] for name in moments
        }

    @property
    def _users_function(self) -> Schedule | None:
        # This is how `un.function` finds the schedule, to guard the names that it reads.
        return None if isinstance(self._rate, Tensor) else self._rate

    @property
    def params(self) -> tree.Tree:
        """The tensors that `step` updates, in their containers."""
        return tree.map(lambda x: x, self._params)

    @property
    def learning_rate(self) -> Tensor:
        """The rate of the next step. Unless there is a schedule, it can be assigned to."""
        rate = self._rate if isinstance(self._rate, Tensor) else self._rate(self._count.copy())
        return array(as_scalar(rate, "the learning rate"))

    @learning_rate.setter
    def learning_rate(self, value: TensorLike) -> None:
        if not isinstance(self._rate, Tensor) or callable(value):
            raise ArgumentError(
                "a schedule cannot be added or replaced; make a new optimiser, and set its state"
            )
        self._rate._assign(astype(_as_rate(value), self._rate.dtype))

    def _state(self) -> dict[str, tree.Tree]:
        structure = tree.flatten(self._params)[1]
        moments = {name: tree.unflatten(structure, xs) for name, xs in self._moments.items()}
        return {"params": self._params, "count": self._count, **moments}

    @property
    def state(self) -> tree.Tree:
        """A dict with a copy of the parameters, the count of steps, and the moving averages.

        Assigning such a dict restores them all in place.
        """
        return tree.map(array, self._state())

    @state.setter
    def state(self, saved: tree.Tree) -> None:
        leaves, structure = tree.flatten(self._state())
        given = tree.flatten_like(structure, saved, "state")
        values = [array(value, x.dtype) for value, x in zip(given, leaves, strict=True)]
        for x, value, path in zip(leaves, values, tree.paths(structure, "state"), strict=True):
            if value.shape != x.shape:
                raise ShapeError(f"{path} should have shape {x.shape}, but has shape {value.shape}")
        for x, value in zip(leaves, values, strict=True):
            x._assign(value)

    def step(self, gradients: tree.Tree) -> tree.Tree:
        """Update the parameters in place, and return them. One whose gradient is None is left."""
        leaves, structure = tree.flatten(self._params)
        given = tree.flatten_prefix(structure, gradients, "gradients", spreads=lambda g: g is None)
        checked = [
            None if g is None else as_derivative(g, x, path).copy()
            for g, x, path in zip(given, leaves, tree.paths(structure, "gradients"), strict=True)
        ]
        if self._max_norm is not None:
            checked = clip_by_global_norm(checked, self._max_norm)
        rate = self.learning_rate
        self._count += 1
        for i, (x, g) in enumerate(zip(leaves, checked, strict=True)):
            if g is not None:
                dtype, moments = _update_dtype(x.dtype), [xs[i] for xs in self._moments.values()]
                x._catch_up()
                change = self._direction(astype(x, dtype), astype(g, dtype), *moments)
                x._assign(astype(x - astype(rate, real_dtype(dtype)) * change, x.dtype))
        return self.params

    @abstractmethod
    def _direction(self, x: Tensor, g: Tensor, *moments: Tensor) -> Tensor:
        """What the learning rate multiplies, for one parameter. This advances its moments."""


class SGD(Optimizer):
    """Gradient descent with momentum. `step(gradients)` updates `params` in place.

    With `g = gradient + weight_decay * x` and `velocity = momentum * velocity + g`, a step
    subtracts `learning_rate * velocity`, or with `nesterov`, `learning_rate * (g + momentum *
    velocity)`. `learning_rate` is a number, a tensor, or a function of the number of steps taken.
    With `max_norm`, gradients first pass through `clip_by_global_norm`.
    """

    __slots__ = ("_decay", "_momentum", "_nesterov")

    def __init__(
        self,
        params: tree.Tree,
        learning_rate: TensorLike | Schedule = 1e-3,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
        max_norm: float | None = None,
    ) -> None:
        self._momentum, self._nesterov = _validate_setting(momentum, "momentum", 1), bool(nesterov)
        self._decay = _validate_setting(weight_decay, "weight_decay")
        if nesterov and not momentum:
            raise ArgumentError("nesterov needs a momentum, such as momentum=0.9")
        super().__init__(params, learning_rate, max_norm, ["velocity"] if momentum else [])

    def _direction(self, x: Tensor, g: Tensor, *moments: Tensor) -> Tensor:
        g = g + self._decay * x if self._decay else g
        if not moments:
            return g
        (velocity,) = moments
        velocity._assign(self._momentum * velocity + g)
        return g + self._momentum * velocity if self._nesterov else velocity


class Adam(Optimizer):
    """Adam, with decoupled weight decay (AdamW). `step(gradients)` updates `params` in place.

    A step subtracts `learning_rate * (m / (sqrt(v) + eps) + weight_decay * x)`, where `m` and `v`
    are the moving averages, at the rates `betas` and corrected for bias, of the gradient and its
    square. `learning_rate` is a number, a tensor, or a function of the number of steps taken. With
    `max_norm`, gradients first pass through `clip_by_global_norm`.
    """

    __slots__ = ("_betas", "_decay", "_eps")

    def __init__(
        self,
        params: tree.Tree,
        learning_rate: TensorLike | Schedule = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        max_norm: float | None = None,
    ) -> None:
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise ArgumentError(f"betas should be a pair, such as (0.9, 0.999), not {betas!r}")
        self._betas = [_validate_setting(beta, "each of betas", 1) for beta in betas]
        self._eps = _validate_setting(eps, "eps")
        self._decay = _validate_setting(weight_decay, "weight_decay")
        super().__init__(params, learning_rate, max_norm, ["mean", "mean_square"])

    def _update_average(self, average: Tensor, term: Tensor, beta: float) -> Tensor:
        """Advance a moving average, and give it without the bias of its start at zero."""
        average._assign(beta * average + (1 - beta) * term)
        return average * astype(1 / (1 - beta**self._count), real_dtype(average.dtype))

    def _direction(self, x: Tensor, g: Tensor, *moments: Tensor) -> Tensor:
        size = arithmetic.abs(g) if g.dtype.kind == "c" else g
        mean, mean_square = map(self._update_average, moments, (g, size * size), self._betas)
        # The root has an infinite slope at 0, which would spoil derivatives through the steps.
        change = mean / (where(mean_square == 0, 0, arithmetic.sqrt(mean_square)) + self._eps)
        return change + self._decay * x if self._decay else change
