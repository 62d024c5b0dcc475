"""The stiff stepper: Steinebach's Rodas5P, a stiffly accurate Rosenbrock method of order 5(4).

It has one matrix for each step and no iteration, so its derivative is that of its arithmetic.
"""

from unified.core.tensor import Tensor
from unified.solvers.integrate.linearisation import Linearisation
from unified.solvers.integrate.steps import (
    Step,
    Trial,
    VectorField,
    cast_to_precision,
    weighted_sum,
)

_GAMMA = 0.21193756319429014
_NODES = (0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1)
# The weight of the field's derivative by time, from the second stage on.
_DRIFTS = (
    -0.42387512638858027,
    -0.3384627126235924,
    1.8046452872882734,
    2.325825639765069,
    0,
    0,
    0,
)
# fmt: off
# The weights of earlier stages in the state of each. From there on, each stage adds itself.
_STATES = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
     0.030198172008377946),
)
# Their weights in its right-hand side.
_COUPLINGS = (
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627),
)
_BENDS = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)
# fmt: on


def stiff_step(
    field: VectorField, y0: Tensor, slope: Tensor, start: Tensor, end: Tensor, sparse: bool = False
) -> Trial:
    """One step, which takes one Jacobian and calls the field nine times."""
    length, y = end - start, y0
    h = cast_to_precision(y0, length)
    linearised = Linearisation(field, y0, start, _GAMMA * length, sparse)
    drift = h * h * linearised.by_time
    stages = [linearised.solve(_GAMMA * (h * slope + _GAMMA * drift))]
    for i, (node, weight, couplings) in enumerate(zip(_NODES, _DRIFTS, _COUPLINGS, strict=True)):
        y = y0 + weighted_sum(_STATES[i], stages) if i < len(_STATES) else y + stages[-1]
        rise = h * field(y, end if node == 1 else start + node * length)
        right = weighted_sum([1, weight, *couplings], [rise, drift, *stages])
        stages.append(linearised.solve(_GAMMA * right))
    y, bends = y + stages[-1], [weighted_sum(weights, stages) for weights in _BENDS]
    # Where the solution clings to a moving equilibrium, any step ends on that. Only how well the
    # polynomial meets the equation halfway shows that the step is too long to interpolate in.
    halfway = start + length / 2
    middle = Step(start, end, y0, y, slope, bends).at(halfway)
    defect = y - y0 + (bends[1] + bends[2]) / 4 - h * field(middle, halfway)
    return Trial(y, field(y, end), bends, errors=[stages[-1], linearised.solve(_GAMMA * defect)])
