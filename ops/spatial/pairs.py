"""Folding the features of every pair of points, in memory that does not grow with the features."""

from collections.abc import Callable

from unified.core.dims import is_unknown
from unified.core.process import lazy
from unified.core.tensor import Tensor
from unified.ops.basic.shaping import concat, reshape
from unified.ops.control.loops import scan

# The most terms that are held at once, unless those of one point are more.
_MOST_TERMS = 1 << 20


def for_all_pairs(fold: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
    """The matrix of `fold(u, v)` for each row `u` of `a` and `v` of `b`.

    `fold` reduces a first axis, of features, and broadcasts the others. So the long loops are the
    inner ones. It is given a block of `a` at a time, and runs again for a gradient.
    """
    columns = b.T.copy()[:, None, :]

    def of_rows(rows: Tensor) -> Tensor:
        return fold(rows.T[:, :, None], columns)

    if is_unknown(a.size, b.size) or len(a) * b.size <= _MOST_TERMS:
        return of_rows(a)
    # Checkpoints are in a higher layer, as they matter only to derivatives.
    of_block = lazy.load("unified.gradients.transforms.checkpoint").checkpoint(of_rows)
    size = max(_MOST_TERMS // int(b.size), 1)
    whole = len(a) - len(a) % size
    blocks = reshape(a[:whole], (-1, size, a.shape[1]))
    rows = reshape(scan(lambda _, block: (None, of_block(block)), None, blocks)[1], (whole, len(b)))
    return rows if whole == len(a) else concat([rows, of_block(a[whole:])])
