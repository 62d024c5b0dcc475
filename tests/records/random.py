"""The ops behind random numbers. Samples have no reference: see `test_random`."""

import numpy as np
import scipy.special

import unified as un
from records.kinds import FLOATS, POSITIVE, Record, op, unary


def threefry(key, block):
    """Threefry-2x32-20 in Python's integers, round by round."""
    keys = [key % 2**32, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    x, y = block % 2**32, block >> 32
    for done in range(21):
        if done % 4 == 0:
            turn = done // 4
            x, y = (x + keys[turn % 3]) % 2**32, (y + keys[(turn + 1) % 3] + turn) % 2**32
        if done < 20:
            distance = [13, 15, 26, 6, 17, 29, 16, 24][done % 8]
            x = (x + y) % 2**32
            y = (y << distance | y >> 32 - distance) % 2**32 ^ x
    return x + (y << 32)


def each_threefry(keys, blocks):
    pairs = np.broadcast(keys, blocks)
    words = [threefry(int(key), int(block)) for key, block in pairs]
    return np.array(words, np.uint64).reshape(pairs.shape)


def gamma_quantiles(shape):
    """As samples that have no derivative of their own."""
    sample = un.stop_gradient(un.special.gammaincinv(shape, 0.3))
    return [
        op("GammaSample", logarithm=False)(shape, sample),
        op("GammaSample", logarithm=True)(shape, un.log(sample)),
    ]


RECORDS = {
    "Threefry": Record(
        op("Threefry"),
        each_threefry,
        [[(), (37,)], [(), ()], [(3, 1), (2, 1, 4)], [(0,), (2, 1)]],
        [(TypeError, lambda: op("Threefry")(np.ones(2), np.ones(2)))],
        dtypes=("uint64",),
        domain=(0, 2.0**64),
    ),
    "GammaSample": Record(
        gamma_quantiles,
        lambda a: [scipy.special.gammaincinv(a, 0.3), np.log(scipy.special.gammaincinv(a, 0.3))],
        [[(2,)]],
        [(ValueError, lambda: op("GammaSample", logarithm=False)(np.ones(2), np.ones(3)))],
        dtypes=("float64",),
        domain=POSITIVE,
        exact=False,
    ),
    # Its rule raises, as `test_distributions` checks.
    "ShapeParameter": unary(op("ShapeParameter"), np.copy, dtypes=FLOATS, cuts_derivatives=True),
}
