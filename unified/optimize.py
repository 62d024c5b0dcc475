"""Optimisers, fitting and roots."""

from unified.core.process.namespaces import publish as _publish
from unified.solvers.optimize.classic_roots import fsolve as fsolve, newton as newton
from unified.solvers.optimize.descent import (
    SGD as SGD,
    Adam as Adam,
    clip_by_global_norm as clip_by_global_norm,
)
from unified.solvers.optimize.fitting import least_squares as least_squares, minimize as minimize
from unified.solvers.optimize.roots import brentq as brentq, root as root

_publish(__name__)
