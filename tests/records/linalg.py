"""Linear algebra and products. Random samples are first made into the matrices that each needs."""

import numpy as np
import scipy.linalg

import unified as un
from records.kinds import FLOATS, Record, op, reduction

la = un.linalg
INEXACT = (*FLOATS, "complex128")
SQUARE = [[(3, 3)], [(2, 1, 2, 2)], [(1, 1)], [(0, 0)], [(0, 2, 2)]]
OBLONG = [[(3, 2)], [(2, 2, 3)], [(1, 1)], [(2, 0)]]
SYSTEMS = [[(3, 3), (3,)], [(2, 1, 1), (1, 2)], [(2, 2), (2, 2, 1)], [(0, 0), (0, 2)]]
SINGULAR = np.array([[1.0, 3.0], [2.0, 6.0]])
WIDE, VECTOR = np.ones((2, 3)), np.ones(3)


def regular(x):
    """Diagonally dominant, so also positive definite, whichever triangle is read."""
    return x + np.diag(10 + 5 * np.arange(x.shape[-1])).astype(x.dtype)


def pivoting(x):
    return regular(x)[..., ::-1, :]


def matrices(call, reference, shapes=SQUARE, prepare=lambda x: x, bad=(), **options):
    options = {"dtypes": INEXACT, "exact": False, "roundings": 32, **options}
    operands = [VECTOR] * len(shapes[0])
    return Record(
        lambda x, *others: call(prepare(x), *others),
        lambda x, *others: reference(prepare(x), *others),
        shapes,
        [(np.linalg.LinAlgError, lambda: call(*operands)), *bad],
        **options,
    )


def product(name, shapes, bad, *arguments, module=(un, np), **options):
    def bound(function):
        return lambda *xs: function(*xs, *arguments, **options)

    call, reference = (bound(getattr(each, name)) for each in module)
    faults = [(ValueError, lambda: call(*map(np.ones, bad)))] if bad else []
    faults.append((TypeError, lambda: call(*["text"] * len(shapes[0]))))
    dtypes = (*FLOATS, "int8", "complex128", *["bool"] * (name != "cross"))
    return Record(call, reference, shapes, faults, dtypes, exact=False)


def both(use, **options):
    """A record of `use(linalg, x)`, for which NumPy's module is the reference."""
    return matrices(lambda *xs: use(la, *xs), lambda *xs: use(np.linalg, *xs), **options)


def in_double(function):
    """SciPy's function, for stacks of any size, rounded only at the end."""

    def reference(a, b=None):
        if b is None:
            return function(a.astype(np.result_type(a, float))).astype(a.dtype) if a.size else a
        if not a.size:
            return b
        wide = [x.astype(np.result_type(x, float)) for x in (a, b)]
        return function(*wide).astype(a.dtype)

    return reference


def triangular_solves(solve):
    options = [{}, {"lower": True, "trans": "T"}, {"unit_diagonal": True, "trans": "C"}]
    return lambda a, b: [solve(a, b, **each) for each in options]


def scipy_triangular(a, b, **options):
    return in_double(lambda a, b: scipy.linalg.solve_triangular(a, b, **options))(a, b)


def cofactors(a):
    return (np.linalg.det(a)[..., None, None] * np.linalg.inv(a).mT).astype(a.dtype)


def largest_real(vectors):
    """The factor for each complex column that makes its largest element real and positive."""
    if vectors.dtype.kind != "c" or not vectors.size:
        return vectors.dtype.type(1)
    rows = np.abs(vectors).argmax(-2, keepdims=True)
    return np.sign(np.take_along_axis(vectors, rows, -2)).conj()


def eigh(a):
    w, v = np.linalg.eigh(a)
    return w, v * largest_real(v)


def eig(a):
    return [y.astype(np.result_type(a, np.complex64)) for y in np.linalg.eig(a)]


def svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    phases = largest_real(vh.conj().mT)
    return u * phases, s, (vh.conj().mT * phases).conj().mT


def norms(ords, name):
    return lambda module, x: [getattr(module, name)(x, ord=each) for each in ords]


def einsums(einsum):
    return lambda a, b: [
        einsum("...ij,...jk", a, b),
        einsum("...ii,...jk->k...", a, b),
        einsum("...ij,...ij,...jk->...k", a, a, b),
    ]


IN_LINALG = {"module": (la, np.linalg)}
NOT_SINGULAR = [(np.linalg.LinAlgError, lambda: la.solve(SINGULAR, np.ones(2)))]

RECORDS = {
    "Solve": matrices(
        la.solve,
        np.linalg.solve,
        SYSTEMS,
        pivoting,
        [*NOT_SINGULAR, (ValueError, lambda: la.solve(np.eye(2), VECTOR))],
        takes_special_values=False,
    ),
    "SolveTriangular": matrices(
        lambda a, b: triangular_solves(la.solve_triangular)(a, b),
        triangular_solves(scipy_triangular),
        [[(3, 3), (3, 2)], [(2, 2, 2), (2, 2, 1)], [(2, 2), (2,)], [(0, 0), (0, 2)]],
        regular,
        [(np.linalg.LinAlgError, lambda: la.solve_triangular(np.diag([1, 0]), np.ones(2)))],
    ),
    "Cholesky": both(
        lambda m, x: [m.cholesky(x), m.cholesky(x, upper=True)],
        prepare=regular,
        bad=[(np.linalg.LinAlgError, lambda: la.cholesky(-np.eye(2)))],
        takes_special_values=False,
    ),
    "Det": matrices(la.det, np.linalg.det, SQUARE[1:], domain=(-1, 1)),
    "Slogdet": matrices(la.slogdet, np.linalg.slogdet, prepare=pivoting),
    "Cofactors": matrices(
        op("Cofactors"), cofactors, SQUARE[::2], domain=(-1, 1), takes_special_values=False
    ),
    "Eigh": matrices(la.eigh, eigh),
    "Eig": matrices(la.eig, eig, [[(3, 3)], [(2, 1, 1)], [(0, 0)]], host_ops={"Eig"}),
    "Svd": matrices(lambda x: la.svd(x, full_matrices=False), svd, OBLONG),
    "Qr": matrices(la.qr, np.linalg.qr, OBLONG),
    "Pinv": matrices(la.pinv, np.linalg.pinv, OBLONG),
    "Norm": reduction(
        la.vector_norm,
        np.linalg.vector_norm,
        dtypes=(*FLOATS, "int64"),
        exact=False,
    ),
    "linalg.inv": matrices(
        la.inv, np.linalg.inv, [[(2, 2)], [(0, 0)]], pivoting, takes_special_values=False
    ),
    "linalg.cho_solve": matrices(
        lambda a, b: [la.cho_solve((a, lower), b) for lower in (True, False)],
        lambda a, b: [
            in_double(lambda a, b, lower=lower: scipy.linalg.cho_solve((a, lower), b))(a, b)
            for lower in (True, False)
        ],
        [[(2, 2), (2,)], [(2, 2), (2, 2)]],
        regular,
        [(TypeError, lambda: la.cho_solve(np.eye(2), np.ones(2)))],
    ),
    "linalg.cho_factor": matrices(
        lambda a: [la.cho_factor(a, lower, check_finite=False)[0] for lower in (True, False)],
        lambda a: [np.linalg.cholesky(a, upper=upper) for upper in (False, True)],
        [[(2, 2)]],
        regular,
        takes_special_values=False,
    ),
    "linalg.eigvalsh": both(lambda m, x: m.eigvalsh(x, UPLO="U"), shapes=SQUARE[1:4]),
    "linalg.eigvals": matrices(la.eigvals, lambda x: eig(x)[0], SQUARE[:1], host_ops={"Eig"}),
    "linalg.svdvals": matrices(la.svdvals, np.linalg.svdvals, OBLONG[1:]),
    "linalg.matrix_rank": both(
        lambda m, x: m.matrix_rank(x.mT @ x) if x.ndim > 1 else m.det(x), shapes=OBLONG[:3]
    ),
    "linalg.lstsq": both(
        lambda m, a, b: [y for i, y in enumerate(m.lstsq(a, b)) if i != 2],
        shapes=[[(3, 2), (3,)], [(2, 3), (2, 2)]],
    ),
    "linalg.matrix_power": both(
        lambda m, x: [m.matrix_power(x / 12, n) for n in (0, 1, 5, -2)],
        shapes=SQUARE[1:4],
        prepare=regular,
        takes_special_values=False,
    ),
    "linalg.expm": matrices(
        la.expm,
        in_double(scipy.linalg.expm),
        SQUARE[:4],
        domain=(-2, 1),
        takes_special_values=False,
    ),
    "linalg.vector_norm": Record(
        lambda x: norms((2, 1, 0, 3, -1.5, np.inf, -np.inf), "vector_norm")(la, x),
        lambda x: norms((2, 1, 0, 3, -1.5, np.inf, -np.inf), "vector_norm")(np.linalg, x),
        [[(2, 2)], [()]],
        [(ValueError, lambda: la.vector_norm(VECTOR, ord="fro"))],
        INEXACT,
        exact=False,
    ),
    "linalg.matrix_norm": both(
        norms(("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf), "matrix_norm"),
        shapes=OBLONG[1:2],
        bad=[(ValueError, lambda: la.matrix_norm(WIDE, ord=3))],
        takes_special_values=False,
    ),
    "linalg.norm": Record(
        lambda x: [la.norm(x), la.norm(x, 1, 1), la.norm(x, np.inf, (2, 0), True)],
        lambda x: [np.linalg.norm(x, *rest) for rest in [(), (1, 1), (np.inf, (2, 0), True)]],
        [[(2, 2, 3)]],
        [(ValueError, lambda: la.norm(np.ones((2, 2, 2)), 2))],
        FLOATS,
        exact=False,
    ),
    "linalg.cond": both(
        # NumPy 2.3.0 gives some of these real numbers a complex dtype.
        lambda m, x: [
            m.cond(x, p).real if m is np.linalg else m.cond(x, p) for p in (None, -2, 1, "fro")
        ],
        shapes=SQUARE[1:2],
        prepare=regular,
    ),
    "linalg.multi_dot": Record(
        lambda *xs: la.multi_dot(xs),
        lambda *xs: np.linalg.multi_dot(xs),
        [[(3, 1), (1, 3), (3, 2)], [(2,), (2, 3), (3,)]],
        [(ValueError, lambda: la.multi_dot([WIDE]))],
        FLOATS,
        exact=False,
    ),
    "linalg.cross": product("cross", [[(3, 2), (3, 1)]], [(2, 3), (2, 3)], axis=-2, **IN_LINALG),
    "linalg.outer": product("outer", [[(2,), (3,)]], [(2, 2), (2,)], **IN_LINALG),
    "linalg.diagonal": product("diagonal", [[(2, 2, 3)], [(2, 0)]], [(2,)], offset=1, **IN_LINALG),
    "linalg.trace": product("trace", [[(2, 3, 2)], [(1, 1)]], [(2,)], offset=-1, **IN_LINALG),
    "tensordot": product("tensordot", [[(2, 3, 1), (3, 2)]], [(2, 3), (2, 3)], ([1, 0], [0, 1])),
    "vecdot": product("vecdot", [[(2, 3), (3,)], [(0,), (0,)]], [(1,), (3,)]),
    "dot": product("dot", [[(3,), (3,)], [(2, 2), (2, 2, 1)], [(), (2,)]], [(2,), (3,)]),
    "vdot": product("vdot", [[(2, 2), (4,)]], [(2,), (3,)]),
    "inner": product("inner", [[(2, 2), (1, 3, 2)], [(2,), ()]], [(2,), (3,)]),
    "outer": product("outer", [[(2, 2), (2,)], [(), (0,)]], None),
    "kron": product("kron", [[(2, 2), (3,)], [(), (2, 0)]], None),
    "trace": product("trace", [[(3, 2, 2)]], [(2,)]),
    "cross": product("cross", [[(2, 3), (3,)]], [(4,), (4,)], axisc=0),
    "einsum": Record(
        einsums(un.einsum),
        einsums(np.einsum),
        [[(2, 2), (2, 3)], [(2, 1, 2, 2), (2, 2, 1)]],
        [
            (ValueError, lambda: un.einsum("ij,jk", WIDE, WIDE)),
            (ValueError, lambda: un.einsum("ii", WIDE)),
            (ValueError, lambda: un.einsum("i", WIDE)),
            (ValueError, lambda: un.einsum("ij->k", WIDE)),
            (ValueError, lambda: un.einsum("ij,jk", WIDE)),
        ],
        (*FLOATS, "int8", "bool"),
        domain=(-1.5, 1.5),
        exact=False,
    ),
}
