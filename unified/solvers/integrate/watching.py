"""What a controller learns of an equation along the way: whether it is stiff, or too small."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unified.core.dims import Size, guess
from unified.core.tensor import Tensor
from unified.core.warnings import ToleranceWarning
from unified.ops.basic.creation import arange, to_tensor, zeros_like
from unified.ops.effects.checks import warn_unless
from unified.ops.math.arithmetic import abs, maximum, minimum
from unified.ops.math.complex_parts import abs_squared, conjugated, real
from unified.ops.math.logic import where
from unified.ops.reductions import reduce

# An equation is stiff if, in so many steps more than not, a disturbance dies out this fast.
_STIFF_STEPS, _STIFF_DECAY = 15, 0.8
# For a state of this size or less, a stiff stepper is tried whenever the steps run out.
_SMALL_STATE = 32
#: The Jacobian of a larger state would take over 100 MB, so no stiff stepper is tried unasked.
LARGEST_STIFF_STATE = 3500
# An element is swamped if one step's error is over this part of it, and so many times `rtol`.
_SWAMPING_ERROR, _SWAMPING_RTOLS = 1e-3, 100
# An element that starts at 0, and stays within so many roundings of the largest, may be just noise.
_NOISE = 1000


class Stiffness(NamedTuple):
    """The evidence that the stability of an explicit stepper keeps its steps short."""

    #: How many more steps have looked stiff than not, up to a limit.
    score: Tensor
    #: Whether the rest of the way would cost more than the whole of it with a stiff stepper.
    is_too_costly: Tensor

    @classmethod
    def at_start(cls) -> "Stiffness":
        """No evidence."""
        return cls(to_tensor(0), to_tensor(False))

    def after(
        self, probe: Sequence[Tensor], length: Tensor, left: Tensor, steps_left: Tensor, size: Size
    ) -> "Stiffness":
        """With that of one more step, after which so much time is `left`."""
        change, response = probe
        decay = -length * reduce.sum(real(conjugated(change) * response))
        is_stiff = decay > _STIFF_DECAY * reduce.sum(abs_squared(change))
        score = minimum(maximum(self.score + where(is_stiff, 1, -1), 0), _STIFF_STEPS)
        # In explicit steps, roughly: its compiling, its Jacobians and its factorisations.
        cost = 2000 + 30 * guess(size) + guess(size) ** 2 // 10
        return Stiffness(
            score, (score == _STIFF_STEPS) & (left > length * minimum(steps_left, cost))
        )

    def blames(self, is_spent: Tensor, size: Size) -> Tensor:
        """Whether stiffness may be why the steps have stopped, or run out."""
        return self.is_too_costly | is_spent if guess(size) <= _SMALL_STATE else self.is_too_costly


class Scales(NamedTuple):
    """For each element of the state: how large it has been, and how large its errors."""

    peak: Tensor
    #: The largest error of a step. It grows with the peak, unless the element started at 0.
    error: Tensor
    is_seeded: Tensor

    @classmethod
    def at_start(cls, y: Tensor) -> "Scales":
        """Before the first step."""
        return cls(abs(y), zeros_like(abs(y)), y != 0)

    def after(self, y: Tensor, error: Tensor) -> "Scales":
        """After one more."""
        peak = maximum(self.peak, abs(y))
        grown = where(self.is_seeded, self.error * (peak / self.peak), self.error)
        return Scales(peak, maximum(grown, error), self.is_seeded)

    def warn(self, has_arrived: Tensor, rtol: Tensor, atol: Tensor, name: str) -> None:
        """Warn of an element that `atol` has let go wrong."""
        largest, allowed = reduce.max(self.peak), maximum(_SWAMPING_ERROR, _SWAMPING_RTOLS * rtol)
        is_swamped = self.error > allowed * self.peak
        if guess(len(rtol)) > _SMALL_STATE:  # Likely a field, whose tails are meant to be small.
            is_swamped = is_swamped & (self.peak > largest / 10)
        matters = self.is_seeded | (self.peak > _NOISE * np.finfo(largest.dtype).eps * largest)
        warn_unless(
            ~(has_arrived & is_swamped & matters),
            f"atol = {{:.3g}} swamps element {{}} of the state of {name}: that is at most "
            "{:.3g}, and its errors may reach {:.1g}. Give an atol far below the smallest value "
            "that matters, or rescale the state",
            atol,
            arange(len(rtol)),
            self.peak,
            self.error,
            category=ToleranceWarning,
        )
