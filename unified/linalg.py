"""Linear algebra on matrices, or on stacks of them in the last two axes."""

from unified.core.errors import LinAlgError as LinAlgError
from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import (
    factorisation_grad as _factorisation_grad,  # noqa: F401
    linalg_grad as _linalg_grad,  # noqa: F401
)
from unified.ops.basic.shaping import matrix_transpose as matrix_transpose
from unified.ops.linalg.banded import (
    cho_solve_banded as cho_solve_banded,
    cholesky_banded as cholesky_banded,
    solve_banded as solve_banded,
    solveh_banded as solveh_banded,
)
from unified.ops.linalg.contractions import tensordot as tensordot, vecdot as vecdot
from unified.ops.linalg.determinants import det as det, slogdet as slogdet
from unified.ops.linalg.equations import (
    solve_continuous_lyapunov as solve_continuous_lyapunov,
    solve_discrete_lyapunov as solve_discrete_lyapunov,
    solve_sylvester as solve_sylvester,
)
from unified.ops.linalg.factorisations import (
    eig as eig,
    eigh as eigh,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
    qr as qr,
    svd as svd,
    svdvals as svdvals,
)
from unified.ops.linalg.functions import (
    coshm as coshm,
    cosm as cosm,
    expm as expm,
    expm_frechet as expm_frechet,
    matrix_power as matrix_power,
    sinhm as sinhm,
    sinm as sinm,
    tanhm as tanhm,
    tanm as tanm,
)
from unified.ops.linalg.least_squares import (
    lstsq as lstsq,
    matrix_rank as matrix_rank,
    pinv as pinv,
)
from unified.ops.linalg.lu import lu as lu, lu_factor as lu_factor, lu_solve as lu_solve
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
from unified.ops.linalg.roots import (
    fractional_matrix_power as fractional_matrix_power,
    logm as logm,
    orthogonal_procrustes as orthogonal_procrustes,
    polar as polar,
    sqrtm as sqrtm,
)
from unified.ops.linalg.solving import (
    cho_factor as cho_factor,
    cho_solve as cho_solve,
    cholesky as cholesky,
    inv as inv,
    solve as solve,
    solve_triangular as solve_triangular,
)
from unified.ops.linalg.special_matrices import (
    block_diag as block_diag,
    circulant as circulant,
    companion as companion,
    convolution_matrix as convolution_matrix,
    dft as dft,
    fiedler as fiedler,
    fiedler_companion as fiedler_companion,
    hadamard as hadamard,
    hankel as hankel,
    helmert as helmert,
    hilbert as hilbert,
    invhilbert as invhilbert,
    invpascal as invpascal,
    khatri_rao as khatri_rao,
    leslie as leslie,
    pascal as pascal,
    toeplitz as toeplitz,
)

_publish(__name__)
