"""An equation as the steppers see it: in a time that increases, and twice over.

Step-size control runs on a copy of the solution that carries no derivative. If derivatives are
being taken, that copy is augmented with sensitivities, and a second, differentiated copy replays
the accepted steps. So neither rejected steps nor the choice of their sizes are differentiated.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from unified.core.context import current_frame
from unified.core.dtypes import float64
from unified.core.tensor import Tensor
from unified.graph.capture import trace
from unified.ops.basic.creation import arange
from unified.ops.basic.identity import stop_gradient
from unified.ops.basic.shaping import reshape
from unified.solvers.integrate.sensitivities import Sensitivities, Wanted
from unified.solvers.integrate.steps import VectorField, cast_to_precision
from unified.solvers.integrate.switches import Reading, Source, Switches

R = TypeVar("R")

# Switches that flip at once cannot be told apart. So, for a derivative, each number that moves one
# is made larger by a part of its own: one of so many multiples of this.
_NUDGE, _NUDGES = 1e-10, 61


def _nudged(x: Tensor, first: int) -> Tensor:
    if np.finfo(x.dtype).dtype != float64:
        return x
    multiples = 1 + (7 * first + reshape(arange(x.size), x.shape)) % _NUDGES
    return x + stop_gradient(x * (_NUDGE * multiples))


def in_forward_time(
    function: Callable[..., R], sign: Tensor, parameters: Sequence[Tensor]
) -> Callable[[Tensor, Tensor], R]:
    """A function of the user's, of the state and of `sign * t`."""
    return lambda y, t: function(y, cast_to_precision(y, sign * t), *parameters)


class System:
    """`dy/dt = function(y, t, *parameters)` from `y0`, in the time `sign * t`."""

    def __init__(
        self,
        function: Callable[..., Tensor],
        sign: Tensor,
        y0: Tensor,
        parameters: Sequence[Tensor],
        wanted: Wanted = (),
    ) -> None:
        self._function, self.sign, self.order, self.size = function, sign, len(wanted), len(y0)
        by_y0, *by = [any(each[i] for each in wanted) for i in range(1 + len(parameters))]
        self.switches = self._find_switches(y0, parameters, by)
        if self.switches and wanted:
            pairs = enumerate(zip(parameters, by, self.switches.can_nudge(2), strict=True), 1)
            parameters = [_nudged(p, i) if is_by and can else p for i, (p, is_by, can) in pairs]
            y0 = _nudged(y0, 0) if by_y0 else y0
        #: These two are differentiated.
        self.y0, self.parameters = y0, parameters
        self.sensitivities = Sensitivities(wanted, *stop_gradient((y0, parameters)))

    def _find_switches(
        self, y0: Tensor, parameters: Sequence[Tensor], by: Sequence[bool]
    ) -> Switches | None:
        if not current_frame().tracing:
            return None
        like = y0, cast_to_precision(y0, self.sign), *parameters
        graph = trace(self._function, [x._handle for x in like], "slope").graph
        sources = [Source.PARAMETER if each else Source.NOTHING for each in by]
        return Switches(graph, [Source.STATE, Source.TIME, *sources], self.order) or None

    def field(self, parameters: Sequence[Tensor]) -> VectorField:
        """The equation for these values of the parameters."""
        slope = in_forward_time(self._function, self.sign, parameters)
        return lambda y, t: cast_to_precision(y, self.sign) * slope(y, t)

    def fixed_field(self, y: Tensor, t: Tensor) -> Tensor:
        """The equation, with no derivative by the parameters."""
        return self.field(self.sensitivities.parameters)(y, t)

    def augmented_field(self, y: Tensor, t: Tensor) -> Tensor:
        """The same, with the equations of the sensitivities."""
        return self.sensitivities.call(lambda parameters, y: self.field(parameters)(y, t), y)

    def read(self, y: Tensor, t: Tensor, parameters: Sequence[Tensor] | None = None) -> Reading:
        """The switches; by default, with no derivative by the parameters."""
        assert self.switches is not None
        given = self.sensitivities.parameters if parameters is None else parameters
        return in_forward_time(self.switches.read, self.sign, given)(y, t)
