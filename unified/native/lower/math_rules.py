"""Lowering powers, casts, reductions and checks."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

from unified.core.dtypes import bool_, int64
from unified.core.shapes import normalize_axes
from unified.formulas import edge_cases
from unified.formulas.sizes import FixedShape
from unified.graph.ir import Node
from unified.native.ir.expr import Buffer, Builder, Const, Expr, Select, Wrap, const
from unified.native.ir.indexing import flat_offset, indices, view
from unified.native.ir.ramps import Ramp, as_ramp
from unified.native.ir.steps import HostCall, IndexCheck, Store
from unified.native.lower.limits import is_mask
from unified.native.lower.lowering import Lowering, lowers, shape_of
from unified.native.math.exact import cast, is_finite
from unified.native.math.powers import power


@lowers("Pow")
def _pow(lowering: Lowering, node: Node) -> Expr:
    base, exponent = lowering.converted_operands(node)
    known_safe = isinstance(exponent, Const) and float(exponent.value) >= 0
    if exponent.dtype.kind == "i" and not known_safe and node.outputs[0].spec.size:
        raise_where(lowering, node, exponent < 0, shape_of(node.inputs[1]))
    return power(base, exponent)


@lowers("Cast")
def _cast(lowering: Lowering, node: Node) -> Expr:
    return cast(lowering.formula(node.inputs[0]), node.outputs[0].spec.dtype)


def reduce(
    lowering: Lowering,
    formula: Expr,
    shape: FixedShape,
    axes: Sequence[int],
    combine: Callable[[Expr, Expr], Expr],
    initial: Const,
) -> Buffer:
    """A buffer with a tensor reduced along these axes."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    kept_shape, index = tuple(shape[axis] for axis in kept), indices(shape)
    if 0 in shape:
        return lowering.schedule.fill(initial, kept_shape)
    buffer = Buffer(formula.dtype, math.prod(kept_shape))
    offset = flat_offset([index[axis] for axis in kept], kept_shape)
    lowering.schedule.store(index, Store(buffer, offset, formula, combine, initial))
    return buffer


@lowers("Sum", "Prod", "Max", "Min")
def _reduction(lowering: Lowering, node: Node) -> Expr:
    (x,), result = node.inputs, node.outputs[0].spec
    lowest, highest = edge_cases.extremes(result.dtype)
    reductions: dict[str, tuple[Builder, float]] = {
        "Sum": (operator.add, 0),
        "Prod": (operator.mul, 1),
        "Max": (edge_cases.maximum, lowest),
        "Min": (edge_cases.minimum, highest),
    }
    combine, initial = reductions[node.op_type]
    formula = cast(lowering.formula(x), result.dtype)
    axes = normalize_axes(node.attrs["axis"], x.spec.ndim)
    buffer = reduce(lowering, formula, shape_of(x), axes, combine, const(initial, result.dtype))
    return view(buffer, shape_of(node.outputs[0]))


def any_along(lowering: Lowering, flags: Expr, shape: FixedShape, axes: Sequence[int]) -> Buffer:
    """Whether any flag along these axes is set."""
    return reduce(lowering, flags, shape, axes, operator.or_, const(False, bool_))


def _any(lowering: Lowering, flags: Expr, shape: FixedShape) -> Buffer:
    return any_along(lowering, flags, shape, range(len(shape)))


def raise_where(lowering: Lowering, node: Node, faulty: Expr, shape: FixedShape) -> None:
    """If any element is faulty, run the node's NumPy kernel, to raise the error."""
    operands = lowering.host_operands(node)
    fault = _any(lowering, faulty, shape)
    lowering.schedule.append(HostCall(node, operands, [], only_if=fault, raises=True))


def _raise_if(lowering: Lowering, node: Node, fault: Buffer) -> None:
    """If the flag is set, run the node's kernel. Only then is its one operand stored."""
    (x,), schedule = node.inputs, lowering.schedule
    operand = schedule.fill_if(fault.at(const(0)), lowering.formula(x), shape_of(x))
    schedule.append(HostCall(node, [operand], [], only_if=fault, raises=True))


def _check(lowering: Lowering, node: Node, is_faulty: Callable[[Expr], Expr]) -> Expr:
    """The node's input, of which no element is faulty."""
    (x,), shape = node.inputs, shape_of(node.inputs[0])
    if isinstance(formula := lowering.formula(x), Select) and is_mask(formula.args[0]):
        # Stored, it would take all of its padded length.
        _raise_if(lowering, node, _any(lowering, is_faulty(formula), shape))
        return formula
    lowering.host_operands(node)  # Stored first, so that it is computed only once.
    formula = lowering.formula(x)
    raise_where(lowering, node, is_faulty(formula), shape)
    return formula


@lowers("CheckNumerics")
def _check_numerics(lowering: Lowering, node: Node) -> Expr:
    return _check(lowering, node, lambda x: ~is_finite(x))


def _check_ramp(lowering: Lowering, node: Node, ramp: Ramp) -> Expr:
    """Evenly spaced positions are in range if the first and the last are."""
    size, start, (low, high) = node.attrs["size"], ramp.start or const(0), ramp.ends
    _raise_if(
        lowering, node, lowering.schedule.fill((start < -size - low) | (start >= size - high), ())
    )
    return Wrap(lowering.formula(node.inputs[0]), size)


@lowers("CheckIndex")
def _check_index(lowering: Lowering, node: Node) -> Expr:
    (x,), size = node.inputs, node.attrs["size"]
    is_single = x.spec.size == 1 and x.spec.dtype == int64 and x.constant is None
    if lowering.schedule.in_loop and is_single and size and node.attrs["axis"] is not None:
        position = Buffer(int64, 1, extent=size)
        lowering.schedule.append(IndexCheck(node, lowering.buffer(x), position, size))
        return position.at(const(0))
    if size and node.attrs["axis"] is not None and (ramp := as_ramp(lowering.formula(x))):
        return _check_ramp(lowering, node, ramp)
    is_faulty = functools.partial(
        edge_cases.is_out_of_range, size=size, allow_negative=node.attrs["axis"] is not None
    )
    return edge_cases.from_front(_check(lowering, node, is_faulty), size)


@lowers("Require")
def _require(lowering: Lowering, node: Node) -> Sequence[Expr]:
    holds = node.inputs[0]
    if all(value.spec.size for value in node.inputs):
        raise_where(lowering, node, ~lowering.formula(holds), shape_of(holds))
    return []


@lowers("Warn")
def _warn(lowering: Lowering, node: Node) -> Sequence[Expr]:
    holds = node.inputs[0]
    if all(value.spec.size for value in node.inputs):
        operands = lowering.host_operands(node)
        fault = _any(lowering, ~lowering.formula(holds), shape_of(holds))
        lowering.schedule.append(HostCall(node, operands, [], only_if=fault))
    return []
