"""What is built on gradients: optimisers, roots, differential equations and integrals.

The first two are in `optimize`, and the others in `integrate` and `quadrature`. `iterative` solves
linear systems.

The modules here are what those share. Read them in this order:

- `arguments` checks the user's settings.
- `unknowns`: `Unknowns` is the user's containers as the one vector that a solver works on.
- `problem`: a `Problem` is the user's function, traced, with its parameters made explicit.
- `solver_op` runs a `Method` on it as one op, and tells the method which derivatives are taken.
- `failures`: an `Outcome` is how a method says that it has failed.
- `matrices` takes dense and sparse Jacobians alike, and `jumps` shows where a function jumps.
"""
