"""`while_loop` and `scan`, and the loops on which their derivatives are built."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from unified.core import dims, tree
from unified.core.dims import differ, is_unknown
from unified.core.errors import ArgumentError, ShapeError, check_callable
from unified.core.spec import TensorSpec, as_size
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply_many
from unified.ops.basic.shaping import stack
from unified.ops.control.agreement import Reconcile, Strict, have_one_form
from unified.ops.control.staging import (
    Body,
    NestedContext,
    as_predicate,
    fresh,
    known_truth,
    stages_control_flow,
    stand_in,
    write_back,
)

#: From the carry and other arguments, the next carry and what the step gives besides.
Step: TypeAlias = Callable[..., tuple[Any, Any]]

_SAME_CARRY = Strict("carry", "a loop's {path} starts as {other}, but one step makes it {mine}")
_SAME_OUTPUTS = Strict("output", "a scan's {path} is {mine} in one step, but {other} in another")
_MOST_ROWS_SLICED_DIRECTLY = 32


def _settled(
    step: Step, init: Any, others: Sequence[Any], reconcile: Reconcile, name: str
) -> tuple[Any, Body]:
    """The first carry, in a form that a step leaves as it is, and the step traced for that."""

    def fitted(*args: Any) -> tuple[Any, Any]:
        carry, besides = step(*args)
        return reconcile(carry, init), besides

    while True:
        body = Body(fitted, [init, *others], NestedContext(name))
        if have_one_form(body.result[0], init):
            return init, body
        init = reconcile(init, body.result[0])


def _goes_on(state: Any) -> bool | None:
    return None if stages_control_flow() else known_truth(tree.leaves(state)[0])


def _only_read(body: Body) -> list[Tensor]:
    return [box for key, box in body.captured.items() if key not in body.written]


def run_while(step: Callable[[Any], Any], state: Any, reconcile: Reconcile) -> Any:
    """Apply `step` to the state for as long as its first leaf, a boolean scalar, is true."""
    while goes_on := _goes_on(state):
        state = reconcile(step(fresh(state)), state)
    if goes_on is not None:
        return state
    state, body = _settled(lambda carry: (step(carry), None), state, (), reconcile, "body")
    written, read = list(body.written.values()), _only_read(body)
    graph = body.graph(
        [*body.arguments, *body.before([*written, *read])], [*body.results, *body.after(written)]
    )
    outputs = apply_many("While", *tree.leaves(state), *written, *read, body=graph)
    write_back(written, outputs[len(body.results) :])
    return body.shaped(outputs)[0]


def run_unwind(
    step: Callable[[Any], Any],
    state: Any,
    step_back: Callable[[Any, Any], Any],
    total: Any,
    reconcile: Reconcile,
) -> Any:
    """Fold `step_back(state, total)` over the states that `repeat` would step from, last first."""
    visited = []
    while goes_on := _goes_on(state):
        visited.append(state)
        state = step(state)
    if goes_on is None:
        state, forward = _settled(lambda carry: (step(carry), None), state, (), reconcile, "body")
        total, backward = _settled(
            lambda so_far, at: (step_back(at, so_far), None), total, [state], reconcile, "step_back"
        )
        read, count = (forward.captured | backward.captured).values(), len(backward.results)
        totals, states = backward.arguments[:count], backward.arguments[count:]
        outputs = apply_many(
            "Unwind",
            *tree.leaves((state, total)),
            *read,
            body=forward.graph([*forward.arguments, *forward.before(read)], forward.results),
            step_back=backward.graph([*states, *totals, *backward.before(read)], backward.results),
        )
        total = backward.shaped(outputs)[0]
    while visited:
        total = step_back(visited.pop(), total)
    return total


def _rows(x: Tensor) -> Iterator[Tensor]:
    # The gradient of a slice is as large as what it was cut from, so cut in halves first.
    if len(x) <= _MOST_ROWS_SLICED_DIRECTLY:
        yield from x
    else:
        yield from _rows(x[: len(x) // 2])
        yield from _rows(x[len(x) // 2 :])


def _scan_in_python(
    step: Step, carry: Any, xs: Any, length: int, reverse: bool, reconcile: Reconcile
) -> tuple[Any, Any]:
    leaves, structure = tree.flatten(xs)
    columns = [_rows(x[::-1] if reverse else x) for x in leaves]
    outputs = []
    for _ in range(length):
        following, output = step(*fresh((carry, tree.unflatten(structure, map(next, columns)))))
        carry = reconcile(following, carry)
        outputs.append(output)
    like = outputs[-1]
    # A Python scalar from one step takes the dtype that the others give.
    for output in outputs:
        like = _SAME_OUTPUTS(like, output)
    outputs = [_SAME_OUTPUTS(output, like) for output in (outputs[::-1] if reverse else outputs)]
    return carry, tree.map(lambda *rows: stack(rows), *outputs)


def run_scan(
    step: Step, init: Any, xs: Any, length: int, reverse: bool, reconcile: Reconcile
) -> tuple[Any, Any]:
    """`scan`, on containers of tensors that are known to fit."""
    if not is_unknown(length) and length and not stages_control_flow():
        return _scan_in_python(step, init, xs, length, reverse, reconcile)
    row = tree.map(lambda x: stand_in(TensorSpec(x.shape[1:], x.dtype)), xs)
    init, body = _settled(step, init, [row], reconcile, "step")
    written, read, count = list(body.written.values()), _only_read(body), len(tree.leaves(init))
    carried = [*body.arguments[:count], *body.before(written)]
    stacked = body.results[count:]
    # Reverse mode needs the carry from before each step. Where it is not used, it is pruned.
    history = [value for value in carried if value not in stacked]
    outputs = apply_many(
        "Scan",
        *tree.leaves(init),
        *written,
        *tree.leaves(xs),
        *read,
        body=body.graph(
            [*carried, *body.arguments[count:], *body.before(read)],
            [*body.results[:count], *body.after(written), *stacked, *history],
        ),
        carried=len(carried),
        scanned=len(body.arguments) - count,
        length=length,
        reverse=reverse,
    )
    write_back(written, outputs[count : len(carried)])
    result: tuple[Any, Any] = body.shaped([*outputs[:count], *outputs[len(carried) :]])
    return result


def while_loop(cond: Callable[[Any], Any], body: Callable[[Any], Any], init: Any) -> Any:
    """Starting from `init`, replace the carry by `body(carry)` for as long as `cond(carry)` holds.

    Unlike Python's `while`, this can be traced and mapped. The carry may be nested, and must keep
    its containers, shapes and dtypes.
    """
    check_callable("while_loop", cond=cond, body=body)

    def tested(carry: Any) -> tuple[Tensor, Any]:
        return as_predicate(cond(fresh(carry)), "the condition of while_loop"), carry

    def step(state: tuple[Tensor, Any]) -> tuple[Tensor, Any]:
        return tested(_SAME_CARRY(fresh(body(fresh(state[1])), "carry"), state[1]))

    def reconcile(mine: tuple[Tensor, Any], other: tuple[Tensor, Any]) -> tuple[Tensor, Any]:
        return mine[0], _SAME_CARRY(mine[1], other[1])

    return run_while(step, tested(fresh(init, "init")), reconcile)[1]


def _length_of(xs: Any, length: Any) -> dims.Size:
    leaves, structure = tree.flatten(xs)
    lengths = {}
    if length is not None:
        try:
            lengths["length"] = as_size(length)
        except TypeError as error:
            raise ArgumentError(
                f"the length of a scan is a fixed integer; use un.while_loop otherwise ({error})"
            ) from None
        if dims.bounds(length)[1] < 0:
            raise ArgumentError(f"the length of a scan cannot be negative, but is {length}")
    for leaf, path in zip(leaves, tree.paths(structure, "xs"), strict=True):
        if not leaf.shape:
            raise ShapeError(
                f"scan runs along the first axis, but {path} has none; "
                "a list counts as a container, so make an array of it"
            )
        lengths[f"len({path})"] = leaf.shape[0]
    if not lengths:
        raise ArgumentError("scan needs xs or a length")
    first, *others = lengths.values()
    if any(differ(first, other) for other in others):
        listed = ", ".join(f"{name} is {size}" for name, size in lengths.items())
        raise ShapeError(f"scan needs one number of steps, but {listed}")
    return first


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = step(carry, x)` for each row `x` of `xs`. Gives the last carry, and all `y`.

    Each of these may be nested or None. With `reverse`, the rows are taken last first, and each
    `y` still lands beside its `x`. Traced, `step` is compiled once, whatever the length.
    """
    check_callable("scan", step=step)

    def checked(carry: Any, x: Any) -> tuple[Any, Any]:
        result = step(carry, x)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError(
                "the step of a scan should return (carry, output); output may be None"
            )
        return fresh(result[0], "carry"), fresh(result[1], "output")

    xs = fresh(xs, "xs")
    return run_scan(
        checked, fresh(init, "init"), xs, _length_of(xs, length), bool(reverse), _SAME_CARRY
    )
