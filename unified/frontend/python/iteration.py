"""Running over things: `for`, comprehensions and unpacking."""

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence, Sized
from types import CellType

import numpy as np
from attrs import frozen

from unified.core.dims import Dim
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import as_tensor
from unified.frontend.control.carrying import Loop
from unified.frontend.control.conditions import Truth
from unified.frontend.control.errors import check
from unified.frontend.control.loops import run_loop, run_over_iterator
from unified.frontend.control.variables import Variables
from unified.frontend.python import tabular
from unified.frontend.python.items import get_item, length, will_modify
from unified.frontend.python.users import call, special_method
from unified.frontend.values import integers
from unified.frontend.values.arrays import operand
from unified.frontend.values.integers import Int
from unified.frontend.values.known import constant, if_constant
from unified.frontend.values.ragged import Ragged
from unified.frontend.values.session import current_session, new, refuse_side_effect
from unified.frontend.values.slots import Value, cells_in
from unified.frontend.values.tables import table_of


@frozen
class Steps:
    """Items that can be had by their number, which may be traced."""

    #: None if there is no end to them. A list may grow while a loop runs over it.
    count: Callable[[], Int | None]
    item: Callable[[Int], Value]

    def __iter__(self) -> Iterator[Value]:
        for number in itertools.count():
            count = constant(self.count(), "the number of items, other than in a `for`,")
            if count is not None and number >= count:
                return
            yield self.item(number)


def _as_int(value: Value) -> Int:
    value = if_constant(operand(value))
    if isinstance(value, Tensor) and not integers.is_integer(value):
        raise TypeError(f"a {value.dtype} cannot be interpreted as an integer")
    return integers.as_int(as_tensor(value) if type(value) is Dim else value)


def _progression(start: Int, stop: Int | None, step: Int) -> Steps:
    count = None if stop is None else integers.count_of_range(start, stop, step)

    def item(number: Int) -> Int:
        value = integers.add(start, integers.multiply(number, step))
        if not isinstance(count, Tensor) or not isinstance(value, Tensor) or stop is None:
            return value
        (first, last), (low, high) = integers.bounds(start), integers.bounds(stop)
        rises, falls = integers.bounds(step)[1] > 0, integers.bounds(step)[0] < 0
        least = min(first, low + 1) if falls else first
        most = max(last, high - 1) if rises and falls else high - 1 if rises else last
        return integers.with_bounds(value + 0, low + 1 if not rises else least, most)

    return Steps(lambda: count, item)


def range_bounds(given: Sequence[Value]) -> tuple[Value, Value, Value]:
    """The start, the stop and the step, from the arguments of `range` or `np.arange`."""
    if len(given) == 1:
        return 0, given[0], 1
    return given[0], given[1], (given[2] if len(given) > 2 else 1)


def make_range(*arguments: Value) -> range | Steps:
    """`range(...)`."""
    given = list(map(_as_int, arguments))
    if not any(isinstance(x, Tensor) for x in given) or len(given) > 3:
        return range(*given)
    start, stop, step = range_bounds(given)
    check(step != 0, ValueError("range() arg 3 must not be zero"))
    return _progression(start, stop, step)


def as_steps(items: Value) -> Steps | None:
    """Something that a `for` can run over, if its items can be had by number."""
    if isinstance(items, Steps):
        return items
    if isinstance(items, range):
        return _progression(items.start, items.stop, items.step)
    if tabular.is_numeric_series(items):
        items = items.tolist()
    is_array = (
        isinstance(items, Tensor | Ragged | np.ndarray)
        and items.ndim
        and not hasattr(items, "_layout")
    )
    if is_array or type(items) in (list, tuple):
        return Steps(lambda: _as_int(length(items)), functools.partial(get_item, items))
    return None


def iterate(items: Value) -> Iterator[Value]:
    """`iter(items)`."""
    if isinstance(items, Tensor | Ragged | np.ndarray) and (steps := as_steps(items)):
        return iter(steps)
    if method := special_method(items, "__iter__"):
        items = method()
    if isinstance(items, Iterator):
        will_advance(items)
        if method := special_method(items, "__next__"):
            return iter(method, object())
    iterator: Iterator[Value] = iter(operand(items))
    return iterator


def will_advance(iterator: Value) -> None:
    """Refuse to take items from an iterator that would have to give them back."""
    if current_session().traced_since(iterator):
        refuse_side_effect("takes items from an iterator")


def unpack(value: Value, nesting: tuple[object, ...]) -> Value:
    """What to assign to a target of this shape."""
    items = iterate(value)
    if not any(isinstance(part, tuple) for part in nesting):
        return items
    parts = list(items if ... in nesting else itertools.islice(items, len(nesting) + 1))
    star = nesting.index(...) if ... in nesting else len(nesting)
    shapes = [*nesting[:star], *[None] * (len(parts) - len(nesting) + 1), *nesting[star + 1 :]]
    pairs = zip(parts, itertools.chain(shapes, itertools.repeat(None)), strict=False)
    return [unpack(x, shape) if isinstance(shape, tuple) else x for x, shape in pairs]


# The iterators that a `for` can take apart


def _zip(*columns: Steps, strict: bool = False) -> Steps:
    def count() -> Int | None:
        counts = [x for x in (column.count() for column in columns) if x is not None]
        return functools.reduce(integers.minimum, counts) if counts else None

    for other in columns[1:] if strict else ():
        check(other.count() == columns[0].count(), ValueError("zip() arguments differ in length"))
    return Steps(count, lambda number: tuple([column.item(number) for column in columns]))


def _reversed(items: Steps) -> Steps:
    count = items.count()
    assert count is not None
    last = integers.subtract(count, 1)
    return Steps(lambda: count, lambda number: items.item(integers.subtract(last, number)))


def _product(*factors: Steps, repeat: int = 1) -> Steps:
    factors *= repeat
    counts = [constant(factor.count(), "the length of a factor of a product") for factor in factors]

    def item(number: Int) -> tuple[Value, ...]:
        digits = []
        for count in reversed(counts):
            digits.append(integers.remainder(number, count))
            number = integers.floor_divide(number, count)
        return tuple([x.item(digit) for x, digit in zip(factors, reversed(digits), strict=True)])

    return Steps(lambda: integers.product(counts), item)


def _ndindex(*shape: Value) -> Steps:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(*(_progression(0, _as_int(size), 1) for size in sizes))


def _ndenumerate(array: Value) -> Steps:
    indices = _ndindex(array.shape)
    return Steps(indices.count, lambda k: (index := indices.item(k), get_item(array, index)))


_OF_STEPS: dict[object, Callable[..., Steps]] = {
    zip: _zip,
    reversed: _reversed,
    itertools.product: _product,
}


def call_for_loop(function: Value, /, *args: Value, **options: Value) -> Value:
    """A call whose result only a `for` gets, which may then be `Steps` in an iterator's place."""
    steps = [x for x in map(as_steps, args) if x is not None]
    if function is enumerate and steps and as_steps(args[0]):
        start = _as_int(args[1] if args[1:] else options.get("start", 0))
        return _zip(_progression(start, None, 1), steps[0])
    if isinstance(function, type) and function in _OF_STEPS and args and len(steps) == len(args):
        return _OF_STEPS[function](*steps, **options)
    if function is itertools.count and all(map(integers.is_integer, args)) and not options:
        start, step = map(_as_int, (*args, *(0, 1)[len(args) :]))
        return _progression(start, None, step)
    if function is np.ndindex:
        return _ndindex(*args)
    if function is np.ndenumerate and isinstance(args[0], Tensor | np.ndarray):
        return _ndenumerate(args[0])
    return call(function, *[new(iter(x)) if isinstance(x, Steps) else x for x in args], **options)


# Loops


def run_for(
    items: Value,
    step: Callable[[Value], object],
    variables: Variables,
    has_ended: Callable[[], Truth],
    site: object,
) -> None:
    """Call `step` with each item, until the loop has ended."""
    if (steps := as_steps(items)) is not None:
        run_loop(Loop(lambda k: step(steps.item(k)), steps.count, None, has_ended, variables, site))
    else:
        run_over_iterator(
            iterate(items),
            step,
            has_ended,
            variables,
            site,
            can_look_ahead=isinstance(items, Sized),
        )


def for_loop(
    items: Value,
    step: Callable[[Value], object],
    cells: Callable[[], object],
    live: Collection[str],
    has_ended: Callable[[], Truth],
) -> None:
    """A `for` statement."""
    run_for(items, step, Variables(cells_in(cells), live), has_ended, step.__code__)


def while_loop(
    test: Callable[[], Truth],
    step: Callable[[], object],
    cells: Callable[[], object],
    live: Collection[str],
    has_ended: Callable[[], Truth],
) -> None:
    """A `while` statement."""
    variables = Variables(cells_in(cells), live)
    run_loop(Loop(lambda _: step(), lambda: None, test, has_ended, variables, step.__code__))


#: From the state so far and an item, the next state.
Add = Callable[[Value, Value], Value]
#: Folds some items: from the first state and an `Add`, the last state.
Fold = Callable[[Value, Add], Value]


def fold_over(items: Value) -> Fold:
    """What folds the items of any iterable, by a loop that can be compiled."""

    def fold(start: Value, add: Add) -> Value:
        state = CellType(start)

        def step(item: Value) -> None:
            state.cell_contents = add(state.cell_contents, item)

        run_for(
            items, step, Variables({"the total": state}, ["the total"]), lambda: False, add.__code__
        )
        return state.cell_contents

    return fold


def append(items: list[Value], item: Value) -> list[Value]:
    """Add an item to a list, and give the list."""
    if table := table_of(items, needed=True):
        table.append(item)
    else:
        will_modify(items)
        items.append(item)
    return items


def collect(comprehension: Callable[[Value, Value, Add], Value], items: Value) -> Value:
    """A list comprehension, which has become a function that folds."""
    return comprehension(items, new([]), append)
