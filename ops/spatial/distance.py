"""`cdist`, `pdist` and `squareform`."""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

from unified.core.dims import differ
from unified.core.errors import ArgumentError, ShapeError, TracingError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.creation import arange, range_in_parts, to_tensor, zeros
from unified.ops.basic.shaping import concat, ravel
from unified.ops.batching.api import vmap
from unified.ops.effects.checks import require
from unified.ops.interop.counterparts import check_options, no_option_error
from unified.ops.interpolate.base import as_points
from unified.ops.linalg.solving import inv
from unified.ops.math.arithmetic import maximum, minimum
from unified.ops.math.logic import where
from unified.ops.reductions.sorting import searchsorted
from unified.ops.reductions.statistics import cov, var
from unified.ops.spatial.metrics import METRICS

#: A name, or a function of two vectors.
Metric: TypeAlias = str | Callable[..., TensorLike]


def _as_rows(x: TensorLike, name: str) -> Tensor:
    rows = as_points(x, name)
    if rows.ndim != 2:
        raise ShapeError(f"{name} should have a row for each point, not the shape {rows.shape}")
    return rows


def _by_function(metric: Callable[..., TensorLike], *sets: Tensor) -> Tensor:
    """Run a mapped metric. If it cannot be mapped, `convert` may still leave the call to SciPy."""
    try:
        return as_points(metric(*sets), "a distance")
    except TracingError as error:
        repair = f"it has to work under un.vmap ({error.args[0]})"
        raise no_option_error("a distance", "this metric", repair) from error


def _distances(
    a: Tensor, b: Tensor, metric: str, options: dict[str, TensorLike], sets: list[Tensor]
) -> Tensor:
    """The matrix for a named metric. Any variances that it lacks are those of `sets` together."""
    name = metric.lower() if isinstance(metric, str) else None
    if name not in METRICS:
        repair = f"give a function of two vectors, or one of {', '.join(METRICS)}"
        raise no_option_error("a distance", f"metric={metric!r}", repair)
    options = {key: value for key, value in options.items() if value is not None}
    check_options(options, METRICS[name], f"the metric {name}")
    if name == "seuclidean" and "V" not in options:
        options["V"] = var(concat(sets), axis=0, ddof=1)
    if name == "mahalanobis" and "VI" not in options:
        points = concat(sets)
        count, features = map(int, points.shape)
        if count <= features:
            raise ShapeError(
                f"{count} points are too few for the covariance of {features} features"
            )
        options["VI"] = inv(cov(points.T).reshape(features, features))
    return METRICS[name](a, b, **options)


def cdist(
    XA: TensorLike,  # noqa: N803
    XB: TensorLike,  # noqa: N803
    metric: Metric = "euclidean",
    **kwargs: TensorLike,
) -> Tensor:
    """The distance from each row of `XA` to each of `XB`, in float64. At 0 its gradient is 0.

    `metric` is "euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski" with `p`,
    "cosine", "correlation", "canberra", "braycurtis" or "hamming", which all take weights `w`;
    "seuclidean" with `V`; "mahalanobis" with `VI`; or a function of two vectors, which is mapped.
    """
    a, b = _as_rows(XA, "XA"), _as_rows(XB, "XB")
    if differ(a.shape[1], b.shape[1]):
        raise ShapeError(f"XA and XB should have as many columns, not {a.shape} and {b.shape}")
    if callable(metric):
        of_pair = functools.partial(metric, **kwargs)
        return _by_function(vmap(vmap(of_pair, (None, 0)), (0, None)), a, b)
    return _distances(a, b, metric, kwargs, [a, b])


def _pairs_before(row: Tensor, n: int) -> Tensor:
    return row * (2 * n - 1 - row) // 2


def _upper_triangle(n: int) -> tuple[Tensor, Tensor]:
    """The rows and the columns above the diagonal. They are computed, so no graph stores them."""
    starts, places = _pairs_before(arange(n), n), range_in_parts(n * (n - 1) // 2)
    rows = searchsorted(starts[1:], places, "right")
    return rows, places - starts[rows] + rows + 1


def pdist(X: TensorLike, metric: Metric = "euclidean", **kwargs: TensorLike) -> Tensor:  # noqa: N803
    """The distance between each two rows: what lies above the diagonal of `cdist(X, X)`, by row."""
    x = _as_rows(X, "X")
    rows, columns = _upper_triangle(len(x))
    if callable(metric):
        return _by_function(vmap(functools.partial(metric, **kwargs)), x[rows], x[columns])
    return _distances(x, x, metric, kwargs, [x])[rows, columns]


def squareform(X: TensorLike, force: str = "no", checks: bool = True) -> Tensor:  # noqa: N803
    """The symmetric matrix of a vector from `pdist`, or the vector of such a matrix.

    With `checks`, a matrix has to be symmetric, with zeros on its diagonal. `force` is "tomatrix"
    or "tovector" to refuse the other form.
    """
    x = to_tensor(X)
    ranks = {"tomatrix": (1,), "tovector": (2,), "no": (1, 2)}.get(str(force).lower())
    if ranks is None:
        raise ArgumentError(f'force is "no", "tomatrix" or "tovector", not {force!r}')
    if x.ndim not in ranks or (x.ndim == 2 and differ(*x.shape)):
        raise ShapeError(f"squareform with force={force!r} cannot take the shape {x.shape}")
    if x.ndim == 2:
        if checks:
            require(x == x.T, "a matrix of distances should be symmetric, not {} and {}", x, x.T)
            diagonal = ravel(x)[:: len(x) + 1]
            require(diagonal == 0, "a matrix of distances should have 0 on its diagonal")
        return x[_upper_triangle(len(x))]
    n = math.isqrt(2 * len(x)) + 1
    if n * (n - 1) != 2 * len(x):
        raise ShapeError(f"{len(x)} distances are not those between each two of some points")
    i, j = arange(n)[:, None], arange(n)
    row, column = minimum(i, j), maximum(i, j)
    places = where(i == j, 0, _pairs_before(row, n) + column - row)
    return concat([zeros(1, x.dtype), x])[places]
