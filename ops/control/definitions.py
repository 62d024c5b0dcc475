"""The ops that hold branches and loops.

- `Cond(predicate, *operands)` runs `if_true` or `if_false` on the operands.
- `While(*carry, *fixed)` runs `carry = body(*carry, *fixed)` while the first of the carry is true.
- `Scan(*carry, *xs, *fixed)` runs `*carry, *y = body(*carry, *x, *fixed)` for each row.
  Each carried parameter is among the `y` too, as reverse mode reads it; unused ones are pruned.
- `Unwind(*carry, *totals, *fixed)` runs that `While`, and then, from its last step to its first,
  `totals = step_back(*carry, *totals, *fixed)`. It is the reverse pass of a `While`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from unified.core.attributes import Attribute, check_count, check_flag, check_size, expect_type
from unified.core.dims import Size
from unified.core.dtypes import bool_
from unified.core.errors import ArgumentError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.process.cancellation import check_cancelled
from unified.core.spec import TensorSpec, as_shape
from unified.core.tensor import Tensor
from unified.graph.conforming import check_fit
from unified.graph.executor import consuming_function, numpy_function
from unified.graph.ir import Graph, Value, split
from unified.graph.replay import call_graph
from unified.ops.control import pruning
from unified.ops.control.agreement import StrictReconciler
from unified.ops.control.branching import run_cond
from unified.ops.control.counting import unwind_by_counting
from unified.ops.control.loops import run_scan, run_unwind, run_while

# Replaying changes a spec only where the gradient checker widens it.
AS_RECORDED = StrictReconciler("value", "{path} is {mine} here, but {other} elsewhere")
_PREDICATE = TensorSpec((), bool_)


def specs_of(values: Sequence[Value]) -> list[TensorSpec]:
    """The spec of each value."""
    return [value.spec for value in values]


def check_specs(given: Sequence[TensorSpec], expected: Sequence[TensorSpec], name: str) -> None:
    """Raise unless values of these specs fit a subgraph. `name` is the op's."""
    if len(given) != len(expected):
        raise ArgumentError(f"{name} needs {len(expected)} values here, but has {len(given)}")
    for i, (one, other) in enumerate(zip(given, expected, strict=True)):
        check_fit(one, other, f"value {i} of {name}")


def define_nested(
    name: str,
    kernel: Callable[..., Sequence[object]],
    infer: Callable[..., Sequence[TensorSpec]],
    *subgraphs: str,
    attributes: Mapping[str, Attribute] | None = None,
    **traits: Any,
) -> None:
    """Register an op that runs subgraphs. It has an attribute for each, then `attributes`."""
    graphs = dict.fromkeys(subgraphs, Attribute(lambda value: expect_type(value, Graph)))
    traits |= {"arity": None, "several_outputs": True, "reusable": False}
    define(name, kernel, infer, attributes={**graphs, **(attributes or {})}, **traits)


def define_consuming(
    name: str, consume: Callable[..., Sequence[object]], *others: Any, **traits: Any
) -> None:
    """`define_nested`, for a kernel that takes a list of its operands. See `OpDef.consume`."""
    define_nested(
        name, lambda *xs, **attrs: consume([*xs], **attrs), *others, consume=consume, **traits
    )


def _cond(operands: list[Array], *, if_true: Graph, if_false: Graph) -> Sequence[Array]:
    return consuming_function(if_true if operands.pop(0) else if_false)(operands)


def _infer_cond(*specs: TensorSpec, if_true: Graph, if_false: Graph) -> list[TensorSpec]:
    for graph in (if_true, if_false):
        check_specs(specs, [_PREDICATE, *specs_of(graph.parameters)], "Cond")
    check_specs(specs_of(if_false.outputs), specs_of(if_true.outputs), "Cond")
    return specs_of(if_true.outputs)


def _unroll_cond(
    predicate: Tensor, *operands: Tensor, if_true: Graph, if_false: Graph
) -> Sequence[Tensor]:
    return run_cond(
        predicate,
        lambda: call_graph(if_true, *operands),
        lambda: call_graph(if_false, *operands),
        AS_RECORDED,
    )


define_consuming(
    "Cond", _cond, _infer_cond, "if_true", "if_false", unroll=_unroll_cond, prune=pruning.cond
)


def _while(operands: list[Array], *, body: Graph) -> Sequence[Array]:
    (carry, fixed), step = split(operands, len(body.outputs)), consuming_function(body)
    operands.clear()
    while carry[0]:
        check_cancelled()
        carry += fixed
        carry = list(step(carry))
    return carry


def _infer_while(*specs: TensorSpec, body: Graph) -> list[TensorSpec]:
    carry = specs_of(body.outputs)
    check_specs(specs, specs_of(body.parameters), "While")
    check_specs(carry, [_PREDICATE, *specs[1 : len(carry)]], "While")
    check_specs(specs[:1], [_PREDICATE], "While")
    return carry


def _unroll_while(*operands: Tensor, body: Graph) -> Sequence[Tensor]:
    init, fixed = split(operands, len(body.outputs))
    return run_while(lambda carry: call_graph(body, *carry, *fixed), init, AS_RECORDED)


define_consuming("While", _while, _infer_while, "body", unroll=_unroll_while, prune=pruning.while_)


def _scan(
    operands: list[Array], *, body: Graph, carried: int, scanned: int, length: int, reverse: bool
) -> Sequence[Array]:
    (carry, xs, fixed), step = split(operands, carried, scanned), consuming_function(body)
    operands.clear()
    stacks = [np.empty((length, *y.shape), y.dtype) for y in specs_of(body.outputs[carried:])]
    for i in range(length)[:: -1 if reverse else 1]:
        carry += [*[x[i] for x in xs], *fixed]
        carry = list(step(carry))
        for stack in reversed(stacks):
            stack[i] = carry.pop()
    return [*carry, *stacks]


def _infer_scan(
    *specs: TensorSpec, body: Graph, carried: int, scanned: int, length: Size, reverse: bool
) -> list[TensorSpec]:
    def stacked(rows: Sequence[TensorSpec]) -> list[TensorSpec]:
        return [TensorSpec((length, *row.shape), row.dtype) for row in rows]

    as_shape(length)
    carry, xs, fixed = split(specs_of(body.parameters), carried, scanned)
    following, ys = split(specs_of(body.outputs), carried)
    check_specs(specs, [*carry, *stacked(xs), *fixed], "Scan")
    check_specs(following, carry, "Scan")
    return [*following, *stacked(ys)]


def _scan_accepts(*specs: TensorSpec, body: Graph, carried: int, scanned: int, **_: object) -> bool:
    return carried + scanned <= len(specs) and carried <= len(body.outputs)


def unroll_scan(
    *operands: Tensor, body: Graph, carried: int, scanned: int, length: Size, reverse: bool
) -> Sequence[Tensor]:
    """Run a recorded scan again, under the current context."""
    init, xs, fixed = split(operands, carried, scanned)

    def step(
        carry: Sequence[Tensor], x: Sequence[Tensor]
    ) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        following, ys = split(call_graph(body, *carry, *x, *fixed), carried)
        return following, ys

    last, ys = run_scan(step, init, xs, length, reverse, AS_RECORDED)
    return [*last, *ys]


define_consuming(
    "Scan",
    _scan,
    _infer_scan,
    "body",
    attributes={
        "carried": Attribute(check_count),
        "scanned": Attribute(check_count),
        "length": Attribute(check_size),
        "reverse": Attribute(check_flag),
    },
    accepts=_scan_accepts,
    unroll=unroll_scan,
    prune=pruning.scan,
)


def _unwind(*operands: Array, body: Graph, step_back: Graph) -> Sequence[Array]:
    carry, totals, fixed = split(operands, len(body.outputs), len(step_back.outputs))
    visited = []
    while carry[0]:
        check_cancelled()
        visited.append(carry)
        carry = list(numpy_function(body)(*carry, *fixed))
    while visited:
        totals[:] = [*visited.pop(), *totals, *fixed]
        totals = list(consuming_function(step_back)(totals))
    return totals


def _infer_unwind(*specs: TensorSpec, body: Graph, step_back: Graph) -> list[TensorSpec]:
    carry, totals, fixed = split(specs, len(body.outputs), len(step_back.outputs))
    _infer_while(*carry, *fixed, body=body)
    check_specs(specs, specs_of(step_back.parameters), "Unwind")
    check_specs(specs_of(step_back.outputs), totals, "Unwind")
    return specs_of(step_back.outputs)


def _unroll_unwind(*operands: Tensor, body: Graph, step_back: Graph) -> Sequence[Tensor]:
    init, totals, fixed = split(operands, len(body.outputs), len(step_back.outputs))
    return run_unwind(
        lambda carry: call_graph(body, *carry, *fixed),
        init,
        lambda carry, so_far: call_graph(step_back, *carry, *so_far, *fixed),
        totals,
        AS_RECORDED,
    )


define_nested(
    "Unwind",
    _unwind,
    _infer_unwind,
    "body",
    "step_back",
    unroll=_unroll_unwind,
    decompose=unwind_by_counting,
    prune=pruning.unwind,
)
