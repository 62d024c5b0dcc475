"""Lowering what `complex_pairs` leaves of complex values: their two parts, and Fourier transforms.

A complex value lies in memory as NumPy has it. Its formula is that of real numbers, with one more
axis for the two parts.
"""

import math

import numpy as np

from unified.core.dtypes import DType
from unified.formulas.sizes import FixedShape, fixed_shape
from unified.graph.ir import Node, Value
from unified.native.ir.expr import Buffer, Expr, const
from unified.native.ir.fourier import Rows, Transform
from unified.native.ir.indexing import flat_offset, indices, view
from unified.native.ir.steps import Store
from unified.native.lower.lowering import (
    COMPLEX_RULES,
    RULES,
    Lowering,
    at_index,
    lowers_complex,
    shape_of,
)
from unified.native.math.exact import cast
from unified.native.math.registry import NoFormulaError, is_native
from unified.native.math.scipy_calls import call_complex_scipy
from unified.native.target.fourier_loops import fourier_loop
from unified.native.target.ufunc_loops import UfuncLoop

COMPLEX_RULES["CheckNumerics"] = RULES["CheckNumerics"]


def parts_of(lowering: Lowering, z: Value) -> tuple[Expr, Expr]:
    """The formulas of the real and the imaginary part."""
    formula, index = lowering.formula(z), indices(shape_of(z)[:-1])
    return at_index(formula, z, [*index, const(0)]), at_index(formula, z, [*index, const(1)])


def interleave(lowering: Lowering, real: Expr, imag: Expr, shape: FixedShape) -> Buffer:
    """A new buffer of the complex numbers that have these parts, which have this shape."""
    buffer, index = Buffer(real.dtype, 2 * math.prod(shape)), indices(shape)
    for place, part in enumerate((real, imag) if buffer.size else ()):
        offset = flat_offset([*index, const(place)], (*shape, 2))
        lowering.schedule.store(index, Store(buffer, offset, part))
    return buffer


@lowers_complex("Real", "Imag")
def _part(lowering: Lowering, node: Node) -> Expr:
    real, imag = parts_of(lowering, node.inputs[0])
    return real if node.op_type == "Real" else imag


@lowers_complex("Complex")
def _complex(lowering: Lowering, node: Node) -> Expr:
    shape = shape_of(node.outputs[0])
    real, imag = map(lowering.formula, node.inputs)
    return view(interleave(lowering, real, imag, shape[:-1]), shape)


def _choose_loop(node: Node, points: int, real: DType) -> UfuncLoop | None:
    match node.op_type:
        case "Fft":
            ufunc = "ifft" if node.attrs["inverse"] else "fft"
        case "Rfft":
            ufunc = "rfft_n_odd" if points % 2 else "rfft_n_even"
        case _:
            ufunc = "irfft"
    source, result = node.inputs[0].spec.dtype, node.outputs[0].spec.dtype
    return fourier_loop(ufunc, source.char + real.char + result.char)


def _scale(node: Node, points: int) -> float:
    if node.attrs["norm"] == "ortho":
        return 1 / math.sqrt(points)
    is_backward = node.op_type == "Irfft" or node.attrs.get("inverse", False)
    return 1 / points if is_backward == (node.attrs["norm"] == "backward") else 1


@lowers_complex("Fft", "Rfft", "Irfft")
def _transform(lowering: Lowering, node: Node) -> Expr:
    (x,), (y,), axis = node.inputs, node.outputs, node.attrs["axis"]
    shape, real = fixed_shape(x.spec.shape), np.finfo(y.spec.dtype).dtype
    points = node.attrs.get("n", shape[axis])
    loop = _choose_loop(node, points, real)
    if not (x.spec.size and is_native(real) and loop):
        raise NoFormulaError
    source = Rows(lowering.buffer(x), shape[axis], x.spec.dtype.itemsize)
    result = Rows(Buffer.to_hold(y), shape_of(y)[axis], y.spec.dtype.itemsize)
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    lowering.schedule.append(Transform(loop, source, result, outer, inner, _scale(node, points)))
    return view(result.buffer, shape_of(y))


@lowers_complex("ComplexErf", "ComplexErfc", "ComplexLogGamma", "LambertW", "Wofz")
def _complex_scipy_call(lowering: Lowering, node: Node) -> Expr:
    assert node.op.scipy_function is not None
    operands = [
        parts_of(lowering, x) if x.spec.dtype.kind == "c" else (lowering.formula(x), const(0))
        for x in node.inputs
    ]
    shape, dtype = shape_of(node.outputs[0]), np.finfo(node.outputs[0].spec.dtype).dtype
    real, imag = [cast(x, dtype) for x in call_complex_scipy(node.op.scipy_function[0], operands)]
    return view(interleave(lowering, real, imag, shape[:-1]), shape)
