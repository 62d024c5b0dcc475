"""Finding a plate's conductivity from its temperatures, through a solver written for SciPy.

The temperature obeys `-div(k grad u) = f` on the unit square, and is 0 on its edge.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import unified as un

SIZE = 32
X, Y = np.meshgrid(*[(np.arange(SIZE) + 1) / (SIZE + 1)] * 2)
LINE = sp.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=(SIZE + 1, SIZE))
# The difference across each face between two cells, and the mean of the cells beside it.
ACROSS = sp.vstack([sp.kron(LINE, sp.eye_array(SIZE)), sp.kron(sp.eye_array(SIZE), LINE)]).tocsr()
BESIDE = sp.diags_array(1 / abs(ACROSS).sum(axis=1)) @ abs(ACROSS)
# Four experiments, each of which heats the plate in another way.
HEATING = np.stack([x.ravel() for x in (X, 1 - X, np.cos(np.pi * Y), np.cos(np.pi * X))], axis=1)


def temperatures(log_conductivity: np.ndarray) -> np.ndarray:
    """A column for each experiment, by finite volumes."""
    conductance = sp.diags_array(BESIDE @ np.exp(log_conductivity)) * (SIZE + 1) ** 2
    return spsolve((ACROSS.T @ conductance @ ACROSS).tocsc(), HEATING)


def main() -> None:
    """Hide a patch that conducts well and one that conducts badly, and find them again."""
    patches = [np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 0.02) for x, y in ((0.3, 0.35), (0.7, 0.65))]
    truth = (patches[0] - patches[1]).ravel()
    measured = temperatures(truth)

    @un.convert
    def misfit(log_conductivity):
        errors = ACROSS @ (temperatures(log_conductivity) - measured) * (SIZE + 1)
        roughness = np.sum(np.diff(log_conductivity.reshape(SIZE, SIZE)) ** 2)
        return 1e3 * np.sum(errors**2) + 1e-3 * roughness

    fit = un.optimize.minimize(misfit, np.zeros(SIZE**2), method="L-BFGS-B")
    error = np.linalg.norm(fit.x.numpy() - truth) / np.linalg.norm(truth)
    print(f"{SIZE**2} unknowns, {fit.nit} iterations, relative error {error:.1e}")
    assert fit.success
    np.testing.assert_array_less(error, 1e-4)


if __name__ == "__main__":
    main()
