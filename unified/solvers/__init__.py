"""What is built on gradients: optimisers, SciPy's fitting, differential equations and roots.

- `descent`: SGD and Adam. `fitting`: `minimize` and `least_squares`.
- `unknowns`: the user's containers as the one vector that a solver works on.
- `problem` traces the user's function, and `solver_op` runs a method on it as one op, whose
  derivatives the method is told about.
- `ode` (with `runge_kutta` and `probes`) and `roots` (with `searches`) are such methods.
"""
