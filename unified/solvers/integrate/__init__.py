"""Differential equations.

Read `steps` first: a `Step` is the solution between two times. Then, from the bottom up:

- `runge_kutta` and `rosenbrock` are the steppers; `linearisation` is the latter's linear algebra.
- `system` is the equation as they see it, with the `sensitivities` that a derivative needs.
- `control` chooses the steps, and `watching` notes stiffness and swamped elements on the way.
- `switches` finds where an equation jumps; `hopping` steps up to that, and `crossings` over it.
- `trajectory` gives the solution at given times. `ode` makes `odeint` of it.
- `solve_ivp` takes its arguments in `ivp`, and runs the two `passes` in `solution`, which also find
  `events`. `results` is what it gives.
"""
