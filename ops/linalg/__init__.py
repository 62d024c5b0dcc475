"""Linear algebra on stacks of matrices.

Read `matmul` first, then `matrices`, which has what the rest share.

`solving`, `determinants`, `factorisations`, `lu`, `banded`, `equations` and `roots` define the ops
that call LAPACK, and `tiny_stacks` has kernels for where that would be slow. As in NumPy, they work
in double precision and round the result; only a triangular solve keeps float32, as in SciPy. All
but `Eig` call SciPy's LAPACK, as native code does, so every mode finds the same pivots, signs and
bases.
"""
