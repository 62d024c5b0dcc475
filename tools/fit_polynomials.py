"""Writes unified/native/math/polynomials.py. Run it from the root of a checkout."""

from pathlib import Path

import mpmath as mp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

HEADER = '''"""Minimax polynomials P, lowest power first. Written by tools/fit_polynomials.py.

Beside each is the largest relative error that it leaves in the function that it serves.
"""

from unified.core.dtypes import float32, float64
'''
LOG_LIMIT = (3 - 8**0.5) ** 2  # The square of s = (m - 1) / (m + 1) at m = sqrt(2).
TRIG_LIMIT = 0.795**2  # A little beyond pi/4, as the quadrant of a large angle is rounded.
with mp.workprec(200):
    DIGAMMA_ZERO = mp.findroot(mp.digamma, 1.5)


def odd(function, *leading):
    """For `function(x) = x (leading[0] + leading[1] z + ... + z**n P(z))`, where `z = x**2`."""

    def parts(z):
        whole = function(mp.sqrt(z)) / mp.sqrt(z)
        return whole, whole - mp.polyval(leading[::-1], z), z ** len(leading)

    return parts


def fit(parts, interval, count, dtype):
    """The coefficients and their error. `parts(z)` gives `whole, rest, factor`; see `odd`."""

    def target(z):
        return parts(z)[1] / parts(z)[2]

    low, high = interval
    grid = (low + high + (high - low) * np.cos(np.pi * (np.arange(600) + 0.5) / 600)) / 2
    rows = [(z, target(z), abs(parts(z)[2] / parts(z)[0])) for z in map(mp.mpf, grid)]
    weights = np.array([float(weight) for _, _, weight in rows])
    found = mp.chebyfit(target, interval, count)[::-1]

    def errors():
        return np.array([float((y - mp.polyval(found[::-1], z)) * w) for z, y, w in rows])

    # Each coefficient is rounded in turn, and the later ones make up for that.
    for k in range(count):
        basis = [Chebyshev.basis(j, interval) for j in range(count - k)]
        matrix = np.stack([weights * grid**k * each(grid) for each in basis], axis=1)
        for amount, each in zip(minimax_solution(matrix, errors()), basis, strict=True):
            for j, coefficient in enumerate(each.convert(kind=Polynomial).coef):
                found[k + j] += mp.mpf(amount) * coefficient
        found[k] = mp.mpf(float(dtype(found[k])))
    return [dtype(c) for c in found], np.abs(errors()).max()


def minimax_solution(matrix, values):
    """Lawson's method: least squares, weighted again and again towards the largest errors."""
    weights = np.ones(len(values))
    for _ in range(200):
        root = np.sqrt(weights / weights.sum())
        solution = np.linalg.lstsq(matrix * root[:, None], values * root)[0]
        weights = root**2 * np.abs(matrix @ solution - values)
    return solution


def double_atanh(s):
    """`log((1 + s) / (1 - s))`."""
    return 2 * mp.atanh(s)


def gammaln_beside_two(r):
    """For `gammaln(2 + r) = r P(r)`."""
    return mp.loggamma(2 + r), mp.loggamma(2 + r), r


def digamma_around_its_zero(r):
    """For `x digamma(x) = (x - zero) P(r)`, where `x = 3/2 + r`."""
    whole = (1.5 + r) * mp.digamma(1.5 + r)
    return whole, whole, 1.5 + r - DIGAMMA_ZERO


def stirling(z):
    """For Stirling's series, where `z = 1 / x**2`."""
    x = 1 / mp.sqrt(z)
    return mp.loggamma(x), mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2, 1 / x


def digamma_tail(z):
    """For the derivative of that series."""
    x = 1 / mp.sqrt(z)
    return mp.digamma(x), mp.digamma(x) - mp.log(x) + 0.5 / x, z


def main():
    """Fit each polynomial, and write the module."""
    mp.mp.prec = 200
    # The name, the form, the function's parts, the interval, and the terms for each dtype.
    table = [
        ("EXP", "expm1(r) = r + r**2 P(r), for abs(r) <= log(2) / 2",
         lambda r: (mp.expm1(r), mp.expm1(r) - r, r * r), (-0.3467, 0.3466), (5, 10)),
        ("LOG", "2 atanh(s) = 2 s + s**3 P(s**2), for abs(s) <= 0.172",
         odd(double_atanh, 2), (0, LOG_LIMIT), (3, 7)),
        ("POW", "2 atanh(s) = 2 s + 2/3 s**3 + s**5 P(s**2), with the extra digits that pow needs",
         odd(double_atanh, 2, mp.mpf(2) / 3), (0, LOG_LIMIT), (3, 7)),
        ("SIN", "sin(r) = r + r**3 P(r**2), for abs(r) <= 0.795",
         odd(mp.sin, 1), (0, TRIG_LIMIT), (3, 6)),
        ("COS", "cos(r) = 1 + r**2 P(r**2), for abs(r) <= 0.795",
         lambda z: (mp.cos(mp.sqrt(z)), mp.cos(mp.sqrt(z)) - 1, z), (0, TRIG_LIMIT), (4, 7)),
        ("ASIN", "asin(x) = x + x**3 P(x**2), for abs(x) <= 1/2",
         odd(mp.asin, 1), (0, 0.25), (5, 12)),
        ("ATAN", "atan(x) = x + x**3 P(x**2), for abs(x) <= 1",
         odd(mp.atan, 1), (0, 1), (8, 19)),
        ("CBRT", "cbrt(1 + f) = P(f), as a first guess, for 1 + f between sqrt(1/2) and sqrt(2)",
         lambda f: (mp.cbrt(1 + f), mp.cbrt(1 + f), 1), (0.5**0.5 - 1, 2**0.5 - 1), (3, 6)),
        ("GAMMALN", "gammaln(2 + r) = r P(r), for abs(r) <= 1/2",
         gammaln_beside_two, (-0.5, 0.5), (8, 18)),
        ("STIRLING", "gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x**2) / x, from 8",
         stirling, (0, 1 / 64), (2, 5)),
        ("DIGAMMA", "x digamma(x) = (x - its zero) P(x - 3/2), for x between 1 and 2",
         digamma_around_its_zero, (-0.5, 0.5), (8, 17)),
        ("DIGAMMA_TAIL", "digamma(x) = log(x) - 1 / (2 x) + P(1 / x**2) / x**2, from 8",
         digamma_tail, (0, 1 / 64), (2, 6)),
    ]  # fmt: skip
    lines = [HEADER]
    for name, form, parts, interval, counts in table:
        lines += [f"#: {form}.", f"{name} = {{"]
        for dtype, count in zip((np.float32, np.float64), counts, strict=True):
            coefficients, error = fit(parts, interval, count, dtype)
            lines += [f"    {dtype.__name__}: (  # {error:.1e}"]
            lines += [*(f"        {c!s}," for c in coefficients), "    ),"]
        lines += ["}", ""]
    Path("unified/native/math/polynomials.py").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
