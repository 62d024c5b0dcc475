"""Branches, loops and errors of converted code.

Python runs a branch whose condition it knows, and any loop outside a trace. Otherwise the blocks
are traced, each in a `Region`, and what they changed is undone and becomes an output of the op.

- `variables` has the variables that a block binds, and `conditions` the truth of values.
- `branches` records a `Cond`.
- `loops` decides whether to compile a loop, which `carrying` then does.
- `errors` makes checks of the errors that depend on data, and `messages` lets those show values.
"""
