"""Linear algebra on matrices, or on stacks of them in the last two axes."""

from unified.core.errors import LinAlgError as LinAlgError
from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import (
    factorisation_grad as _factorisation_grad,  # noqa: F401
    linalg_grad as _linalg_grad,  # noqa: F401
)
from unified.ops.basic.shaping import matrix_transpose as matrix_transpose
from unified.ops.linalg.banded import solve_banded as solve_banded
from unified.ops.linalg.contractions import tensordot as tensordot, vecdot as vecdot
from unified.ops.linalg.determinants import det as det, slogdet as slogdet
from unified.ops.linalg.factorisations import (
    eig as eig,
    eigh as eigh,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
    qr as qr,
    svd as svd,
    svdvals as svdvals,
)
from unified.ops.linalg.functions import expm as expm, matrix_power as matrix_power
from unified.ops.linalg.least_squares import (
    lstsq as lstsq,
    matrix_rank as matrix_rank,
    pinv as pinv,
)
from unified.ops.linalg.matmul import matmul as matmul
from unified.ops.linalg.norms import (
    cond as cond,
    matrix_norm as matrix_norm,
    norm as norm,
    vector_norm as vector_norm,
)
from unified.ops.linalg.products import (
    cross as cross,
    diagonal as diagonal,
    multi_dot as multi_dot,
    outer as outer,
    trace as trace,
)
from unified.ops.linalg.solving import (
    cho_factor as cho_factor,
    cho_solve as cho_solve,
    cholesky as cholesky,
    inv as inv,
    solve as solve,
    solve_triangular as solve_triangular,
)

_publish(__name__)
