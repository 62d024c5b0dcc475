"""Lowering running totals, sorting and searching."""

import math
import operator

import numpy as np

from unified.core.dtypes import float64, int32, int64, uint64
from unified.core.shapes import normalize_axis
from unified.graph.ir import Node, Value
from unified.native.ir.expr import Buffer, Builder, Conversion, Expr, const, select
from unified.native.ir.indexing import view
from unified.native.ir.ordering import ArgSort, BinarySearch, RunningTotal, Sort
from unified.native.lower.lowering import Lowering, lowers, shape_of
from unified.native.lower.math_rules import any_along
from unified.native.math.exact import cast
from unified.native.math.registry import NoFormulaError
from unified.native.target import externals

_INT64 = np.iinfo(int64)
# Two positions must fit in one signed integer.
_LONGEST_SORTED_ROW = 2**31


def _next_term(y: Expr, factor: Expr, term: Expr) -> Expr:
    return term + factor * y


_ADVANCES: dict[str, Builder] = {
    "CumSum": operator.add,
    "CumProd": operator.mul,
    "Recurrence": _next_term,
}


@lowers(*_ADVANCES)
def _running(lowering: Lowering, node: Node) -> Expr:
    shape, result = shape_of(node.outputs[0]), Buffer.to_hold(node.outputs[0])
    axis = normalize_axis(node.attrs["axis"], len(shape))
    sizes = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    operands = [lowering.buffer(value) for value in node.inputs]
    lowering.schedule.append(RunningTotal(operands, result, *sizes, _ADVANCES[node.op_type]))
    return view(result, shape)


def _sort_keys(lowering: Lowering, value: Value, *, descending: bool = False) -> Buffer:
    """Signed 64-bit integers that are in the order of the value's elements, or in the opposite."""
    x = lowering.formula(value)
    if x.dtype.kind == "f":
        bits = Conversion("bitcast", int64, [cast(x, float64)])
        # From a sign and a magnitude, so that the two zeros are equal.
        key = select(x.differs(x), _INT64.max, select(bits < 0, -(bits & _INT64.max), bits))
    elif x.dtype == uint64:
        key = cast(x, int64) ^ _INT64.min
    else:
        key = cast(x, int64)
    return lowering.schedule.fill(~key if descending else key, shape_of(value))


@lowers("Sort")
def _sort(lowering: Lowering, node: Node) -> Expr:
    (x,), shape = node.inputs, shape_of(node.outputs[0])
    *batch, length = shape
    # NumPy has vector code for no narrower dtype, and would sort booleans by their bytes.
    dtype = int32 if x.spec.dtype.itemsize < int32.itemsize else x.spec.dtype
    if not externals.can_sort(dtype):
        raise NoFormulaError
    if dtype == x.spec.dtype:
        operands = [lowering.buffer(x)]
    else:
        operands = [lowering.schedule.fill(cast(lowering.formula(x), dtype), shape)]
    if dtype.kind == "f":
        values = lowering.formula(x)
        is_odd = values.differs(values) | (values.equals(0) & (values.like(1).copysign(values) < 0))
        operands.append(any_along(lowering, is_odd, shape, [len(batch)]))
    result = Buffer(dtype, operands[0].size)
    lowering.schedule.append(Sort(operands, result, math.prod(batch), length))
    return cast(view(result, shape), x.spec.dtype)


@lowers("ArgSort", "ArgTopK")
def _argsort(lowering: Lowering, node: Node) -> Expr:
    (x,), result = node.inputs, Buffer.to_hold(node.outputs[0])
    (*batch, length), shape = shape_of(x), shape_of(node.outputs[0])
    if length == 1:
        return const(0)
    if length > _LONGEST_SORTED_ROW or not externals.can_sort(int64):
        raise NoFormulaError
    keys = _sort_keys(lowering, x, descending=node.op_type == "ArgTopK")
    lowering.schedule.append(ArgSort([keys], result, math.prod(batch), length, shape[-1]))
    return view(result, shape)


@lowers("SearchSorted")
def _searchsorted(lowering: Lowering, node: Node) -> Expr:
    (rows, values), result = node.inputs, Buffer.to_hold(node.outputs[0])
    length, count = shape_of(rows)[-1], shape_of(values)[-1]
    if not length:
        return const(0)
    keys = [_sort_keys(lowering, rows), _sort_keys(lowering, values)]
    lowering.schedule.append(
        BinarySearch(keys, result, result.size, length, count, node.attrs["right"])
    )
    return view(result, shape_of(values))
