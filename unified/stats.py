"""Probability distributions, with SciPy's names and parameters. All compute in float64.

Continuous, with `loc` and `scale` after any shape parameters: `beta(a, b)`, `cauchy`, `chi2(df)`,
`expon`, `gamma(a)`, `halfcauchy`, `halfnorm`, `invgamma(a)`, `laplace`, `logistic`, `lognorm(s)`,
`norm`, `t(df)`, `truncnorm(a, b)`, `uniform`, `vonmises(kappa)` and `weibull_min(c)`. They have
`pdf` and `logpdf`.

Discrete, with `loc`: `bernoulli(p)`, `binom(n, p)`, `nbinom(n, p)` and `poisson(mu)`. They have
`pmf` and `logpmf`.

Both kinds have `cdf`, `logcdf`, `sf`, `logsf`, `ppf`, `isf`, `mean`, `var`, `std`, `median`,
`support` and `interval`.

Of vectors: `multivariate_normal(mean=None, cov=1, allow_singular=False)` has `pdf` and `logpdf`,
`dirichlet(alpha)` has those, `mean` and `var`, and `multinomial(n, p)` has `pmf`, `logpmf` and
`mean`.

A method takes the parameters after its own argument, as in `gamma.logsf(t, a, scale=s)`. Or call
the distribution to freeze them: `gamma(a, scale=s).logsf(t)`.
"""

from unified import special as _special  # noqa: F401 (for its rules)
from unified.core.process.namespaces import publish as _publish
from unified.ops.stats.circular import vonmises as vonmises
from unified.ops.stats.discrete import (
    bernoulli as bernoulli,
    binom as binom,
    nbinom as nbinom,
    poisson as poisson,
)
from unified.ops.stats.elementary import (
    cauchy as cauchy,
    expon as expon,
    halfcauchy as halfcauchy,
    laplace as laplace,
    logistic as logistic,
    uniform as uniform,
    weibull_min as weibull_min,
)
from unified.ops.stats.gamma_family import (
    beta as beta,
    chi2 as chi2,
    gamma as gamma,
    invgamma as invgamma,
    t as t,
)
from unified.ops.stats.multivariate import (
    dirichlet as dirichlet,
    multinomial as multinomial,
    multivariate_normal as multivariate_normal,
)
from unified.ops.stats.normal import (
    halfnorm as halfnorm,
    lognorm as lognorm,
    norm as norm,
    truncnorm as truncnorm,
)

_publish(__name__)
