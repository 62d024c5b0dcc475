"""Rules for solves, determinants, the pseudo-inverse, roots and the Euclidean norm."""

import functools
import math
import operator
from collections.abc import Callable

from unified.core.dims import guess, same
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, with_reduced_axes, zero_dead
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import ALL_INPUTS, Derivatives, MaskedRule, Op, zeros_for
from unified.gradients.rules.product_grad import masked_product, swapped
from unified.ops.array.manipulation import pad
from unified.ops.basic.creation import to_tensor
from unified.ops.linalg import equations, roots  # noqa: F401 (they define ops)
from unified.ops.linalg.banded import stored_rows
from unified.ops.linalg.matrices import adjoint, on_diagonal, triangle
from unified.ops.linalg.solving import identity_like
from unified.ops.math.arithmetic import div_no_nan
from unified.ops.math.complex_parts import conjugated, from_parts, imag, is_complex, real
from unified.ops.math.logic import where
from unified.ops.reductions import reduce

MatrixRule = Callable[..., Tensor]


def live_matrices(cotangents: Derivatives, batch_ndim: int) -> Tensor | None:
    """For each matrix of a stack, whether any of its results was selected."""
    lives = []
    for cotangent in filter(None, cotangents):
        if (live := cotangent.live) is None:
            return None
        lives.append(reduce.any(live, range(batch_ndim, live.ndim)))
    return functools.reduce(operator.or_, lives)[..., None, None]


def matrix_rule(
    op_type: str, *, outputs: bool = False, reads_lower: bool = False
) -> Callable[[MatrixRule], MatrixRule]:
    """A decorator that registers the gradient by an op's first operand, a stack of matrices.

    The function takes a `Masked` cotangent or None for each output. A matrix of which no result
    was selected adds exactly zero, and so does the upper triangle if the op `reads_lower`.
    """

    def decorate(function: MatrixRule) -> MatrixRule:
        def masked(op: Op, *cotangents: Masked | None) -> Derivatives:
            a, *others = op.inputs
            if not op.needs[0] or same(a.size, 0):
                return [None] * len(op.inputs)
            live = live_matrices(cotangents, a.ndim - 2)
            if reads_lower:
                read = triangle(a.shape[-1], lower=True)
                live = read if live is None else live & read
            return [zero_dead(function(op, *cotangents), live), *[None] * len(others)]

        rule(op_type, ALL_INPUTS, outputs=outputs, kind=MaskedRule)(masked)
        return function

    return decorate


def onto_lower(gradient: Tensor) -> Tensor:
    """From the gradient by a Hermitian matrix, that by the lower triangle which stands for it."""
    return where(on_diagonal(gradient.shape[-1]), real(gradient), gradient + adjoint(gradient))


def _solve_for(op: Op, b: Masked, *, transposed: bool) -> Masked:
    """The op's solve for another right-hand side, each column of which is solved on its own."""
    attrs = {**op.attrs, "transpose": op.attrs["transpose"] != transposed, "check": False}
    live = None if b.live is None else reduce.any(b.live, -2, keepdims=True)
    return zero_dead(apply(op.definition.name, op.inputs[0], b.value, **attrs), live)


def _mask_ignored_triangle(op: Op, of_matrix: Masked) -> Masked:
    """A derivative of a solve's matrix, without the elements that the solve ignores."""
    if op.definition.name == "Solve":
        return of_matrix
    value, live = of_matrix
    read = triangle(value.shape[-1], lower=op.attrs["lower"], strict=op.attrs["unit_diagonal"])
    return zero_dead(value, read if live is None else live & read)


@rule("Solve", slice(1), outputs=True, kind=MaskedRule)
@rule("SolveTriangular", slice(1), outputs=True, kind=MaskedRule)
def _solve(op: Op, g: Masked) -> Derivatives:
    by_a, by_b = None, _solve_for(op, g, transposed=True)
    if op.needs[0]:
        product = masked_product(by_b, -op.outputs[0].mT, on_left=True)
        by_a = _mask_ignored_triangle(op, swapped(product, op.attrs["transpose"]))
    return by_a, by_b if op.needs[1] else None


@forward("Solve", "SolveTriangular")
def _solve_forward(op: Op, of_a: Masked | None, of_b: Masked | None) -> Derivatives:
    (x,), terms = op.outputs, [] if of_b is None else [of_b]
    if of_a is not None:
        change = swapped(_mask_ignored_triangle(op, of_a), op.attrs["transpose"])
        terms.append(masked_product(change, -x, on_left=True))
    total = sum_tangents(terms, x)
    return [total and _solve_for(op, total, transposed=False)]


@rule("SolveBanded", slice(1), outputs=True, kind=MaskedRule)
def _solve_banded(op: Op, g: Masked) -> Derivatives:
    by_ab, by_b = None, _solve_for(op, g, transposed=True)
    if op.needs[0]:
        (x,), (y, live), size = op.outputs, by_b, g.value.shape[-2]
        lower, upper, x = op.attrs["lower"], op.attrs["upper"], zero_dead(x, live).value
        # Only the band of the outer product is formed.
        left, right = (x, y) if op.attrs["transpose"] else (y, x)
        rows = stored_rows(lower, upper, size)
        padded = pad(left, [*[(0, 0)] * (x.ndim - 2), (upper, lower), (0, 0)])
        products = reduce.sum(padded[..., rows + upper, :] * right[..., None, :, :], -1)
        read = (rows >= 0) & (rows < size)
        used = live_matrices([by_b], x.ndim - 2)
        by_ab = zero_dead(-products, read if used is None else read & used)
    return by_ab, by_b if op.needs[1] else None


@matrix_rule("Cholesky", outputs=True, reads_lower=True)
def _cholesky(op: Op, g: Masked) -> Tensor:
    (factor,), size = op.outputs, g.value.shape[-1]
    lower = triangle(size, lower=True)
    inner = factor.mT @ where(lower, g.value, 0)
    inner = where(on_diagonal(size), inner / 2, where(lower, inner, 0))
    left = apply("SolveTriangular", factor, inner, lower=True, transpose=True)
    both = apply("SolveTriangular", conjugated(factor), left.mT, lower=True, transpose=True)
    return onto_lower(both.mT)


@matrix_rule("Det")
def _det(op: Op, g: Masked) -> Tensor:
    return g.value[..., None, None] * apply("Cofactors", op.inputs[0])


@matrix_rule("Cofactors")
def _cofactors(op: Op, g: Masked) -> Tensor:
    # `sum(g * cofactors(a))` is the sum over k of the determinant of `a` with row k from `g`.
    row_k = on_diagonal(g.value.shape[-1])[..., None]
    replaced = where(row_k, g.value[..., None, :, :], op.inputs[0][..., None, :, :])
    return reduce.sum(where(row_k, 0, apply("Cofactors", replaced)), -3)


@matrix_rule("Slogdet", outputs=True)
def _slogdet(op: Op, of_sign: Masked | None, of_log: Masked | None) -> Tensor:
    (a,), sign = op.inputs, op.outputs[0]
    weight = None if of_log is None else of_log.value
    if of_sign is not None and is_complex(a):
        weight = from_parts(0 if weight is None else weight, imag(of_sign.value * sign))
    if weight is None:
        return zeros_for(a)
    return weight[..., None, None] * apply("Solve", a, identity_like(a), transpose=True)


@matrix_rule("Pinv", outputs=True)
def _pinv(op: Op, cotangent: Masked) -> Tensor:
    a, (x,), g = op.inputs[0], op.outputs, cotangent.value.mT
    is_tall = guess(a.shape[-2]) >= guess(a.shape[-1])

    def product(p: Tensor, q: Tensor, r: Tensor) -> Tensor:
        """By way of the smaller of the two squares."""
        return (p @ q) @ r if is_tall else p @ (q @ r)

    # The terms that move the range and the row space are linear in the conjugate of a change.
    h = conjugated(cotangent.value)
    beyond_range, beyond_rows = product(x, adjoint(x), h), product(h, adjoint(x), x)
    total = beyond_range - product(beyond_range, a, x) + beyond_rows - product(x, a, beyond_rows)
    return (total - product(x, g, x)).mT


@rule("SolveSylvester", slice(2), outputs=True, kind=MaskedRule)
def _solve_sylvester(op: Op, g: Masked) -> Derivatives:
    (x,), flags = op.outputs, op.attrs
    other_way = {name: not value for name, value in flags.items()}
    y = apply("SolveSylvester", *op.inputs[:2], conjugated(g.value), **other_way)
    uphill: list[Callable[[], Tensor]] = [
        lambda: -x @ adjoint(y) if flags["adjoint_a"] else -y @ adjoint(x),
        lambda: -adjoint(y) @ x if flags["adjoint_b"] else -adjoint(x) @ y,
        lambda: y,
    ]
    live, pairs = live_matrices([g], x.ndim - 2), zip(uphill, op.needs, strict=True)
    return [zero_dead(conjugated(find()), live) if needed else None for find, needed in pairs]


def _nan_unless(is_regular: Tensor, gradient: Tensor) -> Tensor:
    """By a product, so that derivatives of the gradient are NaN too."""
    return gradient * to_tensor(where(is_regular, 1.0, math.nan), dtype=gradient.dtype)


@matrix_rule("Sqrtm", outputs=True)
def _sqrtm(op: Op, g: Masked, _: None) -> Tensor:
    root, is_regular = op.outputs
    transposed = root.mT
    return _nan_unless(is_regular, apply("SolveSylvester", transposed, transposed, g.value))


@matrix_rule("Polar", outputs=True)
def _polar(op: Op, cotangent: Masked, _: None) -> Tensor:
    (a,), (u, is_regular), g = op.inputs, op.outputs, conjugated(cotangent.value)
    p, inner = adjoint(u) @ a, adjoint(u) @ g
    total = u @ apply("SolveSylvester", p, p, inner - adjoint(inner))
    if a.shape[-2] > a.shape[-1]:  # The range may move too.
        total = total + adjoint(apply("Solve", p, adjoint(g - u @ inner)))
    return _nan_unless(is_regular, conjugated(total))


@rule("Norm", outputs=True)
def _norm(op: Op, g: Tensor) -> Tensor:
    (x,), axis = op.inputs, op.attrs["axis"]
    length = with_reduced_axes(op.outputs[0], x.shape, axis)
    return with_reduced_axes(g, x.shape, axis) * div_no_nan(x, length)
