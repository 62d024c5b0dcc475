"""What the NumPy kernels and the back ends must compute alike, written once for all of them.

`values.Value` is what a back end's values can do, and `edge_cases` builds NumPy's exact functions
from that. `sizes` is where a back end takes in a shape. This layer imports only from `core`.
"""
