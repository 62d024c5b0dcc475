"""Rules for reductions, running totals, products, Fourier transforms and checks."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from unified.core.dtypes import DType, bool_, int64
from unified.core.shapes import normalize_axes, normalize_axis
from unified.formulas import edge_cases
from unified.formulas.sums import is_long_product, wider
from unified.mlir.code import Ssa, TensorType, integers, select
from unified.mlir.elementwise import add, is_finite, multiply, widened
from unified.mlir.emitter import REAL, Emitter, lowers

# Some devices otherwise multiply float32 in fewer bits.
_FULL_PRECISION = "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"


def _reduction(name: str, op: str, initial: Callable[[DType], float]) -> None:
    @lowers(name)
    def rule(
        emitter: Emitter,
        result: TensorType,
        x: Ssa,
        axis: int | Sequence[int] | None,
        keepdims: bool,
    ) -> Ssa:
        x, axes = widened(x.to(result.dtype)), normalize_axes(axis, len(x.shape))
        y = x.reduce(op, initial(x.dtype), axes)
        if op in ("maximum", "minimum") and x.dtype.kind == "f":
            # XLA hands large reductions to libraries, which may pass over NaN.
            y = select(x.differs(x).reduce("or", False, axes), math.nan, y)
        return y.to(result.dtype).reshape(result.shape)


_reduction("Sum", "add", lambda dtype: 0)
_reduction("Prod", "multiply", lambda dtype: 1)
_reduction("Max", "maximum", lambda dtype: edge_cases.extremes(dtype)[0])
_reduction("Min", "minimum", lambda dtype: edge_cases.extremes(dtype)[1])


def _running(x: Ssa, axis: int, following: Callable[[Ssa, Ssa, Ssa], Ssa]) -> Ssa:
    """`y[i] = following(i, y[i - 1], x[i])` along an axis, one by one as in NumPy."""
    axis = normalize_axis(axis, len(x.shape))
    rows, zero = x.swap(0, axis), x.code.full((), 0, int64)
    if rows.shape[0] == 1:
        return x

    def step(i: Ssa, last: Ssa, done: Ssa) -> Sequence[Ssa]:
        row = following(i, last, rows.row(i))
        return i + 1, row, done.with_row(i, row)

    state = [zero + 1, rows.row(zero), rows]
    return x.code.loop(lambda i, *_: i < rows.shape[0], step, state)[2].swap(0, axis)


@lowers("CumSum")
def _cumulative_sum(emitter: Emitter, result: TensorType, x: Ssa, axis: int) -> Ssa:
    return _running(x, axis, lambda i, last, row: add(last, row))


@lowers("CumProd")
def _cumulative_product(emitter: Emitter, result: TensorType, x: Ssa, axis: int) -> Ssa:
    return _running(x, axis, lambda i, last, row: multiply(last, row))


@lowers("Recurrence")
def _recurrence(emitter: Emitter, result: TensorType, factors: Ssa, terms: Ssa, axis: int) -> Ssa:
    rows = factors.swap(0, axis)
    return _running(terms, axis, lambda i, last, row: add(row, multiply(rows.row(i - 1), last)))


def _factor(x: Ssa, dtype: DType) -> Ssa:
    """An operand of a sum of products, in the dtype that the sum is taken in."""
    return x.to(int64) if dtype == bool_ else widened(x.to(dtype))


@lowers("MatMul")
def _matmul(
    emitter: Emitter, result: TensorType, a: Ssa, b: Ssa, transpose_a: bool, transpose_b: bool
) -> Ssa:
    if 0 in a.shape:
        return emitter.zeros(result)
    rows, columns = result.shape[-2:]
    is_long = is_long_product(rows, a.shape[-2 if transpose_a else -1], columns, result.dtype)
    a, b = _factor(a, result.dtype), _factor(b, result.dtype)
    if is_long:
        a, b = a.to(wider(result.dtype)), b.to(wider(result.dtype))
    # One matrix on the right serves the whole stack on the left, and need not be repeated.
    batch = result.shape[:-2] if len(b.shape) > 2 else ()
    a, b = a.broadcast(result.shape[:-2] + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
    a_axis = len(a.shape) - (2 if transpose_a else 1)
    b_axis = len(b.shape) - (1 if transpose_b else 2)
    shared = list(range(len(batch)))
    return a.op(
        "dot_general",
        b,
        shape=result.shape,
        dot_dimension_numbers=f"#stablehlo.dot<lhs_batching_dimensions = {shared}, "
        f"rhs_batching_dimensions = {shared}, "
        f"lhs_contracting_dimensions = [{a_axis}], "
        f"rhs_contracting_dimensions = [{b_axis}]>",
        precision_config=_FULL_PRECISION,
    ).to(result.dtype)


@lowers("Convolve")
def _convolve(
    emitter: Emitter,
    result: TensorType,
    x: Ssa,
    w: Ssa,
    stride: Sequence[int],
    dilation: Sequence[int],
) -> Ssa:
    if 0 in w.shape:
        return emitter.zeros(result)
    count = len(stride)
    axes = "".join(f"{axis}, " for axis in range(count))

    def convolve(inputs: Ssa, filters: Ssa) -> Ssa:
        return inputs.op(
            "convolution",
            filters,
            shape=(*result.shape[: count + 1], result.shape[-1]),
            dimension_numbers=f"#stablehlo.conv<[b, {axes}f]x[{axes}i, o]->[b, {axes}f]>",
            window_strides=integers(stride),
            rhs_dilation=integers(dilation),
            feature_group_count="1",
            batch_group_count="1",
            precision_config=_FULL_PRECISION,
        )

    x, w = _factor(x, result.dtype), _factor(w, result.dtype)
    if (groups := math.prod(w.shape[count + 1 : -1])) == 1:
        operands = (each.reshape((*each.shape[: count + 1], each.shape[-1])) for each in (x, w))
        return convolve(*operands).reshape(result.shape).to(result.dtype)
    # XLA would fill out the filter with zeros, by which a NaN in one group reaches all the others.
    order = count + 1, *range(count + 1), count + 2
    x, w = x.transpose(order), w.transpose(order)

    def step(i: Ssa, done: Ssa) -> Sequence[Ssa]:
        return i + 1, done.with_row(i, convolve(x.row(i), w.row(i)))

    empty = x.code.full(tuple(result.shape[axis] for axis in order), 0, x.dtype)
    y = x.code.loop(lambda i, _: i < groups, step, [x.code.full((), 0, int64), empty])[1]
    return y.transpose((*range(1, count + 2), 0, count + 2)).to(result.dtype)


def _transform(x: Ssa, kind: str, result: TensorType, axis: int, norm: str, length: int) -> Ssa:
    """A Fourier transform along one axis. StableHLO's own scaling is NumPy's "backward"."""
    shape = list(result.shape)
    shape[axis], shape[-1] = shape[-1], shape[axis]
    y = x.swap(axis, -1).op(
        "fft",
        shape=shape,
        dtype=np.result_type(result.dtype, np.float32),
        fft_type=f"#stablehlo<fft_type {kind}>",
        fft_length=integers([length]),
    )
    if power := {"backward": 0, "ortho": 0.5, "forward": 1}[norm]:
        y = y * length ** (power if kind.startswith("I") else -power)
    return y.swap(axis, -1).to(result.dtype)


@lowers("Fft")
def _fft(emitter: Emitter, result: TensorType, x: Ssa, axis: int, norm: str, inverse: bool) -> Ssa:
    kind = "IFFT" if inverse else "FFT"
    return _transform(x.to(result.dtype), kind, result, axis, norm, x.shape[axis])


@lowers("Rfft", kinds=REAL)
def _rfft(emitter: Emitter, result: TensorType, x: Ssa, axis: int, norm: str) -> Ssa:
    return _transform(x.to(np.finfo(result.dtype).dtype), "RFFT", result, axis, norm, x.shape[axis])


@lowers("Irfft", kinds="c")
def _irfft(emitter: Emitter, result: TensorType, x: Ssa, axis: int, norm: str, n: int) -> Ssa:
    return _transform(x, "IRFFT", result, axis, norm, n)


@lowers("CheckNumerics")
def _check_numerics(emitter: Emitter, result: TensorType, x: Ssa, message: str) -> Ssa:
    emitter.fail_if(~is_finite(x))
    return x


@lowers("CheckIndex")
def _check_index(emitter: Emitter, result: TensorType, x: Ssa, size: int, axis: int | None) -> Ssa:
    emitter.fail_if(edge_cases.is_out_of_range(x, size, allow_negative=axis is not None))
    return edge_cases.from_front(x, size)


@lowers("Require", "Warn")
def _require(
    emitter: Emitter, results: Sequence[TensorType], holds: Ssa, *shown: Ssa, **attrs: object
) -> list[Ssa]:
    emitter.fail_if(~holds.to(bool_))
    return []
