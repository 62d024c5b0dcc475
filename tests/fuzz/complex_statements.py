"""The statements of random programs that make complex numbers, or need them. See `statements`."""

ENTIRE = ["exp", "exp2", "expm1", "sin", "cos", "sinh", "cosh", "square", "conj"]
WITH_POLES_OR_CUTS = [
    *("log", "log2", "log10", "log1p", "sqrt", "tan", "tanh", "sign", "reciprocal"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
]


def _complex(w):
    """An expression that is complex, if it is not so already."""
    x, value = w.pick()
    if value.dtype.kind == "c":
        return x
    templates = [
        f"({x} + 1j * {w.operand()})",
        f"({x} * (0.5 - 1j))",
        f"un.exp(1j * un.tanh({x} * 1.0))",
    ]
    return w.random.choice(templates)


def _transform(w, z):
    options = f"axis={w.random.choice([0, -1])}, norm={w.random.choice(['backward', 'ortho'])!r}"
    options += w.random.choice(["", "", ", n=4", ", n=7"])
    templates = [
        *(f"un.fft.{name}({z}, {options})" for name in ("fft", "ifft", "irfft", "hfft")),
        f"un.fft.rfft({z}.real, {options})",
        f"un.fft.fft2({z})",
    ]
    return w.random.choice(templates)


def complex_number(w):
    return _complex(w), False


def complex_function(w):
    z = _complex(w)
    templates = [
        *(f"un.{name}({z})" for name in ENTIRE + WITH_POLES_OR_CUTS),
        *(f"{z} ** {exponent}" for exponent in (-2, 5, "(0.5 + 1j)", w.operand())),
    ]
    return w.random.choice(templates), False


def fourier_transform(w):
    return _transform(w, _complex(w)), False


def real_part(w):
    name = w.random.choice(["real", "imag", "abs", "angle"])
    return f"un.{name}({_complex(w)}) + 0", False


def complex_detour(w):
    """From real numbers to real numbers, and smooth: it keeps away from the axes and the poles."""
    z = f"(0.6 + 0.5j + un.tanh({w.pick()[0]} * 1.0) * (0.2 - 0.3j))"
    templates = [
        f"un.{w.random.choice(ENTIRE + WITH_POLES_OR_CUTS)}({z})",
        f"{z} ** {z}",
        f"{w.operand()} / {z}",
        f"un.cumulative_prod(un.ravel({z}))",
        _transform(w, z),
    ]
    return f"({w.random.choice(templates)} * (1 + 2j)).{w.random.choice(['real', 'imag'])}", False


COMPLEX_STATEMENTS = [*[complex_number, complex_function] * 6, *[fourier_transform, real_part] * 4]
