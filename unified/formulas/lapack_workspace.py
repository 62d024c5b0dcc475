"""The working memory that LAPACK gets. That steers its rounding, so all back ends give the same.

LAPACK is asked what is best. It works that out in 32 bits, and may overflow without a word, so its
answer is held between bounds that are worked out here. The lower is its documented minimum for
real matrices, which covers complex ones too.
"""

import functools

from unified.core.errors import RangeError
from unified.core.process import lazy

_LARGEST_INTEGER = 2**31 - 1
_LARGEST_BLOCK = 128
_MOST_SIZES_KEPT = 1024


def _best_size(
    routine: str, is_complex: bool, shape: tuple[int, int], least: int, *arguments: int
) -> int:
    if max(least, *shape) > _LARGEST_INTEGER:
        raise RangeError(
            f"a {shape[0]} by {shape[1]} matrix is too large for LAPACK's {routine}, which counts "
            "its rows, columns and working memory in 32 bits"
        )
    name = f"{'z' if is_complex else 'd'}{routine}_lwork"
    asked = int(getattr(lazy.load("scipy.linalg.lapack"), name)(*arguments)[0].real)
    # For a thin matrix it asks for room for a block of 32 columns or so, which it never fills.
    most = least + shape[0] * shape[1] + _LARGEST_BLOCK * min(shape)
    return max(least, min(asked, most, _LARGEST_INTEGER))


@functools.lru_cache(_MOST_SIZES_KEPT)
def eigh_workspace(size: int, vectors: bool, is_complex: bool = False) -> int:
    """How many elements `syevd` or `heevd` gets, for the lower triangle."""
    least = 2 * size**2 + 6 * size + 1 if vectors else 2 * size + 1
    routine = "heevd" if is_complex else "syevd"
    return _best_size(routine, is_complex, (size, size), least, size, vectors, True)


@functools.lru_cache(_MOST_SIZES_KEPT)
def svd_workspace(
    rows: int, columns: int, vectors: bool, full: bool, is_complex: bool = False
) -> int:
    """How many elements `gesdd` gets."""
    short, long = sorted((rows, columns))
    if vectors:
        least = 4 * short**2 + 6 * short + (long if full else short)
    else:
        least = 3 * short + max(long, 7 * short)
    return _best_size("gesdd", is_complex, (rows, columns), least, rows, columns, vectors, full)


@functools.lru_cache(_MOST_SIZES_KEPT)
def qr_workspace(rows: int, columns: int, full: bool, is_complex: bool = False) -> int:
    """How many elements `geqrf` gets, and then `orgqr`, which works in the same blocks."""
    widest = max(rows, columns) if full else columns
    return _best_size("geqrf", is_complex, (rows, columns), widest, rows, widest)


def schur_workspace(size: int) -> int:
    """How many elements `gees` gets: room for its blocks, and for that of their reflectors."""
    return (size + _LARGEST_BLOCK) * 64
