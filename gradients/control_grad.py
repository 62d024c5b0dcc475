"""Rules for branches and loops. A reverse rule runs each step again, from the carry before it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from unified.core.dtypes import bool_, int64, is_inexact
from unified.core.opdef import OPS
from unified.core.tensor import Tensor
from unified.gradients.forward_rules import forward
from unified.gradients.graph_grad import pull_back_graph, push_forward_graph, run_again
from unified.gradients.masks import Masked, add_masked
from unified.gradients.pullback import Pullback
from unified.gradients.registry import is_not_differentiable, rule
from unified.gradients.rules import Derivatives, MaskedRule, Op, zeros_for
from unified.graph.ir import Graph, split
from unified.ops.control import definitions  # noqa: F401 (it defines Unwind)
from unified.ops.control.agreement import item_by_item
from unified.ops.control.branching import branch
from unified.ops.control.loops import repeat, sweep, unwind, while_loop
from unified.ops.creation import asarray, full
from unified.ops.identity_ops import astype, weaken
from unified.ops.math_ops import minimum, sqrt


@item_by_item
def _masked_alike(mine: Masked | None, other: Masked | None) -> Masked | None:
    """Where only one side has a derivative or a mask, both come to have a masked one."""
    if mine is None:
        return other and Masked(zeros_for(other.value), full(other.value.shape, False, dtype=bool_))
    if mine.live is None and (other is None or other.live is not None):
        return Masked(mine.value, full(mine.value.shape, True, dtype=bool_))
    return mine


def _added(totals: Derivatives, terms: Derivatives) -> Derivatives:
    return [add_masked(a, b) if a and b else a or b for a, b in zip(totals, terms, strict=True)]


@rule("Cond", kind=MaskedRule)
def _cond(op: Op, *cotangents: Masked | None) -> Derivatives:
    predicate, *operands = op.inputs
    inner = replace(op, needs=op.needs[1:], wants_live=op.wants_live[1:])
    gradients = branch(
        predicate,
        lambda: pull_back_graph(op.attrs["if_true"], inner, operands, cotangents),
        lambda: pull_back_graph(op.attrs["if_false"], inner, operands, cotangents),
        _masked_alike,
    )
    return [None, *gradients]


@forward("Cond", joint=True)
def _cond_forward(op: Op, _: None, *tangents: Masked | None) -> Any:
    predicate, *operands = op.inputs
    return branch(
        predicate,
        lambda: push_forward_graph(op.attrs["if_true"], operands, tangents),
        lambda: push_forward_graph(op.attrs["if_false"], operands, tangents),
        _masked_alike,
    )


def _for_one_step(op: Op, carried: int) -> Op:
    """A loop's op, with what its body needs: each carry that any step makes differentiated."""
    body: Graph = op.attrs["body"]
    needs = list(op.needs)
    while True:
        reached = {value for value, need in zip(body.parameters, needs, strict=True) if need}
        for node in body.nodes:
            cuts = is_not_differentiable(node.op_type, op.registry)
            if not cuts and not reached.isdisjoint(node.inputs):
                reached.update(y for y in node.outputs if is_inexact(y.spec.dtype))
        grown = [needs[i] or body.outputs[i] in reached for i in range(carried)]
        if grown == needs[:carried]:
            return replace(op, needs=needs, wants_live=[*grown, *op.wants_live[carried:]])
        needs[:carried] = grown


def _step_back(op: Op, carried: int, scanned: int = 0) -> Callable[..., Any]:
    """One step of a loop's reverse pass, whose carry is the cotangents and the totals so far."""
    inner, fixed = _for_one_step(op, carried), op.inputs[carried + scanned :]

    def step(so_far: Any, inputs: Sequence[Tensor], of_outputs: Derivatives = ()) -> Any:
        cotangents, totals = so_far
        gradients = pull_back_graph(
            op.attrs["body"], inner, [*inputs, *fixed], [*cotangents, *of_outputs]
        )
        by_carry, by_rows, by_fixed = split(gradients, carried, scanned)
        return (by_carry, _added(totals, by_fixed)), by_rows

    return step


@rule("Scan", outputs=True, kind=MaskedRule)
def _scan(op: Op, *cotangents: Masked | None) -> Derivatives:
    body, carried, scanned = op.attrs["body"], op.attrs["carried"], op.attrs["scanned"]
    (_, xs, fixed), carry = split(op.inputs, carried, scanned), body.parameters[:carried]
    history = [op.outputs[body.outputs.index(value, carried)] for value in carry]
    (of_last, of_ys), step_back = split(cotangents, carried), _step_back(op, carried, scanned)

    def step(so_far: Any, row: Any) -> Any:
        before, x, of_y = row
        before = [weaken(c) if p.spec.weak else c for c, p in zip(before, carry, strict=True)]
        return step_back(so_far, [*before, *x], of_y)

    (by_init, by_fixed), by_xs = sweep(
        step,
        (of_last, [None] * len(fixed)),
        (history, xs, of_ys),
        op.attrs["length"],
        not op.attrs["reverse"],
        _masked_alike,
    )
    return [*by_init, *by_xs, *by_fixed]


@forward("Scan", joint=True)
def _scan_forward(op: Op, *tangents: Masked | None) -> Any:
    carried, scanned = op.attrs["carried"], op.attrs["scanned"]
    init, xs, fixed = split(op.inputs, carried, scanned)
    of_init, of_xs, of_fixed = split(tangents, carried, scanned)

    def step(carry: Any, x: Any) -> Any:
        values, derivatives = push_forward_graph(
            op.attrs["body"], [*carry[0], *x[0], *fixed], [*carry[1], *x[1], *of_fixed]
        )
        return tuple(zip(split(values, carried), split(derivatives, carried), strict=True))

    (last, of_last), (ys, of_ys) = sweep(
        step, (init, of_init), (xs, of_xs), op.attrs["length"], op.attrs["reverse"], _masked_alike
    )
    return [*last, *ys], [*of_last, *of_ys]


@rule("While", kind=MaskedRule)
def _while(op: Op, *cotangents: Masked | None) -> Derivatives:
    (init, fixed), step_back = split(op.inputs, len(cotangents)), _step_back(op, len(cotangents))
    by_init, by_fixed = unwind(
        lambda carry: run_again(op.attrs["body"], *carry, *fixed),
        init,
        lambda carry, so_far: step_back(so_far, carry)[0],
        (list(cotangents), [None] * len(fixed)),
        _masked_alike,
    )
    return [*by_init, *by_fixed]


def _forward_step(graph: Graph, fixed: Any) -> Callable[..., Any]:
    """The graph as a function of pairs `(values, tangents)`, of which the last is `fixed`."""

    def step(*pairs: Any) -> Any:
        values, tangents = ([x for pair in (*pairs, fixed) for x in pair[i]] for i in (0, 1))
        return push_forward_graph(graph, values, tangents)

    return step


@forward("While", joint=True)
def _while_forward(op: Op, *tangents: Masked | None) -> Any:
    body = op.attrs["body"]
    init, fixed = zip(*(split(x, len(body.outputs)) for x in (op.inputs, tangents)), strict=True)
    return repeat(_forward_step(body, fixed), init, _masked_alike)


@forward("Unwind", joint=True)
def _unwind_forward(op: Op, *tangents: Masked | None) -> Any:
    body, step_back = op.attrs["body"], op.attrs["step_back"]
    sizes = len(body.outputs), len(step_back.outputs)
    init, totals, fixed = zip(split(op.inputs, *sizes), split(tangents, *sizes), strict=True)
    return unwind(
        _forward_step(body, fixed), init, _forward_step(step_back, fixed), totals, _masked_alike
    )


def unwind_by_counting(*operands: Tensor, body: Graph, step_back: Graph) -> Sequence[Tensor]:
    """`Unwind` in plain loops, which store nothing: `n` steps take about `n ** 1.5`."""
    init, start, fixed = split(operands, len(body.outputs), len(step_back.outputs))
    zero = asarray(0)

    def counted_step(state: Any) -> Any:
        return state[0] + 1, run_again(body, *state[1], *fixed)

    def advanced(carry: Any, steps: Tensor) -> Any:
        return while_loop(lambda state: state[0] < steps, counted_step, (zero, carry))[1]

    def downwards(count: Tensor, visit: Callable[[Tensor, Any], Any], totals: Any) -> Any:
        def step(state: Any) -> Any:
            return state[0] - 1, visit(state[0] - 1, state[1])

        return while_loop(lambda state: state[0] > 0, step, (count, totals))[1]

    def segment(number: Tensor, totals: Any) -> Any:
        first = advanced(init, number * stride)
        return downwards(
            minimum(stride, steps - number * stride),
            lambda i, so_far: run_again(step_back, *advanced(first, i), *so_far, *fixed),
            totals,
        )

    steps = while_loop(lambda state: state[1][0], counted_step, (zero, init))[0]
    stride = astype(sqrt(steps), int64) + 1
    result: Sequence[Tensor] = downwards((steps + stride - 1) // stride, segment, start)
    return result


# It is given here, above the op's definition, as it runs steps again the way a reverse rule does.
OPS["Unwind"] = replace(OPS["Unwind"], decompose=unwind_by_counting)


@rule("Unwind", kind=MaskedRule)
def _unwind(op: Op, *cotangents: Masked | None) -> Derivatives:
    def in_plain_loops(*operands: Tensor) -> Sequence[Tensor]:
        return unwind_by_counting(*operands, **op.attrs)

    pullback = Pullback(in_plain_loops, op.inputs, op.needs, registry=op.registry)
    return pullback(cotangents, op.wants_live)
