"""Rules for matrix products."""

from unified.core.tensor import Tensor
from unified.gradients.backward import project
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, any_along, guard, guarded, unless_all
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.ops.basic.shaping import (
    matrix_transpose,
)
from unified.ops.linalg.matmul import matmul


def masked_product(derivative: Masked, other: Tensor, *, on_left: bool) -> Masked:
    """`derivative @ other`, or `other @ derivative`, without its dead rows and columns."""
    value, live = derivative
    if live is not None:
        inner, outer = (-1, -2) if on_left else (-2, -1)
        if (used := unless_all(any_along(live, outer))) is not None:
            other = guarded(other, matrix_transpose(used))
        live = any_along(live, inner)
    return guard(matmul(value, other) if on_left else matmul(other, value), live)


def swapped(matrices: Masked, swap: bool) -> Masked:
    """A derivative with its last two axes swapped, if `swap`."""
    value, live = matrices
    return Masked(value.mT, None if live is None else live.mT) if swap else matrices


@rule("MatMul", kind=MaskedRule)
def _matmul(op: Op, g: Masked) -> Derivatives:
    (a, b), transpose_a, transpose_b = op.inputs, op.attrs["transpose_a"], op.attrs["transpose_b"]
    by_a = by_b = None
    if op.needs[0]:
        by_a = masked_product(g, b if transpose_b else b.mT, on_left=True)
        by_a = project(swapped(by_a, transpose_a), a._handle)
    if op.needs[1]:
        by_b = masked_product(g, a if transpose_a else a.mT, on_left=False)
        by_b = project(swapped(by_b, transpose_b), b._handle)
    return by_a, by_b


@forward("MatMul")
def _matmul_forward(op: Op, of_a: Masked | None, of_b: Masked | None) -> Derivatives:
    (a, b), transpose_a, transpose_b = op.inputs, op.attrs["transpose_a"], op.attrs["transpose_b"]
    terms = []
    if of_a is not None:
        terms.append(
            masked_product(swapped(of_a, transpose_a), b.mT if transpose_b else b, on_left=True)
        )
    if of_b is not None:
        terms.append(
            masked_product(swapped(of_b, transpose_b), a.mT if transpose_a else a, on_left=False)
        )
    return [sum_tangents(terms, op.outputs[0])]
