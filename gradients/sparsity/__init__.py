"""Sparse Jacobians and Hessians, in three steps.

1. `dependence` finds the pattern, from the graph of one pass of the derivative. It keeps what each
   element depends on in `links`, and has a rule for each kind of op in `rules`.
2. `colouring` groups the columns that share no row, so that one pass gives them all.
3. `compression` runs those passes together, and picks the entries out of their results.
"""
