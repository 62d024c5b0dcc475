"""The posterior of the Lotka-Volterra model, sampled by nutpie from plain NumPy and SciPy code.

The model is that of Carpenter's case study, on the pelts of `lotka_volterra.py`. The reference is
posteriordb's "hudson_lynx_hare-lotka_volterra". It needs `pip install nutpie`.
"""

import numpy as np
import nutpie
from lotka_volterra import PELTS, YEARS, growth
from nutpie.compiled_pyfunc import from_pyfunc
from scipy import integrate, stats

import unified as un

NAMES = ["alpha", "beta", "gamma", "delta", "hares", "lynxes", "sigma hares", "sigma lynxes"]
# The means of posteriordb's reference draws, and their own Monte Carlo errors.
PUBLISHED = np.array([0.54686, 0.027747, 0.80010, 0.024086, 34.035, 5.9359, 0.24806, 0.25102])
PUBLISHED_ERRORS = np.array([6.3e-4, 4.1e-5, 8.8e-4, 3.5e-5, 0.029, 0.0053, 4.4e-4, 4.4e-4])
# A cycle of about ten years around populations of about 25, from the first year's counts.
GUESS = np.log([0.7, 0.7 / 25, 0.7, 0.7 / 25, *PELTS[0], 0.3, 0.3])
CHAINS, DRAWS, BATCHES = 4, 1000, 40


def log_posterior(logarithms: np.ndarray) -> float:
    """Of the logarithms of the rates, of the first populations, and of the errors of the counts."""
    rates, first, sigma = np.split(np.exp(logarithms), [4, 6])
    populations = integrate.odeint(growth, first, YEARS, (rates,), rtol=1e-6, atol=1e-6)
    return (
        stats.norm.logpdf(rates, [1, 0.05, 1, 0.05], [0.5, 0.05, 0.5, 0.05]).sum()
        + stats.lognorm.logpdf(first, 1, scale=10).sum()
        + stats.lognorm.logpdf(sigma, 1, scale=np.exp(-1)).sum()
        + stats.lognorm.logpdf(PELTS, sigma, scale=populations).sum()
        + logarithms.sum()  # For the change of variables.
    )


# A proposal at which the equation cannot be solved gets NaN, which the sampler rejects.
compiled = un.function(un.errstate(failure="nan")(un.value_and_grad(un.convert(log_posterior))))


def density(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
    """The value and the gradient, as nutpie takes them."""
    value, gradient = compiled(logarithms)
    return value.item(), np.array(gradient)


def main() -> None:
    """Sample, and compare the means to within four standard errors."""
    density(GUESS)  # It is compiled once, before the chains start on their threads.
    model = from_pyfunc(
        len(NAMES),
        lambda: density,
        lambda *_: lambda logarithms: {"parameters": np.exp(logarithms)},
        [np.dtype(float)],
        [(len(NAMES),)],
        ["parameters"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).normal(GUESS, 0.05),
    )
    trace = nutpie.sample(model, chains=CHAINS, draws=DRAWS, seed=0, progress_bar=False)
    batches = trace.posterior["parameters"].to_numpy().reshape(BATCHES, -1, len(NAMES)).mean(axis=1)
    means, errors = batches.mean(axis=0), batches.std(axis=0, ddof=1) / np.sqrt(BATCHES)

    print(f"{'':13}{'mean':>9}{'error':>9}{'published':>11}")
    for row in zip(NAMES, means, errors, PUBLISHED, strict=True):
        print("{:13}{:9.4g}{:9.1g}{:11.4g}".format(*row))
    np.testing.assert_array_less(errors, 0.01 * PUBLISHED)  # Or else stuck chains would pass.
    np.testing.assert_array_less(abs(means - PUBLISHED), 4 * np.hypot(errors, PUBLISHED_ERRORS))


if __name__ == "__main__":
    main()
