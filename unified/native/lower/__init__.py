"""Stage 4: from a graph to a `Block` of steps.

Read `lowering`. It gives each value a formula for its element at any index, so that views and
elementwise ops cost nothing until something needs their result in memory. `Schedule` then stores
such values in buffers, and merges stores into kernels.

Before that, `merging` makes one update of two, and `updates` orders the nodes. After it, `limits`
ends loops where their masks do.

An op is lowered by its formula from `math`, or by its rule in one of the `*_rules`. One with
neither is decomposed if it can be, and otherwise becomes a call of its NumPy kernel.
"""

# They register rules.
from unified.native.lower import array_rules, math_rules, position_rules  # noqa: F401
