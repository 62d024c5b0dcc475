"""The linear algebra that SciPy has and NumPy lacks."""

import numpy as np
import scipy.linalg

import unified as un
from records.linalg import in_double, matrices

la = un.linalg


def dominant(ab):
    """The largest elements are in the last diagonal, so that rows are swapped."""
    return ab + np.array([[4], [8], [12]], ab.dtype)


def banded_solves(solve):
    return lambda ab, b: [solve(bands, ab, b) for bands in ((1, 1), (0, 2))]


def scipy_banded(bands, ab, b):
    return in_double(lambda ab, b: scipy.linalg.solve_banded(bands, ab, b))(ab, b)


RECORDS = {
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
