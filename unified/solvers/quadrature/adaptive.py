"""Choosing the panels of an integral, by splitting the worst until the error is small enough.

The choice carries no derivative. If derivatives are being taken, it also heeds their errors, along
one random direction for each order, and a second, differentiated pass adds up the chosen panels.
Only the edges move in that pass, so a fixed jump or pole never passes over a node.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dtypes import float64
from unified.core.tensor import Tensor
from unified.gradients.masks import Masked
from unified.ops.basic.creation import arange, full, to_tensor, zeros
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import concat, ravel, reshape, stack
from unified.ops.batching.api import vmap
from unified.ops.control.branching import cond
from unified.ops.control.loops import while_loop
from unified.ops.math.arithmetic import abs, maximum, minimum, sign
from unified.ops.math.logic import isfinite, isinf, isnan, where
from unified.ops.reductions import reduce
from unified.ops.reductions.cumulative import cumsum
from unified.ops.reductions.sorting import argsort
from unified.solvers.failures import Outcome
from unified.solvers.integrate.sensitivities import random_direction, with_sensitivity
from unified.solvers.quadrature import panels
from unified.solvers.quadrature.crossings import Crossings, Switches, changes_of_sign
from unified.solvers.solver_op import Orders

# For each of SciPy's `limit`, as we extrapolate only at edges, and refine for derivatives too.
_PANELS_FOR_EACH = 4
_ROUNDING = 100 * float(np.finfo(float64).eps)
# Edges that are closer than this, for their size, are one.
_SAME_PLACE = 1e-13
# A panel this much shorter than its distance from any edge has closed in on a jump.
_NARROW = 1e-5
_GRID = ((np.arange(256) + 0.5) / 256) ** 2
_LADDER = 2 ** (np.arange(41) / 2)
_NO_EDGE = -1


class _Panels(NamedTuple):
    """A table. At first each row spans two edges, and has an infinite error."""

    #: The two ends, `near` first, and for each its place among the edges, or `_NO_EDGE`.
    ends: Tensor
    edges: Tensor
    is_fitted: Tensor
    #: For the integral and each sensitivity: its part, the error of that, and that of the modulus.
    values: Tensor
    errors: Tensor
    sizes: Tensor


def _for_each(function: Callable[..., tree.Tree], *columns: Tensor) -> tree.Tree:
    """`vmap`, but for an integrand that could not be traced."""
    if current_frame().tracing:
        return vmap(function)(*columns)
    return tree.map(lambda *rows: stack(rows), *map(function, *columns))


def _middle(one: Tensor, other: Tensor) -> Tensor:
    """Where to split between two edges, which may be infinite."""
    finite = where(isinf(one), other, one)
    beyond = finite + sign(where(isinf(one), one, other)) * maximum(abs(finite), 1)
    return where(isinf(finite), 0, where(isinf(one) | isinf(other), beyond, one / 2 + other / 2))


class _Sensitivities:
    """Gives functions of the operands one random direction of change for each order."""

    def __init__(self, orders: Orders, operands: Sequence[Tensor]) -> None:
        self.operands, self.rows = operands, 2 ** len(orders)
        rng = np.random.default_rng(0)
        self._directions = [
            [
                Masked(random_direction(where(isfinite(x), x, 0), rng)) if is_by else None
                for x, is_by in zip(operands, by, strict=True)
            ]
            for by in orders
        ]

    def of(self, function: Callable[..., Tensor], state: Tensor | None = None) -> Tensor:
        """`function(state[0], *operands)`, then its sensitivities. `state` has those of its own."""

        def flat(y: Tensor, _: Tensor, *operands: Tensor) -> Tensor:
            return ravel(function(y[0], *operands))

        extended: Callable[..., Tensor] = flat
        for direction in self._directions:
            extended = with_sensitivity(extended, direction)
        state = zeros(self.rows) if state is None else state
        return reshape(extended(state, zeros(()), *self.operands), (self.rows, -1))


class _Integral:
    """The parts of one run. Operands are `a`, `b`, fixed points, moving points and parameters."""

    def __init__(
        self, function: Callable[..., Tensor], orders: Orders, operands: Sequence[Tensor]
    ) -> None:
        self.function, self.order, self.outcome = function, len(orders), Outcome()
        self.fixed = stop_gradient(list(operands))
        self.sensitivities = _Sensitivities(orders, self.fixed)
        self.switches: Switches | None = None
        self.crossings: Crossings | None = None
        self.cutoffs: Tensor | None = None
        if orders:
            moving = [any(flags) for flags in zip(*orders, strict=True)][4:]
            self.switches = Switches.of(function, [zeros(()), *self.fixed[4:]], moving)

    def integrand(self, points: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        values: Tensor = _for_each(lambda t: self.function(t, *parameters), points)
        if self.cutoffs is None:
            return values
        return where((points < self.cutoffs[0]) | (points > self.cutoffs[1]), 0, values)

    def find_cutoffs(self, limit: Tensor, other: Tensor) -> Tensor:
        """Where to stop short of an infinite limit: after the integrand dies, before it overflows.

        Far out, `t / (exp(t / a) - 1)` is 0, but its derivative by `a` comes out as NaN.
        """
        start = where(isinf(other), 0, other)
        distances = maximum(abs(start), 1) * _LADDER
        points = start + sign(limit) * distances
        sizes = abs(self.sensitivities.of(lambda _, *xs: self.integrand(points, xs[4:])))
        sizes = reduce.sum(sizes, 0) * distances
        is_good = cumsum(~isfinite(sizes)) == 0
        last = maximum(reduce.sum(is_good) - 1, 0)
        has_died = sizes[last] < _ROUNDING * reduce.max(where(is_good, sizes, 0))
        return where(has_died & ~is_good[-1], points[last], limit)

    def cut_off(self, low: Tensor, high: Tensor) -> None:
        ends = stack([low, high])

        def find() -> Tensor:
            found = _for_each(self.find_cutoffs, ends, ends[::-1])
            return where(isinf(ends), found, [-np.inf, np.inf])

        self.cutoffs = cond(reduce.any(isinf(ends)), find, lambda: to_tensor([-np.inf, np.inf]))

    def find_crossings(self, low: Tensor, high: Tensor, limit: int) -> None:
        if not (self.switches and self.switches.any_moves):
            return
        middle = _middle(low, high)
        grid = concat([panels.place(low, middle, _GRID), panels.place(high, middle, _GRID[::-1])])
        self.crossings = Crossings.find(self.switches, grid, self.fixed[4:], limit)
        self.outcome.require(
            self.crossings.total <= limit,
            f"quad's integrand switches {{}} times, which is more than limit = {limit}; raise that",
            self.crossings.total,
        )

    def places(self, a: Tensor, b: Tensor, *others: Tensor) -> Tensor:
        """All that may be edges: the lower limit, the upper, the crossings and the points."""
        parts = [where(b < a, b, a)[None], where(b < a, a, b)[None]]
        if self.switches and self.crossings:
            parts.append(self.crossings.moving(self.switches, self.order, others[2:]))
        return concat([*parts, *others[:2]])

    def choose_edges(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """The positions in `places` of the edges, rising, and how many gaps they leave."""
        (low, high), inner = places[0, :2], places[0, 2:]
        if not len(inner):
            return arange(2), to_tensor(1)
        slack = _SAME_PLACE * (abs(inner) + 1e-3 * minimum(high - low, 1))
        is_kept, is_crossing = (inner - slack > low) & (inner + slack < high), full(inner.shape, 0)
        if self.crossings:  # One takes the place of a point, as it is sure to move with the jump.
            is_found, room = self.crossings.is_found, len(self.crossings.is_found)
            is_near = abs(inner[room:, None] - inner[:room]) <= slack[:room]
            is_kept &= concat([is_found, ~reduce.any(is_near & is_found, 1)])
            is_crossing[:room] = 1
        order = argsort(where(is_kept, inner, np.inf))
        ranked, is_kept = places[:, 2:][:, order], is_kept[order]
        repeats = is_kept[1:] & (ranked[0, 1:] - ranked[0, :-1] <= slack[order][1:])
        later, earlier = ranked[1:, 1:], ranked[1:, :-1]
        is_apart = abs(later - earlier) > 1e-6 * (abs(later) + abs(earlier)) + 1e-12
        is_torn = repeats & (is_crossing[order][1:] > 0) & reduce.any(is_apart, 0)
        self.outcome.require(
            ~reduce.any(is_torn),
            "quad cannot be differentiated here: its integrand switches twice at {:.9g}, and the "
            "two places move apart. Integrate the terms one by one, or start with them apart",
            reduce.sum(where(is_torn & (cumsum(is_torn) == 1), ranked[0, 1:], 0)),
        )
        is_kept[1:] &= ~repeats
        count = reduce.sum(is_kept)
        chosen = where(arange(len(inner)) < count, order[argsort(~is_kept)] + 2, 1)
        return concat([[0], chosen, [1]]), count + 1

    def candidates(self, far: Tensor, at_edge: Tensor, near: Tensor, *operands: Tensor) -> Tensor:
        integrand = functools.partial(self.integrand, parameters=operands[4:])
        return panels.candidates(integrand, near, far, at_edge)

    def split(self, table: _Panels, row: Tensor, edges: Tensor) -> _Panels:
        """The two parts of a panel, each with its outer end as `near`."""
        (near, far), at = table.ends[row], table.edges[row]
        fraction = where(at[0] == _NO_EDGE, 0.5, 0.25)
        middle = where(at[1] == _NO_EDGE, panels.place(near, far, fraction), _middle(near, far))

        def part(end: Tensor, edge: Tensor, direction: Tensor) -> _Panels:
            at_edge, rows = edge != _NO_EDGE, self.sensitivities.rows
            state = where(at_edge, edges[:, edge], where(arange(rows) == 0, end, 0))
            found = self.sensitivities.of(
                functools.partial(self.candidates, middle, at_edge), state
            )
            is_fitted, values, errors, sizes = panels.assess(reshape(found, (rows, 3, -1)), at_edge)
            ends, at = stack([end, middle]), stack([edge, to_tensor(_NO_EDGE)])
            return _Panels(ends, at, is_fitted, direction * values, errors, sizes)

        directions = where(far < near, -1, 1) * to_tensor([1, -1])
        parts: _Panels = _for_each(part, table.ends[row], at, directions)
        return parts

    def check_switches(self, table: _Panels, count: Tensor, edges: Tensor) -> None:
        """Fail if a jump that may move is left inside a panel."""
        is_used, at_edge = arange(len(table.ends)) < count, table.edges[:, 0] != _NO_EDGE
        message = (
            "quad cannot be differentiated here: its integrand jumps or bends near {:.6g}, and "
            "quad cannot tell how that place moves. List the place, as a function of what is "
            "differentiated, in points"
        )
        if self.switches and self.switches.any_hidden:
            clearance = reduce.min(abs(table.ends[:, :1] - edges), 1)
            is_narrow = abs(table.ends[:, 1] - table.ends[:, 0]) < _NARROW * clearance
            is_narrow &= is_used & ~at_edge & isfinite(clearance)
            where_it_is = table.ends[reduce.argmax(is_narrow), 0]
            self.outcome.require(~reduce.any(is_narrow), message, where_it_is)
        if (switches := self.switches) and self.crossings:

            def is_clear(row: Tensor) -> Tensor:
                nodes = panels.fractions_of(at_edge[row])
                fractions = concat([where(at_edge[row], nodes[:1], 0), nodes, [1.0]])
                points = panels.place(table.ends[row, 0], table.ends[row, 1], fractions)
                return ~reduce.any(changes_of_sign(switches.levels(points, *self.fixed[4:])))

            row = while_loop(
                lambda row: (row < count) & is_clear(minimum(row, maximum(count - 1, 0))),
                lambda row: row + 1,
                to_tensor(0),
            )
            self.outcome.require(row >= count, message, table.ends[row % len(is_used), 0])

    def replay(
        self, table: _Panels, count: Tensor, edges: Tensor, operands: Sequence[Tensor]
    ) -> Tensor:
        """The sum of the panels, with its derivatives."""

        def add(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            row, total = state
            (near, far), edge = table.ends[row], table.edges[row, 0]
            # A panel of no length, between equal limits, goes by which of them it has.
            is_reversed = where(near == far, edge > 0, far < near)
            near = where(edge == _NO_EDGE, near, edges[edge])
            rows = self.candidates(far, edge != _NO_EDGE, near, *operands)
            value = where(table.is_fitted[row], rows[1], rows[0]) @ panels.WEIGHTS
            return row + 1, total + where(is_reversed, -value, value)

        first = to_tensor(0), zeros(())
        total: Tensor = while_loop(lambda state: state[0] < count, add, first)[1]
        return total


def _first_panels(edges: Tensor, count: Tensor, room: int) -> _Panels:
    at = minimum(arange(room)[:, None] + arange(2), edges.shape[1] - 1)
    blank = zeros((room, len(edges)))
    errors = where(arange(room)[:, None] < count, np.inf, blank)
    return _Panels(edges[0][at], at, full(room, False), blank, errors, blank)


def gauss_kronrod(
    function: Callable[..., Tensor],
    orders: Orders,
    epsabs: Tensor,
    epsrel: Tensor,
    *operands: Tensor,
    limit: int,
    may_be_infinite: int,
    a_is: int,
    b_is: int,
) -> list[Tensor]:
    """The integral, its error, the number of panels and that of evaluations.

    `a_is` and `b_is` say which operand each limit is: it may be one of the parameters.
    """
    by = tuple(flags[2:] for flags in orders if any(flags[2:]))
    integral = _Integral(function, by, operands)

    def places(_: object, *xs: Tensor) -> Tensor:
        return integral.places(to_tensor(xs[a_is], float64), to_tensor(xs[b_is], float64), *xs[2:])

    a, b = (to_tensor(integral.fixed[i], float64) for i in (a_is, b_is))
    low, high, outcome = minimum(a, b), maximum(a, b), integral.outcome
    outcome.require(~isnan(low), "a limit of quad is NaN")
    if may_be_infinite:
        integral.cut_off(low, high)
    integral.find_crossings(low, high, limit)
    all_places = integral.sensitivities.of(places)
    chosen, gaps = integral.choose_edges(all_places)
    # Between equal limits there is nothing to add up, unless they move.
    limits_move = any(flags[a_is] or flags[b_is] for flags in by)
    gaps = where((low < high) | (isfinite(low) & limits_move), gaps, 0)
    edges, room = all_places[:, chosen], _PANELS_FOR_EACH * limit + 2 * len(chosen)

    def excess(table: _Panels) -> Tensor:
        """Each error, as a part of what is allowed for all the panels."""
        allowed = maximum(epsabs, epsrel * abs(reduce.sum(table.values, 0)))
        allowed = maximum(allowed, _ROUNDING * reduce.sum(table.sizes, 0))
        return where(table.errors == 0, 0, table.errors / stop_gradient(allowed))

    def is_rough(table: _Panels) -> Tensor:
        return reduce.sum(excess(table), 0) > 1

    def refine(state: tuple[_Panels, Tensor]) -> tuple[_Panels, Tensor]:
        table, count = stop_gradient(state)
        worst = reduce.argmax(reduce.max(excess(table), 1))
        # Errors are all infinite beside a tolerance of 0, so each gap has its turn first.
        worst = where(count < 2 * gaps, count - gaps, worst)
        for column, parts in zip(table, integral.split(table, worst, edges), strict=True):
            column[stack([worst, count])] = parts
        return table, count + 1

    refined: tuple[_Panels, Tensor] = while_loop(
        lambda state: reduce.any(is_rough(state[0])) & (state[1] < room),
        refine,
        (_first_panels(edges, gaps, room), gaps),
    )
    table, count = stop_gradient(refined)
    _require_convergence(outcome, table, excess(table), limit)
    integral.check_switches(table, count, edges[0])
    if by:
        total = integral.replay(table, count, places(None, *operands)[chosen], operands)
    else:
        total = reduce.sum(table.values)
    error = reduce.sum(table.errors[:, 0]) + _ROUNDING / 2 * reduce.sum(table.sizes[:, 0])
    total = outcome.result(where(b < a, -total, total), operands if by else ())
    return [total, outcome.result(error), count, 2 * len(panels.NODES) * (count - gaps)]


def _require_convergence(outcome: Outcome, table: _Panels, excess: Tensor, limit: int) -> None:
    parts = {"the integrand": slice(1), "a derivative of the integrand": slice(1, None)}
    for what, columns in list(parts.items())[: excess.shape[1]]:
        worst = reduce.argmax(reduce.max(excess[:, columns], 1))
        place = table.ends[worst, 0]
        outcome.require(
            reduce.all(isfinite(table.errors[:, columns])),
            f"quad did not converge: {what} is NaN or infinite near {{:.6g}}",
            place,
        )
        outcome.require(
            reduce.all(reduce.sum(excess[:, columns], 0) <= 1),
            f"quad did not converge: with limit = {limit}, the error is still {{:.2g}}, and is "
            f"largest near {{:.6g}}. There {what} is singular, noisy or swings fast. Raise limit, "
            "list the place in points, or change the variable so that a singularity stays put",
            reduce.max(reduce.sum(table.errors[:, columns], 0)),
            place,
        )
