"""Lambert's W function, and Wright's omega."""

from unified.core.dtypes import complex128
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.ops.basic.identity import astype
from unified.ops.math.arithmetic import exp
from unified.ops.special.table import Ternary, Unary, row

_lambertw: Ternary = row(
    "LambertW",
    ufunc="_lambertw",
    is_complex=True,
    z=lambda out: exp(-out) / (1 + out),
    k=None,
    tol=None,
)
wrightomega: Unary = row(
    "WrightOmega",
    "The `w` for which `w + log(w)` is `z`: `lambertw(exp(z))`, without overflow.",
    z=lambda out: out / (1 + out),
)


def lambertw(z: TensorLike, k: TensorLike = 0, tol: float = 1e-8) -> Tensor:
    """The `w` on branch `k` for which `w * exp(w)` is `z`. It is complex, also for a real `z`."""
    return _lambertw(astype(z, complex128, copy=False), k, tol)
