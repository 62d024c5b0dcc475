"""The op behind recursive filters. `tests/ops/sampled` has the functions of `un.signal`."""

import numpy as np

from records.kinds import COMPLEX, Record, op


def fed_back(weights, x):
    y = x.copy()
    for n in range(x.shape[-1]):
        for k in range(min(n, weights.shape[-1])):
            y[..., n] -= weights[..., k] * y[..., n - 1 - k]
    return y


RECORDS = {
    "AllPoleFilter": Record(
        op("AllPoleFilter"),
        fed_back,
        [[(2,), (5,)], [(2, 17), (2, 3)], [(1,), (0,)]],
        [
            (ValueError, lambda: op("AllPoleFilter")(np.ones((2, 1)), np.ones(3))),
            (TypeError, lambda: op("AllPoleFilter")(np.ones(1, int), np.ones(3, int))),
        ],
        dtypes=("float64", "float32", COMPLEX[1]),
        domain=(-0.6, 0.6),
        exact=False,
        takes_special_values=False,
    ),
}
