"""The square of a kink is smooth: `abs(x) ** 2` has a second derivative of 2, at zero too.

The chain rule cannot find that, as the slope of `abs` at zero is taken to be 0. So a context that
differentiates remembers which values are roots of something smooth, and follows them through
scaling and rearranging. When one is squared, it adds the derivative of that smooth function at the
places where the root is zero. Values do not change, and neither do first derivatives.
"""

import functools
import operator
import weakref
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from attrs import evolve, field, frozen, mutable

from unified.core.context import AbstractOperation
from unified.core.dims import same
from unified.core.handles import ArrayHandle, Handle
from unified.core.opdef import OPS, Attrs, OpDef
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, boxes, execute
from unified.core.wrapping import WrappingContext
from unified.gradients.crossings import CROSSED, find_crossing, graphs_of, run_with_companions
from unified.gradients.pinning import pins_unless
from unified.gradients.repeats import Step, conditions_for_repeat
from unified.graph.recompute import RecomputeContext
from unified.ops.basic.creation import to_tensor, zeros
from unified.ops.math.arithmetic import div_no_nan
from unified.ops.math.logic import where

#: The ops that have a kink at zero, and the square of each, from its operands and attributes.
_ROOTS: dict[str, Callable[..., Tensor]] = {
    "Abs": lambda x: x * x,
    "Hypot": lambda x, y: x * x + y * y,
    "Norm": lambda x, **attrs: apply("Sum", x * x, **attrs),
    "RootOfSquares": lambda x: x,
    "WithSquare": lambda x, square: square,
}
_UNCHANGED = frozenset({"Identity", "Named", "Cast"})
#: The ops that only copy elements of their floating operands.
_MOVES = frozenset({"Reshape", "Transpose", "BroadcastTo", "Slice", "Gather", "Concat", "Where"})
#: The ops that choose between two operands, and where each takes the first.
_CHOICES = {"Maximum": operator.gt, "Minimum": operator.lt}

# A root is followed through this many ops, so that a long chain keeps nothing alive.
_MOST_STEPS = 32
# Joining multiplies the work of finding a square, so few joins may follow each other.
_STEPS_OF_A_JOIN = _MOST_STEPS // 4

_Scaling: TypeAlias = tuple[str, Handle]


@frozen(eq=False)
class _Kink:
    """A value that is a root, multiplied or divided by other values."""

    #: The identity of the root.
    root: object
    #: Computes the root's square where the root is zero, and a constant 0 elsewhere.
    square: Callable[[], Tensor]
    scalings: tuple[_Scaling, ...] = ()
    steps: int = 0
    #: If the root is a reshaped value: what is known of that, and its shape.
    reshaped: "tuple[_Kink, Shape] | None" = None

    def times(self, other: "_Kink") -> Tensor:
        """The product with another multiple of the root, where that is zero."""
        product = self.square()
        for op_type, factor in (*self.scalings, *other.scalings):
            product = apply(op_type, product, *boxes([factor]))
        return product


def _may_hold(handle: Handle, number: float) -> bool:
    return not isinstance(handle, ArrayHandle) or bool((handle.numpy() == number).any())


class _Running(AbstractOperation):
    def __init__(self, run: Callable[..., tuple[Handle, ...]]) -> None:
        self._run = run

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        return self._run(*handles)


class _Use(NamedTuple):
    """One run of an op, of which some operand is a multiple of a root."""

    context: "DifferentiatingContext"
    name: str
    attrs: Attrs
    operands: Sequence[Handle]
    kinks: Sequence[_Kink | None]
    result: Handle

    def square(self, one: _Kink | None, other: _Kink | None) -> Tensor | None:
        """The product of two multiples of one root, where that is zero. None for two roots."""
        if one is None or other is None:
            return None
        conditions = conditions_for_repeat(one.root, other.root, self.context.recent_steps())
        if conditions is None:
            return None
        product = one.times(other)
        if not conditions:
            return product
        return where(functools.reduce(operator.and_, conditions), product, 0)


def _of_product(use: _Use) -> Tensor | None:
    if (square := use.square(use.kinks[0], use.kinks[-1])) is None:
        return None
    x, y = boxes([use.operands[0], use.operands[-1]])
    return where((x == 0) & (y == 0), square, 0)


def _of_power(use: _Use) -> Tensor | None:
    if (base := use.kinks[0]) is None or not _may_hold(use.operands[1], 2):
        return None
    x, y = boxes(use.operands)
    return where((x == 0) & (y == 2), base.times(base), 0)


def _of_dot_product(use: _Use) -> Tensor | None:
    (row, column), (one, other) = boxes(use.operands), use.kinks
    if any(use.attrs.values()) or not (same(row.shape[-2], 1) and same(row.shape, column.mT.shape)):
        return None
    if not (one and one.reshaped and other and other.reshaped) or one.scalings or other.scalings:
        return None
    (first, shape), (second, other_shape) = one.reshaped, other.reshaped
    if not same(shape, other_shape) or (square := use.square(first, second)) is None:
        return None
    terms = where((row == 0) & (column.mT == 0), apply("Reshape", square, shape=row.shape), 0)
    return apply("Sum", terms, axis=(row.ndim - 1,), keepdims=True)


def _of_length(use: _Use) -> Tensor:
    squares = functools.reduce(operator.add, [kink.times(kink) for kink in use.kinks if kink])
    total = apply("Sum", squares, **use.attrs) if use.name == "Norm" else squares
    return div_no_nan(total, 2 * boxes([use.result])[0])


def _of_operand(use: _Use) -> Tensor | None:
    return use.square(use.kinks[0], use.kinks[0])


#: The ops that may square an operand. Each gives zeros that have the derivative which it lacks.
_SQUARING: dict[str, Callable[[_Use], Tensor | None]] = {
    "Mul": _of_product,
    "Square": _of_product,
    "Pow": _of_power,
    "MatMul": _of_dot_product,
    "Hypot": _of_length,
    "Norm": _of_length,
    "LackingSquare": _of_operand,
}
_PASSING = frozenset({*_UNCHANGED, *_MOVES, *_CHOICES, "Neg", "Mul", "Div"})
_FOLLOWED = frozenset({*_ROOTS, *_PASSING, *_SQUARING})


def _effect(name: str, given: Sequence[bool]) -> tuple[bool, bool]:
    """What `Kinks.follow` may do with an op, told without running it. See `crossings.Effect`."""
    squares = name in _SQUARING and (all(given) if name in ("Mul", "MatMul") else any(given))
    return squares, name in _ROOTS or (name in _PASSING and any(given))


@mutable(eq=False)
class Kinks:
    """What one differentiating context knows of roots."""

    #: The context, which holds this.
    _owner: "weakref.ref[DifferentiatingContext]"
    #: The op types that `follow` has to hear of: few, until it meets a root that may be zero.
    op_types: Container[str] = field(default=_ROOTS, init=False)
    _known: weakref.WeakKeyDictionary[Handle, _Kink] = field(
        factory=weakref.WeakKeyDictionary, init=False
    )

    def follow(self, op: OpDef, attrs: Attrs, operands: Sequence[Handle], result: Handle) -> Handle:
        """Hear of an op that has run. Gives its result, with any derivative that it lacked."""
        name, context = op.name, self._owner()
        if context is None or not context.tracks(result):
            return result
        kinks = [self._known.get(x) for x in operands] if self.op_types is _FOLLOWED else []
        if any(kinks) and (find_lacking := _SQUARING.get(name)):
            with context._frame_over(context.outer):
                lacking = find_lacking(_Use(context, name, attrs, operands, kinks, result))
            if lacking is not None:
                # This context sees a sum. Those around it see no change, as they add their own.
                identity = context.outer.context.create_operation("Identity")
                unchanged = _Running(lambda first, _: identity.execute(first))
                add = context.differentiated(unchanged, OPS["Add"], {})
                (result,), kinks = add.execute(result, lacking._handle), []
        kink = None
        if name in _ROOTS:
            if _may_hold(result, 0):
                self.op_types, kink = _FOLLOWED, _root(context, name, attrs, operands, result)
        elif any(kinks) and name in _MOVES:
            kink = _moved(context.identity(result), name, attrs, operands, kinks)
        elif any(kinks) and name in _CHOICES:
            with context.outer:
                kink = _chosen(context.identity(result), name, operands, kinks)
        elif any(kinks):
            kink = _scaled(name, operands, kinks)
        if kink is not None and kink.steps < _MOST_STEPS:
            self._known[result] = evolve(kink, steps=kink.steps + 1)
        return result

    def pass_on(self, operation: AbstractOperation, *operands: Handle) -> tuple[Handle, ...]:
        """Run `IdentityN`, each of whose results is the root that its operand is."""
        results = operation.execute(*operands)
        if self.op_types is _FOLLOWED:
            for operand, result in zip(operands, results, strict=True):
                if kink := self._known.get(operand):
                    self._known[result] = kink
        return results

    def cross(
        self, operation: AbstractOperation, name: str, attrs: Attrs, *operands: Handle
    ) -> tuple[Handle, ...]:
        """Run an op that holds graphs, and follow roots into and out of them."""
        context, kinks = self._owner(), [self._known.get(x) for x in operands]
        crossing = find_crossing(name, attrs, [kink is not None for kink in kinks], _effect)
        if not (context and (crossing.outputs or crossing.is_squared)):
            return operation.execute(*operands)

        @functools.cache
        def with_companions() -> tuple[list[Tensor], dict[int, Tensor]]:
            companions = {i: _companion(operands[i], kinks[i]) for i in crossing.operands}
            return run_with_companions(name, attrs, crossing, boxes(operands), companions)

        def square(position: int) -> Tensor:
            with RecomputeContext():
                return with_companions()[1][position]

        if crossing.is_squared and any(map(context.tracks, operands)):
            with context._frame_over(context.outer):
                outputs, leaving = with_companions()
                results = tuple(execute("Identity", y.handle)[0] for y in outputs)
            squares = {i: functools.partial(leaving.__getitem__, i) for i in leaving}
        else:
            # Most results are never squared, so the op runs again only for one that is.
            results = operation.execute(*operands)
            repeatable = all(graph.repeatable for graph in graphs_of(name, attrs).values())
            squares = {i: functools.partial(square, i) for i in crossing.outputs if repeatable}
        for i, find_square in squares.items():
            if context.tracks(results[i]) and _may_hold(results[i], 0):
                steps = max((kink.steps for kink in kinks if kink), default=0) + _STEPS_OF_A_JOIN
                if steps <= _MOST_STEPS:
                    kink = _Kink(context.identity(results[i]), find_square, steps=steps)
                    self.op_types, self._known[results[i]] = _FOLLOWED, kink
        return results


def _companion(value: Handle, kink: _Kink | None) -> Tensor:
    """Zeros like the value, with the derivatives that its square would lack."""
    if kink is None:
        return zeros(value.shape, dtype=value.dtype)
    square = apply("Cast", kink.times(kink), dtype=value.dtype)
    return apply("BroadcastTo", square, shape=value.shape)


def _root(
    context: "DifferentiatingContext",
    name: str,
    attrs: Attrs,
    operands: Sequence[Handle],
    result: Handle,
) -> _Kink:
    # To hold the result itself would keep its entry alive.
    with context.outer:
        is_zero, dtype = (boxes([result])[0] == 0).handle, result.dtype

    def square() -> Tensor:
        terms = [to_tensor(x, dtype=dtype) for x in boxes(operands)]
        return where(boxes([is_zero])[0], _ROOTS[name](*terms, **attrs), 0)

    return _Kink(context.identity(result), square)


def _scaled(name: str, operands: Sequence[Handle], kinks: Sequence[_Kink | None]) -> _Kink | None:
    """An elementwise op's result as a multiple of a root, if it is one."""
    position = 0 if kinks[0] else 1
    kink = kinks[position]
    if kink is None or name in _UNCHANGED:
        return kink
    if name == "Neg":
        return evolve(kink, scalings=(*kink.scalings, ("Mul", ArrayHandle(-1))))
    if name == "Mul" or (name == "Div" and position == 0):
        return evolve(kink, scalings=(*kink.scalings, (name, operands[1 - position])))
    return None


def _chosen(
    root: object, name: str, operands: Sequence[Handle], kinks: Sequence[_Kink | None]
) -> _Kink:
    """The larger or smaller of two values, as the `where` that it is."""
    if kinks[0] is None:
        operands, kinks = operands[::-1], kinks[::-1]
    assert kinks[0] is not None
    (first, second), is_ahead = boxes(operands), _CHOICES[name]
    # Beside a tie the root is above zero, so the sign of its factors says which one is taken.
    side = functools.reduce(operator.mul, boxes(x for _, x in kinks[0].scalings), to_tensor(1.0))
    takes_first = where(first == second, is_ahead(side, 0), is_ahead(first, second)).handle
    return _moved(root, "Where", {}, [takes_first, *operands], [None, *kinks])


def _moved(
    root: object, name: str, attrs: Attrs, operands: Sequence[Handle], kinks: Sequence[_Kink | None]
) -> _Kink:
    """A root whose elements have been rearranged, or mixed with others."""
    places = range(1) if name == "Where" else range(1, len(operands) if name == "Gather" else 0)
    choosers, shapes = {i: operands[i] for i in places}, [x.shape for x in operands]
    dtype = next(x.dtype for x, kink in zip(operands, kinks, strict=True) if kink)

    def part(position: int) -> Tensor:
        if position in choosers:
            return boxes([choosers[position]])[0]
        if (kink := kinks[position]) is None:
            return zeros(shapes[position], dtype=dtype)
        return kink.times(kink)

    def square() -> Tensor:
        return apply(name, *map(part, range(len(kinks))), **attrs)

    steps = [kink.steps for kink in kinks if kink]
    count = max(steps) + (_STEPS_OF_A_JOIN if len(steps) > 1 else 0)
    reshaped = (kinks[0], shapes[0]) if name == "Reshape" and kinks[0] else None
    return _Kink(root, square, steps=count, reshaped=reshaped)


class DifferentiatingContext(WrappingContext):
    """What the contexts of reverse and forward mode share: their care for pins and kinks."""

    def __init__(self, tracks: Callable[[Handle], bool]) -> None:
        super().__init__()
        self.tracks, self.kinks = tracks, Kinks(weakref.ref(self))

    @abstractmethod
    def identity(self, handle: Handle) -> object:
        """What stands for a tracked value in its steps, without keeping it alive."""

    @abstractmethod
    def recent_steps(self) -> Iterable[Step]:
        """The last ops that it has differentiated."""

    @abstractmethod
    def differentiated(
        self, outer: AbstractOperation, op: OpDef, attrs: Attrs
    ) -> AbstractOperation:
        """An operation that runs `outer`, differentiates it as `op`, and tells `kinks` of it."""

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The op, with its derivative."""
        if op.name == "Pins":
            return pins_unless(self, self.tracks)
        operation = self.differentiated(self.outer_operation(op, attrs), op, attrs)
        if op.name in CROSSED:
            return _Running(functools.partial(self.kinks.cross, operation, op.name, attrs))
        if op.name == "IdentityN":
            return _Running(functools.partial(self.kinks.pass_on, operation))
        return operation
