"""The linear algebra that SciPy has and NumPy lacks."""

import numpy as np
import scipy.linalg

import unified as un
from records.kinds import Record, op
from records.linalg import OBLONG, SINGULAR, in_double, matrices, pivoting, regular

la = un.linalg


def dominant(ab):
    """The largest elements are in the last diagonal, so that rows are swapped."""
    return ab + np.array([[4], [8], [12]], ab.dtype)


def banded_solves(solve):
    return lambda ab, b: [solve(bands, ab, b) for bands in ((1, 1), (0, 2))]


def scipy_banded(bands, ab, b):
    return in_double(lambda ab, b: scipy.linalg.solve_banded(bands, ab, b))(ab, b)


def definite_band(ab):
    return ab + np.array([[6], [0]], ab.dtype)


def scipy_cholesky_banded(ab):
    """The corner, which is not read, is left out."""
    return in_double(lambda ab: scipy.linalg.cholesky_banded(ab, lower=True))(ab)[..., :-1]


def scipy_lu(a):
    factors = [scipy.linalg.lu(x.astype(np.result_type(x, float))) for x in a]
    p, *others = map(np.stack, zip(*factors, strict=True))
    return [p.astype(a.real.dtype), *(x.astype(a.dtype) for x in others)]


def scipy_sylvester(a, b, q):
    wide = [x.astype(np.result_type(x, float)) for x in (a, regular(b), q)]
    return scipy.linalg.solve_sylvester(*wide).astype(a.dtype)


def sum_of_cubed_eigenvalues(a):
    return un.sum(la.eigvalsh(a + a.mT) ** 3)


def rows_after_swaps(a):
    return op("RowOrder")(la.lu_factor(a)[1])


STACKS = [[(2, 3, 3)], [(1, 3, 2)], [(1, 2, 3)]]
FINITE = {"takes_special_values": False}

RECORDS = {
    "CholeskyBanded": matrices(
        lambda ab: la.cholesky_banded(ab, lower=True)[..., :-1],
        scipy_cholesky_banded,
        [[(2, 4)], [(2, 2, 3)]],
        definite_band,
        [(np.linalg.LinAlgError, lambda: la.cholesky_banded(-np.ones((1, 2))))],
        dtypes=("float32", "float64"),
        domain=(-1, 1),
        **FINITE,
    ),
    "Lu": matrices(la.lu, scipy_lu, STACKS, **FINITE),
    "RowOrder": matrices(
        rows_after_swaps,
        lambda a: scipy.linalg.lu(a, p_indices=True)[0].argsort().astype(np.int32),
        [[(3, 3)]],
        pivoting,
        **FINITE,
    ),
    "SolveSylvester": matrices(
        lambda a, b, q: la.solve_sylvester(a, regular(b), q),
        scipy_sylvester,
        [[(3, 3), (2, 2), (3, 2)], [(2, 1, 1), (2, 2, 2), (2, 1, 2)]],
        regular,
        [(np.linalg.LinAlgError, lambda: la.solve_sylvester(SINGULAR, SINGULAR, np.eye(2)))],
        **FINITE,
    ),
    "Sqrtm": matrices(
        la.sqrtm,
        in_double(scipy.linalg.sqrtm),
        [[(3, 3)], [(2, 2, 2)], [(0, 0)]],
        regular,
        [(np.linalg.LinAlgError, lambda: la.sqrtm(-np.eye(2)))],
        host_ops={"Sqrtm"},
        **FINITE,
    ),
    "Polar": matrices(
        lambda a: la.polar(a)[0],
        in_double(lambda a: scipy.linalg.polar(a)[0]),
        OBLONG[:3],
        bad=[(ValueError, lambda: la.polar(np.eye(2), "up"))],
        **FINITE,
    ),
    "SpectralGradient": Record(
        un.grad(sum_of_cubed_eigenvalues),
        lambda a: 6 * (a + a.mT) @ (a + a.mT),
        [[(3, 3)], [(2, 2, 2)]],
        [(np.linalg.LinAlgError, lambda: la.eigvalsh(np.ones((2, 3))))],
        ("float64",),
        exact=False,
        roundings=64,
        **FINITE,
    ),
    "SolveBanded": matrices(
        banded_solves(la.solve_banded),
        banded_solves(scipy_banded),
        [[(3, 4), (4,)], [(2, 3, 2), (2, 2, 2)], [(3, 0), (0,)]],
        dominant,
        [
            (np.linalg.LinAlgError, lambda: la.solve_banded((0, 0), np.eye(1, 2), np.ones(2))),
            (ValueError, lambda: la.solve_banded((1, 0), np.ones((3, 2)), np.ones(2))),
            (TypeError, lambda: la.solve_banded(1, np.ones((3, 2)), np.ones(2))),
        ],
        domain=(-1, 1),
        takes_special_values=False,
    ),
}
