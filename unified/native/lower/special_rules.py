"""Lowering the special functions that have an order. The others need only their formulas."""

import functools

from unified.core.dtypes import float64
from unified.graph.ir import Node
from unified.native.ir.expr import Expr, Function
from unified.native.lower.lowering import Lowering, element_count, lowers
from unified.native.math.exact import cast
from unified.native.math.special import call_scipy, polygamma


def _operands(lowering: Lowering, node: Node) -> list[Expr]:
    (result,) = node.outputs
    return [lowering.converted(x, result.spec.dtype, element_count(result)) for x in node.inputs]


@lowers("Polygamma")
def _polygamma(lowering: Lowering, node: Node) -> Expr:
    (x,) = _operands(lowering, node)
    formula = functools.partial(polygamma, order=node.attrs["order"])
    return cast(Function(formula, [cast(x, float64)]), x.dtype)


@lowers("BesselI")
def _bessel_i(lowering: Lowering, node: Node) -> Expr:
    (x,), order = _operands(lowering, node), node.attrs["order"]
    return call_scipy(f"i{order}", x) if order < 2 else call_scipy("iv", x.like(order), x)
