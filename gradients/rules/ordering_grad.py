"""Rules for running sums and products, and for sorting."""

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward
from unified.gradients.masks import Masked, zero_dead
from unified.gradients.registry import register_not_differentiable, rule
from unified.gradients.reverse_rules import NO_INPUTS, Derivatives, MaskedRule, Op
from unified.ops.array.indexing import along, index_along
from unified.ops.array.manipulation import flip
from unified.ops.basic.creation import full, ones_like, to_tensor, zeros
from unified.ops.basic.shaping import concat, ravel, reshape
from unified.ops.reductions.cumulative import cumsum

register_not_differentiable("ArgSort")
register_not_differentiable("ArgTopK")
register_not_differentiable("SearchSorted")


@rule("Sort", kind=MaskedRule)
def _sort(op: Op, g: Masked) -> Derivatives:
    (x,) = op.inputs
    index = index_along(apply("ArgSort", x), x.ndim - 1, x.shape)

    def moved_back(values: Tensor) -> Tensor:
        start = zeros(x.shape, dtype=values.dtype)
        return apply("Scatter", start, values, *index, accumulate=False, unique=True)

    return [Masked(moved_back(g.value), None if g.live is None else moved_back(g.live))]


@forward("Sort")
def _sort_forward(op: Op, tangent: Masked) -> Derivatives:
    (x,), (value, live) = op.inputs, tangent
    index = index_along(apply("ArgSort", x), x.ndim - 1, x.shape)
    moved_live = None if live is None else apply("Gather", live, *index)
    return [Masked(apply("Gather", value, *index), moved_live)]


def _reverse_cumsum(x: Tensor, axis: int) -> Tensor:
    return flip(cumsum(flip(x, axis), axis), axis)


@rule("CumSum", NO_INPUTS)
def _cumsum(op: Op, g: Tensor) -> Tensor:
    return _reverse_cumsum(g, op.attrs["axis"])


def _drop_first(live: Tensor | None, axis: int) -> Tensor | None:
    return None if live is None else along(live, axis, 1, None)


def _reverse_recurrence(factors: Tensor, g: Masked, axis: int) -> Masked:
    """The whole cotangent of each value, when each is passed on to the next times a factor."""
    live = None if g.live is None else _reverse_cumsum(g.live, axis) > 0
    factors = zero_dead(factors, _drop_first(live, axis)).value
    backwards = apply("Recurrence", flip(factors, axis), flip(g.value, axis), axis=axis)
    return Masked(flip(backwards, axis), live)


@rule("CumProd", outputs=True, kind=MaskedRule)
def _cumprod(op: Op, g: Masked) -> Derivatives:
    (x,), (products,), axis = op.inputs, op.outputs, op.attrs["axis"]
    carried, live = _reverse_recurrence(along(x, axis, 1, None), g, axis)
    before = concat([ones_like(along(x, axis, 0, 1)), along(products, axis, 0, -1)], axis=axis)
    return [zero_dead(carried * before, live)]


@rule("Recurrence", slice(1), outputs=True, kind=MaskedRule)
def _recurrence(op: Op, g: Masked) -> Derivatives:
    axis = op.attrs["axis"]
    by_terms = _reverse_recurrence(op.inputs[0], g, axis)
    if not op.needs[0]:
        return [None, by_terms]
    by_factors = along(by_terms.value, axis, 1, None) * along(op.outputs[0], axis, 0, -1)
    return [
        zero_dead(by_factors, _drop_first(by_terms.live, axis)),
        by_terms if op.needs[1] else None,
    ]


@forward("ShareTies")
@rule("ShareTies", kind=MaskedRule)
def _share_ties(op: Op, g: Masked) -> Derivatives:
    (x,) = op.inputs
    starts = concat([full(x[..., :1].shape, True), x[..., 1:] != x[..., :-1]], axis=-1)
    runs = cumsum(starts) - 1

    def run_totals(values: Tensor) -> Tensor:
        totals = apply("Scatter", zeros(x.size, x.dtype), ravel(values), runs, accumulate=True)
        return reshape(apply("Gather", totals, runs), x.shape)

    live = None if g.live is None else run_totals(to_tensor(g.live, dtype=x.dtype)) != 0
    return [Masked(run_totals(g.value) / run_totals(ones_like(x)), live)]
