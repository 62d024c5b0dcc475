"""The parts of complex numbers, and the arithmetic ops on complex operands."""

import attrs
import numpy as np

import unified as un
from records import core, elementwise
from records.kinds import COMPLEX, FLOATS, binary, op, unary

TAKE_COMPLEX = [
    *("Add", "Sub", "Mul", "Div", "Neg", "Square", "Sqrt", "Exp", "Sin", "Cos", "Sum", "Prod"),
    *("MatMul", "Concat", "Gather", "Scatter", "SetSlice"),
    *("Abs", "Sign", "Expm1", "Log", "Log1p", "Tanh", "Pow", "Tan", "Asin", "Acos", "Atan", "Sinh"),
    *("Cosh", "Asinh", "Acosh", "Atanh", "Exp2", "Log2", "Log10"),
    *("angle", "isclose", "nan_to_num", "reciprocal", "round", "sinc"),
]
REAL = core.RECORDS | elementwise.RECORDS

RECORDS = {
    "Real": unary(un.real, np.real, dtypes=(*COMPLEX, *FLOATS)),
    "Imag": unary(un.imag, np.imag, dtypes=(*COMPLEX, *FLOATS)),
    "Conj": unary(un.conj, np.conj, dtypes=(*COMPLEX, *FLOATS)),
    "Complex": binary(op("Complex"), lambda x, y: x + 1j * y, dtypes=FLOATS),
    **{
        f"complex {name}": attrs.evolve(REAL[name], dtypes=COMPLEX, exact=False)
        for name in TAKE_COMPLEX
    },
}
