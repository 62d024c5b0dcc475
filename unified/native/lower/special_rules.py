"""Lowering the special functions that have an attribute, or no formula of their own."""

import functools

from unified.core.dtypes import float64
from unified.formulas.fractions import FRACTIONS, Summation
from unified.graph.ir import Node
from unified.native.ir.expr import Builder, Expr, Function, Iterated, select
from unified.native.lower.lowering import (
    SCIPY_CALL,
    Lowering,
    element_count,
    lowers,
)
from unified.native.math.exact import cast
from unified.native.math.gamma import polygamma
from unified.native.math.scipy_calls import call_scipy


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


@lowers(SCIPY_CALL)
def _scipy_call(lowering: Lowering, node: Node) -> Expr:
    assert node.op.scipy_function is not None
    name, part = node.op.scipy_function
    return call_scipy(name, *_operands(lowering, node), part=part)


@lowers("ContinuedFraction")
def _continued_fraction(lowering: Lowering, node: Node) -> Expr:
    operands = _operands(lowering, node)
    formula = _fraction_formula(node.attrs["fraction"], node.attrs["orders"])
    return cast(Function(formula, [cast(x, float64) for x in operands]), operands[0].dtype)


@functools.cache
def _fraction_formula(name: str, orders: tuple[int, ...]) -> Builder:
    summation = Summation(FRACTIONS[name], orders, select)

    def continued_fraction(*operands: Expr) -> Expr:
        return Iterated(summation, summation.first_state(*operands))

    return continued_fraction
