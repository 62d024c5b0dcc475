"""Our counterparts of SciPy's distributions, frozen or not."""

from typing import Any

import numpy as np

from unified.core.process import lazy
from unified.ops.stats.distribution import Distribution, Frozen


def _family(theirs: object) -> Distribution | None:
    """SciPy copies a family to freeze it, so this goes by its class."""
    ours, scipy = lazy.load("unified.stats"), lazy.load("scipy.stats")
    name = type(theirs).__name__.removesuffix("_gen")
    stock = getattr(scipy, name, None)
    is_stock = type(theirs) is type(stock) and all(
        getattr(theirs, end, None) == getattr(stock, end, None) for end in ("a", "b")
    )
    return getattr(ours, name, None) if is_stock else None


def _factorised_covariance(theirs: Any) -> Any:
    """What a frozen normal distribution was made with. Its `cov` may have been written to since."""
    whitening = theirs.cov_object.whiten(np.eye(theirs.dim))
    is_regular = theirs.cov_object.rank == theirs.dim
    root = np.linalg.inv(whitening) if is_regular else np.linalg.pinv(whitening)
    return root.T @ root


def from_scipy(theirs: Any) -> Distribution | Frozen | None:
    """Ours for one of SciPy's distributions, or None if we lack it."""
    if ours := _family(theirs):
        return ours
    if ours := _family(getattr(theirs, "dist", None)):
        return ours(*theirs.args, **theirs.kwds)
    if (ours := _family(getattr(theirs, "_dist", None))) is None:
        return None
    if ours.name == "multivariate_normal":
        parameters = {"mean": theirs.mean, "cov": _factorised_covariance(theirs)}
        return Frozen(ours, parameters, allow_singular=bool(theirs.cov_object.rank < theirs.dim))
    return Frozen(ours, {name: getattr(theirs, name) for name in ours._signature.parameters})
