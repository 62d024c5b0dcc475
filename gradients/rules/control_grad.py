"""Rules for branches and loops. A reverse rule runs each step again, from the carry before it."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from attrs import evolve

from unified.core.dtypes import bool_
from unified.core.tensor import Tensor
from unified.gradients.engine.forward_rules import Duals, forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.engine.subgraphs import pull_back_graph, push_forward_graph
from unified.gradients.masks import Masked, add_derivatives, as_mask
from unified.gradients.registry import is_not_differentiable, rule
from unified.gradients.reverse_rules import AccumulatingRule, Derivatives, MaskedRule, Op, zeros_for
from unified.graph.ir import Graph, split
from unified.graph.recompute import run_again
from unified.ops.basic.creation import full
from unified.ops.basic.identity import weaken
from unified.ops.control import definitions  # noqa: F401 (it defines Unwind)
from unified.ops.control.agreement import item_by_item
from unified.ops.control.branching import run_cond
from unified.ops.control.counting import unwind_by_counting
from unified.ops.control.dependence import reached_outputs
from unified.ops.control.loops import run_scan, run_unwind, run_while

#: The carry of a loop's reverse pass: the carry's cotangents, and the fixed operands' gradients.
_BackwardCarry: TypeAlias = tuple[Derivatives, Derivatives]
#: What a step of a scan's reverse pass reads: the carry before it, its rows, and their cotangents.
_BackwardRow: TypeAlias = tuple[Sequence[Tensor], Sequence[Tensor], Derivatives]


@item_by_item
def _match_masks(mine: Masked | None, other: Masked | None) -> Masked | None:
    """Where only one side has a derivative or a mask, both come to have a masked one."""
    if mine is None:
        return other and Masked(zeros_for(other.value), full(other.value.shape, False, dtype=bool_))
    if mine.live is None and (other is None or other.live is not None):
        return Masked(mine.value, as_mask(mine))
    return mine


def _totals_of(op: Op) -> Derivatives:
    return op.totals or [None] * len(op.inputs)


def _add_to_totals(op: Op, gradients: Derivatives) -> Derivatives:
    """The gradients of the first inputs, added to their totals."""
    return list(map(add_derivatives, _totals_of(op), gradients))


def _split_with_tangents(
    values: Sequence[Tensor], tangents: Derivatives, *sizes: int
) -> list[Duals]:
    return list(zip(split(values, *sizes), split(tangents, *sizes), strict=True))


@rule("Cond", kind=AccumulatingRule)
def _cond(op: Op, *cotangents: Masked | None) -> Derivatives:
    predicate, *operands = op.inputs
    inner = evolve(op, needs=op.needs[1:], needs_mask=op.needs_mask[1:], totals=op.totals[1:])
    gradients = run_cond(
        predicate,
        lambda: pull_back_graph(op.attrs["if_true"], inner, operands, cotangents),
        lambda: pull_back_graph(op.attrs["if_false"], inner, operands, cotangents),
        _match_masks,
    )
    return [None, *gradients]


@forward("Cond", joint=True)
def _cond_forward(op: Op, _: None, *tangents: Masked | None) -> Duals:
    predicate, *operands = op.inputs
    return run_cond(
        predicate,
        lambda: push_forward_graph(op.attrs["if_true"], operands, tangents),
        lambda: push_forward_graph(op.attrs["if_false"], operands, tangents),
        _match_masks,
    )


def _op_for_body(op: Op, carried: int) -> Op:
    """A loop's op, with what its body needs: each carry that any step makes differentiated."""
    stops = functools.partial(is_not_differentiable, registry=op.registry)
    grown = reached_outputs(op.definition.name, op.attrs, op.needs, stops)[:carried]
    needs, needs_mask = [*grown, *op.needs[carried:]], [*grown, *op.needs_mask[carried:]]
    return evolve(op, needs=needs, needs_mask=needs_mask)


def _backward_step(
    op: Op, carried: int, scanned: int = 0
) -> Callable[..., tuple[_BackwardCarry, Derivatives]]:
    """One step of a loop's reverse pass, whose carry is the cotangents and the totals so far."""
    inner, fixed = _op_for_body(op, carried), op.inputs[carried + scanned :]

    def step(
        state: _BackwardCarry, inputs: Sequence[Tensor], of_outputs: Derivatives = ()
    ) -> tuple[_BackwardCarry, Derivatives]:
        cotangents, totals = state
        gradients = pull_back_graph(
            op.attrs["body"],
            evolve(inner, totals=[*[None] * len(inputs), *totals]),
            [*inputs, *fixed],
            [*cotangents, *of_outputs],
        )
        by_carry, by_rows, by_fixed = split(gradients, carried, scanned)
        return (by_carry, by_fixed), by_rows

    return step


@rule("Scan", outputs=True, kind=AccumulatingRule)
def _scan(op: Op, *cotangents: Masked | None) -> Derivatives:
    body, carried, scanned = op.attrs["body"], op.attrs["carried"], op.attrs["scanned"]
    xs, carry = op.inputs[carried : carried + scanned], body.parameters[:carried]
    history = [op.outputs[body.outputs.index(value, carried)] for value in carry]
    (of_last, of_ys), step_back = split(cotangents, carried), _backward_step(op, carried, scanned)

    def step(state: _BackwardCarry, row: _BackwardRow) -> tuple[_BackwardCarry, Derivatives]:
        before, x, of_y = row
        before = [weaken(c) if p.spec.weak else c for c, p in zip(before, carry, strict=True)]
        return step_back(state, [*before, *x], of_y)

    (by_init, by_fixed), by_xs = run_scan(
        step,
        (of_last, _totals_of(op)[carried + scanned :]),
        (history, xs, of_ys),
        op.attrs["length"],
        not op.attrs["reverse"],
        _match_masks,
    )
    return [*_add_to_totals(op, [*by_init, *by_xs]), *by_fixed]


@forward("Scan", joint=True)
def _scan_forward(op: Op, *tangents: Masked | None) -> Duals:
    carried, scanned = op.attrs["carried"], op.attrs["scanned"]
    init, xs, fixed = split(op.inputs, carried, scanned)
    of_init, of_xs, of_fixed = split(tangents, carried, scanned)

    def step(carry: Duals, x: Duals) -> tuple[Duals, Duals]:
        values, derivatives = push_forward_graph(
            op.attrs["body"], [*carry[0], *x[0], *fixed], [*carry[1], *x[1], *of_fixed]
        )
        next_carry, y = _split_with_tangents(values, derivatives, carried)
        return next_carry, y

    (last, of_last), (ys, of_ys) = run_scan(
        step, (init, of_init), (xs, of_xs), op.attrs["length"], op.attrs["reverse"], _match_masks
    )
    return [*last, *ys], [*of_last, *of_ys]


@rule("While", kind=AccumulatingRule)
def _while(op: Op, *cotangents: Masked | None) -> Derivatives:
    init, fixed = split(op.inputs, len(cotangents))
    step_back = _backward_step(op, len(init))
    last: _BackwardCarry = list(cotangents), _totals_of(op)[len(init) :]
    by_init, by_fixed = run_unwind(
        lambda carry: run_again(op.attrs["body"], *carry, *fixed),
        init,
        lambda carry, state: step_back(state, carry)[0],
        last,
        _match_masks,
    )
    return [*_add_to_totals(op, by_init), *by_fixed]


def _forward_step(graph: Graph, fixed: Duals) -> Callable[..., Duals]:
    """The graph as a function of pairs `(values, tangents)`, of which the last is `fixed`."""

    def step(*pairs: Duals) -> Duals:
        values = [x for pair in (*pairs, fixed) for x in pair[0]]
        tangents = [t for pair in (*pairs, fixed) for t in pair[1]]
        return push_forward_graph(graph, values, tangents)

    return step


@forward("While", joint=True)
def _while_forward(op: Op, *tangents: Masked | None) -> Duals:
    body = op.attrs["body"]
    init, fixed = _split_with_tangents(op.inputs, tangents, len(body.outputs))
    return run_while(_forward_step(body, fixed), init, _match_masks)


@forward("Unwind", joint=True)
def _unwind_forward(op: Op, *tangents: Masked | None) -> Duals:
    body, step_back = op.attrs["body"], op.attrs["step_back"]
    sizes = len(body.outputs), len(step_back.outputs)
    init, totals, fixed = _split_with_tangents(op.inputs, tangents, *sizes)
    return run_unwind(
        _forward_step(body, fixed), init, _forward_step(step_back, fixed), totals, _match_masks
    )


@rule("Unwind", kind=MaskedRule)
def _unwind(op: Op, *cotangents: Masked | None) -> Derivatives:
    def in_plain_loops(*operands: Tensor) -> Sequence[Tensor]:
        return unwind_by_counting(*operands, **op.attrs)

    pullback = Pullback(in_plain_loops, op.inputs, op.needs, registry=op.registry)
    return pullback(cotangents, op.needs_mask)
