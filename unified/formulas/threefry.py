"""The Threefry-2x32-20 block cipher, written once for NumPy's arrays and for native formulas.

See Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

from collections.abc import Callable
from typing import Any

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def encrypt(
    key: tuple[Any, Any], block: tuple[Any, Any], rotate_left: Callable[[Any, int], Any]
) -> tuple[Any, Any]:
    """The block under this key. Each is a pair of unsigned 32-bit words, whose sums wrap."""
    keys = [*key, key[0] ^ key[1] ^ _PARITY]
    x, y = block[0] + keys[0], block[1] + keys[1]
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = rotate_left(y, distance) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    return x, y
