"""Rules for sparse solves and determinants. None forms a dense matrix."""

from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, any_live, guard, zero_dead
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.ops.array.indexing import scatter_add
from unified.ops.basic.creation import zeros_like
from unified.ops.basic.shaping import concat
from unified.ops.reductions import reduce
from unified.ops.sparse import solving  # noqa: F401 (it defines the ops)


def _rows_and_columns(op: Op) -> tuple[Tensor, Tensor]:
    """Those of the matrix that is solved with."""
    _, rows, columns, _ = op.inputs
    return (columns, rows) if op.attrs["transpose"] else (rows, columns)


def _solve_for(op: Op, b: Masked, *, transposed: bool) -> Masked:
    """The op's solve for another right-hand side, each column of which is solved on its own."""
    transpose = op.attrs["transpose"] != transposed
    x = apply("SparseSolve", *op.inputs[:3], b.value, transpose=transpose)
    return zero_dead(x, None if b.live is None else reduce.any(b.live, 0, keepdims=True))


@rule("SparseSolve", slice(3), outputs=True, kind=MaskedRule)
def _solve(op: Op, g: Masked) -> Derivatives:
    by_values, by_b = None, _solve_for(op, g, transposed=True)
    if op.needs[0]:
        (rows, columns), x = _rows_and_columns(op), zero_dead(op.outputs[0], by_b.live).value
        by_values = guard(-reduce.sum(by_b.value[rows] * x[columns], 1), any_live([by_b]))
    return by_values, None, None, by_b if op.needs[3] else None


@forward("SparseSolve")
def _solve_forward(op: Op, *tangents: Masked | None) -> Derivatives:
    (x,), (of_values, _, _, of_b) = op.outputs, tangents
    terms = [] if of_b is None else [of_b]
    if of_values is not None:
        rows, columns = _rows_and_columns(op)
        change = scatter_add(zeros_like(x), rows, of_values.value[:, None] * x[columns])
        terms.append(guard(-change, any_live([of_values])))
    total = sum_tangents(terms, x)
    return [total and _solve_for(op, total, transposed=False)]


@rule("SparseLogDet")
def _log_determinant(op: Op, g: Tensor) -> list[Tensor | None]:
    return [g * apply("SparseInverse", *op.inputs, **op.attrs), None, None]


def _change_of_inverse(op: Op, change: Masked) -> Masked:
    """The inverse of `[[a, da], [0, a]]` has `-inv(a) @ da @ inv(a)` at its top right."""
    (values, rows, columns), size = op.inputs, op.attrs["size"]
    doubled = (
        concat([values, values, change.value, zeros_like(values)]),
        concat([rows, rows + size, rows, rows + size]),
        concat([columns, columns + size, columns + size, columns]),
    )
    inverse = apply("SparseInverse", *doubled, size=2 * size)
    return zero_dead(inverse[3 * len(values) :], any_live([change]))


# It is a gradient, so its Jacobian is symmetric.
forward("SparseInverse")(lambda op, change, *_: [_change_of_inverse(op, change)])
rule("SparseInverse", kind=MaskedRule)(lambda op, g: [_change_of_inverse(op, g), None, None])
