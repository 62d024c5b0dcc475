"""`scipy.integrate` in terms of `un.integrate`, where their conventions differ."""

from collections.abc import Callable
from typing import Any

from unified.core.dtypes import float64
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike
from unified.core.tensor.tensor import library
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import ravel


def odeint(
    func: Callable[..., TensorLike],
    y0: TensorLike,
    t: TensorLike,
    args: tuple[object, ...],
    *,
    rtol: TensorLike | None,
    atol: TensorLike | None,
    hmax: float,
    mxstep: int,
    tfirst: bool,
    ml: int | None,
    mu: int | None,
) -> Any:
    """The state is a vector of float64, even if `y0` is a number or `func` gives a list."""

    def slope(*arguments: object) -> Tensor:
        return ravel(to_tensor(func(*arguments)))

    start, times = ravel(to_tensor(y0, float64)), to_tensor(t, float64)
    options: dict[str, object] = {"rtol": rtol, "atol": atol, "hmax": hmax, "tfirst": tfirst}
    options["sparse"] = ml is not None or mu is not None
    if mxstep:  # SciPy's limit is for each interval, and on a method that takes longer steps.
        options["max_steps"] = max(mxstep * len(times), 100_000)
    return library.namespace.integrate.odeint(slope, start, times, args, **options)


#: By the name in `scipy.integrate`: the name of our function, or a function that adapts it.
TABLE: dict[str, str | Callable[..., object]] = {"odeint": odeint, "trapezoid": "trapezoid"}
