"""Lowering branches and loops, whose subgraphs become blocks."""

from collections.abc import Sequence

import numpy as np

from unified.graph.ir import Node, Value
from unified.graph.passes.taping.stacks import POP, PUSH
from unified.native.ir.control import Cond, Scan, While
from unified.native.ir.expr import Buffer, Const, Expr
from unified.native.ir.indexing import view
from unified.native.ir.stacks import StackStep
from unified.native.lower.counters import Counters
from unified.native.lower.lowering import Lowering, lower, lowers, shape_of

_STEPS = {"Cond": Cond, "While": While, "Scan": Scan}


def _operand(lowering: Lowering, value: Value) -> Buffer:
    """A number stays a constant, so that it is known where a counter starts."""
    if value.spec.size == 1 and isinstance(formula := lowering.formula(value), Const):
        return Buffer(formula.dtype, 1, np.array([formula.value]))
    return lowering.buffer(value)


@lowers(*_STEPS)
def _nested(lowering: Lowering, node: Node) -> Sequence[Expr]:
    # A step's own fields are named as its op's attributes are.
    fields = dict(node.attrs)
    in_loop = lowering.schedule.in_loop or node.op_type != "Cond"
    for name, graph in node.named_subgraphs().items():
        fields[name] = lower(graph, lowering.machine, in_loop=in_loop, by_line=lowering.by_line)
    if node.op_type in ("While", "Scan"):
        counters = Counters(node.attrs["body"], node.attrs.get("carried", len(node.outputs)))
        fields["increments"] = counters.increments
        if node.op_type == "While" and (count := counters.count(lowering, node)) is not None:
            fields["count"] = lowering.schedule.fill(count, ())
    operands = [_operand(lowering, value) for value in node.inputs]
    results = [Buffer.to_hold(value) for value in node.outputs]
    lowering.schedule.append(_STEPS[node.op_type](operands, results, node.has_effect, **fields))
    return [view(x, shape_of(y)) for x, y in zip(results, node.outputs, strict=True)]


@lowers(PUSH.name)
def _push(lowering: Lowering, node: Node) -> Sequence[Expr]:
    buffers = [lowering.buffer(value) for value in node.inputs]
    lowering.schedule.append(StackStep(node.attrs["stack"], buffers, pushes=True))
    return ()


@lowers(POP.name)
def _pop(lowering: Lowering, node: Node) -> Sequence[Expr]:
    buffers = [Buffer.to_hold(value) for value in node.outputs]
    lowering.schedule.append(StackStep(node.attrs["stack"], buffers, pushes=False))
    return [view(x, shape_of(y)) for x, y in zip(buffers, node.outputs, strict=True)]


@lowers("Barrier")
def _barrier(lowering: Lowering, node: Node) -> Sequence[Expr]:
    lowering.schedule.close_kernels()
    return [lowering.formula(value) for value in node.inputs]
