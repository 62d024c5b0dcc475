"""Lists of what a compiled loop has appended: many items, each a row of one tensor."""

import itertools
from collections.abc import Sequence

from unified.core.handles import Handle, Token
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.frontend.values.windows import Span, extended, take, view_at, whole


class Row(Tensor):
    """A row that is taken only if it is used, so that the graph does not grow with the list."""

    __slots__ = ("position", "table")

    table: Tensor
    position: int

    def as_tensor(self) -> Tensor:
        """The number, or the view, that it stands for."""
        picks = (self.position, *whole(list(map(int, self.shape))))
        if not self._is_scalar:
            return view_at(extended((self.table, ()), picks))
        number = take(self.table, picks)
        return apply("Cast", number, dtype=self.dtype, weak=True) if self._handle.weak else number

    @property
    def handle(self) -> Handle:
        """The current value, for use with operations."""
        return self.as_tensor().handle


def rows_of(table: Tensor, positions: range, *, weak: bool, is_scalar: bool) -> list[Tensor]:
    """These rows of a tensor."""
    token = Token(TensorSpec(table.shape[1:], table.dtype, weak=weak))
    rows: list[Tensor] = []
    for position in positions:
        rows.append(row := Row(token))
        row.table, row.position, row._is_array = table, position, not is_scalar
    return rows


def runs_in(items: Sequence[object]) -> list[Tensor | list[object]]:
    """The items in order: a tensor for each run of rows, and a list for those between."""

    def run_of(pair: tuple[int, object]) -> object:
        return (id(row.table), row.position - pair[0]) if type(row := pair[1]) is Row else None

    runs: list[Tensor | list[object]] = []
    for key, pairs in itertools.groupby(enumerate(items), run_of):
        run = [item for _, item in pairs]
        if key is not None and isinstance(first := run[0], Row):
            rest = whole(list(map(int, first.shape)))
            runs.append(take(first.table, (Span(first.position, 1, len(run)), *rest)))
        else:
            runs.append(run)
    return runs


def has_rows(items: object) -> bool:
    """Whether this is a list with items that a compiled loop has appended, at any depth."""
    if not isinstance(items, list | tuple) or not items:
        return False
    return any(type(x) is Row or has_rows(x) for x in (items[0], items[len(items) // 2], items[-1]))
