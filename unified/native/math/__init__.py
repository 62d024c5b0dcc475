"""Stage 3: the formula of each elementwise op, as a function from `Expr`s to an `Expr`.

Read `registry`, whose `FORMULAS` lists them by op type, and then `exponentials` as an example. The
formulas branch only for rare operands, so they vectorise. They are made of `floats` and
`polynomials`.

`special`, `gamma` and `random` load only when a graph needs more than the others offer.
"""

# They register their formulas.
from unified.native.math import exact, exponentials, powers, trigonometry  # noqa: F401
