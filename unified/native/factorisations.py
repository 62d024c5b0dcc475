"""Symmetric eigenvalues, singular values and QR, with the drivers that the ops' kernels call."""

from collections.abc import Callable, Sequence

from unified.core.dtypes import float64, int32
from unified.formulas.lapack_workspace import workspace_size
from unified.graph.ir import Node
from unified.native.code import Code
from unified.native.elementwise import FORMULAS, NoFormulaError, cast
from unified.native.expr import Expr, const, select
from unified.native.lowering import Lowering, Rule, lowers
from unified.native.routines import EachMatrix, call
from unified.native.solves import anywhere, by_columns, from_columns, in_triangle, stack_size
from unified.native.steps import Buffer


class _Factorisation:
    """The matrices of a node. One that is not finite goes in as zeros, and comes out as NaN."""

    def __init__(self, lowering: Lowering, node: Node) -> None:
        (a,) = node.inputs
        if not a.spec.size:
            raise NoFormulaError
        self._lowering, self._node, self._shape = lowering, node, a.spec.shape
        self._count, elements = stack_size(a), lowering.cheap(a)
        axes = [a.spec.ndim - 2, a.spec.ndim - 1]
        self._refused = anywhere(lowering, ~FORMULAS["IsFinite"](elements), self._shape, axes)
        self._status = Buffer(int32, self._count)
        refused = self._refused.viewed_as((*self._shape[:-2], 1, 1))
        self.matrices = by_columns(lowering, a, select(refused, 0, elements))
        self.workspace = workspace_size(*self._shape[-2:])

    def run(self, write: Callable[..., None], *results: Buffer) -> None:
        """Add `write(code, matrix, *results, status, work)` for each matrix."""
        written = [*results, self._status]
        self._lowering.schedule.append(
            EachMatrix(write, self._count, (), [self.matrices], written, self.workspace)
        )

    def new(self, size: int, *, integers: bool = False) -> Buffer:
        """A buffer with this many elements for each matrix."""
        return Buffer(int32 if integers else float64, self._count * size)

    def outputs(self, formulas: Sequence[Expr]) -> list[Expr]:
        """The node's outputs, which are NaN for the matrices that were refused or failed."""
        batch, found = self._shape[:-2], []
        for formula, value in zip(formulas, self._node.outputs, strict=True):
            shape = (*batch, *[1] * (value.spec.ndim - len(batch)))
            unknown = self._refused.viewed_as(shape) | self._status.viewed_as(shape).differs(0)
            found.append(cast(select(unknown, const("nan", float64), formula), value.spec.dtype))
        return found


def _once(factorise: Callable[[Lowering, Node], list[Expr]]) -> Rule:
    """The gradient of a matrix's values needs its vectors, and one factorisation gives both."""

    def rule(lowering: Lowering, node: Node) -> list[Expr]:
        fuller = (
            x for x in lowering.users[node.inputs[0]] if x.op is node.op and x.attrs["vectors"]
        )
        source = node if node.attrs["vectors"] else next(fuller, node)
        if source not in lowering.shared:
            lowering.shared[source] = factorise(lowering, source)
        return list(lowering.shared[source][: len(node.outputs)])

    return rule


@lowers("Eigh")
@_once
def _eigh(lowering: Lowering, node: Node) -> list[Expr]:
    job, shape = _Factorisation(lowering, node), node.inputs[0].spec.shape
    n, vectors = shape[-1], node.attrs["vectors"]

    def write(code: Code, a: str, values: str, integers: str, status: str, work: str) -> None:
        room = work, job.workspace, integers, 5 * n + 3
        call(code, "dsyevd", b"V" if vectors else b"N", b"L", n, a, n, values, *room, status)

    values = job.new(n)
    job.run(write, values, job.new(5 * n + 3, integers=True))
    return job.outputs(
        [values.viewed_as(shape[:-1]), from_columns(job.matrices, shape)][: 1 + vectors]
    )


@lowers("Svd")
@_once
def _svd(lowering: Lowering, node: Node) -> list[Expr]:
    job, (m, n) = _Factorisation(lowering, node), node.inputs[0].spec.shape[-2:]
    k, vectors, full = min(m, n), node.attrs["vectors"], node.attrs["full"]
    which, u_columns, vh_rows = (
        (b"N", 0, 1) if not vectors else (b"A", m, n) if full else (b"S", k, k)
    )

    def write(code: Code, a: str, s: str, u: str, vh: str, *others: str) -> None:
        integers, status, work = others
        room = work, job.workspace, integers
        call(code, "dgesdd", which, m, n, a, m, s, u, m, vh, vh_rows, *room, status)

    s, u, vh = job.new(k), job.new(m * u_columns), job.new(vh_rows * n)
    job.run(write, s, u, vh, job.new(8 * k, integers=True))
    of_values, *shapes = [value.spec.shape for value in node.outputs]
    return job.outputs([s.viewed_as(of_values), *map(from_columns, (u, vh), shapes)])


@lowers("Qr")
def _qr(lowering: Lowering, node: Node) -> list[Expr]:
    job, shape = _Factorisation(lowering, node), node.inputs[0].spec.shape
    (m, n), (of_q, of_r) = shape[-2:], [value.spec.shape for value in node.outputs]
    k, columns = min(m, n), of_q[-1]

    def write(code: Code, a: str, q: str, scales: str, status: str, work: str) -> None:
        call(code, "dgeqrf", m, n, a, m, scales, work, job.workspace, status)
        code.copy(q, a, m * k * float64.itemsize)
        call(code, "dorgqr", m, columns, k, q, m, scales, work, job.workspace, status)

    q = job.new(m * columns)
    job.run(write, q, job.new(k))
    r = select(in_triangle(of_r, lower=False), from_columns(job.matrices, of_r, shape), 0)
    return job.outputs([from_columns(q, of_q), r])
