"""The densities of vectors, each with SciPy's own way of laying out points and parameters."""

import inspect
import math

import numpy as np

from unified.core.dims import differ, same
from unified.core.errors import LinAlgError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.array.diagonals import diag, diagonal, tril
from unified.ops.basic.creation import eye, zeros
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import broadcast_to, concat, moveaxis
from unified.ops.effects.checks import fail_unless, require
from unified.ops.linalg.determinants import slogdet
from unified.ops.linalg.factorisations import eigh
from unified.ops.linalg.solving import cho_solve, cholesky, solve_triangular
from unified.ops.math.arithmetic import abs, exp, floor, log, square
from unified.ops.math.logic import isnan, where
from unified.ops.math.rounding import trunc
from unified.ops.reductions.reduce import all, any, max, sum
from unified.ops.special.entropy import xlogy
from unified.ops.special.gamma import gammaln
from unified.ops.stats.distribution import Distribution, Frozen, nan_unless
from unified.ops.stats.standard import LOG_2PI

# As in SciPy, and in units of the largest eigenvalue of a covariance: which eigenvalues count as
# zero, and how far a point may then be from the plane of the others.
_ZERO_VARIANCE = 1e6 * float(np.finfo(float).eps)
_OFF_THE_PLANE = 1e3 * _ZERO_VARIANCE
_LEAST_SLACK_OF_A_SUM = 1e-9


def _squeezed(x: Tensor) -> Tensor:
    """A result without its axes that are known to have one element."""
    return x.reshape([size for size in x.shape if not same(size, 1)])[()]


def _slack_of_a_sum(shares: TensorLike) -> float:
    """How far from 1 the sum of some probabilities may be, in the dtype that they came in."""
    rounding = float(np.finfo(np.result_type(as_tensor(shares).dtype, 1.0)).eps)
    return 10 * rounding + _LEAST_SLACK_OF_A_SUM


def _density(logarithm: Tensor) -> Tensor:
    return where(logarithm == -math.inf, 0, exp(logarithm))


def _log_normal(deviations: Tensor, factor: Tensor) -> Tensor:
    """The log density of each row, given the Cholesky factor of the covariance."""
    distances = sum(square(solve_triangular(factor, deviations.T, lower=True)), 0)
    return -0.5 * distances - sum(log(diagonal(factor)) + LOG_2PI / 2)


def _log_degenerate_normal(deviations: Tensor, cov: Tensor) -> Tensor:
    """The log density of each row, within the plane that a covariance of any rank spans.

    The directions that have no variance are given some, and what that adds is taken off again.
    So no derivative passes through eigenvectors, which have none where eigenvalues repeat.
    """
    values, vectors = eigh(stop_gradient(cov))
    largest = max(abs(values))
    is_zero, filling = values <= _ZERO_VARIANCE * largest, where(largest > 0, largest, 1)
    message = "cov should be positive semidefinite, but has the eigenvalue {}"
    is_allowed = ~(values[0] < -_ZERO_VARIANCE * largest)
    cov = fail_unless(is_allowed, cov, message, values[0], error=LinAlgError)
    projection = (vectors * is_zero) @ vectors.T
    factor = cholesky(cov + filling * projection)
    # These columns span the null space as it turns with `cov`, to every order.
    null = cho_solve((factor, True), filling * projection)
    turning = slogdet(null.T @ null + (eye(len(cov)) - projection))[1]
    added = sum(is_zero) * (log(filling) + LOG_2PI) - turning
    is_off = sum(square(deviations @ projection), 1) >= square(_OFF_THE_PLANE * largest)
    return where(is_off & any(is_zero), -math.inf, _log_normal(deviations, factor) + added / 2)


class _MultivariateNormal(Distribution):
    """Points lie along the last axis. `cov` is a matrix, its diagonal, or one variance for all."""

    __module__ = Distribution.__module__

    def __init__(self) -> None:
        super().__init__("multivariate_normal", inspect.signature(self.__call__))

    def _parameters(self, mean: TensorLike | None, cov: TensorLike | None) -> tuple[Tensor, Tensor]:
        """A vector, and a matrix or its diagonal."""
        if hasattr(type(cov), "covariance"):  # One of SciPy's `Covariance` objects.
            cov = self._real(cov.covariance)  # type: ignore[union-attr]
            mean = broadcast_to(0 if mean is None else mean, cov.shape[-1:])
        cov = self._real(1 if cov is None else cov)
        mean = zeros(cov.shape[0] if cov.ndim > 1 else 1) if mean is None else self._real(mean)
        if same(mean.size, 1) and same(cov.size, 1):
            return mean.reshape(1), cov.reshape(1)
        if mean.ndim != 1 or cov.ndim > 2 or differ(cov.shape, mean.shape * cov.ndim):
            raise ShapeError(
                "mean should have shape (n,), and cov shape (n, n), (n,) or (), but they have "
                f"{mean.shape} and {cov.shape}"
            )
        return mean, cov if cov.ndim else broadcast_to(cov, mean.shape)

    def __call__(  # type: ignore[override]
        self, mean: TensorLike | None = None, cov: TensorLike = 1, allow_singular: bool = False
    ) -> Frozen:
        """The frozen distribution that has these parameters."""
        mean, cov = self._parameters(mean, cov)
        # As in SciPy, a later write to the covariance does not reach it.
        matrix = diag(cov) if cov.ndim == 1 else cov.copy()
        return Frozen(self, {"mean": mean, "cov": matrix}, allow_singular=bool(allow_singular))

    def logpdf(
        self,
        x: TensorLike,
        mean: TensorLike | None = None,
        cov: TensorLike = 1,
        allow_singular: bool = False,
    ) -> Tensor:
        """The logarithm of the density. Only the lower triangle of `cov` is read."""
        x, (mean, cov) = self._real(x), self._parameters(mean, cov)
        if x.ndim == 1 and same(len(mean), 1):
            x = x[:, None]
        if differ(x.shape[-1:], mean.shape) and not same(math.prod(x.shape[-1:]), 1):
            raise ShapeError(
                f"the last axis of x should be as long as mean, but they have shapes {x.shape} and "
                f"{mean.shape}"
            )
        deviations = x - mean
        rows = deviations.reshape(math.prod(deviations.shape[:-1]), *mean.shape)
        if allow_singular:
            cov = diag(cov) if cov.ndim == 1 else tril(cov) + tril(cov, -1).T
            result = _log_degenerate_normal(rows, cov)
        elif cov.ndim == 2:
            result = _log_normal(rows, cholesky(cov))
        else:
            message = "cov should be positive definite, but has the variance {}"
            cov = fail_unless(~(cov <= 0), cov, message, cov, error=LinAlgError)
            result = -0.5 * (sum(square(rows) / cov, 1) + sum(log(cov) + LOG_2PI))
        return _squeezed(result.reshape(deviations.shape[:-1]))

    def pdf(
        self,
        x: TensorLike,
        mean: TensorLike | None = None,
        cov: TensorLike = 1,
        allow_singular: bool = False,
    ) -> Tensor:
        """The density."""
        return _density(self.logpdf(x, mean, cov, allow_singular))


class _Dirichlet(Distribution):
    """Points lie along the first axis, and may leave out their last component."""

    __module__ = Distribution.__module__

    def __init__(self) -> None:
        super().__init__("dirichlet", inspect.signature(lambda alpha: None))

    def _concentrations(self, alpha: TensorLike) -> Tensor:
        alpha = self._real(alpha)
        if alpha.ndim != 1:
            raise ShapeError(f"alpha should be a vector, but has shape {alpha.shape}")
        require(~(alpha <= 0), "alpha should be positive, but has {}", alpha)
        return alpha

    def logpdf(self, x: TensorLike, alpha: TensorLike) -> Tensor:
        """The logarithm of the density. As in SciPy, a point outside the simplex raises."""
        slack, x, alpha = _slack_of_a_sum(x), self._real(x), self._concentrations(alpha)
        if x.ndim and same(x.shape[0] + 1, alpha.shape[0]):
            x = concat([x, 1 - sum(x, 0, keepdims=True)])
        if differ(x.shape[:1], alpha.shape):
            raise ShapeError(
                "along its first axis, x should have as many components as alpha or one fewer, "
                f"but they have shapes {x.shape} and {alpha.shape}"
            )
        x = moveaxis(x, 0, -1)
        total = sum(x, -1)
        require(~((x < 0) | (x > 1)), "each component of x should be from 0 to 1, not {}", x)
        require(~((x == 0) & (alpha < 1)), "x should be positive where alpha is below 1")
        require(~(abs(total - 1) > slack), "the components of x should sum to 1, not {}", total)
        return _squeezed(sum(xlogy(alpha - 1, x), -1) + gammaln(sum(alpha)) - sum(gammaln(alpha)))

    def pdf(self, x: TensorLike, alpha: TensorLike) -> Tensor:
        """The density."""
        return _density(self.logpdf(x, alpha))

    def mean(self, alpha: TensorLike) -> Tensor:
        """The mean of each component."""
        alpha = self._concentrations(alpha)
        return _squeezed(alpha / sum(alpha))

    def var(self, alpha: TensorLike) -> Tensor:
        """The variance of each component."""
        mean = self.mean(alpha)
        return mean * (1 - mean) / (sum(self._real(alpha)) + 1)


class _Multinomial(Distribution):
    """Counts and probabilities lie along the last axis. The other axes broadcast with `n`."""

    __module__ = Distribution.__module__

    def __init__(self) -> None:
        super().__init__("multinomial", inspect.signature(self.__call__))

    def __call__(self, n: TensorLike, p: TensorLike) -> Frozen:  # type: ignore[override]
        """The frozen distribution that has these parameters. As in SciPy, it copies them."""
        return super().__call__(as_tensor(n).copy(), as_tensor(p).copy())

    def _parameters(self, n: TensorLike, p: TensorLike) -> tuple[Tensor, Tensor, Tensor]:
        """Both, and where they are valid."""
        slack, n, p = _slack_of_a_sum(p), trunc(self._real(n)), self._real(p)
        if not p.ndim:
            raise ShapeError("p should have a last axis, with the probability of each outcome")
        return n, p, (n >= 0) & all(p >= 0, -1) & (abs(sum(p, -1) - 1) <= slack)

    def logpmf(self, x: TensorLike, n: TensorLike, p: TensorLike) -> Tensor:
        """The logarithm of the probability of the counts `x`. NaN unless `p` sums to 1."""
        x, (n, p, is_valid) = self._real(x), self._parameters(n, p)
        if differ(x.shape[-1:], p.shape[-1:]):
            raise ShapeError(
                f"x and p should have the same last axis, but have shapes {x.shape} and {p.shape}"
            )
        is_possible = all((x >= 0) & (x == floor(x)), -1) & (sum(x, -1) == n)
        inside = gammaln(n + 1) + sum(xlogy(x, p) - gammaln(x + 1), -1)
        return nan_unless(is_valid, where(is_possible | isnan(sum(x, -1)), inside, -math.inf))

    def pmf(self, x: TensorLike, n: TensorLike, p: TensorLike) -> Tensor:
        """The probability of the counts `x`."""
        return exp(self.logpmf(x, n, p))

    def mean(self, n: TensorLike, p: TensorLike) -> Tensor:
        """The mean of each count."""
        n, p, is_valid = self._parameters(n, p)
        return nan_unless(is_valid, n)[..., None] * p


multivariate_normal = _MultivariateNormal()
dirichlet = _Dirichlet()
multinomial = _Multinomial()
