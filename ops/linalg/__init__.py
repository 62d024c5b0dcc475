"""Linear algebra on stacks of matrices.

Read `matmul` first, then `matrices`, which has what the rest share.

`solving`, `determinants` and `factorisations` define the ops that call LAPACK. As in NumPy, these
work in double precision and round the result. They call SciPy's LAPACK, as native code does, so
every mode finds the same pivots, signs and bases.
"""
