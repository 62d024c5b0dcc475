"""The explicit stepper: the Dormand-Prince 5(4) pair."""

from unified.core.tensor import Tensor
from unified.solvers.integrate.steps import Trial, VectorField, cast_to_precision, weighted_sum

_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1)
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_QUARTIC = (
    -12715105075 / 11282082432,
    0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)


def explicit_step(
    field: VectorField, y0: Tensor, slope: Tensor, start: Tensor, end: Tensor
) -> Trial:
    """One step, which calls the field six times."""
    length, states, slopes = end - start, [y0], [slope]
    h = cast_to_precision(y0, length)
    for node, weights in zip(_NODES, _STAGES, strict=True):
        states.append(y0 + h * weighted_sum(weights, slopes))
        slopes.append(field(states[-1], end if node == 1 else start + node * length))
    rise, quartic = states[-1] - y0, h * weighted_sum(_QUARTIC, slopes)
    early, late = h * slope - rise, rise - h * slopes[-1]
    return Trial(
        states[-1],
        slopes[-1],
        bends=[early, late - early + quartic, -quartic],
        errors=[h * weighted_sum(_ERROR, slopes)],
        probe=[states[-1] - states[-2], slopes[-1] - slopes[-2]],  # Both stages are at the end.
    )


def flow(field: VectorField, y: Tensor, start: Tensor, length: Tensor, order: int) -> Tensor:
    """`y`, moved on by a time whose value is 0. That gives it derivatives, right to this order."""
    h, slope = cast_to_precision(y, length), field(y, start)
    if order == 1:
        return y + h * slope
    if order == 2:
        return y + h * field(y + h / 2 * slope, start + length / 2)
    return explicit_step(field, y, slope, start, start + length).y
