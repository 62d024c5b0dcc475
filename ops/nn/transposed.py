"""The transpose of a convolution, which is also its gradient by the input.

With a stride, only some of the filter's taps reach each pixel. So nothing is spread out with zeros:
the taps that reach different pixels, its *phases*, become the output channels of a convolution with
no stride, and `Fold` puts each phase in its place.
"""

import math
from collections.abc import Sequence

from unified.core.dims import guess
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.formulas.sizes import fixed_shape
from unified.formulas.windows import covered, phase_count, phase_lag
from unified.ops.array.indexing import along
from unified.ops.array.unfolding import crop
from unified.ops.basic.shaping import moveaxis, permute_dims, reshape
from unified.ops.nn import convolution  # noqa: F401 (it defines the op)

# Every tap may be a phase of its own. That makes one plain matrix product, with no margins, but
# it holds every window at once. So at most this many strided windows may cover one pixel,
_MOST_OVERLAPS = 16
# or the windows may be at most this many times as large as the input.
_MOST_GROWTH = 4


def _choose_phases(w: Tensor, stride: Sequence[int], dilation: Sequence[int]) -> Sequence[int]:
    """For each axis, how many neighbouring taps become channels."""
    window = fixed_shape(w.shape[:-3])
    fewest = list(map(min, window, map(phase_count, stride, dilation)))
    overlaps = math.prod(math.ceil(size / n) for size, n in zip(window, fewest, strict=True))
    is_small = math.prod(window) * guess(w.shape[-3]) <= _MOST_GROWTH * guess(w.shape[-1])
    return window if is_small or (max(stride) > 1 and overlaps <= _MOST_OVERLAPS) else fewest


def _filter_of_phases(w: Tensor, taps: Sequence[int], phases: Sequence[int]) -> Tensor:
    """The filter turned round, with the phases among the channels that come out."""
    count, (channels, groups, features) = len(taps), w.shape[-3:]
    split = reshape(
        w, (*(n for pair in zip(taps, phases, strict=True) for n in pair), *w.shape[-3:])
    )
    last = 2 * count
    order = (*range(0, last, 2), last + 2, last + 1, *range(1, last, 2), last)
    flipped = permute_dims(split, order)[(slice(None, None, -1),) * count]
    return reshape(flipped, (*taps, features, groups, math.prod(phases) * channels))


def convolve_transposed(
    y: Tensor,
    w: Tensor,
    stride: Sequence[int],
    dilation: Sequence[int],
    starts: Sequence[int],
    sizes: Sequence[int],
) -> Tensor:
    """The sum of a copy of the filter for each pixel of `y`, cropped to `sizes` from `starts`.

    `y` is shaped like a result of `Convolve` with groups, and `w` like its filter.
    """
    count, phases = len(stride), _choose_phases(w, stride, dilation)
    steps, window = fixed_shape(y.shape[1:-2]), fixed_shape(w.shape[:-3])
    for axis in range(count):
        if rest := window[axis] % phases[axis]:  # Those phases have one more tap than the others.
            whole, later = window[axis] - rest, list(starts)
            later[axis] -= whole * dilation[axis]
            first = convolve_transposed(
                y, along(w, axis, 0, whole), stride, dilation, starts, sizes
            )
            last = along(w, axis, whole, None)
            return first + convolve_transposed(y, last, stride, dilation, later, sizes)
    taps = [size // n for size, n in zip(window, phases, strict=True)]
    lags = tuple(map(phase_lag, stride, dilation))
    margins = [(n - 1) * lag for n, lag in zip(taps, lags, strict=True)]

    def convolved(firsts: Sequence[int], counts: Sequence[int]) -> Tensor:
        begins = [first - margin for first, margin in zip(firsts, margins, strict=True)]
        under = crop(y, begins, [n + margin for n, margin in zip(counts, margins, strict=True)])
        filters = _filter_of_phases(w, taps, phases)
        return apply("Convolve", under, filters, stride=(1,) * count, dilation=lags)

    if max(*stride, *phases) == 1:
        return convolved(starts, sizes)
    places = [n + margin for n, margin in zip(steps, margins, strict=True)]
    batch, (channels, groups) = y.shape[0], w.shape[-3:-1]
    parts = reshape(convolved([0] * count, places), (batch, *places, groups, *phases, channels))
    windows = reshape(moveaxis(parts, count + 1, -2), (batch, *places, *phases, groups * channels))
    reach = tuple(map(covered, places, phases, stride, dilation))
    total = apply("Fold", windows, sizes=reach, stride=tuple(stride), dilation=tuple(dilation))
    return reshape(crop(total, starts, sizes), (batch, *sizes, groups, channels))
