"""`MatMul`, the one op behind `matmul`, `contractions` and `einsum`."""

from unified.core.attributes import Attribute, check_flag
from unified.core.dims import differ
from unified.core.errors import ShapeError
from unified.core.handles import Array
from unified.core.opdef import define
from unified.core.shapes import broadcast_shapes
from unified.core.spec import TensorSpec, promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply, as_tensor
from unified.formulas.sums import accurate_matmul


def _matmul(a: Array, b: Array, transpose_a: bool, transpose_b: bool) -> Array:
    if a.ndim < 2 or b.ndim < 2:
        raise ValueError  # `_infer_matmul` words it.
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    if a.ndim > b.ndim == 2 and a.flags.c_contiguous and a.size:
        # NumPy would pass over `b` once for each matrix of the stack.
        rows = accurate_matmul(a.reshape(-1, a.shape[-1]), b)
        return rows.reshape(*a.shape[:-1], b.shape[-1])
    return accurate_matmul(a, b)


def _infer_matmul(a: TensorSpec, b: TensorSpec, transpose_a: bool, transpose_b: bool) -> TensorSpec:
    if a.ndim < 2 or b.ndim < 2:
        raise ShapeError(f"MatMul needs matrices, but got the shapes {a.shape} and {b.shape}")
    rows, inner = a.shape[-2:][:: -1 if transpose_a else 1]
    other_inner, columns = b.shape[-2:][:: -1 if transpose_b else 1]
    if differ(inner, other_inner):
        left = f"{a.shape} transposed" if transpose_a else a.shape
        right = f"{b.shape} transposed" if transpose_b else b.shape
        raise ShapeError(
            f"cannot multiply matrices of shapes {left} and {right}: the first has {inner} columns "
            f"and the second has {other_inner} rows, which should be equal"
        )
    batch = broadcast_shapes("the leading axes of MatMul", a.shape[:-2], b.shape[:-2])
    return TensorSpec((*batch, rows, columns), promote(a, b))


define(
    "MatMul",
    _matmul,
    _infer_matmul,
    arity=2,
    attributes={
        "transpose_a": Attribute(check_flag, default=False),
        "transpose_b": Attribute(check_flag, default=False),
    },
)


def matmul(
    a: TensorLike, b: TensorLike, /, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    """The matrix product `a @ b`, with NumPy's rules for vectors and stacks of matrices.

    `transpose_a` and `transpose_b` swap that operand's last two axes first.
    """
    a, b = as_tensor(a), as_tensor(b)
    if a.ndim != 1 and b.ndim != 1:
        return apply("MatMul", a, b, transpose_a=bool(transpose_a), transpose_b=bool(transpose_b))
    left = apply("Reshape", a, shape=(1, *a.shape)) if a.ndim == 1 else a
    right = apply("Reshape", b, shape=(*b.shape, 1)) if b.ndim == 1 else b
    product = matmul(
        left, right, transpose_a=transpose_a and a.ndim > 1, transpose_b=transpose_b and b.ndim > 1
    )
    *batch, rows, columns = product.shape
    kept = [size for size, x in ((rows, a), (columns, b)) if x.ndim > 1]
    return apply("Reshape", product, shape=(*batch, *kept))
