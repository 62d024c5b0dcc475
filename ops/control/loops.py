"""`while_loop` and `scan`, and the loops on which their derivatives are built."""

from collections.abc import Callable, Iterator, Sequence
from typing import SupportsIndex, TypeAlias, TypeVar, overload

from unified.core import dims, tree
from unified.core.context import current_frame
from unified.core.dims import Dim, Size, differ, same
from unified.core.errors import ArgumentError, ShapeError, check_callable
from unified.core.spec import TensorSpec, as_size
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply_many
from unified.ops.basic.shaping import stack
from unified.ops.control.agreement import Reconcile, StrictReconciler, have_same_specs
from unified.ops.control.python_state import PythonState
from unified.ops.control.staging import (
    Body,
    NestedContext,
    Tensors,
    as_predicate,
    captured_operands,
    check_views_for_next_step,
    fresh,
    known_truth,
    placeholder,
    stages_control_flow,
    write_back,
)
from unified.state.survey import classes_in

Carry = TypeVar("Carry")
Total = TypeVar("Total")

#: From the carry and other arguments, the next carry and the step's other output.
Step: TypeAlias = Callable[..., tuple[tree.Tree, tree.Tree]]
#: Of a `while_loop`: its condition, its carry, and the values of the places that it rebinds.
_WhileState: TypeAlias = tuple[Tensor, tree.Tree, list[tree.Tree]]

_SAME_CARRY = StrictReconciler(
    "carry", "a loop's {path} starts as {other}, but one step makes it {mine}"
)
_SAME_OUTPUTS = StrictReconciler(
    "output", "a scan's {path} is {mine} in one step, but {other} in another"
)
_MOST_ROWS_SLICED_DIRECTLY = 32


def _writes_to_a_later_scalar(body: Body, init: tree.Tree) -> bool:
    """Whether a step changes in place an array without axes, which is a scalar in later steps."""
    pairs = enumerate(zip(tree.leaves(init), tree.leaves(body.result[0]), strict=True))
    return any(
        y._is_scalar and not x._is_scalar and body.writes_to_argument(i) for i, (x, y) in pairs
    )


def _trace_with_stable_carry(
    step: Step, init: tree.Tree, others: Sequence[tree.Tree], reconcile: Reconcile, name: str
) -> tuple[tree.Tree, Body]:
    """The first carry, in a form that a step leaves as it is, and the step traced for that."""

    def reconciled_step(*args: tree.Tree) -> tuple[tree.Tree, tree.Tree]:
        carry, extra = step(*args)
        return reconcile(carry, init), extra

    while True:
        body = Body(reconciled_step, [init, *others], NestedContext(name))
        if have_same_specs(body.result[0], init) and not _writes_to_a_later_scalar(body, init):
            return init, body
        init = reconcile(init, body.result[0])


def _known_condition(state: tree.Tree) -> bool | None:
    """Whether a loop takes another step, or None if that is not known to Python."""
    return None if stages_control_flow() else known_truth(tree.leaves(state)[0])


def _read_only_captures(body: Body) -> list[Tensor]:
    return [box for key, box in body.captured.items() if key not in body.written]


def run_while(step: Callable[[Carry], Carry], state: Carry, reconcile: Reconcile) -> Carry:
    """Apply `step` to the state for as long as its first leaf, a boolean scalar, is true."""
    while condition := _known_condition(state):
        state = reconcile(step(fresh(state)), state)
    if condition is not None:
        return state
    state, body = _trace_with_stable_carry(
        lambda carry: (step(carry), None), state, (), reconcile, "body"
    )
    last: Carry = record_while(body, state)
    return last


def record_while(body: Body, state: tree.Tree) -> tree.Tree:
    """Run the op for a traced step, which gives `(state, None)` with the specs that it takes."""
    written, read = list(body.written.values()), _read_only_captures(body)
    graph = body.graph(
        [*body.arguments, *body.before([*written, *read])], [*body.results, *body.after(written)]
    )
    outputs = apply_many(
        "While", *tree.leaves(state), *captured_operands([*written, *read], body), body=graph
    )
    write_back(written, outputs[len(body.results) :], body)
    check_views_for_next_step(body)
    return body.shaped(outputs)[0]


def run_unwind(
    step: Callable[[Carry], Carry],
    state: Carry,
    step_back: Callable[[Carry, Total], Total],
    total: Total,
    reconcile: Reconcile,
) -> Total:
    """Fold `step_back(state, total)` over the states that `run_while` steps from, last first."""
    visited = []
    while condition := _known_condition(state):
        visited.append(state)
        state = step(state)
    if condition is None:
        state, forward = _trace_with_stable_carry(
            lambda carry: (step(carry), None), state, (), reconcile, "body"
        )
        total, backward = _trace_with_stable_carry(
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


def _iterate_rows(x: Tensor) -> Iterator[Tensor]:
    # The gradient of a slice is as large as what it was cut from, so cut in halves first.
    if len(x) <= _MOST_ROWS_SLICED_DIRECTLY:
        yield from x
    else:
        yield from _iterate_rows(x[: len(x) // 2])
        yield from _iterate_rows(x[len(x) // 2 :])


def _scan_in_python(
    step: Step, carry: tree.Tree, xs: tree.Tree, length: int, reverse: bool, reconcile: Reconcile
) -> tuple[tree.Tree, tree.Tree]:
    leaves, structure = tree.flatten(xs)
    columns = [_iterate_rows(x[::-1] if reverse else x) for x in leaves]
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
    step: Step, init: tree.Tree, xs: tree.Tree, length: Size, reverse: bool, reconcile: Reconcile
) -> tuple[tree.Tree, tree.Tree]:
    """`scan`, on containers of tensors that are known to fit."""
    if not isinstance(length, Dim) and length and not stages_control_flow():
        return _scan_in_python(step, init, xs, length, reverse, reconcile)
    row = tree.map(lambda x: placeholder(TensorSpec(x.shape[1:], x.dtype)), xs)
    init, body = _trace_with_stable_carry(step, init, [row], reconcile, "step")
    return record_scan(body, init, xs, length, reverse)


def record_scan(
    body: Body, init: tree.Tree, xs: tree.Tree, length: Size, reverse: bool
) -> tuple[tree.Tree, tree.Tree]:
    """Run the op for a traced step, which gives `(carry, y)` with the carry's specs unchanged."""
    written, read, count = (
        list(body.written.values()),
        _read_only_captures(body),
        len(tree.leaves(init)),
    )
    carried = [*body.arguments[:count], *body.before(written)]
    stacked = body.results[count:]
    # Reverse mode needs the carry from before each step. Where it is not used, it is pruned.
    history = [value for value in carried if value not in stacked]
    outputs = apply_many(
        "Scan",
        *tree.leaves(init),
        *captured_operands(written, body),
        *tree.leaves(xs),
        *captured_operands(read, body),
        body=body.graph(
            [*carried, *body.arguments[count:], *body.before(read)],
            [*body.results[:count], *body.after(written), *stacked, *history],
        ),
        carried=len(carried),
        scanned=len(body.arguments) - count,
        length=length,
        reverse=reverse,
    )
    write_back(written, outputs[count : len(carried)], body)
    if not same(length, 1):
        check_views_for_next_step(body)
    result: tuple[tree.Tree, tree.Tree] = body.shaped([*outputs[:count], *outputs[len(carried) :]])
    return result


@overload
def while_loop(
    cond: Callable[[Tensors], TensorLike], body: Callable[[Tensors], Tensors], init: Tensors
) -> Tensors: ...
@overload
def while_loop(
    cond: Callable[[tree.Tree], TensorLike], body: Callable[[tree.Tree], tree.Tree], init: tree.Tree
) -> tree.Tree: ...
def while_loop(
    cond: Callable[[tree.Tree], TensorLike], body: Callable[[tree.Tree], tree.Tree], init: tree.Tree
) -> tree.Tree:
    """Starting from `init`, replace the carry by `body(carry)` for as long as `cond(carry)` holds.

    Unlike Python's `while`, this can be traced and mapped. The carry may be nested, and must keep
    its containers, shapes and dtypes.
    """
    check_callable("while_loop", cond=cond, body=body)

    python = PythonState("a step of while_loop", "repeatedly", body, cond, *classes_in(init))

    def with_condition(carry: tree.Tree, values: list[tree.Tree]) -> _WhileState:
        truth, values = python.call(lambda: cond(fresh(carry)), values)
        return as_predicate(truth, "the condition of while_loop"), carry, values

    # The last step that Python has run itself, from which another attempt goes on.
    base, reached = current_frame().base, with_condition(fresh(init, "init"), [])[:2]

    def step(state: _WhileState) -> _WhileState:
        nonlocal reached
        carry, values = python.call(lambda: fresh(body(fresh(state[1])), "carry"), fresh(state[2]))
        following = with_condition(_SAME_CARRY(carry, state[1]), values)
        if current_frame().base is base:
            reached = following[:2]
        return following

    def reconcile(mine: _WhileState, other: _WhileState) -> _WhileState:
        return mine[0], _SAME_CARRY(mine[1], other[1]), python.reconcile(mine[2], other[2])

    def attempt(values: list[tree.Tree]) -> tuple[tree.Tree, list[tree.Tree]]:
        return run_while(step, (*reached, values), reconcile)[1:]

    return python.settle(attempt, may_skip=True)


def _length_of(xs: tree.Tree, length: SupportsIndex | None) -> Size:
    leaves, structure = tree.flatten(xs)
    lengths = {}
    if length is not None:
        try:
            lengths["length"] = as_size(length)
        except TypeError as error:
            raise ArgumentError(
                f"the length of a scan is a fixed integer; use un.while_loop otherwise ({error})"
            ) from None
        if dims.bounds(lengths["length"])[1] < 0:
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


@overload
def scan(
    step: Callable[[Tensors, tree.Tree], tuple[Tensors, tree.Tree]],
    init: Tensors,
    xs: tree.Tree = None,
    *,
    length: SupportsIndex | None = None,
    reverse: bool = False,
) -> tuple[Tensors, tree.Tree]: ...
@overload
def scan(
    step: Callable[[tree.Tree, tree.Tree], tuple[tree.Tree, tree.Tree]],
    init: tree.Tree,
    xs: tree.Tree = None,
    *,
    length: SupportsIndex | None = None,
    reverse: bool = False,
) -> tuple[tree.Tree, tree.Tree]: ...
def scan(
    step: Callable[[tree.Tree, tree.Tree], tuple[tree.Tree, tree.Tree]],
    init: tree.Tree,
    xs: tree.Tree = None,
    *,
    length: SupportsIndex | None = None,
    reverse: bool = False,
) -> tuple[tree.Tree, tree.Tree]:
    """Run `carry, y = step(carry, x)` for each row `x` of `xs`. Gives the last carry, and all `y`.

    Each of these may be nested or None. With `reverse`, the rows are taken last first, and each
    `y` still lands beside its `x`. Traced, `step` is compiled once, whatever the length.
    """
    check_callable("scan", step=step)

    python = PythonState("a step of scan", "repeatedly", step, *classes_in((init, xs)))

    def checked_step(carry: tree.Tree, x: tree.Tree) -> tuple[tree.Tree, tree.Tree]:
        result, values = python.call(lambda: step(carry[0], x), carry[1])
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError(
                "the step of a scan should return (carry, output); output may be None"
            )
        return (fresh(result[0], "carry"), values), fresh(result[1], "output")

    def reconcile(mine: tree.Tree, other: tree.Tree) -> tree.Tree:
        return _SAME_CARRY(mine[0], other[0]), python.reconcile(mine[1], other[1])

    def attempt(values: list[tree.Tree]) -> tuple[tuple[tree.Tree, tree.Tree], list[tree.Tree]]:
        (last, values), ys = run_scan(
            checked_step, (start, values), rows, count, bool(reverse), reconcile
        )
        return (last, ys), values

    rows, start = fresh(xs, "xs"), fresh(init, "init")
    count = _length_of(rows, length)
    return python.settle(attempt, may_skip=dims.bounds(count)[0] == 0)
