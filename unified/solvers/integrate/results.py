"""What `solve_ivp` gives. Traced or mapped, the lengths of some of its arrays are not known."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
from attrs import evolve, frozen

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dims import Size
from unified.core.dtypes import DType
from unified.core.errors import ConvergenceError, IndexingError, ShapeError, TracingError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.ops.array.indexing import along
from unified.ops.effects.checks import fail_unless
from unified.ops.math.logic import where
from unified.ops.math.piecewise import clip
from unified.solvers.integrate.trajectory import SPENT, STALLED

_MESSAGES = {0: "The solver reached the end of t_span.", 1: "A terminal event ended the solution."}


def _known(x: object) -> int | None:
    """The value of an integer scalar, if Python can look at it."""
    is_known = isinstance(x, Tensor) and not x.shape and current_frame().has_values
    try:
        return int(x) if is_known else None  # type: ignore[call-overload]
    except TracingError:
        return None


@frozen(eq=False)
class UnsizedArray:
    """An array of `solve_ivp`'s whose length along one axis is traced. Pick one place on that."""

    #: Its first elements along that axis, and NaN after them.
    _padded: Tensor
    #: The length. With None, `_padded` has only the first element and the last.
    _count: Tensor | None
    #: From the end, so that `vmap` can put axes in front.
    _axis: int

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._padded.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._padded.ndim

    @property
    def shape(self) -> tuple[Size | Tensor, ...]:
        """The length of each axis, of which one is a tensor."""
        if self._count is None:
            self._refuse()
        sizes: list[Size | Tensor] = [*self._padded.shape]
        sizes[self._axis] = self._count
        return tuple(sizes)

    @property
    def size(self) -> Tensor:
        """The number of elements."""
        if self._count is None:
            self._refuse()
        return self._count * (self._padded.size // self._padded.shape[self._axis])

    @property
    def T(self) -> "UnsizedArray":  # noqa: N802 (as in NumPy)
        """With the axes reversed."""
        return evolve(self, padded=self._padded.T, axis=-1 - self.ndim - self._axis)

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        if self._count is None:
            raise TracingError(
                "traced or mapped, the number of steps of solve_ivp is not known, so only the "
                "first and the last can be read, as in y[:, -1]. Give t_eval, or use dense_output"
            )
        raise TracingError(
            "traced or mapped, the number of events of solve_ivp is not known. Read one at a "
            "time, as in t_events[0][0] or t_events[0][-1]; t_events[0].size is their number"
        )

    __array__ = __array_ufunc__ = __array_function__ = __len__ = __bool__ = __float__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __abs__ = _refuse
    __truediv__ = __rtruediv__ = __pow__ = __matmul__ = __rmatmul__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _refuse
    sum = mean = max = min = _refuse
    __hash__ = object.__hash__

    def __iter__(self) -> Iterator["UnsizedArray | Tensor"]:
        if self._axis == -self.ndim:
            self._refuse()
        return (self[i] for i in range(len(self._padded)))

    def __getitem__(self, index: object) -> "UnsizedArray | Tensor":
        entries = list(index) if isinstance(index, tuple) else [index]
        if any(x is None for x in entries) or (self._count is not None and self._count.shape):
            self._refuse()
        gap = next((i for i, x in enumerate(entries) if x is ...), len(entries))
        given = len(entries) - (gap < len(entries))
        entries[gap : gap + 1] = [slice(None)] * (self.ndim - given)
        entry, later = entries[self._axis], entries[self.ndim + self._axis + 1 :]
        if isinstance(entry, slice):
            if entry != slice(None) or any(np.ndim(x) for x in later):  # type: ignore[arg-type]
                self._refuse()
            axis = -1 - sum(isinstance(x, slice) for x in later)
            return evolve(self, padded=self._padded[tuple(entries)], axis=axis)
        if self._count is None:
            if not isinstance(entry, int | np.integer) or entry not in (0, -1):
                self._refuse()
            return self._padded[tuple(entries)]
        return self._picked(entries, as_tensor(entry), self._count)  # type: ignore[arg-type]

    def _picked(self, entries: list[object], wanted: Tensor, count: Tensor) -> Tensor:
        if wanted.shape or wanted.dtype.kind not in "iu":
            self._refuse()
        place, room = where(wanted < 0, wanted + count, wanted), self._padded.shape[self._axis]
        entries[self._axis] = clip(place, 0, room - 1)
        value = fail_unless(
            (place >= 0) & (place < count),
            self._padded[tuple(entries)],
            "index {} is out of range, as solve_ivp has found {} of these events",
            wanted,
            count,
            error=IndexingError,
        )
        message = f"solve_ivp has kept the first {room} of {{}} events; raise max_events"
        return fail_unless(place < room, value, message, count, error=IndexingError)


def _rebuilt(axis: int, fields: Sequence[Tensor]) -> "UnsizedArray | Tensor":
    """Once it has left the trace, its length is known, and it is a plain array."""
    padded, count = fields
    if (length := _known(count)) is None or length > padded.shape[axis]:
        return UnsizedArray(padded, count, axis)
    return along(padded, padded.ndim + axis, 0, length)


tree.register(UnsizedArray, lambda x: ((x._padded, x._count), x._axis), _rebuilt)

Series = Tensor | UnsizedArray


class Ending(NamedTuple):
    """How a run has ended, and what it has cost."""

    status: Tensor
    finish: Tensor
    has_stalled: Tensor
    nfev: Tensor
    njev: Tensor


class OdeResult:
    """What `solve_ivp` gives, under SciPy's names.

    After a failure, reading the solution raises `ConvergenceError`, or gives NaN under `errstate`.
    Traced or mapped, `status`, `success` and the counts are tensors.
    """

    __module__ = "unified.types"
    _FIELDS = "message success status t y sol t_events y_events nfev njev nlu"

    def __init__(
        self,
        t: Series,
        y: Series,
        events: tuple[list[Series], list[Series]] | None,
        ending: Ending,
        dense: Callable[[TensorLike], Tensor] | None,
        max_steps: int,
    ) -> None:
        self._t, self._y, self._events, self._ending = t, y, events, ending
        self._dense, self._max_steps = dense, max_steps

    def _reasons(self) -> tuple[str, str]:
        stopped = "solve_ivp stopped at t = {:.9g}: "
        spent = SPENT.format(what="the solution", steps=self._max_steps)
        hint = '; if the equation is stiff, use method="Radau"'
        return stopped + STALLED.format(what="the solution"), stopped + spent + hint

    def _checked(self, value: Series) -> Series:
        if self.success is True:
            return value
        if isinstance(value, UnsizedArray):
            return evolve(value, padded=self._unless_failed(value._padded))
        return self._unless_failed(value)

    def _unless_failed(self, value: Tensor) -> Tensor:
        # The result of a `vmap` has axes in front.
        status, finish, has_stalled = (
            x[(..., *[None] * (value.ndim - x.ndim))] for x in self._ending[:3]
        )
        for is_cause, reason in zip((has_stalled, ~has_stalled), self._reasons(), strict=True):
            value = fail_unless(
                (status >= 0) | ~is_cause, value, reason, finish, error=ConvergenceError
            )
        return value

    def _whole(self, value: Series) -> Series:
        """What has a place for each of `t_eval` is a plain array, if no event cuts it short."""
        value = self._checked(value)
        if not isinstance(value, UnsizedArray) or value._count is None:
            return value
        padded, count = value._padded, value._count
        count = count[(..., *[None] * (padded.ndim - count.ndim))]
        message = (
            "an event has ended solve_ivp after {} of the times in t_eval, but traced or mapped, t "
            "and y have a place for each. Read t_events and y_events, or look at status first"
        )
        return fail_unless(count == padded.shape[-1], padded, message, count, error=ShapeError)

    @property
    def t(self) -> Series:
        """The times: those of `t_eval`, or else of the steps."""
        return self._whole(self._t)

    @property
    def y(self) -> Series:
        """The state, with a column for each time."""
        return self._whole(self._y)

    @property
    def sol(self) -> Callable[[TensorLike], Series] | None:
        """With `dense_output`, the state as a function of a time, or of a vector of them."""
        dense = self._dense
        return dense and (lambda t: self._checked(dense(t)))

    @property
    def t_events(self) -> list[Series] | None:
        """For each kind of event, its times."""
        return self._events and [*map(self._checked, self._events[0])]

    @property
    def y_events(self) -> list[Series] | None:
        """For each kind of event, a row for the state at each of its times."""
        return self._events and [*map(self._checked, self._events[1])]

    @property
    def status(self) -> int | Tensor:
        """0 at the end of the span, 1 at a terminal event, and -1 for a failure."""
        return _number(self._ending.status)

    @property
    def success(self) -> bool | Tensor:
        """Whether `status` is 0 or 1."""
        return self.status >= 0

    @property
    def message(self) -> str:
        """Why it has ended."""
        if isinstance(status := self.status, Tensor):
            return "solve_ivp is traced or mapped here, so only its status says how it has ended."
        stalled, spent = self._reasons()
        reason = stalled if self._ending.has_stalled else spent
        return _MESSAGES.get(status) or reason.format(float(self._ending.finish))

    @property
    def nfev(self) -> int | Tensor:
        """How often the steps for the value have called `fun`."""
        return _number(self._ending.nfev)

    @property
    def njev(self) -> int | Tensor:
        """How many Jacobians they have taken."""
        return _number(self._ending.njev)

    @property
    def nlu(self) -> int | Tensor:
        """How many matrices they have factorised: one for each Jacobian."""
        return self.njev

    def __getitem__(self, name: str) -> object:
        if name not in self._FIELDS.split():
            raise KeyError(name)
        return getattr(self, name)

    def __repr__(self) -> str:
        names = self._FIELDS.split()[: None if self.success is True else 3]
        return f"OdeResult({', '.join(f'{name}={self[name]!r}' for name in names)})"


def _number(x: Tensor) -> int | Tensor:
    return x if (known := _known(x)) is None else known


tree.register(
    OdeResult,
    lambda x: ((x._t, x._y, x._events, x._ending), (x._dense, x._max_steps)),
    lambda fixed, fields: OdeResult(*fields, *fixed),
)
