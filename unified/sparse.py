"""Sparse matrices, with the names of `scipy.sparse`.

Wherever these take a sparse matrix, it may be one of SciPy's. A function that makes a matrix gives
a `csr_array`, unless its `format` asks for another.
"""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import sparse_grad as _sparse_grad  # noqa: F401
from unified.ops.sparse.building import (
    block_array as block_array,
    block_diag as block_diag,
    diags_array as diags_array,
    eye_array as eye_array,
    hstack as hstack,
    kron as kron,
    tril as tril,
    triu as triu,
    vstack as vstack,
)
from unified.ops.sparse.matrix import (
    coo_array as coo_array,
    csc_array as csc_array,
    csr_array as csr_array,
)
from unified.ops.sparse.solving import logdet as logdet, spsolve as spsolve
from unified.solvers.iterative.api import cg as cg, gmres as gmres

_publish(__name__)
