"""Rules for matrix products."""

import math
from collections.abc import Callable

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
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
    return _each(lambda x: x.mT, matrices) if swap else matrices


def _as_rows(x: Tensor) -> Tensor:
    """A stack of matrices as one."""
    return apply("Reshape", x, shape=(math.prod(x.shape[:-1]), x.shape[-1]))


def _each(move: Callable[[Tensor], Tensor], derivative: Masked) -> Masked:
    value, live = derivative
    return Masked(move(value), None if live is None else move(live))


@rule("MatMul", kind=MaskedRule)
def _matmul(op: Op, g: Masked) -> Derivatives:
    (a, b), transpose_a, transpose_b = op.inputs, op.attrs["transpose_a"], op.attrs["transpose_b"]
    # A matrix that a whole stack shares would else get a gradient from each, only to sum them.
    is_shared = a.ndim > b.ndim == 2 and not transpose_a
    if is_shared:
        g = _each(_as_rows, g)
    by_a = by_b = None
    if op.needs[0]:
        by_a = masked_product(g, b if transpose_b else b.mT, on_left=True)
        if is_shared:
            by_a = _each(lambda rows: apply("Reshape", rows, shape=a.shape), by_a)
        by_a = project(swapped(by_a, transpose_a), a._handle)
    if op.needs[1]:
        left = _as_rows(a) if is_shared else a
        by_b = masked_product(g, left if transpose_a else left.mT, on_left=False)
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
