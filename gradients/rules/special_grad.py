"""Rules for the special functions, in forms whose own derivatives do not cancel in the tails."""

import functools
import inspect
import math
from collections.abc import Callable

import numpy as np

from unified.core.dtypes import float64
from unified.core.errors import MissingRuleError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.masks import with_reduced_axes
from unified.gradients.registry import partials, rule
from unified.gradients.reverse_rules import NO_INPUTS, Op, Partials
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import exp, log, log1p, tanh
from unified.ops.math.logic import where

# They fill the table.
from unified.ops.special import (  # noqa: F401
    bessel,
    combinatorics,
    elliptic,
    faddeeva,
    incomplete,
    integrals,
    lambert,
    zeta,
)
from unified.ops.special.entropy import log_domain, log_ratio, weigh
from unified.ops.special.logistic import expit
from unified.ops.special.normal import log_ndtr_curvature
from unified.ops.special.table import TABLE, Row


def _cast_to_match(x: Tensor, g: Tensor) -> Tensor:
    """An operand in the dtype that the op worked in."""
    return astype(x, g.dtype, copy=False)


def _partial(row: Row, parameter: str) -> tuple[Callable[..., Tensor], list[str]]:
    """The vector times one slope of a row, and the names of what that reads."""
    slope = row.slopes[parameter]

    def times(g: Tensor, *operands: Tensor) -> Tensor:
        if slope is None:
            raise MissingRuleError(
                f"{row.name}({', '.join(row.slopes)}) has no derivative by {parameter}. Keep that "
                "argument constant, as with un.stop_gradient, or use un.define_op"
            )
        dtype = np.promote_types(g.dtype, float64) if row.widens else g.dtype
        return g * _cast_to_match(slope(*[astype(x, dtype, copy=False) for x in operands]), g)

    return times, [*inspect.signature(slope).parameters] if slope else []


def _register(op_type: str, row: Row) -> None:
    functions, names = zip(*[_partial(row, parameter) for parameter in row.slopes], strict=True)
    places = {name: i for i, name in enumerate(row.slopes)} | {"out": -1}
    reads = [[places[name] for name in each] for each in names]
    partials(op_type, *functions, kind=functools.partial(Partials, arguments=reads))


for _op_type, _row in TABLE.items():
    _register(_op_type, _row)


def _xlogy_by_y(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * apply("XLogYSlope", x, y)


partials("Expit", lambda g, x: g * apply("ExpitSlope", x))
partials("ExpitSlope", lambda g, x, out: g * (out * tanh(-0.5 * x)))
partials("Softplus", lambda g, x: g * expit(x))
partials("Logit", lambda g, x: g / log_domain(x * (1 - x)))

partials("LogNdtrSlope", lambda g, x, out: g * log_ndtr_curvature(x, out))

partials("XLogY", lambda g, y: g * log(_cast_to_match(y, g)), _xlogy_by_y)
partials(
    "XLog1pY",
    lambda g, y: g * log1p(_cast_to_match(y, g)),
    lambda g, x, y: _xlogy_by_y(g, x, 1 + y),
)
partials("Entr", lambda g, x: g * (-1 - log(x)))
partials(
    "RelEntr",
    lambda g, x, y: g * (log_ratio(_cast_to_match(x, g), _cast_to_match(y, g)) + 1),
    lambda g, x, y: (
        -_xlogy_by_y(g, log_domain(_cast_to_match(x, g)), log_domain(_cast_to_match(y, g)))
    ),
)
partials("Weigh", lambda g, y: g * y, lambda g, x: weigh(x, g))

partials(
    "ExpFrom",
    lambda g, x, out: where(x == -math.inf, 0, g * out),
    lambda g, x, out: where(x == -math.inf, 0, -g * out),
)


@rule("LogSum", NO_INPUTS, outputs=True)
def _log_sum(op: Op, g: Tensor) -> Tensor:
    shape = op.inputs[0].shape
    share = with_reduced_axes(g * exp(-op.outputs[0]), shape, op.attrs["axis"])
    return apply("BroadcastTo", share, shape=shape)


@rule("XLogYSlope")
def _xlogy_slope(op: Op, g: Tensor) -> tuple[Tensor | None, Tensor | None]:
    (x, y), power = op.inputs, op.attrs["power"]
    return (
        g * apply("XLogYSlope", 1, _cast_to_match(y, g), power=power) if op.needs[0] else None,
        g * (-power * apply("XLogYSlope", x, y, power=power + 1)) if op.needs[1] else None,
    )


@rule("Polygamma")
def _polygamma(op: Op, g: Tensor) -> Tensor:
    return g * apply("Polygamma", *op.inputs, order=op.attrs["order"] + 1)


@rule("BesselI")
def _bessel_i(op: Op, g: Tensor) -> Tensor:
    order = op.attrs["order"]
    above = apply("BesselI", *op.inputs, order=order + 1)
    if order == 0:
        return g * above
    return g * (0.5 * apply("BesselI", *op.inputs, order=order - 1) + 0.5 * above)


@rule("ContinuedFraction")
def _continued_fraction(op: Op, g: Tensor) -> list[Tensor | None]:
    def by(place: int) -> Tensor:
        orders = tuple(order + (i == place) for i, order in enumerate(op.attrs["orders"]))
        return apply("ContinuedFraction", *op.inputs, fraction=op.attrs["fraction"], orders=orders)

    return [g * by(place) if need else None for place, need in enumerate(op.needs)]
