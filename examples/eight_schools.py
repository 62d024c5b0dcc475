"""Eight schools by Hamiltonian Monte Carlo: all the chains, and their tuning, in one compiled call.

The data are the effects of coaching on test scores, from Gelman et al., Bayesian Data Analysis.
"""

import numpy as np

import unified as un

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
# The means of mu and tau in posteriordb's reference draws, and their own Monte Carlo errors.
PUBLISHED, PUBLISHED_ERRORS = np.array([4.41, 3.60]), np.array([0.033, 0.032])
CHAINS, WARM_UP, DRAWS, LEAPS = 64, 500, 2000, 12

rng = un.random.default_rng(0)


def potential(q: un.Tensor) -> un.Tensor:
    """Minus the log posterior of mu, log(tau) and the eight standardised effects."""
    mu, tau, z = q[0], un.exp(q[1]), q[2:]
    # mu ~ normal(0, 5) and tau ~ half-Cauchy(0, 5); q[1] is the logarithm of d(tau) / d(q[1]).
    prior = (mu / 5) ** 2 / 2 + un.log1p((tau / 5) ** 2) - q[1] + un.sum(z**2) / 2
    return prior + un.sum(((EFFECTS - mu - tau * z) / ERRORS) ** 2) / 2


# A proposal at which a model's odeint, root or cholesky fails gets NaN, and is rejected below.
@un.errstate(failure="nan")
def transition(q: un.Tensor, size: un.Tensor) -> tuple[un.Tensor, un.Tensor]:
    """The next point of a chain, and the chance that it had of moving."""
    size = size * rng.uniform(0.5, 1.5)  # So that no orbit keeps coming back to its start.

    def leapfrog(state, _):
        q, p = state
        q = q + size / 2 * p
        p = p - size * un.grad(potential)(q)
        return (q + size / 2 * p, p), None

    p = rng.normal(size=q.shape)
    (new_q, new_p), _ = un.scan(leapfrog, (q, p), length=LEAPS)
    gain = potential(q) - potential(new_q) + un.sum(p**2 - new_p**2) / 2
    chance = un.where(un.isnan(gain), 0.0, un.exp(un.minimum(gain, 0.0)))
    return un.where(rng.random() < chance, new_q, q), chance


def chain(start: un.Tensor) -> un.Tensor:
    """Draws of (mu, tau), once the step size is tuned so that nine moves in ten are accepted."""

    def tune(state, rate):
        q, chance = transition(*state)
        return (q, state[1] * un.exp(rate * (chance - 0.9))), None

    def draw(q, _):
        q, _ = transition(q, size)
        return q, un.stack([q[0], un.exp(q[1])])

    (q, size), _ = un.scan(tune, (start, 0.1), np.arange(1, WARM_UP + 1) ** -0.5)
    return un.scan(draw, q, length=DRAWS)[1]


def exact_means() -> np.ndarray:
    """The same means by quadrature, with the eight effects integrated out."""
    mu, tau = np.meshgrid(np.linspace(-20, 30, 101), np.geomspace(1e-5, 300, 200))
    variance = ERRORS**2 + tau[..., None] ** 2
    misfit = np.sum((EFFECTS - mu[..., None]) ** 2 / variance + np.log(variance), axis=-1)
    weights = np.exp(-(misfit + (mu / 5) ** 2) / 2) * tau / (1 + (tau / 5) ** 2)
    return np.array([np.average(mu, weights=weights), np.average(tau, weights=weights)])


def main() -> None:
    """Sample, and compare the means to within four standard errors."""
    draws = un.function(un.vmap(chain))(rng.normal(size=(CHAINS, 10))).numpy()
    means, exact = draws.mean(axis=(0, 1)), exact_means()
    errors = draws.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(CHAINS)  # Chains are independent.

    print(f"{'':4}{'mean':>7}{'error':>8}{'published':>11}{'quadrature':>12}")
    for row in zip(["mu", "tau"], means, errors, PUBLISHED, exact, strict=True):
        print("{:4}{:7.3f}{:8.3f}{:11.2f}{:12.3f}".format(*row))
    np.testing.assert_array_less(errors, 0.03)  # Or else stuck chains would pass.
    np.testing.assert_array_less(abs(means - PUBLISHED), 4 * np.hypot(errors, PUBLISHED_ERRORS))
    np.testing.assert_array_less(abs(means - exact), 4 * errors)


if __name__ == "__main__":
    main()
