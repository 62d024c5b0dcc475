"""Lowering branches and loops, whose subgraphs become blocks."""

import sys
from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import bool_
from unified.core.errors import ShapeError
from unified.graph.executable import raise_blamed
from unified.graph.ir import Node, Value
from unified.graph.passes.taping.stacks import POP, POP_PART, PUSH, PUSH_PART
from unified.native.ir.control import Cond, Scan, While
from unified.native.ir.expr import Buffer, Const, Expr, Var, const
from unified.native.ir.indexing import flat_offset, indices, view
from unified.native.ir.stacks import PartPop, PartPush, StackStep
from unified.native.ir.steps import HostCall
from unified.native.lower.counters import Counters
from unified.native.lower.limits import is_mask, length_under
from unified.native.lower.lowering import Lowering, lower_block, lowers, shape_of

_STEPS = {"Cond": Cond, "While": While, "Scan": Scan}


def _operand(lowering: Lowering, value: Value) -> Buffer:
    """A number stays a constant, so that it is known where a counter starts."""
    if value.spec.size == 1 and isinstance(formula := lowering.formula(value), Const):
        return Buffer(formula.dtype, 1, np.array([formula.value]))
    return lowering.buffer(value)


@lowers(*_STEPS)
def _nested(lowering: Lowering, node: Node) -> Sequence[Expr]:
    if node.attrs.get("length", 0) > sys.maxsize:  # Its counter would wrap around.
        raise_blamed(node, ShapeError(f"a scan can take at most {sys.maxsize} steps"))
    # A step's own fields are named as its op's attributes are.
    fields = dict(node.attrs)
    in_loop = lowering.schedule.in_loop or node.op_type != "Cond"
    for name, graph in node.named_subgraphs().items():
        fields[name] = lower_block(
            graph, lowering.machine, in_loop=in_loop, by_line=lowering.by_line
        )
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


@lowers(PUSH_PART.name)
def _push_part(lowering: Lowering, node: Node) -> Sequence[Expr]:
    value, mask = node.inputs[0], lowering.formula(node.inputs[1])
    shape, buffer = shape_of(value), lowering.buffer(value)
    outermost = next(index for index in indices(shape) if isinstance(index, Var))
    nbytes: Expr = const(buffer.nbytes)
    if is_mask(mask) and mask.vars == {outermost}:
        nbytes = length_under(mask) * (buffer.nbytes // outermost.extent)
    else:
        mask = const(True, bool_)
    buffers, offset = (
        [buffer, lowering.schedule.fill(nbytes, ())],
        flat_offset(indices(shape), shape),
    )
    lowering.schedule.append(PartPush(node.attrs["stack"], buffers, True, offset, mask))
    return ()


@lowers(POP_PART.name)
def _pop_part(lowering: Lowering, node: Node) -> Sequence[Expr]:
    buffer = Buffer.to_hold(node.outputs[0])
    lowering.schedule.append(PartPop(node.attrs["stack"], [buffer], pushes=False))
    return [view(buffer, shape_of(node.outputs[0]))]


@lowers("Barrier")
def _barrier(lowering: Lowering, node: Node) -> Sequence[Expr]:
    lowering.schedule.close_kernels()
    return [lowering.formula(value) for value in node.inputs]


@lowers("DeferredSolver")
def _deferred_solver(lowering: Lowering, node: Node) -> Sequence[Expr]:
    """Its kernel only compiles native code and calls it. The flag keeps it out of `host_ops`."""
    results, always = list(map(Buffer.to_hold, node.outputs)), Buffer(bool_, 1, np.array([True]))
    lowering.schedule.append(HostCall(node, lowering.host_operands(node), results, only_if=always))
    return [view(buffer, shape_of(x)) for buffer, x in zip(results, node.outputs, strict=True)]
