"""Differential equations.

Read `runge_kutta` first: a `Step` is the solution between two times. `ode` has `odeint`, which
chooses the steps, and `sensitivities` makes that choice suit the derivatives too.
"""
