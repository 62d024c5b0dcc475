"""How a method fails: it raises, or under `errstate` its results and their derivatives are NaN."""

import math
from collections.abc import Sequence

from unified.core.dtypes import is_inexact
from unified.core.errors import ConvergenceError, UnifiedError
from unified.core.failures import failures_are_values
from unified.core.tensor import Tensor
from unified.ops.basic.identity import astype
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import add_n, exp
from unified.ops.math.complex_parts import real
from unified.ops.math.logic import where
from unified.ops.reductions import reduce


def nan_unless(holds: Tensor, value: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """`value`, or else a NaN whose derivatives by `sources`, of every order, are NaN too."""
    totals = [astype(real(reduce.sum(x)), value.dtype) for x in sources if is_inexact(x.dtype)]
    if not totals:
        return where(holds, value, math.nan)
    # Every derivative of `exp` holds its value. The inner `where` keeps that from a success.
    return where(holds, value, exp(where(holds, 0, add_n(totals) + math.nan)))


class Outcome:
    """Whether one run of a method has succeeded."""

    def __init__(self) -> None:
        #: Where failures are values, whether every requirement so far holds. Otherwise None.
        self._holds: Tensor | None = None

    def require(
        self,
        holds: Tensor,
        message: str,
        *shown: Tensor,
        error: type[UnifiedError] = ConvergenceError,
    ) -> None:
        """Fail unless this scalar is true."""
        if not failures_are_values():
            require(holds, message, *shown, error=error)
        else:
            self._holds = holds if self._holds is None else self._holds & holds

    def result(self, value: Tensor, sources: Sequence[Tensor] = ()) -> Tensor:
        """`value`, or NaN after a failure. See `nan_unless`."""
        return value if self._holds is None else nan_unless(self._holds, value, sources)
