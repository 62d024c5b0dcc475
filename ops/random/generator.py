"""`Generator`, with the method names of NumPy's."""

import copyreg
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from unified.core import tree
from unified.core.dims import symbols_in
from unified.core.dtypes import as_dtype, float64, int64, uint64
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.handles import Array
from unified.core.shapes import normalize_axis
from unified.core.spec import ShapeLike
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.core.tensor.variable import Variable
from unified.ops.array.indexing import take
from unified.ops.basic.identity import astype, with_value
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import exp, floor, sqrt
from unified.ops.nn.primitives import softmax
from unified.ops.random import formulas, rejection, selection
from unified.ops.random.parameters import (
    Seed,
    as_bound,
    covariance_factor,
    float_dtype,
    not_negative,
    positive,
    real,
    sample_shape,
    seeded,
)
from unified.ops.special.logistic import expit
from unified.ops.streams.state import State

# Counts are worked out in float64, which holds every integer up to twice this.
_LARGEST_COUNT = 2**52

T = TypeVar("T")


class Generator:
    """A stream of random numbers, with the methods of NumPy's. Make one with `default_rng`.

    Its state is a tensor, so it advances in compiled functions, loops and branches. Under `vmap`,
    each item draws numbers of its own. Samples are differentiable by their parameters,
    unless they are integers.

    Functions and transforms advance the very generator that they are passed. One that a traced
    function returns, or that a loop carries, is a copy, as a tensor would be: go on with the copy.
    """

    __module__ = "unified.random"  # A pickle may be made of one before anything asks for this name.
    __slots__ = ("_state",)

    def __init__(self, seed: Seed | None = None) -> None:
        self._state = seeded(seed)

    def __repr__(self) -> str:
        return f"Generator({self._state!r})"

    def __reduce__(self) -> tuple[object, ...]:
        return copyreg.__newobj__, (Generator,), self._state  # type: ignore[attr-defined]

    def __setstate__(self, state: State) -> None:
        self._state = _holding(state)._state

    def spawn(self, n_children: int) -> list["Generator"]:
        """New generators, independent of each other and of this one, which advances."""
        return [_holding(State.starting(key)) for key in self._words((n_children,))]

    def _words(self, size: ShapeLike | None, *parameters: Tensor) -> Tensor:
        return self._state.draw(sample_shape(size, *parameters))

    # Uniform

    def random(self, size: ShapeLike | None = None, dtype: DTypeLike = float64) -> Tensor:
        """Uniform in [0, 1)."""
        dtype = float_dtype(dtype)
        return formulas.unit(self._words(size), dtype)

    def uniform(
        self, low: TensorLike = 0.0, high: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Uniform from `low` up to `high`."""
        low, high = real(low, "low"), real(high, "high")
        width = not_negative(high - low, "high - low")
        samples: Tensor = low + width * formulas.unit(self._words(size, width))
        return samples

    def integers(
        self,
        low: TensorLike,
        high: TensorLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
    ) -> Tensor:
        """Uniform from `low` up to `high`, or from 0 up to `low`. `endpoint` includes the end."""
        if (dtype := as_dtype(dtype)).kind not in "biu":
            raise DTypeError(f"integers needs a dtype of integers or booleans, not {dtype}")
        low, high = (0, low) if high is None else (low, high)
        first = as_bound(low, "low", dtype, excluded=False)
        last = as_bound(high, "high", dtype, excluded=not endpoint)
        shape = sample_shape(size, first, last)
        complaint = f"low should be {'at most' if endpoint else 'below'} high"
        if symbols_in(shape):
            require(apply("BroadcastTo", first <= last, shape=shape), complaint)
        elif 0 not in shape:
            require(first <= last, complaint)
        first, last = astype(first, uint64), astype(last, uint64)
        offsets = formulas.below(last - first + 1, self._words(shape), self._words(shape))
        return astype(first + offsets, dtype)

    # Choosing items

    def choice(
        self,
        a: TensorLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: TensorLike | None = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Tensor:
        """Items of `a` along an axis, or of `range(a)`, with the probabilities `p` or equal ones.

        Gradients reach `a`, but not `p`. The order is random whatever `shuffle` says.
        """
        items, shape = as_tensor(a), sample_shape(size)
        if items.shape:
            count = items.shape[normalize_axis(axis, items.ndim)]
        else:
            count = selection.population_size(items)
        require(count > 0 or (count == 0 and 0 in shape), f"cannot choose among {count} items")
        p = None if p is None else selection.probabilities(p, count)
        if not replace:
            positions = selection.without_replacement(self._state, count, p, shape)
        elif p is None:
            positions = self.integers(count, size=shape)
        else:
            positions = selection.with_replacement(self._state, p, shape)
        return take(items, positions, axis=axis) if items.shape else positions

    def permutation(self, x: TensorLike, axis: int = 0) -> Tensor:
        """`x` in a random order along an axis; or `range(x)`, if it is an integer."""
        x = as_tensor(x)
        count = x.shape[normalize_axis(axis, x.ndim)] if x.shape else selection.population_size(x)
        return self.choice(x, count, replace=False, axis=axis)

    def shuffle(self, x: Tensor | Array | list[T], axis: int = 0) -> None:
        """Reorder a tensor along an axis, in place; outside traces, also an array or a list."""
        if isinstance(x, list) and axis == 0:
            x[:] = [x[i] for i in self.permutation(len(x)).tolist()]
        elif isinstance(x, Tensor | np.ndarray):
            order = self.permutation(x.shape[normalize_axis(axis, x.ndim)])
            x[...] = take(x, order, axis) if isinstance(x, Tensor) else x.take(order.numpy(), axis)
        else:
            raise ArgumentError(
                f"cannot shuffle a {type(x).__name__} in place along axis {axis}; use permutation"
            )

    # A location and a scale

    def standard_normal(self, size: ShapeLike | None = None, dtype: DTypeLike = float64) -> Tensor:
        """Normal, with mean 0 and standard deviation 1."""
        dtype = float_dtype(dtype)
        return astype(formulas.normal(self._words(size)), dtype, copy=False)

    def _shift_and_scale(
        self,
        standard: Callable[[Tensor], Tensor],
        loc: TensorLike,
        scale: TensorLike,
        size: ShapeLike | None,
    ) -> Tensor:
        loc, scale = real(loc, "the location"), not_negative(scale, "the scale")
        samples: Tensor = loc + scale * standard(self._words(size, loc, scale))
        return samples

    def normal(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Normal, with mean `loc` and standard deviation `scale`."""
        return self._shift_and_scale(formulas.normal, loc, scale, size)

    def lognormal(
        self, mean: TensorLike = 0.0, sigma: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """The exponential of a normal sample with this mean and standard deviation."""
        return exp(self.normal(mean, sigma, size))

    def laplace(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Laplace: exponential on either side of `loc`."""
        return self._shift_and_scale(formulas.laplace, loc, scale, size)

    def logistic(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Logistic, centred on `loc`."""
        return self._shift_and_scale(formulas.logistic, loc, scale, size)

    def gumbel(
        self, loc: TensorLike = 0.0, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Gumbel, the distribution of maxima, with its mode at `loc`."""
        return self._shift_and_scale(formulas.gumbel, loc, scale, size)

    def standard_cauchy(self, size: ShapeLike | None = None) -> Tensor:
        """Cauchy, with median 0 and quartiles -1 and 1."""
        return formulas.cauchy(self._words(size))

    def standard_exponential(
        self, size: ShapeLike | None = None, dtype: DTypeLike = float64
    ) -> Tensor:
        """Exponential, with mean 1."""
        dtype = float_dtype(dtype)
        return astype(formulas.exponential(self._words(size)), dtype, copy=False)

    def exponential(self, scale: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Exponential, with mean `scale`."""
        return self._shift_and_scale(formulas.exponential, 0.0, scale, size)

    def multivariate_normal(
        self,
        mean: TensorLike,
        cov: TensorLike,
        size: ShapeLike | None = None,
        *,
        method: str = "cholesky",
    ) -> Tensor:
        """Normal vectors, along a last axis after `size`. `cov` may be singular.

        Each of NumPy's names for `method` means Cholesky's, on the symmetric part of `cov`.
        """
        require(method in ("svd", "eigh", "cholesky"), f"there is no method {method!r}")
        mean, cov = real(mean, "mean"), as_tensor(cov)
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ShapeError(
                f"mean and cov should have shapes (n,) and (n, n), not {mean.shape} and {cov.shape}"
            )
        factor = covariance_factor(cov)
        samples: Tensor = mean + self.standard_normal((*sample_shape(size), len(mean))) @ factor.T
        return samples

    # The gamma family. A gamma sample moves with its shape as the quantile that it is.

    def standard_gamma(
        self, shape: TensorLike, size: ShapeLike | None = None, dtype: DTypeLike = float64
    ) -> Tensor:
        """Gamma, with scale 1."""
        shape, dtype = not_negative(shape, "shape"), float_dtype(dtype)
        return astype(rejection.gamma(self._words(size, shape), shape), dtype, copy=False)

    def gamma(
        self, shape: TensorLike, scale: TensorLike = 1.0, size: ShapeLike | None = None
    ) -> Tensor:
        """Gamma, with mean `shape * scale`."""
        shape, scale = real(shape, "shape"), not_negative(scale, "the scale")
        samples: Tensor = scale * self.standard_gamma(shape, sample_shape(size, shape, scale))
        return samples

    def chisquare(self, df: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Chi-square, with `df` degrees of freedom."""
        return self.gamma(positive(df, "df") / 2, 2.0, size)

    def standard_t(self, df: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Student's t, with `df` degrees of freedom."""
        df = real(df, "df")
        squares = self.chisquare(df, size)
        return self.standard_normal(squares.shape) * sqrt(df / squares)

    def beta(self, a: TensorLike, b: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Beta, with mean `a / (a + b)`."""
        a, b = positive(a, "a"), positive(b, "b")
        first, second = (rejection.log_gamma(self._words(size, a, b), x) for x in (a, b))
        # The quotient keeps the last digits of the stream, but its own slope could overflow.
        return with_value(expit(first - second), 1 / (1 + exp(second - first)))

    def dirichlet(self, alpha: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """Vectors that sum to 1, along a last axis after `size`."""
        alpha = not_negative(alpha, "alpha")
        if alpha.ndim != 1 or not alpha.size:
            raise ShapeError(f"alpha should be a vector that is not empty, not of {alpha.shape}")
        return softmax(rejection.log_gamma(self._words((*sample_shape(size), len(alpha))), alpha))

    # Counts. Like all integers, they pass on no gradient.

    def poisson(self, lam: TensorLike = 1.0, size: ShapeLike | None = None) -> Tensor:
        """Poisson, with mean `lam`."""
        lam = real(lam, "lam")
        require((lam >= 0) & (lam <= _LARGEST_COUNT), "lam should be between 0 and 2**52")
        return rejection.poisson(self._words(size, lam), lam)

    def binomial(self, n: TensorLike, p: TensorLike, size: ShapeLike | None = None) -> Tensor:
        """The number of successes in `n` trials that each succeed with probability `p`."""
        n, p = real(n, "n"), real(p, "p")
        whole = (n >= 0) & (n <= _LARGEST_COUNT) & (n == floor(n))
        require(whole, "n should be a whole number between 0 and 2**52")
        require((p >= 0) & (p <= 1), "p should be between 0 and 1")
        return rejection.binomial(self._words(size, n, p), n, p)


# Released pickles name this function.
def _holding(state: tree.Tree) -> Generator:
    """The generator of this state, which `tree.map` may have made into anything."""
    if type(state) in (Tensor, Variable) and state.dtype == uint64:
        state.__class__ = State  # Traces and loops make plain boxes for what they are passed.
    generator = object.__new__(Generator)
    generator._state = state
    return generator


tree.register(Generator, lambda rng: ([rng._state], None), lambda _, leaves: _holding(*leaves))


def default_rng(seed: Seed | Generator | None = None) -> Generator:
    """A generator whose numbers follow from `seed`, the same in every mode.

    `seed` is an integer that is not negative, or a sequence of them; it may be traced or mapped.
    With None the operating system chooses one. A generator is returned as it is.
    """
    return seed if isinstance(seed, Generator) else Generator(seed)
