"""Lowering reads and writes at positions that are data. Evenly spaced ones keep their stride."""

import math
from collections.abc import Sequence

from unified.core.dtypes import int64
from unified.core.shapes import indexed_axes, sliced_shape
from unified.formulas import edge_cases
from unified.formulas.sizes import FixedShape, fixed_shape
from unified.graph.ir import Node, Value
from unified.native.ir.expr import Const, Expr, Var, Wrap, const
from unified.native.ir.indexing import clamp, indices, terms
from unified.native.ir.ramps import as_ramp
from unified.native.lower.array_rules import source_index
from unified.native.lower.in_place import write_into
from unified.native.lower.lowering import Lowering, at_index, element_count, lowers, shape_of


@lowers("Mod")
def _mod(lowering: Lowering, node: Node) -> Expr:
    x, y = lowering.converted_operands(node)
    if x.dtype == int64 and isinstance(y, Const) and int(y.value) > 0 and as_ramp(x):
        return Wrap(x, int(y.value))
    return edge_cases.remainder(x, y)


def _unwrapped(position: Expr) -> Expr:
    return position.args[0] if isinstance(position, Wrap) else position


def _coordinate(lowering: Lowering, node: Node, position: Expr, size: int) -> Expr:
    """Positions have been checked; clamping keeps even a hand-made graph inside its buffers."""
    ramp = as_ramp(_unwrapped(position))
    has_stride = ramp or any(isinstance(part, Var) for part in terms(position)[0])
    if node.op_type == "Scatter" and has_stride and not (ramp and len(position.vars) == 1):
        # Along an index with a stride, writes go in any order. These may meet, so they get none.
        return clamp(lowering.schedule.materialise(position), size)
    return ramp.clamped(size) if ramp and not isinstance(position, Wrap) else clamp(position, size)


def _reached_index(
    lowering: Lowering, node: Node, positions: Sequence[Value], picked: FixedShape
) -> list[Expr]:
    """The index of each element that a Gather or a Scatter reaches, in the shape `picked`."""
    shape, key = shape_of(node.inputs[0]), node.attrs["key"]
    region = shape if key is None else fixed_shape(sliced_shape(key, shape))
    axes, index = indexed_axes(node.attrs["axes"], len(positions)), indices(picked)
    first, end = axes[0], axes[0] + len(picked) - len(region) + len(axes)
    found = [*index[:first], *index[end:]]
    for axis, value in zip(axes, positions, strict=True):
        formula = lowering.repeated(value, math.prod(picked[first:end]))
        position = at_index(formula, value, index[end - value.spec.ndim : end])
        found.insert(axis, _coordinate(lowering, node, position, region[axis]))
    return found if key is None else source_index(key, shape, found)


def _index_told_by(coordinate: Expr) -> frozenset[Var]:
    """The loop index, if any, each of whose values gives another coordinate."""
    moving = [part for part in terms(coordinate)[0] if part.vars]
    if len(moving) != 1 or len(coordinate.vars) != 1:
        return frozenset()
    if isinstance(part := moving[0], Wrap) and (ramp := as_ramp(part.args[0])):
        return part.vars if ramp.ends[1] - ramp.ends[0] < part.extent else frozenset()
    return part.vars if isinstance(part, Var) else frozenset()


@lowers("Gather")
def _gather(lowering: Lowering, node: Node) -> Expr:
    (x, *positions), result = node.inputs, node.outputs[0].spec
    if not x.spec.size:
        return const(0, result.dtype)  # Never reached: no position passes its check.
    formula = lowering.repeated(x, element_count(node.outputs[0]))
    index = _reached_index(lowering, node, positions, shape_of(node.outputs[0]))
    return at_index(formula, x, index)


@lowers("Scatter")
def _scatter(lowering: Lowering, node: Node) -> Expr:
    x, values, *positions = node.inputs
    formula, shape = lowering.formula(x), shape_of(values)
    if not values.spec.size:
        return formula
    place = _reached_index(lowering, node, positions, shape)
    told = frozenset().union(*map(_index_told_by, place))
    is_unique = node.attrs["unique"] or all(index.vars <= told for index in indices(shape))
    return write_into(lowering, node, formula, values, place, is_unique=is_unique)
