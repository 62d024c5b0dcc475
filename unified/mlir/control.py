"""Rules for branches and loops. Each passes the emitter's flag through its regions."""

import functools
from collections.abc import Callable, Sequence

from unified.core.dtypes import int32, int64
from unified.core.opdef import find_op
from unified.graph.capture import trace
from unified.graph.ir import Graph, split
from unified.mlir.code import Ssa, TensorType
from unified.mlir.emitter import Emitter, in_primitives, lowers


@lowers("Cond")
def _cond(
    emitter: Emitter,
    results: Sequence[TensorType],
    predicate: Ssa,
    *operands: Ssa,
    if_true: Graph,
    if_false: Graph,
) -> Sequence[Ssa]:
    code, before = emitter.code, emitter.flag()

    def branch(graph: Graph) -> Sequence[Ssa]:
        emitter.failed = before
        return [*emitter.inline(graph, operands), emitter.flag()]

    regions = [code.region([], functools.partial(branch, graph)) for graph in (if_false, if_true)]
    *outputs, emitter.failed = code.write_op(
        "case", [predicate.to(int32)], [*results, before], regions
    )
    return outputs


def _until_failure(
    emitter: Emitter,
    condition: Callable[[Ssa], Ssa],
    step: Callable[..., Sequence[Ssa]],
    state: Sequence[Ssa],
) -> Sequence[Ssa]:
    """A loop that runs while `condition(state[0])`, and while no check has failed."""

    def flagged_step(failed: Ssa, *state: Ssa) -> Sequence[Ssa]:
        emitter.failed = failed
        following = step(*state)
        return [emitter.flag(), *following]

    emitter.failed, *last = emitter.code.loop(
        lambda failed, first, *_: ~failed & condition(first), flagged_step, [emitter.flag(), *state]
    )
    return last


@lowers("While")
def _while(
    emitter: Emitter, results: Sequence[TensorType], *operands: Ssa, body: Graph
) -> Sequence[Ssa]:
    init, fixed = split(operands, len(results))
    return _until_failure(
        emitter, lambda first: first, lambda *carry: emitter.inline(body, [*carry, *fixed]), init
    )


@lowers("Scan")
def _scan(
    emitter: Emitter,
    results: Sequence[TensorType],
    *operands: Ssa,
    body: Graph,
    carried: int,
    scanned: int,
    length: int,
    reverse: bool,
) -> Sequence[Ssa]:
    init, xs, fixed = split(operands, carried, scanned)
    start = [*init, *map(emitter.zeros, results[carried:])]
    if not length:
        return start

    def step(count: Ssa, *state: Ssa) -> Sequence[Ssa]:
        i, (carry, stacks) = length - 1 - count if reverse else count, split(state, carried)
        carry, ys = split(emitter.inline(body, [*carry, *(x.row(i) for x in xs), *fixed]), carried)
        return [count + 1, *carry, *(s.with_row(i, y) for s, y in zip(stacks, ys, strict=True))]

    zero = emitter.code.full((), 0, int64)
    return _until_failure(emitter, lambda count: count < length, step, [zero, *start])[1:]


@lowers("Unwind")
def _unwind(
    emitter: Emitter, results: Sequence[TensorType], *operands: Ssa, **graphs: Graph
) -> Sequence[Ssa]:
    # StableHLO has no storage that grows, and the decomposition needs none. It is made only here,
    # as it repeats steps: on the host, whose ops may have effects, the op stays as it is.
    by_counting = find_op("Unwind").decompose
    assert by_counting is not None
    specs = [value.spec for value in graphs["step_back"].parameters]
    traced = trace(functools.partial(by_counting, **graphs), specs, "Unwind")
    return emitter.inline(in_primitives(traced.graph), operands)
