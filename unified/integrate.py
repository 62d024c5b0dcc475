"""Differential equations."""

from unified.core.process.namespaces import publish as _publish
from unified.solvers.integrate.ode import odeint as odeint

_publish(__name__)
