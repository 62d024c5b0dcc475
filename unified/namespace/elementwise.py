"""Elementwise functions."""

from unified.ops.math.arithmetic import (
    abs as abs,
    add as add,
    add_n as add_n,
    cos as cos,
    div_no_nan as div_no_nan,
    divide as divide,
    exp as exp,
    expm1 as expm1,
    fabs as fabs,
    floor as floor,
    floor_divide as floor_divide,
    hypot as hypot,
    log as log,
    log1p as log1p,
    logaddexp as logaddexp,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    negative as negative,
    positive as positive,
    pow as pow,
    reciprocal as reciprocal,
    remainder as remainder,
    sign as sign,
    sin as sin,
    sqrt as sqrt,
    square as square,
    subtract as subtract,
    tanh as tanh,
)
from unified.ops.math.complex_parts import conj as conj, imag as imag, real as real
from unified.ops.math.logic import (
    bitwise_and as bitwise_and,
    bitwise_invert as bitwise_invert,
    bitwise_left_shift as bitwise_left_shift,
    bitwise_or as bitwise_or,
    bitwise_right_shift as bitwise_right_shift,
    bitwise_xor as bitwise_xor,
    equal as equal,
    greater as greater,
    greater_equal as greater_equal,
    isfinite as isfinite,
    isinf as isinf,
    isnan as isnan,
    isneginf as isneginf,
    isposinf as isposinf,
    less as less,
    less_equal as less_equal,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    logical_xor as logical_xor,
    not_equal as not_equal,
    signbit as signbit,
    where as where,
)
from unified.ops.math.piecewise import (
    allclose as allclose,
    array_equal as array_equal,
    clip as clip,
    fmax as fmax,
    fmin as fmin,
    heaviside as heaviside,
    isclose as isclose,
    nan_to_num as nan_to_num,
    select as select,
)
from unified.ops.math.powers import (
    cbrt as cbrt,
    exp2 as exp2,
    float_power as float_power,
    log2 as log2,
    log10 as log10,
    logaddexp2 as logaddexp2,
)
from unified.ops.math.rounding import (
    ceil as ceil,
    copysign as copysign,
    divmod as divmod,
    fmod as fmod,
    nextafter as nextafter,
    rint as rint,
    round as round,
    trunc as trunc,
)
from unified.ops.math.trigonometry import (
    acos as acos,
    acosh as acosh,
    angle as angle,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atan2 as atan2,
    atanh as atanh,
    cosh as cosh,
    deg2rad as deg2rad,
    rad2deg as rad2deg,
    sinc as sinc,
    sinh as sinh,
    tan as tan,
)

# NumPy's spellings.
absolute = abs
arccos = acos
arccosh = acosh
arcsin = asin
arcsinh = asinh
arctan = atan
arctan2 = atan2
arctanh = atanh
around = round
conjugate = conj
degrees = rad2deg
invert = bitwise_invert
left_shift = bitwise_left_shift
mod = remainder
power = pow
radians = deg2rad
right_shift = bitwise_right_shift
true_divide = divide
