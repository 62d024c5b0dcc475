"""All the linear algebra of the stiff stepper."""

import contextlib

import numpy as np

from unified.core.context import current_frame
from unified.core.dtypes import float64
from unified.core.errors import MissingRuleError
from unified.core.tensor import Tensor
from unified.gradients.transforms.jacobians import jacobian
from unified.ops.basic.creation import eye
from unified.ops.basic.identity import astype, stop_gradient
from unified.ops.basic.shaping import concat
from unified.ops.control.loops import scan
from unified.ops.math.arithmetic import abs
from unified.ops.math.complex_parts import from_parts, imag, is_complex, real
from unified.ops.math.logic import isfinite, where
from unified.ops.reductions import reduce
from unified.solvers.integrate.steps import VectorField, cast_to_precision
from unified.solvers.matrices import Matrix, identity_like, solve, with_entries

# For differences, no element of the state counts as smaller than this part of the largest.
_SMALLEST_SHARE = 1e-4


def _differences(field: VectorField, y: Tensor, t: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
    """The field's derivatives by the state and the time, from central differences."""
    part = float(np.finfo(y.dtype).eps) ** (1 / 3)
    sizes = abs(y) + _SMALLEST_SHARE * reduce.max(abs(y))
    changes = stop_gradient(part * where(sizes == 0, _SMALLEST_SHARE, sizes))

    def column(_: None, change: Tensor) -> tuple[None, Tensor]:
        return None, (field(y + change, t) - field(y - change, t)) / 2

    by_state = scan(column, None, changes * eye(len(y), dtype=y.dtype))[1].mT / changes
    later = t + part * length  # The field need not exist before the step.
    rise = field(y, later) - field(y, t)
    return by_state, rise / cast_to_precision(y, where(later == t, 1, later - t))


def _derivatives(
    field: VectorField, y: Tensor, t: Tensor, length: Tensor, sparse: bool
) -> tuple[Matrix, Tensor]:
    """The same exactly, unless the user's function cannot be traced or lacks a rule."""
    if sparse:
        both = jacobian(field, (0, 1), sparse=True)(y, astype(t, float64)).astype(y.dtype)
        return both[:, :-1], both[:, -1].toarray()
    for mode in ("forward", "reverse") if current_frame().tracing else ():
        with contextlib.suppress(MissingRuleError):
            by_state, by_time = jacobian(field, (0, 1), mode=mode)(y, astype(t, float64))
            return by_state, astype(by_time, y.dtype, copy=False)
    return _differences(field, y, t, length)


def _finite(x: Tensor) -> Tensor:
    return where(isfinite(x), x, 0)


class Linearisation:
    """A field near the start of a step: its derivative `by_time`, and solves with its Jacobian."""

    def __init__(
        self, field: VectorField, y: Tensor, t: Tensor, shift: Tensor, sparse: bool
    ) -> None:
        self._is_complex = is_complex(y)
        by_state, by_time = _derivatives(
            lambda x, t: self._as_real(field(self._from_real(x), t)),
            self._as_real(y),
            t,
            shift,
            sparse,
        )
        # As for a square root at 0. The step is then of lower order, and its errors say so.
        self.by_time, by_state = self._from_real(_finite(by_time)), with_entries(by_state, _finite)
        self._matrix = identity_like(by_state) - by_state * cast_to_precision(y, shift)

    def _as_real(self, x: Tensor) -> Tensor:
        return concat([real(x), imag(x)]) if self._is_complex else x

    def _from_real(self, x: Tensor) -> Tensor:
        return from_parts(x[: len(x) // 2], x[len(x) // 2 :]) if self._is_complex else x

    def solve(self, b: Tensor) -> Tensor:
        """The `x` with `x - shift * jacobian @ x == b`. It is not finite if there is none."""
        return self._from_real(solve(self._matrix, self._as_real(b)))
