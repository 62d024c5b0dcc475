"""Optimal control by collocation, with derivatives that find their own sparse pattern.

Choose `u(t)` to make `y(2)` as large as possible, where `dy/dt = 2.5 * (y * u - y - u**2)` and
`y(0) = 1`. The slope is greatest at `u = y / 2`, and then `y = 4 / (1 + 3 * exp(2.5 * t))`.
"""

import numpy as np

import unified as un

STEPS, END = 3000, 2.0
TIMES = np.linspace(0, END, STEPS + 1)


def defects(plan: dict) -> np.ndarray:
    """How far each step is from the midpoint rule."""
    y, u = np.concatenate([np.ones(1), plan["y"]]), plan["u"]
    middle = (y[1:] + y[:-1]) / 2
    return np.diff(y) * STEPS / END - 2.5 * (middle * u - middle - u**2)


def main() -> None:
    """Solve for all the states and controls at once, and compare with the closed form."""
    fit = un.optimize.minimize(
        lambda plan: -1e6 * plan["y"][-1],
        {"y": np.exp(-2.5 * TIMES[1:]), "u": np.zeros(STEPS)},
        constraints={"type": "eq", "fun": defects},
        sparse=True,
    )
    exact = 4 / (1 + 3 * np.exp(2.5 * TIMES))
    print(f"{2 * STEPS} unknowns, {fit.jac[0].nnz} entries in the Jacobian, {fit.nit} iterations")
    print(f"y(2) = {fit.x['y'][-1]:.7f}; exactly {exact[-1]:.7f}")
    assert fit.success
    np.testing.assert_allclose(fit.x["y"], exact[1:], atol=1e-6)
    np.testing.assert_allclose(fit.x["u"], (exact[1:] + exact[:-1]) / 4, atol=1e-5)


if __name__ == "__main__":
    main()
