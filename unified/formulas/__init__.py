"""What the NumPy kernels and the back ends must compute alike, written once for all of them.

`values.Value` is what a back end's values can do, and `edge_cases` builds NumPy's exact functions
from that. `sizes` is where a back end takes in a shape. This layer imports only from `core`.

Each of the others serves one family of ops: `sums` the long sums and products, `windows` the
convolutions and pooling, `threefry` the random numbers, `tiny_matrices` and `lapack_workspace` the
linear algebra, and `fractions`, with `taylor`, the incomplete gamma and beta functions.
"""
