"""The gradient of a function of a matrix's eigenvalues alone, or of its singular values.

It is a product, but an op of its own, as its derivative exists where those of the vectors do not.
"""

from unified.core.attributes import Attribute, check_flag
from unified.core.dims import differ
from unified.core.dtypes import bool_
from unified.core.errors import ShapeError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.ops.batching.context import batches
from unified.ops.batching.rules import leading_axes
from unified.ops.linalg.matrices import adjoint, check_matrices, is_floating, real_dtype


def _infer(
    a: TensorSpec, slopes: TensorSpec, u: TensorSpec, v: TensorSpec, *rest: TensorSpec, **_: object
) -> TensorSpec:
    check_matrices("a spectral gradient", a.shape)
    *batch, rows, columns = a.shape
    count = slopes.shape[-1] if slopes.ndim else 0
    shapes = [(*batch, rows, count), (*batch, columns, count), *[(*batch, count)] * 3]
    if any(differ(x.shape, shape) for x, shape in zip((u, v, slopes, *rest), shapes, strict=True)):
        raise ShapeError(f"{slopes}, {u} and {v} are not a spectrum of {a}")
    return a


def _accepts(a: TensorSpec, *others: TensorSpec, **_: object) -> bool:
    if not is_floating(a):
        return False
    real = real_dtype(a.dtype)
    return [x.dtype for x in others] == [real, a.dtype, a.dtype, real, bool_]


def _product(a: Array, slopes: Array, u: Array, v: Array, *_: Array, singular: bool) -> Array:
    result: Array = (u * slopes[..., None, :]) @ v.conj().mT
    return result


def _in_parts(
    a: Tensor, slopes: Tensor, u: Tensor, v: Tensor, *_: Tensor, singular: bool
) -> Tensor:
    return (u * slopes[..., None, :]) @ adjoint(v)


# The operands are the matrix, the slope by each value, the left and the right vectors, the values,
# and which of those are used. It counts as a function of the first two alone.
define(
    "SpectralGradient",
    _product,
    _infer,
    arity=6,
    attributes={"singular": Attribute(check_flag, default=False)},
    accepts=_accepts,
    decompose=_in_parts,
)
batches("SpectralGradient")(leading_axes)
