"""The context under which a handle may stand for one value in each of many lanes."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from attrs import frozen

from unified.core import tree
from unified.core.context import AbstractOperation, Frame, entered_frames, in_scope
from unified.core.devices import DeviceLike
from unified.core.dims import Size, is_unknown, same
from unified.core.errors import ArgumentError, LeakError, TracingError, UnifiedError
from unified.core.handles import AbstractTensorHandle, Array, Handle
from unified.core.opdef import Attrs, Kind, OpDef
from unified.core.origin import Origin, user_line
from unified.core.process import lazy
from unified.core.scope import Box, Scope
from unified.core.spec import Shape, spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, apply_many, boxes, execute
from unified.core.wrapping import WrappingContext
from unified.core.writes import WHOLE, Change
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.identity import weaken
from unified.ops.control.loops import scan
from unified.ops.reductions.reduce import max_from
from unified.ops.streams.state import LANE, State, inner_lanes

F = TypeVar("F", bound=Callable[..., Tensor | Sequence["Lanes"]])
FlatFunction: TypeAlias = Callable[..., Sequence[Tensor]]


@frozen(eq=False)
class Lanes:
    """A value as seen from outside the `vmap`. If it is `batched`, its first axis is the lanes."""

    value: Tensor
    batched: bool = True
    #: Whether it is batched, and each lane stands for a Python scalar.
    weak: bool = False

    @property
    def shape(self) -> Shape:
        """The shape in one lane."""
        return self.value.shape[self.batched :]

    def spread(self, size: Size) -> "Lanes":
        """The same, batched."""
        if self.batched:
            return self
        value = apply("BroadcastTo", self.value, shape=(size, *self.shape))
        return Lanes(value, weak=self.value._handle.weak)

    def aligned(self, ndim: int) -> Tensor:
        """The value, ready to broadcast with others that have `ndim` axes in each lane."""
        if not self.batched or len(self.shape) == ndim:
            return self.value
        padding = (1,) * (ndim - len(self.shape))
        return apply("Reshape", self.value, shape=(self.value.shape[0], *padding, *self.shape))


tree.register(
    Lanes, lambda x: ([x.value], (x.batched, x.weak)), lambda extra, xs: Lanes(xs[0], *extra)
)

#: By op type or kind: `rule(op, size, *operands, **attrs)`, which runs outside the `vmap` on
#: `Lanes`. It gives a batched tensor, or `Lanes` for each output.
RULES: dict[str | Kind, Callable[..., Tensor | Sequence[Lanes]]] = {}


@functools.cache
def _load_rules() -> None:
    """Import the general rules, which need this module. An op with its own rule brings it along."""
    lazy.load("unified.ops.batching.rules")
    lazy.load("unified.ops.batching.control")


def batches(*ops: str | Kind) -> Callable[[F], F]:
    """A decorator that registers the rule for these op types, or kinds of op."""

    def decorate(rule: F) -> F:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return decorate


@frozen(eq=False)
class _Level:
    """One call of `vmap`."""

    size: Size
    origin: Origin | None

    def holds(self, handle: Handle) -> bool:
        return isinstance(handle, BatchedHandle) and handle.level is self

    def wrap(self, lanes: Lanes) -> Handle:
        handle = lanes.value.handle
        return BatchedHandle(handle, self, lanes.weak) if lanes.batched else handle

    def unwrap(self, handle: Handle) -> Lanes:
        if isinstance(handle, BatchedHandle) and handle.level is self:
            return Lanes(Tensor(handle.all_lanes), weak=handle.weak)
        return Lanes(Tensor(handle), batched=False)


class BatchedHandle(AbstractTensorHandle):
    """One value for each lane. Its shape is that of one lane."""

    __slots__ = ("__weakref__", "all_lanes", "dtype", "level", "shape", "token", "weak")

    def __init__(self, all_lanes: Handle, level: _Level, weak: bool) -> None:
        self.all_lanes, self.level, self.token = all_lanes, level, None
        self.shape, self.dtype, self.weak = all_lanes.shape[1:], all_lanes.dtype, weak

    @property
    def device(self) -> DeviceLike:
        """Where the lanes lie."""
        device: DeviceLike = self.all_lanes.device
        return device

    @property
    def _is_permuted(self) -> bool:
        return len(self.shape) > 1 and self.all_lanes._is_permuted

    @property
    def _has_ended(self) -> bool:
        contexts = (context for frame in entered_frames() for context in frame.wrappers)
        return not any(getattr(context, "_level", None) is self.level for context in contexts)

    def numpy(self) -> Array:
        """Raises: there is no single value."""
        raise TracingError(
            f"this {spec_of(self)} tensor has a different value for each item of a vmap, so Python "
            "cannot branch on it or convert it. Decorate the function with un.convert. Or use "
            "un.cond or un.where to branch, un.while_loop to loop, and un.debug_print to see it"
        )

    def misplaced(self) -> UnifiedError:
        """The error for a use outside its `vmap`."""
        return LeakError(
            f"this {spec_of(self)} tensor belongs to the vmap called at "
            f"{self.level.origin or 'an unknown line'}\n"
            "Return it from the mapped function instead of keeping it"
        )


@frozen(eq=False)
class _BatchedOperation(AbstractOperation):
    plain: AbstractOperation
    op: OpDef
    attrs: Attrs
    level: _Level
    outer: Frame

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        op, level = self.op, self.level
        if not any(map(level.holds, handles)):
            return self.plain.execute(*handles)
        # So that an error speaks of the shapes that the user sees.
        specs = op.output_specs([spec_of(handle) for handle in handles], self.attrs)
        _load_rules()
        rule = RULES.get(op.name) or RULES.get(op.kind, _fallback_rule)
        with self.outer:
            results = rule(op, level.size, *map(level.unwrap, handles), **self.attrs)
            if isinstance(results, Tensor):
                results = [Lanes(results)]
            return tuple(
                BatchedHandle(y.value.handle, level, spec.weak)
                if y.batched
                else execute("Identity", y.value.handle)[0]
                for y, spec in zip(results, specs, strict=True)
            )


class _BatchingContext(WrappingContext):
    _has_values = False

    def __init__(self, level: _Level) -> None:
        super().__init__()
        self._level = level

    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        return _BatchedOperation(
            self.outer_operation(op, attrs), op, attrs, self._level, self.outer
        )


class _LaneScope(Scope):
    def __init__(self, outer: Frame, level: _Level, independent: bool) -> None:
        super().__init__(outer.scope)
        self._outer, self._level, self._independent = outer, level, independent

    def bring_in(self, box: Box) -> Handle:
        if box is not LANE or not self._independent:
            return super().bring_in(box)
        with self._outer:
            return self._level.wrap(Lanes(inner_lanes(self._level.size)))

    def write(self, box: Box, handle: Handle, change: Change = WHOLE) -> None:
        if self._level.holds(handle) and not self.owns(box) and not isinstance(box, State):
            raise ArgumentError(
                f"cannot assign a value that differs between the lanes of a vmap to a "
                f"{spec_of(handle)} tensor from outside it; return the value instead"
            )
        super().write(box, handle, change)

    def commit(self) -> None:
        # A generator goes on from the furthest that any lane took it; with no lanes, it stays.
        for box, handle, change in self.writes():
            if is_unknown(self._level.size) and isinstance(box, State):
                self._outer.scope.write(box, self._furthest_if_any(box, handle))
            elif not (same(self._level.size, 0) and self._independent and isinstance(box, State)):
                self._outer.scope.write(box, self._furthest(handle), change)

    def _furthest_if_any(self, state: State, handle: Handle) -> Handle:
        with self._outer:
            lanes = self._level.unwrap(handle)
            furthest = max_from(lanes.value, [0], 0)[0] if lanes.batched else lanes.value
            if lanes.batched or self._independent:
                furthest = apply("Where", to_tensor(self._level.size) > 0, furthest, state)
            return furthest.handle

    def _furthest(self, handle: Handle) -> Handle:
        if not self._level.holds(handle):
            return handle
        with self._outer:
            return self._level.unwrap(handle).value.max(0).handle


def call_batched(
    size: Size, function: FlatFunction, operands: Sequence[Lanes], *, independent: bool = False
) -> list[Lanes]:
    """Run a function from tensors to a list of them once, for all the lanes.

    `independent` lanes draw random numbers of their own. Others all see the same ones.
    """
    level = _Level(size, user_line())
    handles, context = list(map(level.wrap, operands)), _BatchingContext(level)
    with context, in_scope(_LaneScope(context.outer, level, independent)) as scope:
        outputs = [y.handle for y in function(*boxes(handles))]
        scope.commit()
    return list(map(level.unwrap, outputs))


def lane_by_lane(size: Size, function: FlatFunction, operands: Sequence[Lanes]) -> list[Lanes]:
    """`call_batched`, as a loop over the lanes."""

    def step(_: None, rows: Sequence[Tensor]) -> tuple[None, Sequence[Tensor]]:
        arguments = [
            (weaken(row) if x.weak else row) if x.batched else x.value
            for x, row in zip(operands, rows, strict=True)
        ]
        return None, function(*arguments)

    columns = [x.value if x.batched else None for x in operands]
    return [Lanes(y) for y in scan(step, None, columns, length=size)[1]]


def _fallback_rule(op: OpDef, size: Size, /, *operands: Lanes, **attrs: object) -> Sequence[Lanes]:
    if (decompose := op.decompose) is not None:
        return call_batched(size, lambda *xs: tree.leaves(decompose(*xs, **attrs)), operands)
    return lane_by_lane(size, lambda *xs: apply_many(op.name, *xs, **attrs), operands)
