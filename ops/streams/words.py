"""The ops behind random numbers. None has any state."""

from collections.abc import Sequence

import numpy as np

from unified.core.dtypes import DType, uint32, uint64
from unified.core.errors import DTypeError
from unified.core.handles import Array
from unified.core.opdef import Kind, define
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.formulas.threefry import encrypt
from unified.ops.basic.elementwise import define_elementwise

# So many words go through all the rounds together, and stay in the cache meanwhile.
_CHUNK = 2**14


def _halves(words: Array) -> tuple[Array, Array]:
    return words.astype(uint32), (words >> 32).astype(uint32)


def _encrypt_words(key: Array, block: Array) -> Array:
    low, high = encrypt(_halves(key), _halves(block), lambda x, by: x << by | x >> (32 - by))
    result: Array = low.astype(uint64) | high.astype(uint64) << 32
    return result


def _threefry(key: Array, block: Array) -> Array:
    key, block = np.asarray(key), np.asarray(block)
    _word_dtypes(key, block)
    if key.ndim or block.size <= _CHUNK:
        return _encrypt_words(key, block)
    chunks = np.array_split(block.ravel(), block.size // _CHUNK)
    return np.concatenate([_encrypt_words(key, chunk) for chunk in chunks]).reshape(block.shape)


def _word_dtypes(key: Array | TensorSpec, block: Array | TensorSpec) -> Sequence[DType]:
    if key.dtype != uint64 or block.dtype != uint64:
        raise DTypeError(f"Threefry takes uint64 words, not {key.dtype} and {block.dtype}")
    return [uint64] * 3


define_elementwise("Threefry", _threefry, _word_dtypes, arity=2, can_raise=None)


def threefry(key: TensorLike, block: TensorLike) -> Tensor:
    """A random word for each key and block. Of a word's halves, the cipher takes the low first."""
    return apply("Threefry", key, block)


# The identity, whose gradient rule raises. Only files from before GammaSample have it.
define(
    "ShapeParameter",
    lambda x: x,
    lambda x: x,
    kind=Kind.ELEMENTWISE,
    transparent=True,
)
