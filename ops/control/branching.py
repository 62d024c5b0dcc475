"""`cond`."""

from collections.abc import Callable
from typing import TypeVar, overload

from unified.core import tree
from unified.core.errors import check_callable
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply_many
from unified.ops.control.agreement import Reconcile, StrictReconciler, have_same_specs
from unified.ops.control.python_state import PythonState
from unified.ops.control.staging import (
    Body,
    NestedContext,
    Tensors,
    as_predicate,
    captured_operands,
    fresh,
    known_truth,
    write_back,
)
from unified.state.survey import classes_in

T = TypeVar("T")

_SAME_RESULTS = StrictReconciler(
    "the result", "the branches of cond differ: {path} is {other} if true, but {mine} if false"
)


def run_cond(
    predicate: Tensor, if_true: Callable[[], T], if_false: Callable[[], T], reconcile: Reconcile
) -> T:
    """The result of one of two functions, chosen by a boolean scalar."""
    if (truth := known_truth(predicate)) is not None:
        return if_true() if truth else if_false()
    true = first = Body(if_true, (), NestedContext("if_true"))
    false = Body(lambda: reconcile(if_false(), first.result), (), NestedContext("if_false"))
    if not have_same_specs(true.result, false.result):
        true = Body(
            lambda: reconcile(first.trace.call([]), false.result), (), NestedContext("if_true")
        )
    result: T = record_cond(predicate, true, false)
    for leaf, is_scalar in zip(tree.leaves(result), false.trace.scalar_results, strict=True):
        leaf._is_array &= not is_scalar  # The reconciler passes this on only to the false branch.
    return result


def record_cond(predicate: Tensor, true: Body, false: Body) -> tree.Tree:
    """Run the op for two traced functions, whose results have the same specs."""
    predicate = predicate.astype(bool) if predicate._handle.weak else predicate
    captured = (true.captured | false.captured).values()
    written = (true.written | false.written).values()
    graphs = [x.graph(x.before(captured), [*x.results, *x.after(written)]) for x in (true, false)]
    operands = captured_operands(captured, true, false)
    outputs = apply_many("Cond", predicate, *operands, if_true=graphs[0], if_false=graphs[1])
    write_back(written, outputs[len(true.results) :], true, false)
    false.trace.mark_permuted(outputs)
    return true.shaped(outputs)


def _as_operands(operands: tree.Tree) -> tree.Tree:
    """All as tensors. One that is a tensor already stays itself, so that a write to it is kept."""
    others = fresh(tree.map(lambda x: 0 if isinstance(x, Tensor) else x, operands), "operands")
    return tree.map(lambda x, other: x if isinstance(x, Tensor) else other, operands, others)


@overload
def cond(
    pred: TensorLike,
    if_true: Callable[..., Tensors],
    if_false: Callable[..., Tensors],
    *operands: tree.Tree,
) -> Tensors: ...
@overload
def cond(
    pred: TensorLike,
    if_true: Callable[..., tree.Tree],
    if_false: Callable[..., tree.Tree],
    *operands: tree.Tree,
) -> tree.Tree: ...
def cond(
    pred: TensorLike,
    if_true: Callable[..., tree.Tree],
    if_false: Callable[..., tree.Tree],
    *operands: tree.Tree,
) -> tree.Tree:
    """`if_true(*operands)` if `pred` holds, and otherwise `if_false(*operands)`.

    Unlike Python's `if`, this can be traced and mapped. Only the chosen function runs. The two
    must give the same containers, shapes and dtypes.
    """
    check_callable("cond", if_true=if_true, if_false=if_false)
    operands = _as_operands(operands)
    predicate = as_predicate(pred, "the predicate of cond")
    state = PythonState("a branch of cond", "maybe", if_true, if_false, *classes_in(operands))

    def reconcile(mine: tree.Tree, other: tree.Tree) -> tree.Tree:
        return _SAME_RESULTS(mine[0], other[0]), state.reconcile(mine[1], other[1])

    def attempt(values: list[tree.Tree]) -> tree.Tree:
        def run(function: Callable[..., tree.Tree]) -> tree.Tree:
            given = tree.map(lambda x: x, operands)  # Containers of its own, for each branch.
            return state.call(lambda: fresh(function(*given)), fresh(values))

        return run_cond(predicate, lambda: run(if_true), lambda: run(if_false), reconcile)

    return state.settle(attempt)
