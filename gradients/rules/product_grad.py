"""Rules for matrix products."""

import math
from collections.abc import Callable, Sequence

from unified.core.dims import guess, same
from unified.core.dtypes import float32
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.backward import project
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, any_along, guard, guarded, is_finite_array, unless_all
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import matrix_transpose
from unified.ops.batching.context import BatchedHandle
from unified.ops.linalg.matmul import matmul
from unified.ops.math.logic import isfinite, where

# A smaller matrix is guarded once for each product that it is in, which keeps every mask.
_SMALLEST_KEPT_SHARED = 1024


def _copies(matrices: Tensor) -> int:
    """About how many matrices there are in a stack, over all the lanes of each `vmap`."""
    handle = matrices._handle
    while isinstance(handle, BatchedHandle):
        handle = handle.all_lanes
    return guess(math.prod(handle.shape[:-2]))


def _product_with_shared(
    multiply: Callable[[Tensor, Tensor], Tensor], value: Tensor, shared: Tensor, used: Tensor
) -> Tensor:
    """The product without the unused terms, where each of many matrices uses its own.

    Guarding would copy `shared` for each. But only what is not finite does harm, so that is left
    out, except in the sums that use some. Compiled without guards, the two products are one.
    """
    if is_finite_array(shared):
        return multiply(value, shared)
    finite = isfinite(shared)
    meets_any = multiply(astype(used, float32), astype(~finite, float32)) != 0
    return where(meets_any, multiply(value, shared), multiply(value, guarded(shared, finite)))


def masked_product(derivative: Masked, other: Tensor, *, on_left: bool) -> Masked:
    """`derivative @ other`, or `other @ derivative`, without its dead rows and columns."""

    def multiply(own: Tensor, others: Tensor) -> Tensor:
        return matmul(own, others) if on_left else matmul(others, own)

    value, live = derivative
    if live is None:
        return Masked(multiply(value, other))
    inner, outer = (-1, -2) if on_left else (-2, -1)
    is_large = guess(math.prod(other.shape[-2:])) >= _SMALLEST_KEPT_SHARED
    if (used := unless_all(any_along(live, outer))) is None:
        product = multiply(value, other)
    elif is_large and _copies(used) > _copies(other):
        product = _product_with_shared(multiply, value, other, used)
    else:
        product = multiply(value, guarded(other, matrix_transpose(used)))
    return guard(product, any_along(live, inner))


def swapped(matrices: Masked, swap: bool) -> Masked:
    """A derivative with its last two axes swapped, if `swap`."""
    return _each(lambda x: x.mT, matrices) if swap else matrices


def _each(move: Callable[[Tensor], Tensor], derivative: Masked) -> Masked:
    value, live = derivative
    return Masked(move(value), None if live is None else move(live))


def _rows_joined(stack: Tensor, axes: Sequence[int]) -> Tensor:
    """The matrices along these axes, which count from the end, put one under the other."""
    *batch, rows, columns = stack.shape
    others = [i for i in range(len(batch)) if i - stack.ndim not in axes]
    joined = [i for i in range(len(batch)) if i not in others]
    if joined != list(range(len(others), len(batch))):
        stack = apply("Transpose", stack, axes=(*others, *joined, len(batch), len(batch) + 1))
    length = math.prod(batch[i] for i in joined) * rows
    return apply("Reshape", stack, shape=(*(batch[i] for i in others), length, columns))


def _right_gradient(g: Masked, left: Tensor, right: Tensor, transposed: bool) -> Masked:
    """The gradient by `right` of `left @ right`, or if `transposed` of `left @ right.mT`.

    Matrices that share a right operand join one product. Else each would have a gradient of its
    own, only for those to be summed.
    """
    shape = g.value.shape
    sizes = (1,) * (len(shape) - right.ndim) + right.shape
    shared = [i for i in range(-len(shape), -2) if same(sizes[i], 1) and not same(shape[i], 1)]
    if shared:
        g, left = _each(lambda x: _rows_joined(x, shared), g), _rows_joined(left, shared)
    # Either way round, the product comes out in the operand's own layout.
    if transposed:
        gradient = masked_product(swapped(g, True), left, on_left=True)
    else:
        gradient = masked_product(g, left.mT, on_left=False)
    if not shared or right.ndim == 2:
        return gradient
    kept = [1 if i in shared else shape[i] for i in range(-right.ndim, -2)]
    return _each(lambda x: apply("Reshape", x, shape=(*kept, *right.shape[-2:])), gradient)


@rule("MatMul", kind=MaskedRule)
def _matmul(op: Op, g: Masked) -> Derivatives:
    (a, b), transpose_a, transpose_b = op.inputs, op.attrs["transpose_a"], op.attrs["transpose_b"]
    by_a = by_b = None
    if op.needs[0] and a.ndim > b.ndim == 2 and not transpose_a:
        # Taken as one matrix, the stack has one mask for the rows of `b`.
        rows = _each(lambda x: _rows_joined(x, range(-x.ndim, -2)), g)
        by_a = masked_product(rows, b if transpose_b else b.mT, on_left=True)
        by_a = project(_each(lambda x: apply("Reshape", x, shape=a.shape), by_a), a._handle)
    elif op.needs[0] and same(a.shape[:-2], g.value.shape[:-2]):
        by_a = masked_product(g, b if transpose_b else b.mT, on_left=True)
        by_a = project(swapped(by_a, transpose_a), a._handle)
    elif op.needs[0]:
        by_a = _right_gradient(swapped(g, True), b if transpose_b else b.mT, a, not transpose_a)
        by_a = project(by_a, a._handle)
    if op.needs[1]:
        by_b = project(_right_gradient(g, a.mT if transpose_a else a, b, transpose_b), b._handle)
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
