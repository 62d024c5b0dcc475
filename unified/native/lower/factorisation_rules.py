"""Symmetric eigenvalues, singular values, QR and Sylvester equations, by the kernels' drivers."""

import math
from collections.abc import Callable, Sequence

from unified.core.dtypes import float64, int32
from unified.formulas.lapack_workspace import (
    eigh_workspace,
    qr_workspace,
    schur_workspace,
    svd_workspace,
)
from unified.graph.ir import Node
from unified.native.ir.expr import Buffer, Expr, const, select
from unified.native.ir.indexing import view
from unified.native.ir.lapack import Argument, EachMatrix, Memory, Routine
from unified.native.lower.lowering import Lowering, Rule, lowers, shape_of
from unified.native.lower.math_rules import any_along
from unified.native.lower.solve_rules import (
    from_column_major,
    in_triangle,
    stack_size,
    to_column_major,
)
from unified.native.math.exact import cast, is_finite
from unified.native.math.registry import NoFormulaError


class _Factorisation:
    """The matrices of a node. One that is not finite goes in as zeros, and comes out as NaN."""

    def __init__(self, lowering: Lowering, node: Node, operand: int = 0) -> None:
        a = node.inputs[operand]
        if not a.spec.size:
            raise NoFormulaError
        self._lowering, self._node, self._shape = lowering, node, shape_of(a)
        self._count, elements = stack_size(a), lowering.cheap(a)
        axes = [a.spec.ndim - 2, a.spec.ndim - 1]
        self._refused = any_along(lowering, ~is_finite(elements), self._shape, axes)
        self.status = Buffer(int32, self._count)
        refused = view(self._refused, (*self._shape[:-2], 1, 1))
        self.matrices = to_column_major(lowering, a, select(refused, 0, elements))

    def run(self, routines: Sequence[Routine], results: Sequence[Buffer], workspace: int) -> None:
        """Call these routines on each matrix, to fill `results` and `status`."""
        written = [*results, self.status]
        self._lowering.schedule.append(
            EachMatrix(routines, self._count, (), [self.matrices], written, workspace)
        )

    def new(self, size: int, *, integers: bool = False) -> Buffer:
        """A buffer with this many elements for each matrix."""
        return Buffer(int32 if integers else float64, self._count * size)

    def has_failed(self, axes: int) -> Expr:
        """Whether each matrix was refused or failed, to broadcast against so many more axes."""
        shape = (*self._shape[:-2], *[1] * axes)
        return view(self._refused, shape) | view(self.status, shape).differs(0)

    def outputs(self, formulas: Sequence[Expr]) -> list[Expr]:
        """The node's outputs, which are NaN for the matrices that were refused or failed."""
        batch, found = self._shape[:-2], []
        for formula, value in zip(formulas, self._node.outputs, strict=True):
            unknown = self.has_failed(value.spec.ndim - len(batch))
            found.append(cast(select(unknown, const(math.nan, float64), formula), value.spec.dtype))
        return found


def _shared_with_vectors(factorise: Callable[[Lowering, Node], list[Expr]]) -> Rule:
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
@_shared_with_vectors
def _eigh(lowering: Lowering, node: Node) -> list[Expr]:
    job, shape = _Factorisation(lowering, node), shape_of(node.inputs[0])
    n, vectors = shape[-1], node.attrs["vectors"]
    a, values, integers = job.matrices, job.new(n), job.new(5 * n + 3, integers=True)
    workspace = eigh_workspace(n, vectors)
    room: list[Argument] = [Memory.WORKSPACE, workspace, integers, 5 * n + 3]
    which = b"V" if vectors else b"N"
    routine = Routine("dsyevd", [which, b"L", n, a, n, values, *room, job.status])
    job.run([routine], [values, integers], workspace)
    results: list[Expr] = [view(values, shape[:-1])]
    if vectors:
        results.append(from_column_major(a, shape))
    return job.outputs(results)


@lowers("Svd")
@_shared_with_vectors
def _svd(lowering: Lowering, node: Node) -> list[Expr]:
    job, (m, n) = _Factorisation(lowering, node), shape_of(node.inputs[0])[-2:]
    k, vectors, full = min(m, n), node.attrs["vectors"], node.attrs["full"]
    if not vectors:
        which, u_columns, vh_rows = b"N", 0, 1
    elif full:
        which, u_columns, vh_rows = b"A", m, n
    else:
        which, u_columns, vh_rows = b"S", k, k
    s, u, vh = job.new(k), job.new(m * u_columns), job.new(vh_rows * n)
    a, integers = job.matrices, job.new(8 * k, integers=True)
    workspace = svd_workspace(m, n, vectors, full)
    room: list[Argument] = [Memory.WORKSPACE, workspace, integers]
    routine = Routine("dgesdd", [which, m, n, a, m, s, u, m, vh, vh_rows, *room, job.status])
    job.run([routine], [s, u, vh, integers], workspace)
    of_values, *shapes = [shape_of(value) for value in node.outputs]
    return job.outputs([view(s, of_values), *map(from_column_major, (u, vh), shapes)])


@lowers("Qr")
def _qr(lowering: Lowering, node: Node) -> list[Expr]:
    job, shape = _Factorisation(lowering, node), shape_of(node.inputs[0])
    (m, n), (of_q, of_r) = shape[-2:], [shape_of(value) for value in node.outputs]
    k, columns = min(m, n), of_q[-1]
    a, q, scales = job.matrices, job.new(m * columns), job.new(k)
    workspace = qr_workspace(m, n, node.attrs["full"])
    rest: list[Argument] = [scales, Memory.WORKSPACE, workspace, job.status]
    routines = [
        Routine("dgeqrf", [m, n, a, m, *rest]),
        Routine("copy", [q, a, m * k * float64.itemsize]),
        Routine("dorgqr", [m, columns, k, q, m, *rest]),
    ]
    job.run(routines, [q, scales], workspace)
    r = select(in_triangle(of_r, lower=False), from_column_major(job.matrices, of_r, shape), 0)
    return job.outputs([from_column_major(q, of_q), r])


def _schur(lowering: Lowering, node: Node, operand: int) -> tuple[_Factorisation, Buffer]:
    """The Schur form, in place of the matrices, and its vectors. A gradient shares them."""
    key, n = ("Schur", node.inputs[operand]), shape_of(node.inputs[operand])[-1]
    if key not in lowering.shared:
        job, workspace = _Factorisation(lowering, node, operand), schur_workspace(n)
        real, imag, vectors, unused = job.new(n), job.new(n), job.new(n * n), Memory.IGNORED_STATUS
        arguments: list[Argument] = [b"V", b"N", unused, n, job.matrices, n, unused, real, imag]
        arguments += [vectors, n, Memory.WORKSPACE, workspace, unused, job.status]
        job.run([Routine("dgees", arguments)], [real, imag, vectors], workspace)
        lowering.shared[key] = job, vectors
    found: tuple[_Factorisation, Buffer] = lowering.shared[key]
    return found


@lowers("SolveSylvester")
def _sylvester(lowering: Lowering, node: Node) -> Expr:
    q, shape = node.inputs[2], shape_of(node.inputs[2])
    if not q.spec.size:
        raise NoFormulaError
    (left, u), (right, v) = (_schur(lowering, node, operand) for operand in (0, 1))
    (m, n), x = shape[-2:], to_column_major(lowering, q)
    half, scale, status = left.new(m * n), left.new(1), left.new(1, integers=True)

    def change_bases(of_u: bytes, of_v: bytes) -> list[Routine]:
        return [
            Routine("dgemm", [of_u, b"N", m, n, m, 1.0, u, m, x, m, 0.0, half, m]),
            Routine("dgemm", [b"N", of_v, m, n, n, 1.0, half, m, v, n, 0.0, x, m]),
        ]

    how = [b"C" if node.attrs[name] else b"N" for name in ("adjoint_a", "adjoint_b")]
    forms: list[Argument] = [left.matrices, m, right.matrices, n]
    solve = Routine("dtrsyl", [*how, 1, m, n, *forms, x, m, scale, status])
    routines = [*change_bases(b"T", b"N"), solve, *change_bases(b"N", b"T")]
    read = list(dict.fromkeys([left.matrices, u, right.matrices, v]))
    lowering.schedule.append(EachMatrix(routines, stack_size(q), read, [x], [half, scale, status]))
    each = (*shape[:-2], 1, 1)
    unknown = left.has_failed(2) | right.has_failed(2) | view(status, each).differs(0)
    solution = from_column_major(x, shape) / view(scale, each)
    return cast(select(unknown, const(math.nan, float64), solution), q.spec.dtype)
