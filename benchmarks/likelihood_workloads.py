"""Log likelihoods as statisticians write them. See `workloads`.

For us `xp` and `stats` are NumPy's and SciPy's own, and the function is converted. For
JAX they are its counterparts of those.
"""

import numpy as np


def _regressors(rng, rows, columns):
    """A design with an intercept, and true coefficients."""
    design = np.column_stack([np.ones(rows), rng.standard_normal((rows, columns - 1))])
    return design, rng.standard_normal(columns) / 4


def censored(lib, rows=5000, columns=8):
    """Survival times of a gamma distribution whose scale is regressed. A third are censored."""
    xp, stats, convert = lib.scientific()

    def loss(theta, x, time, died):
        shape, scale = xp.exp(theta[0]), xp.exp(x @ theta[1:])
        density = stats.gamma.logpdf(time, shape, scale=scale)
        survival = stats.gamma.logsf(time, shape, scale=scale)
        return -xp.sum(xp.where(died, density, survival))

    x, effects = _regressors(rng := np.random.default_rng(0), rows, columns)
    life, follow_up = rng.gamma(2.5, np.exp(x @ effects)), rng.exponential(6.0, rows)
    start = np.append(0.8, 0.9 * effects)
    return convert(loss), start, x, np.minimum(life, follow_up), life < follow_up


def counts(lib, rows=10_000, columns=8):
    """Negative binomial regression, with priors on the coefficients and the dispersion."""
    xp, stats, convert = lib.scientific()

    def loss(theta, x, y):
        size, mean = xp.exp(theta[0]), xp.exp(x @ theta[1:])
        prior = xp.sum(stats.norm.logpdf(theta[1:], 0, 2.5)) + stats.gamma.logpdf(size, 2, scale=5)
        return -xp.sum(stats.nbinom.logpmf(y, size, size / (size + mean))) - prior

    x, effects = _regressors(rng := np.random.default_rng(1), rows, columns)
    effects[0] += 2
    y = rng.negative_binomial(3, 3 / (3 + np.exp(x @ effects)))
    return convert(loss), np.append(1.0, 0.9 * effects), x, y


def multilevel(lib, rows=10_000, columns=4, groups=100):
    """Regression with an intercept for each group, and t errors of unknown degrees of freedom."""
    xp, stats, convert = lib.scientific()

    def loss(theta, x, group, y):
        df, noise, spread = xp.exp(theta[:3])
        slopes, levels = theta[3 : 3 + columns], theta[3 + columns :]
        fit = xp.sum(stats.t.logpdf(y, df, x @ slopes + levels[group], noise))
        prior = stats.gamma.logpdf(df, 2, scale=10) + stats.expon.logpdf(spread)
        return -(fit + xp.sum(stats.norm.logpdf(levels, 0, spread)) + prior)

    x, effects = _regressors(rng := np.random.default_rng(2), rows, columns)
    levels, group = rng.standard_normal(groups), rng.integers(groups, size=rows)
    y = x @ effects + levels[group] + rng.standard_t(4, rows) / 2
    start = np.concatenate([[1.5, -0.5, 0.1], 0.9 * effects, 0.9 * levels])
    return convert(loss), start, x, group, y


LIKELIHOOD_WORKLOADS = (censored, counts, multilevel)
