"""The Threefry-2x32-20 block cipher, written once for NumPy's arrays and for the back ends.

See Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from unified.core.dtypes import uint32, uint64
from unified.formulas.values import V

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


class _Word(Protocol):
    def __add__(self, other: Any, /) -> Any: ...
    def __xor__(self, other: Any, /) -> Any: ...


W = TypeVar("W", bound=_Word)


def encrypt(
    key: tuple[W, W], block: tuple[W, W], rotate_left: Callable[[W, int], W]
) -> tuple[W, W]:
    """The block under this key. Each is a pair of unsigned 32-bit words, whose sums wrap."""
    keys = [*key, key[0] ^ key[1] ^ _PARITY]
    x, y = block[0] + keys[0], block[1] + keys[1]
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = rotate_left(y, distance) ^ x
        x, y = x + keys[group % 3], y + (keys[(group + 1) % 3] + group)
    return x, y


def encrypt_words(key: V, block: V, rotate_left: Callable[[V, int], V]) -> V:
    """`encrypt` for a back end, with each pair as the halves of an unsigned 64-bit word."""

    def halves(word: V) -> tuple[V, V]:
        return word.to(uint32), (word >> 32).to(uint32)

    low, high = encrypt(halves(key), halves(block), rotate_left)
    return low.to(uint64) | high.to(uint64) << 32
