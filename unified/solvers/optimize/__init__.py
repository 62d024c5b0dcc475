"""Optimisers, SciPy's fitting, and roots. The three parts can be read in any order.

- `descent`: `SGD` and `Adam`, each an `Optimizer` that keeps its state in tensors.
- `fitting`: `minimize` and `least_squares`, which give SciPy compiled exact derivatives.
  `failed_points` makes SciPy back off from where the function fails, and `sharing` keeps the
  compiled code from one fit to the next.
- `roots`: `root` and `brentq`, which differentiate implicitly what `newton` and `brent` find.
  `classic_roots` has `fsolve`, and SciPy's `newton`, whose iterations are in `secant`.
"""
