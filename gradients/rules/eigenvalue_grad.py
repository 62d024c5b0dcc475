"""Derivatives of eigenvalues alone, and of singular values alone, that hold where values repeat.

The gradient of a symmetric function of the values is `u @ diag(slopes) @ adjoint(v)`. Its
derivative has the quotients `(slopes[i] - slopes[j]) / (values[i] - values[j])`, which are 0 / 0
at a tie, with a limit that no one op can know (Lewis and Sendov, 2001). But tied vectors may be
turned among themselves. In the basis that makes a change of the matrix diagonal among them, those
quotients are multiplied by zero. So forward mode moves tied values along that basis, which gives
their true one-sided derivatives, and the gradient's forward rule uses the same one.

Reverse mode cannot tell one op the basis of another. It gives NaN where the basis would matter.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unified.core.dims import same
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many
from unified.gradients.engine.forward_rules import forward, transpose_reverse_rule
from unified.gradients.masks import Masked, as_mask, zero_dead
from unified.gradients.registry import find_rule, rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op, zeros_for
from unified.gradients.rules.linalg_grad import live_matrices, onto_lower
from unified.ops.basic.identity import astype, stop_gradient
from unified.ops.control.branching import cond
from unified.ops.linalg import spectral_gradient  # noqa: F401 (it defines the op)
from unified.ops.linalg.matrices import (
    adjoint,
    diagonal_matrices,
    hermitian_from_lower,
    main_diagonal,
    on_diagonal,
    triangle,
)
from unified.ops.math.arithmetic import abs, minimum
from unified.ops.math.complex_parts import conjugated, is_complex, real
from unified.ops.math.logic import where
from unified.ops.reductions import reduce

# Between values that are relatively closer than this, a quotient would keep under five digits.
_CLOSEST = 2.0**-36


def divide_where(x: Tensor, y: Tensor, used: Tensor) -> Tensor:
    """`x / y` where it is used, and elsewhere 0."""
    return where(used, x / where(used, y, 1), 0)


def _largest(x: Tensor, axes: int = 1) -> Tensor:
    """The largest magnitude along so many last axes, which are kept."""
    return reduce.max_from(abs(x), range(x.ndim - axes, x.ndim), 0)


def _differences(x: Tensor) -> Tensor:
    return x[..., None, :] - x[..., None]


def _sums(x: Tensor) -> Tensor:
    return x[..., None, :] + x[..., None]


def divide_by_gaps(x: Tensor, values: Tensor, used: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])` where it is used, and off the diagonal."""
    gaps, sizes = _differences(values), abs(values)[..., None, :]
    # A gap that is only rounding would give a number that looks right and means nothing.
    noise = 8 * math.ulp(1) * _largest(sizes) + 2 * float(np.finfo(values.dtype).eps) * sizes
    return divide_where(x, where(abs(gaps) <= noise, 0, gaps), used & ~on_diagonal(x.shape[-1]))


def _hermitian_part(x: Tensor) -> Tensor:
    return (x + adjoint(x)) / 2


class _Ties(NamedTuple):
    """Which values are equal, as far as rounding lets one tell."""

    #: For each value, a number that rises from one group of equal values to the next.
    groups: Tensor
    #: Whether two different places hold equal values.
    pairs: Tensor
    #: How far rounding may have moved each value.
    noise: Tensor


class Spectrum(NamedTuple):
    """A matrix as `u @ diag(values) @ adjoint(v)`. Unless `singular`, only one half is read."""

    matrix: Tensor
    u: Tensor
    v: Tensor
    values: Tensor
    singular: bool

    @classmethod
    def of(cls, op: Op) -> "Spectrum":
        """That of an `Eigh` or an `Svd`, with the vectors even if the op gave none."""
        (a,), name, values = op.inputs, op.definition.name, op.outputs[0]
        _, u, *vh = op.outputs if op.attrs["vectors"] else apply_many(name, a)
        if name == "Eigh":
            return cls(a, u, u, values, singular=False)
        count = values.shape[-1]
        return cls(a, u[..., :count], adjoint(vh[0])[..., :count], values, singular=True)

    def gradient(self, of_values: Masked) -> Tensor:
        """The uphill gradient by the matrix, from that by the values."""
        operands = self.matrix, of_values.value, self.u, self.v, self.values, as_mask(of_values)
        return apply("SpectralGradient", *operands, singular=self.singular)

    def as_read(self, x: Tensor) -> Tensor:
        """The matrix, or a change of it, as the factorisation sees that."""
        return x if self.singular else hermitian_from_lower(x)

    def ties(self) -> _Ties:
        """The groups of equal values."""
        a, u, v, values = (abs(stop_gradient(x)) for x in self[:4])
        # By element, so that small values stay apart if no large elements cancel to give them.
        sizes = minimum(reduce.sum(u * (self.as_read(a) @ v), -2), _largest(values))
        noise = (64 * math.ulp(1) + 4 * float(np.finfo(a.dtype).eps)) * sizes
        gaps, count = abs(_differences(stop_gradient(self.values))), values.shape[-1]
        is_close = gaps <= _sums(noise + _CLOSEST / 2 * values)
        starts = ~reduce.any(is_close & triangle(count, lower=True, strict=True), -1)
        groups = apply("CumSum", where(starts, 1.0, 0.0), axis=starts.ndim - 1)
        return _Ties(groups, (_differences(groups) == 0) & ~on_diagonal(count), noise)

    def turn(self, ties: _Ties, change: Tensor) -> tuple[Tensor, Tensor]:
        """The turn of tied vectors that makes a change diagonal among them, and that diagonal."""
        together = _differences(ties.groups) == 0
        blocks = where(together, _hermitian_part(adjoint(self.u) @ change @ self.v), 0)
        norms = _largest(where(together, reduce.sum(abs(blocks), -2, keepdims=True), 0))
        scaled = divide_where(-blocks if self.singular else blocks, norms, norms != 0)
        # One factorisation serves all the groups, as these shifts keep them apart and in order.
        turn = apply_many("Eigh", scaled + diagonal_matrices(3 * ties.groups))[1]
        turn = astype(turn, blocks.dtype)
        return turn, real(reduce.sum(conjugated(turn) * (blocks @ turn), -2))

    def constant(self) -> "Spectrum":
        """The same, which no derivative follows."""
        matrix, u, v, values = map(stop_gradient, self[:4])
        return Spectrum(matrix, u, v, values, self.singular)


def _correction_at_ties(ties: _Ties, correct: Callable[[], Tensor], like: Tensor) -> Tensor:
    """What ties add to a result. It costs a factorisation, so it is found only if there are any."""
    return cond(reduce.any(ties.pairs), correct, lambda: zeros_for(like))


@forward("Eigh", "Svd")
def _values_forward(op: Op, tangent: Masked) -> Derivatives:
    if same(op.inputs[0].size, 0):
        return [None] * len(op.outputs)
    spectrum, others = Spectrum.of(op), []
    change, live = spectrum.as_read(tangent.value), live_matrices([tangent], tangent.value.ndim - 2)
    rates = real(reduce.sum(conjugated(spectrum.u) * (change @ spectrum.v), -2))
    ties, fixed = spectrum.ties(), spectrum.constant()
    held, held_rates = stop_gradient(change), stop_gradient(rates)
    extra = _correction_at_ties(ties, lambda: fixed.turn(ties, held)[1] - held_rates, rates)
    rates = rates + where(reduce.any(ties.pairs, -1), extra, 0)
    if op.attrs["vectors"]:
        reverse = find_rule(op.definition.name)
        assert reverse is not None
        others = [*transpose_reverse_rule(reverse, op, tangent)[1:]]
    return [zero_dead(rates, None if live is None else live[..., 0]), *others]


class _Curvature:
    """How a `SpectralGradient` moves as its vectors follow a change of the matrix.

    That map is its own adjoint, so it serves both modes.
    """

    def __init__(self, op: Op) -> None:
        a, self._slopes, u, v, values, self._used = op.inputs
        self.spectrum = Spectrum(a, u, v, values, op.attrs["singular"])
        self.ties = self.spectrum.ties()
        self._used_pairs = self._used[..., None, :] | self._used[..., None]
        self.used_ties = self.ties.pairs & self._used_pairs
        self.tolerance = math.sqrt(np.finfo(values.dtype).eps)

    def is_kink(self, leeway: Tensor | float = 0) -> Tensor:
        """For each pair, whether equal values have different slopes."""
        slopes = stop_gradient(self._slopes)
        allowed = self.tolerance * abs(slopes) + 64 * self.tolerance**2 * _largest(slopes) + leeway
        return self.used_ties & (abs(_differences(slopes)) > _sums(allowed))

    def apply(self, change: Tensor, inner: Tensor, added: Tensor) -> Tensor:
        """`inner` is the change in the basis of the vectors, and `added` joins the result there."""
        (_, u, v, values, singular), slopes = self.spectrum, self._slopes
        even, apart = _hermitian_part(inner), self._used_pairs & ~self.ties.pairs
        total = added + even * divide_by_gaps(_differences(slopes), values, apart)
        if not singular:
            return u @ total @ adjoint(v)
        # A singular value is also tied with its negative, where it is zero.
        is_null = self.ties.pairs & (_sums(values) <= _sums(self.ties.noise))
        turns = self._used_pairs & (is_complex(u) | ~on_diagonal(values.shape[-1]))
        odd_rates = divide_where(_sums(slopes), where(is_null, 0, _sums(values)), turns)
        result = u @ (total + (inner - even) * odd_rates) @ adjoint(v)
        ratios = divide_where(slopes, values, self._used)[..., None, :]
        if u.shape[-2] > v.shape[-2]:
            return result + ((change @ v - u @ inner) * ratios) @ adjoint(v)
        if u.shape[-2] < v.shape[-2]:
            return result + (u * ratios) @ (adjoint(u) @ change - inner @ adjoint(v))
        return result


def _nan_where(mask: Tensor, like: Tensor) -> Tensor:
    return where(mask, math.nan, zeros_for(like))


@forward("SpectralGradient")
def _gradient_forward(
    op: Op, of_a: Masked | None, of_slopes: Masked | None, *_: Masked | None
) -> Derivatives:
    if of_a is None and of_slopes is None:
        return [None]
    (a, slopes, u, v, *_rest), given = op.inputs, [of_a, of_slopes]
    rates = zeros_for(slopes) if of_slopes is None else of_slopes.value
    direct, live = diagonal_matrices(astype(rates, a.dtype)), live_matrices(given, a.ndim - 2)
    if of_a is None:
        return [zero_dead(u @ direct @ adjoint(v), live)]
    curvature = _Curvature(op)
    ties, fixed = curvature.ties, curvature.spectrum.constant()
    change = fixed.as_read(of_a.value)
    held, held_direct = stop_gradient(change), stop_gradient(direct)

    def correct() -> Tensor:
        turn = fixed.turn(ties, held)[0]
        # At a minimum the slopes are all rounding, so their rates have to give the scale.
        size = _largest(held, 2)[..., 0]
        steepness = divide_where(abs(stop_gradient(rates)), size, size != 0)
        is_kink = curvature.is_kink(steepness * ties.noise / curvature.tolerance)
        is_kink = is_kink & (size != 0)[..., None]
        return turn @ held_direct @ adjoint(turn) - held_direct + _nan_where(is_kink, held_direct)

    added = direct + _correction_at_ties(ties, correct, direct)
    return [zero_dead(curvature.apply(change, adjoint(u) @ change @ v, added), live)]


@rule("SpectralGradient", kind=MaskedRule)
def _gradient_reverse(op: Op, g: Masked) -> Derivatives:
    (a, _, u, v, *_rest), singular = op.inputs, op.attrs["singular"]
    change = conjugated(g.value if singular else _hermitian_part(g.value))
    inner, live = adjoint(u) @ change @ v, live_matrices([g], a.ndim - 2)
    by_a = by_slopes = None
    if op.needs[0]:
        curvature, held = _Curvature(op), stop_gradient(inner)
        splits = abs(_hermitian_part(held)) > 1024 * curvature.tolerance**2 * _largest(held, 2)
        is_unknown = (curvature.used_ties & splits) | curvature.is_kink()
        uphill = curvature.apply(change, inner, _nan_where(is_unknown, held))
        by_a = zero_dead(conjugated(uphill if singular else onto_lower(uphill)), live)
        if not singular:
            by_a = zero_dead(by_a.value, as_mask(by_a) & triangle(a.shape[-1], lower=True))
    if op.needs[1]:
        by_slopes = zero_dead(real(main_diagonal(inner)), None if live is None else live[..., 0])
    return by_a, by_slopes, None, None, None, None
