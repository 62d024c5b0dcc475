"""The divisors and bits of integers, and the exponents of floats."""

import numpy as np

from unified.core.dtypes import float16, float64, int32, int64, uint8
from unified.core.errors import ArgumentError, DTypeError
from unified.core.shapes import normalize_axis
from unified.core.spec import promote
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_result, as_tensor
from unified.ops.array.manipulation import broadcast_arrays, pad
from unified.ops.basic.creation import copy, to_tensor
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import moveaxis, ravel, reshape
from unified.ops.control.loops import while_loop
from unified.ops.interop.counterparts import answers
from unified.ops.math.arithmetic import floor
from unified.ops.math.logic import isfinite, where
from unified.ops.math.piecewise import clip
from unified.ops.math.powers import log2
from unified.ops.math.rounding import nextafter
from unified.ops.reductions import reduce


def _integers(name: str, *operands: TensorLike, kinds: str = "iu") -> list[Tensor]:
    tensors = [as_tensor(x) for x in operands]
    if (dtype := promote(*(x._handle for x in tensors))).kind not in kinds:
        raise DTypeError(f"{name} takes integers, not {dtype}")
    return [to_tensor(x, dtype) for x in tensors]


def _floats(ufunc: np.ufunc, x: TensorLike) -> Tensor:
    if (x := to_tensor(x)).dtype.kind == "c":
        raise DTypeError(f"{ufunc.__name__} takes real numbers, not {x.dtype}")
    return to_tensor(x, np.promote_types(x.dtype, float16))


@answers(np.gcd)
def _gcd(x1: TensorLike, x2: TensorLike) -> Tensor:
    def euclid(pair: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        a, b = pair
        return where(b == 0, a, b), a % where(b == 0, 1, b)

    start = tuple(broadcast_arrays(*_integers("gcd", x1, x2)))
    divisor: Tensor = while_loop(lambda pair: reduce.any(pair[1] != 0), euclid, start)[0]
    return abs(divisor)


@answers(np.lcm)
def _lcm(x1: TensorLike, x2: TensorLike) -> Tensor:
    a, b = _integers("lcm", x1, x2)
    divisor = _gcd(a, b)
    return abs(a) // where(divisor == 0, 1, divisor) * abs(b)


@answers(np.bitwise_count)
def _bitwise_count(x: TensorLike) -> Tensor:
    (x,) = _integers("bitwise_count", x, kinds="biu")
    size = x.dtype.itemsize
    bits = to_tensor(abs(x), f"u{size}")
    # Each step adds neighbouring fields, which leaves the counts of fields twice as wide.
    for width in (1 << i for i in range((8 * size).bit_length() - 1)):
        mask = bits.dtype.type((2 ** (8 * size) - 1) // (2**width + 1))
        bits = (bits & mask) + ((bits >> width) & mask)
    return as_result(to_tensor(bits, uint8))


def _shifts(bitorder: str) -> Tensor:
    if bitorder not in ("big", "little"):
        raise ArgumentError(f"bitorder should be 'big' or 'little', not {bitorder!r}")
    return to_tensor(np.arange(8)[:: 1 if bitorder == "little" else -1], uint8)


def _with_axis_last(x: Tensor, axis: int | None) -> Tensor:
    return ravel(x) if axis is None or not x.ndim else moveaxis(x, normalize_axis(axis, x.ndim), -1)


def _extended(x: Tensor, count: int) -> Tensor:
    return pad(x, [(0, 0)] * (x.ndim - 1) + [(0, count)])


@answers(np.packbits)
def _packbits(a: TensorLike, axis: int | None = None, bitorder: str = "big") -> Tensor:
    bits = _with_axis_last(to_tensor(_integers("packbits", a, kinds="biu")[0] != 0, uint8), axis)
    bits = _extended(bits, -int(bits.shape[-1]) % 8)
    octets = reshape(bits, (*bits.shape[:-1], bits.shape[-1] // 8, 8)) << _shifts(bitorder)
    return copy(moveaxis(reduce.sum(octets, -1, dtype=uint8), -1, axis or 0))


@answers(np.unpackbits)
def _unpackbits(
    a: TensorLike, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Tensor:
    if (x := _with_axis_last(to_tensor(a), axis)).dtype != uint8:
        raise DTypeError(f"unpackbits takes uint8, not {x.dtype}")
    size = 8 * int(x.shape[-1])
    if count is not None and count < -size:
        raise ArgumentError(f"unpackbits cannot leave out {-count} of {size} bits")
    bits = reshape((x[..., None] >> _shifts(bitorder)) & 1, (*x.shape[:-1], size))
    return copy(moveaxis(_extended(bits, max((count or 0) - size, 0))[..., :count], -1, axis or 0))


@answers(np.ldexp)
def _ldexp(x1: TensorLike, x2: TensorLike) -> Tensor:
    x, power = to_tensor(x1), to_tensor(x2)
    if power.dtype.kind in "fc":
        raise DTypeError(f"the exponent of ldexp is an integer, not {power.dtype}")
    dtype = np.ldexp.resolve_dtypes((x.dtype, np.dtype(np.intc), None))[0]
    # In three steps, as a power of two may be out of range though the product is not.
    power = clip(to_tensor(power, int64), -2200, 2200)
    third, powers = power // 3, to_tensor(np.ldexp(1.0, np.arange(-740, 741)))
    result = to_tensor(x, float64)
    for part in (third, third, power - 2 * third):
        result = result * powers[part + 740]
    return to_tensor(result, dtype)


@answers(np.frexp)
def _frexp(x: TensorLike) -> tuple[Tensor, Tensor]:
    x = _floats(np.frexp, x)
    size = where(isfinite(x) & (x != 0), abs(to_tensor(stop_gradient(x), float64)), 0.5)
    power = to_tensor(floor(log2(size)), int32) + 1
    # Next to a power of two, the logarithm may be rounded to its other side.
    rough = _ldexp(size, -power)
    power = power + (rough >= 1) - (rough < 0.5)
    return _ldexp(x, -power), power


@answers(np.spacing)
def _spacing(x: TensorLike) -> Tensor:
    x = stop_gradient(_floats(np.spacing, x))
    # In half precision, NumPy steps up from a negative number, and otherwise away from zero.
    goal = to_tensor(where((x < 0) & (x.dtype != float16), -np.inf, np.inf), x.dtype)
    return where(isfinite(x), nextafter(x, goal) - x, np.nan)
