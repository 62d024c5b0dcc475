"""Conjugate gradients and GMRES. Neither is differentiated: `api` sees to derivatives."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.ops.array.indexing import with_item
from unified.ops.basic.creation import arange, eye, to_tensor, zeros
from unified.ops.basic.shaping import stack
from unified.ops.control.loops import while_loop
from unified.ops.linalg.matmul import matmul
from unified.ops.linalg.norms import vector_norm
from unified.ops.math.arithmetic import abs, hypot
from unified.ops.math.complex_parts import conjugated
from unified.ops.math.logic import where
from unified.ops.reductions import reduce

Operator: TypeAlias = Callable[[Tensor], Tensor]


class Iterate(NamedTuple):
    """Where a method has got to."""

    x: Tensor
    #: The norm of the residual.
    error: Tensor
    iterations: Tensor


def conjugate_gradients(
    a: Operator, precondition: Operator, b: Tensor, x0: Tensor, goal: Tensor, maxiter: int
) -> Iterate:
    """Iterate until the residual's norm is at most `goal`."""

    def step(
        state: tuple[Iterate, Tensor, Tensor, Tensor],
    ) -> tuple[Iterate, Tensor, Tensor, Tensor]:
        (x, _, count), residual, direction, last = state
        z = precondition(residual)
        weight = reduce.sum(conjugated(residual) * z)
        direction = z + weight / last * direction
        image = a(direction)
        length = weight / reduce.sum(conjugated(direction) * image)
        residual = residual - length * image
        return (
            Iterate(x + length * direction, vector_norm(residual), count + 1),
            residual,
            direction,
            weight,
        )

    residual = b - a(x0)
    first = Iterate(x0, vector_norm(residual), to_tensor(0))
    last: Iterate = while_loop(
        lambda state: (state[0].error > goal) & (state[0].iterations < maxiter),
        step,
        (first, residual, zeros(b.shape, dtype=b.dtype), to_tensor(1, b.dtype)),
    )[0]
    return last


class _Arnoldi(NamedTuple):
    """An orthonormal basis, in which the operator is `rotations.conj().T @ triangle`."""

    size: Tensor
    basis: Tensor
    rotations: Tensor
    triangle: Tensor


def _unit(x: Tensor, norm: Tensor) -> Tensor:
    return x / where(norm == 0, 1, norm)


def _extended(a: Operator, space: _Arnoldi) -> _Arnoldi:
    k, basis, rotations, triangle = space
    w, column = a(basis[k]), zeros(len(basis), dtype=basis.dtype)
    for _ in range(2):  # Classical Gram-Schmidt is as good as the modified one if it is done twice.
        overlaps = conjugated(basis @ conjugated(w))
        w, column = w - overlaps @ basis, column + overlaps
    below, column = vector_norm(w), rotations @ column
    length = hypot(abs(column[k]), below)
    cosine, sine, pair = column[k] / length, below / length, stack([k, k + 1])
    top, bottom = rotations[k], rotations[k + 1]
    turned = stack([conjugated(cosine) * top + sine * bottom, cosine * bottom - sine * top])
    return _Arnoldi(
        k + 1,
        with_item(basis, k + 1, _unit(w, below)),
        with_item(rotations, pair, turned),
        with_item(triangle, (slice(None), k), with_item(column, k, length)[:-1]),
    )


def _cycle(a: Operator, residual: Tensor, norm: Tensor, goal: Tensor, restart: int) -> Tensor:
    """The vector in a space of at most so many dimensions whose image is nearest the residual."""
    dtype = residual.dtype
    basis = with_item(zeros((restart + 1, len(residual)), dtype=dtype), 0, _unit(residual, norm))
    size, basis, rotations, triangle = while_loop(
        lambda x: (x.size < restart) & (norm * abs(x.rotations[x.size, 0]) > goal),
        lambda x: _extended(a, x),
        _Arnoldi(to_tensor(0), basis, eye(restart + 1, dtype=dtype), eye(restart, dtype=dtype)),
    )
    right = where(arange(restart) < size, norm * rotations[:-1, 0], 0)
    return matmul(apply("SolveTriangular", triangle, right[:, None], lower=False)[:, 0], basis[:-1])


def restarted_gmres(
    a: Operator,
    precondition: Operator,
    b: Tensor,
    x0: Tensor,
    goal: Tensor,
    maxiter: int,
    restart: int,
) -> Iterate:
    """The same, in cycles. It is preconditioned on the right, so it minimises the true residual."""

    def step(state: tuple[Iterate, Tensor, Tensor]) -> tuple[Iterate, Tensor, Tensor]:
        (x, error, count), residual, _ = state
        x = x + precondition(_cycle(lambda v: a(precondition(v)), residual, error, goal, restart))
        residual = b - a(x)
        return Iterate(x, vector_norm(residual), count + 1), residual, error

    def goes_on(state: tuple[Iterate, Tensor, Tensor]) -> Tensor:
        (_, error, count), _, before = state
        # A cycle that has gained nothing would be repeated exactly.
        return (error > goal) & (count < maxiter) & (error < before)

    residual = b - a(x0)
    first = Iterate(x0, vector_norm(residual), to_tensor(0))
    last: Iterate = while_loop(goes_on, step, (first, residual, 2 * first.error))[0]
    return last
