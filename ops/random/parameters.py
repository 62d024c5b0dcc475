"""Taking in seeds, sizes and the parameters of distributions."""

import os
from typing import Any, TypeAlias, Union

import numpy as np
from numpy.typing import DTypeLike

from unified.core.context import current_frame
from unified.core.dtypes import DType, as_dtype, bool_, float32, float64, uint64
from unified.core.errors import DTypeError, ShapeError, TracingError
from unified.core.shapes import broadcast_shapes, broadcasts_to
from unified.core.spec import Shape, ShapeLike, as_shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.array.diagonals import diagonal
from unified.ops.basic.creation import eye
from unified.ops.basic.identity import astype
from unified.ops.effects.checks import require
from unified.ops.linalg.solving import cholesky
from unified.ops.math.logic import where
from unified.ops.streams.state import State
from unified.ops.streams.words import threefry

#: One or more integers, or NumPy's `SeedSequence`.
Seed: TypeAlias = Union[TensorLike, "np.random.SeedSequence"]

_SEEDS = "a seed is an integer or a sequence of them"
_NO_NEGATIVE_SEED = "a seed cannot be negative"


def _seed_words(seed: Seed) -> list[Tensor]:
    if isinstance(seed, np.random.SeedSequence):
        return _seed_words(seed.generate_state(2, uint64))
    if isinstance(seed, list | tuple):
        return [word for part in seed for word in _seed_words(part)]
    if isinstance(seed, int):
        require(seed >= 0, _NO_NEGATIVE_SEED)
        shifts = range(0, max(seed.bit_length(), 1), 64)
        return [as_tensor(np.uint64((seed >> shift) % 2**64)) for shift in shifts]
    try:
        tensor = as_tensor(seed)
    except DTypeError:
        raise DTypeError(
            f"{_SEEDS}, not a {type(seed).__name__}; from a NumPy generator, draw a seed with "
            "rng.integers(2**63)"
        ) from None
    if tensor.dtype.kind not in "iu":
        raise DTypeError(f"{_SEEDS}, not {tensor.dtype}")
    require(tensor >= 0, _NO_NEGATIVE_SEED)
    return list(astype(tensor, uint64).reshape(-1))


def seeded(seed: Seed | None) -> State:
    """The start of this seed's stream. For None, the operating system chooses one."""
    if seed is None:
        if current_frame().tracing:
            raise TracingError(
                "a generator with no seed, made while tracing, would give the same numbers on "
                "every call; make it outside the function, or give it a seed"
            )
        return State(np.array([int.from_bytes(os.urandom(8)), 0], uint64))
    key = as_tensor(np.uint64(0))
    for word in _seed_words(seed):
        key = threefry(key, word)
    return State.starting(key)


def real(value: TensorLike, name: str) -> Tensor:
    """A parameter in float64, in which NumPy too draws whatever it is given."""
    tensor = as_tensor(value)
    if tensor.dtype.kind == "c":
        raise DTypeError(f"{name} should be real, but is {tensor.dtype}")
    return astype(tensor, float64, copy=False)


def not_negative(value: TensorLike, name: str) -> Tensor:
    """`real`, for a parameter that may be zero or NaN, but not negative."""
    tensor = real(value, name)
    valid = not value < 0 if isinstance(value, int | float) else ~(tensor < 0)
    require(valid, f"{name} cannot be negative")
    return tensor


def positive(value: TensorLike, name: str) -> Tensor:
    """`real`, for a parameter that may be NaN, but neither zero nor negative."""
    tensor = real(value, name)
    require(~(tensor <= 0), f"{name} should be positive")
    return tensor


def covariance_factor(cov: Tensor) -> Tensor:
    """A matrix whose product with its transpose is `cov`, to within rounding."""
    rounding = float(np.finfo(np.result_type(cov.dtype, 1.0)).eps)
    cov, identity = real(cov, "cov"), eye(len(cov))
    variances = diagonal(cov)
    # A few roundings more on the diagonal let a singular matrix be factored, but for a variance
    # of zero, whose row is set aside.
    is_constant = (cov == 0).all(0) & (cov == 0).all(1)
    margin = where(is_constant, 1, 8 * len(cov) * rounding * variances)
    factor = cholesky((cov + cov.T) / 2 + identity * margin)
    return where(is_constant[:, None], 0, factor)


def float_dtype(dtype: DTypeLike) -> DType:
    """The `dtype` argument of a method that draws floats."""
    if (chosen := as_dtype(dtype)) not in (float32, float64):
        raise DTypeError(f"samples are drawn as float32 or float64, not {chosen}")
    return chosen


def sample_shape(size: ShapeLike | None, *parameters: Tensor) -> Shape:
    """`size`, to which the parameters must broadcast, or else their common shape."""
    common = broadcast_shapes("the parameters", *[x.shape for x in parameters])
    if size is None:
        return common
    if not broadcasts_to(common, shape := as_shape(size)):
        raise ShapeError(
            f"parameters of shape {common} do not broadcast to the size {shape}; the size is the "
            "shape of the whole result"
        )
    require_equal(broadcast_shapes("the parameters", common, shape), shape)
    return shape


def as_bound(bound: TensorLike, name: str, dtype: DType, *, excluded: bool) -> Tensor:
    """An end of a range of integers, as the outermost value that the range includes."""
    lowest, highest = (0, 1) if dtype == bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    lowest, highest = lowest + excluded, highest + excluded
    message = f"{name} should be between {lowest} and {highest} for integers of {dtype}"
    if isinstance(bound, int):
        require(lowest <= bound <= highest, f"{message}, but is {bound}")
        return as_tensor(dtype.type(bound - excluded))
    given: Any = as_tensor(bound)
    if given.dtype.kind not in "iu":
        raise DTypeError(f"{name} should hold integers, not {given.dtype}; cast it with un.astype")
    own = np.iinfo(given.dtype)
    require((given >= max(lowest, own.min)) & (given <= min(highest, own.max)), message)
    return astype(astype(given, uint64) - int(excluded), dtype)
