"""How branches and loops treat the lanes.

Where lanes disagree on a predicate, a subgraph runs for all of them, and the results are selected.
A lane that did not ask for it borrows the operands of one that did. So it cannot raise an error,
loop for ever or make a NaN that is not there anyway.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from unified.core import dims
from unified.core.dims import Size
from unified.core.opdef import OpDef
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many
from unified.graph.ir import Graph, split
from unified.graph.replay import call_graph
from unified.ops.basic.creation import zeros
from unified.ops.basic.identity import stop_gradient
from unified.ops.batching.context import Lanes, batches, call_batched, lane_by_lane
from unified.ops.control.agreement import item_by_item
from unified.ops.control.branching import run_cond
from unified.ops.control.loops import run_scan, run_unwind, run_while
from unified.ops.math.logic import where
from unified.ops.reductions import reduce

#: Whether any lane takes another step, and the carry.
_LoopState: TypeAlias = tuple[Tensor, Sequence[Lanes]]


@item_by_item
def _batch_to_match(mine: Lanes, other: Lanes) -> Lanes:
    return mine.spread(other.value.shape[0]) if other.batched else mine


def _run_batched(size: Size, graph: Graph, *operands: Lanes) -> list[Lanes]:
    return call_batched(size, functools.partial(call_graph, graph), operands)


def _select(chosen: Lanes, if_true: Lanes, if_false: Lanes) -> Lanes:
    size = chosen.value.shape[0]
    one, other = if_true.spread(size), if_false.spread(size)
    return Lanes(where(chosen.aligned(len(one.shape)), one.value, other.value), weak=one.weak)


def _run_in_chosen_lanes(chosen: Lanes, graph: Graph, operands: Sequence[Lanes]) -> list[Lanes]:
    """The graph's outputs, right in the chosen lanes, of which there must be one."""
    lender = reduce.argmax(chosen.value)

    def borrow(x: Lanes) -> Lanes:
        lent = apply("Gather", stop_gradient(x.value), lender)
        return _select(chosen, x, Lanes(lent, batched=False))

    return _run_batched(
        chosen.value.shape[0], graph, *[borrow(x) if x.batched else x for x in operands]
    )


def _needs_a_loop(size: Size, *graphs: Graph) -> bool:
    # What a borrowed lane printed would be seen.
    return dims.bounds(size)[0] <= 0 or any(graph.stateful for graph in graphs)


@batches("Cond")
def _cond(
    op: OpDef, size: Size, chosen: Lanes, *operands: Lanes, **graphs: Graph
) -> Sequence[Lanes]:
    if_true, if_false = graphs["if_true"], graphs["if_false"]
    if not chosen.batched:
        return run_cond(
            chosen.value,
            lambda: _run_batched(size, if_true, *operands),
            lambda: _run_batched(size, if_false, *operands),
            _batch_to_match,
        )
    if _needs_a_loop(size, if_true, if_false):
        one_lane = functools.partial(apply_many, "Cond", **graphs)
        return lane_by_lane(size, one_lane, [chosen, *operands])

    def run(graph: Graph, takes: Tensor) -> list[Lanes]:
        specs = [value.spec for value in graph.outputs]
        return run_cond(
            reduce.any(takes),
            lambda: [y.spread(size) for y in _run_in_chosen_lanes(Lanes(takes), graph, operands)],
            lambda: [Lanes(zeros((size, *y.shape), dtype=y.dtype), weak=y.weak) for y in specs],
            _batch_to_match,
        )

    pairs = zip(run(if_true, chosen.value), run(if_false, ~chosen.value), strict=True)
    return [_select(chosen, one, other) for one, other in pairs]


def _step(
    size: Size, graph: Graph, operands: Sequence[Lanes], unchanged: Sequence[Lanes]
) -> list[Lanes]:
    """One step of a loop, in the lanes where the first operand is true."""
    active = operands[0]
    if not active.batched:
        return _run_batched(size, graph, *operands)
    if _needs_a_loop(size, graph):

        def one_lane(*tensors: Tensor) -> Sequence[Tensor]:
            given, old = split(tensors, len(operands))
            return run_cond(
                given[0], lambda: call_graph(graph, *given), lambda: old, _batch_to_match
            )

        results = lane_by_lane(size, one_lane, [*operands, *unchanged])
    else:
        results = _run_in_chosen_lanes(active, graph, operands)
    return [
        _select(Lanes(~active.value), old, new) for new, old in zip(results, unchanged, strict=True)
    ]


def _with_any_active(carry: Sequence[Lanes]) -> _LoopState:
    return reduce.any(carry[0].value), carry


def _loop_step(
    size: Size, body: Graph, fixed: Sequence[Lanes]
) -> Callable[[_LoopState], _LoopState]:
    return lambda state: _with_any_active(_step(size, body, [*state[1], *fixed], state[1]))


@batches("While")
def _while(op: OpDef, size: Size, *operands: Lanes, body: Graph) -> Sequence[Lanes]:
    init, fixed = split(operands, len(body.outputs))
    return run_while(_loop_step(size, body, fixed), _with_any_active(init), _batch_to_match)[1]


@batches("Unwind")
def _unwind(
    op: OpDef, size: Size, *operands: Lanes, body: Graph, step_back: Graph
) -> Sequence[Lanes]:
    init, totals, fixed = split(operands, len(body.outputs), len(step_back.outputs))
    return run_unwind(
        _loop_step(size, body, fixed),
        _with_any_active(init),
        lambda state, so_far: _step(size, step_back, [*state[1], *so_far, *fixed], so_far),
        totals,
        _batch_to_match,
    )


def _swap_leading(x: Lanes) -> Lanes:
    """Between lanes of rows and rows of lanes."""
    if not x.batched:
        return x
    return Lanes(apply("Transpose", x.value, axes=(1, 0, *range(2, x.value.ndim))))


@batches("Scan")
def _scan(
    op: OpDef,
    size: Size,
    *operands: Lanes,
    body: Graph,
    carried: int,
    scanned: int,
    length: Size,
    reverse: bool,
) -> list[Lanes]:
    init, xs, fixed = split(operands, carried, scanned)

    def step(carry: Sequence[Lanes], x: Sequence[Lanes]) -> tuple[Sequence[Lanes], Sequence[Lanes]]:
        following, ys = split(_run_batched(size, body, *carry, *x, *fixed), carried)
        return following, ys

    last, ys = run_scan(step, init, list(map(_swap_leading, xs)), length, reverse, _batch_to_match)
    return [*last, *map(_swap_leading, ys)]
