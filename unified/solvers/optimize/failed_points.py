"""What SciPy is told about a point at which the user's function fails, so that it backs off.

NaN would not do: a trust region never shrinks for it, and L-BFGS-B takes it, or infinity, for
convergence.
"""

import itertools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np
from attrs import frozen

from unified.core import tree
from unified.core.errors import ConvergenceError, GradientError
from unified.core.failures import errstate
from unified.core.handles import Array
from unified.core.process.progress import report
from unified.ops.interop.scipy_matrices import is_scipy_matrix
from unified.solvers.unknowns import Unknowns

R = TypeVar("R")

#: Worse than any real value, but SciPy can still square it.
HUGE = 1e100
_MOST_NAMED = 3


def _entries(result: Any) -> Array:
    """The numbers in an array, or in a sparse matrix."""
    entries: Array = result.data if is_scipy_matrix(result) else result
    return entries


class Lenient(Generic[R]):
    """A function of arrays whose failures give NaN, except in its first call."""

    def __init__(self, run: Callable[..., R]) -> None:
        #: The function as it is.
        self.strict = run
        self.has_run = False

    def __call__(self, *arguments: Array) -> R:
        """Only a start that is not finite needs the function compiled a second way."""
        with errstate(failure="nan"):
            result = self.strict(*arguments)
        is_first, self.has_run = not self.has_run, True
        if is_first and not all(np.isfinite(_entries(x)).all() for x in tree.leaves(result)):
            return self.strict(*arguments)
        return result


def zero_where_failed(run: Callable[..., Array]) -> Callable[..., Array]:
    """For the Hessian, which some methods ask for before they reject a point."""
    lenient = Lenient(run)

    def hessian(x: Array) -> Array:
        has_run, result = lenient.has_run, lenient(x)
        if has_run and np.isnan(_entries(result)).any():
            _entries(result)[...] = 0
        return result

    return hessian


def violated_where_failed(
    run: Callable[[Array], Array], lower: Array | float
) -> Callable[[Array], Array]:
    """A constraint's function, which is far out of its bounds where it fails."""
    lenient, outside = Lenient(run), np.where(np.isfinite(lower), -HUGE, HUGE)
    return lambda x: np.where(np.isnan(value := lenient(x)), outside, value)


@frozen(eq=False)
class _Point:
    x: Array
    value: Array
    gradient: Array | None


class Objective:
    """`minimize`'s function, which gives a value and a gradient or None."""

    def __init__(
        self, run: Callable[[Array], tuple[Array, Array | None]], searches_lines: bool
    ) -> None:
        self._run, self._searches_lines = Lenient(run), searches_lines
        #: Of the points that have not failed: where the line search began, the last, and the best.
        self._base: _Point | None = None
        self._last: _Point | None = None
        self._best: _Point | None = None
        self._worst = np.array(-np.inf)
        self._failed: set[bytes] = set()
        self._count = itertools.count(1)

    def __call__(self, x: Array) -> Array | tuple[Array, Array]:
        """What SciPy expects of its function."""
        value, gradient = self._run(x)
        # SciPy changes both arrays in place.
        point = _Point(np.array(x), value, None if gradient is None else gradient.copy())
        if value < np.inf and (gradient is None or not np.isnan(gradient).any()):
            self._base, self._last = self._base or point, point
            self._best = point if self._best is None or value < self._best.value else self._best
            self._worst = np.maximum(self._worst, value)
        elif self._base is not None:
            self._failed.add(point.x.tobytes())
            value, gradient = self._stand_in(self._base, point.x)
        report(f"evaluation {next(self._count)}, best {(self._best or point).value:.8g}")
        return value if gradient is None else (value, gradient)

    def _stand_in(self, base: _Point, x: Array) -> tuple[Array, Array | None]:
        if base.gradient is None:
            # These methods fit models to their values, which a huge one would spoil.
            return self._worst + max(self._worst - base.value, np.spacing(abs(self._worst))), None
        if not self._searches_lines:
            return np.array(HUGE), np.zeros_like(x)
        # A parabola that is lowest a quarter of the way from the base, where the search goes next.
        step = x - base.x
        rise = max(abs(base.gradient @ step), 4 * np.spacing(abs(base.value)))
        return base.value + rise, base.gradient + 4 * rise * step / (step @ step)

    def note_iteration(self) -> None:
        """Hear that the method has accepted its last point."""
        self._base = self._last

    def corrected(self, result: Any, *, is_constrained: bool) -> Any:
        """SciPy's result, but never at a failed point, nor behind a line search that they ended."""
        if not self._failed or self._best is None or self._last is None:
            return result
        kept = self._last if is_constrained else self._best
        is_behind = not (is_constrained or result.get("success")) and kept.value < result.fun
        if is_behind or np.asarray(result.x).tobytes() in self._failed:
            result.update(x=kept.x, fun=kept.value.item(), success=False)
            if kept.gradient is not None:
                result["grad" if "grad" in result else "jac"] = kept.gradient
        if not result.get("success"):
            count = len(self._failed)
            result["message"] = f"{result.get('message', '')} (fun failed at {count} point(s))"
        return result


class Residuals:
    """`least_squares`' function and its Jacobian."""

    def __init__(
        self,
        values: Callable[[Array], Array],
        jacobian: Callable[[Array], Array],
        unknowns: Unknowns,
        bounds: tuple[Array, Array],
        method: object,
    ) -> None:
        self._values, self._jacobian = Lenient(values), Lenient(jacobian)
        self._unknowns, self._bounds = unknowns, bounds
        # The other methods back off from NaN by themselves, whatever the loss makes of a number.
        self._stand_in = HUGE if method == "lm" else np.nan
        self._least_cost: float | None = None
        self._count = itertools.count(1)
        self._ahead: tuple[Array, Array] | None = None

    def values(self, x: Array) -> Array:
        """The residuals. A point that SciPy will accept fails here if its Jacobian does."""
        values = self._values(x)
        with np.errstate(over="ignore"):
            cost = float(values @ values)
        if self._least_cost is not None:
            if not np.isfinite(values).all() or (cost < self._least_cost and self._fails(x)):
                return np.full_like(values, self._stand_in)
            cost = min(cost, self._least_cost)
        self._least_cost = cost
        report(f"evaluation {next(self._count)}, best {cost / 2:.8g}")
        return values

    def _fails(self, x: Array) -> bool:
        self._ahead = np.array(x), self._jacobian(x)
        if np.isnan(_entries(self._ahead[1])).any():
            try:
                self._jacobian.strict(x)
            except (np.linalg.LinAlgError, ConvergenceError):
                return True
        return False

    def jacobian(self, x: Array) -> Array:
        """The Jacobian, which has to be finite."""
        ahead, self._ahead = self._ahead, None
        jac = ahead[1] if ahead and np.array_equal(ahead[0], x) else self._jacobian(x)
        if not np.isfinite(_entries(jac)).all():
            import scipy.sparse

            values, found = self._values(x), scipy.sparse.coo_array(jac)
            faults = ~np.isfinite(found.data) & ~self._held_at_bounds(x, jac, values)[found.col]
            # A perfect fit needs no further step, and SciPy reports residuals that are not finite.
            if faults.any() and values.any() and np.isfinite(values).all():
                raise self._not_finite(x, *(a[faults] for a in (found.data, *found.coords)))
        return jac

    def _held_at_bounds(self, x: Array, jac: Array, values: Array) -> Array:
        """The parameters that take no step, so that an infinite slope does no harm."""
        with np.errstate(invalid="ignore"):
            slopes, (lower, upper) = values @ jac, self._bounds
        held: Array = ((x == lower) & (slopes > 0)) | ((x == upper) & (slopes < 0))
        return held

    def _not_finite(
        self, x: Array, slopes: Array, rows: Array, all_columns: Array
    ) -> GradientError:
        columns, firsts = np.unique(all_columns, return_index=True)
        listed = [
            f"by {self._unknowns.name_of_element(j)} = {x[j]:.6g} it is {slope} in residual {i}"
            for j, i, slope in zip(
                columns[:_MOST_NAMED], rows[firsts], slopes[firsts], strict=False
            )
        ]
        if len(columns) > _MOST_NAMED:
            listed.append(f"and so on for {len(columns) - _MOST_NAMED} more")
        return GradientError(
            f"least_squares needs a finite derivative of the residuals, but {'; '.join(listed)}. "
            "Start elsewhere, or set bounds that keep it from there; un.debug_numerics() around "
            "un.jacobian(fun)(x) finds the op"
        )
