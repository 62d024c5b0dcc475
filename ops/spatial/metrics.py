"""Each metric, as a function from two matrices of points to that of their distances."""

import math
from collections.abc import Callable

from unified.core.dims import differ
from unified.core.errors import ArgumentError, ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import in_double_precision
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import concat
from unified.ops.effects.checks import require
from unified.ops.linalg.norms import vector_norm
from unified.ops.math.arithmetic import sqrt, square
from unified.ops.math.for_derivatives import root_of_squares
from unified.ops.math.logic import where
from unified.ops.math.piecewise import clip
from unified.ops.reductions import reduce
from unified.ops.spatial.pairs import for_all_pairs


def _per_feature(name: str, option: TensorLike, a: Tensor, axes: int = 1) -> Tensor:
    values, shape = in_double_precision(option), a.shape[1:] * axes
    if differ(values.shape, shape):
        raise ShapeError(f"{name} should have the shape {shape}, not {values.shape}")
    return values


def _weights(w: TensorLike, a: Tensor) -> Tensor:
    weights = _per_feature("w", w, a)
    require(~(weights < 0), "the weights of a metric cannot be negative, but have {}", weights)
    return weights


def _sums(
    term: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor, w: TensorLike | None
) -> Tensor:
    """For each pair, the weighted sum of a term for each feature."""
    if w is None:
        return for_all_pairs(lambda u, v: term(u, v).sum(0), a, b)
    weights = _weights(w, a)[:, None, None]
    return for_all_pairs(lambda u, v: (weights * term(u, v)).sum(0), a, b)


def _sqeuclidean(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    # Expanding the square into a matrix product would lose the digits of near points.
    return _sums(lambda u, v: square(u - v), a, b, w)


def _euclidean(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    return root_of_squares(_sqeuclidean(a, b, w))


def _cityblock(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    return _sums(lambda u, v: abs(u - v), a, b, w)


def _chebyshev(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    counts = True if w is None else _weights(w, a)[:, None, None] > 0
    return for_all_pairs(lambda u, v: reduce.max(where(counts, abs(u - v), 0), 0), a, b)


def _minkowski(a: Tensor, b: Tensor, p: TensorLike = 2.0, w: TensorLike | None = None) -> Tensor:
    named = {1: _cityblock, 2: _euclidean, math.inf: _chebyshev}
    power = in_double_precision(p)
    if power.ndim:
        raise ArgumentError(f"p should be a scalar, not of the shape {power.shape}")
    if not isinstance(p, Tensor) and float(power) in named:
        return named[float(power)](a, b, w)
    require(
        (power > 0) & (power < math.inf), "p should be positive, and if traced finite, not {}", p
    )
    totals = _sums(lambda u, v: abs(u - v) ** power, a, b, w)
    return where(totals == 0, 0, totals ** (1 / power))


def _seuclidean(a: Tensor, b: Tensor, V: TensorLike) -> Tensor:  # noqa: N803
    return _euclidean(a, b, 1 / _per_feature("V", V, a))


def _mahalanobis(a: Tensor, b: Tensor, VI: TensorLike) -> Tensor:  # noqa: N803
    inverse, count = _per_feature("VI", VI, a, axes=2), a.shape[1]

    def with_images(x: Tensor) -> Tensor:
        """The features, and then their product with the matrix. Centring keeps the digits."""
        return concat([x, (x - a[:1].sum(0)) @ inverse], axis=1)

    def form(u: Tensor, v: Tensor) -> Tensor:
        return ((u[:count] - v[:count]) * (u[count:] - v[count:])).sum(0)

    return root_of_squares(for_all_pairs(form, with_images(a), with_images(b)))


def _cosine(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    if w is None:
        a, b = (x / vector_norm(x, axis=1, keepdims=True) for x in (a, b))
    else:
        weights = _weights(w, a)
        a, b = (x / sqrt(square(x) @ weights)[:, None] for x in (a, b))
        a = a * weights
    distances = 1 - a @ b.T
    # Only rounding takes them out of range, so the derivatives stay as they are.
    return distances + stop_gradient(clip(distances, 0, 2) - distances)


def _correlation(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    if w is None:
        return _cosine(a - a.mean(1, keepdims=True), b - b.mean(1, keepdims=True))
    shares = _weights(w, a) / reduce.sum(w)
    return _cosine(a - (a @ shares)[:, None], b - (b @ shares)[:, None], w)


def _canberra(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    def term(u: Tensor, v: Tensor) -> Tensor:
        sizes = abs(u) + abs(v)
        return abs(u - v) / where(sizes == 0, 1, sizes)

    return _sums(term, a, b, w)


def _braycurtis(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    return _cityblock(a, b, w) / _cityblock(a, -b, w)


def _hamming(a: Tensor, b: Tensor, w: TensorLike | None = None) -> Tensor:
    return _sums(lambda u, v: u != v, a, b, w) / (a.shape[1] if w is None else reduce.sum(w))


METRICS: dict[str, Callable[..., Tensor]] = {
    "braycurtis": _braycurtis,
    "canberra": _canberra,
    "chebyshev": _chebyshev,
    "cityblock": _cityblock,
    "correlation": _correlation,
    "cosine": _cosine,
    "euclidean": _euclidean,
    "hamming": _hamming,
    "mahalanobis": _mahalanobis,
    "minkowski": _minkowski,
    "seuclidean": _seuclidean,
    "sqeuclidean": _sqeuclidean,
}
