"""Integrals and differential equations."""

from unified.core.process.namespaces import publish as _publish
from unified.ops.signal.integration import (
    cumulative_trapezoid as cumulative_trapezoid,
    simpson as simpson,
)
from unified.ops.signal.sampled import trapezoid as trapezoid
from unified.solvers.integrate.ivp import solve_ivp as solve_ivp
from unified.solvers.integrate.ode import odeint as odeint
from unified.solvers.quadrature.api import quad as quad

_publish(__name__)
