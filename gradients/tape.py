"""`Tape`: records the ops that watched tensors pass through."""

import contextlib
import functools
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import ClassVar, Self

from attrs import field, mutable

from unified.core import tree, watchers
from unified.core.context import (
    AbstractContext,
    AbstractOperation,
    Frame,
    current_frame,
    leave_frame,
)
from unified.core.errors import (
    ArgumentError,
    DroppedGradientError,
    GradientError,
    show_hidden_cause,
)
from unified.core.handles import Handle, Token
from unified.core.interrupts import Recovery, sure_exit
from unified.core.marks import MARKED, internally
from unified.core.opdef import Attrs, OpDef
from unified.core.origin import user_line
from unified.core.scope import Box
from unified.core.spec import spec_of
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply, as_tensor, execute
from unified.core.tensor.variable import Variable
from unified.core.wrapping import inspector, note_results
from unified.gradients.backward import OpInstance, Record
from unified.gradients.eager_backward import EagerBackwardPass
from unified.gradients.kinks import DifferentiatingContext, Kinks
from unified.gradients.masks import Masked, add_masked
from unified.gradients.pinning import Pinning, may_pin
from unified.gradients.registry import GradientRegistry
from unified.gradients.repeats import MOST_RECENT_STEPS, Step
from unified.gradients.reverse_rules import NOT_DIFFERENTIABLE, Derivatives, Rule, RuleTable
from unified.gradients.unseen import Missed, mark_reading, readings_behind
from unified.gradients.validation import as_derivative, check_differentiable
from unified.ops.basic.creation import ones_like
from unified.ops.control.dependence import BRANCHES_AND_LOOPS, reached_outputs
from unified.ops.math.complex_parts import conjugated

_AS_IT_IS, _new = contextlib.nullcontext(), object.__new__


@mutable(eq=False)
class _TapeState:
    """What a tape has seen. Kept apart from the tape so that nothing refers to itself."""

    follows_variables: ClassVar[bool] = True
    base: AbstractContext
    tracked: set[Token | None] = field(factory=set)
    records: list[Record] = field(factory=list)
    #: By the id of each watched box: the box, and the tokens whose gradients add up to its own.
    sources: dict[int, tuple[Box, list[Token]]] = field(factory=dict)
    #: By the id of each variable that another thread has read: the variable, and those readings.
    missed: dict[int, tuple[Box, Missed]] = field(factory=dict)
    spent: bool = False

    def tracks(self, handle: Handle) -> bool:
        return handle.token in self.tracked

    def track(self, handle: Handle) -> Token:
        token = handle.token = handle.token or Token(handle)
        self.tracked.add(token)
        return token

    def variable_read(self, variable: Box, handle: Handle) -> None:
        # A tracked reading follows an assignment, and its gradient flows on to an earlier one.
        if not self.spent and not self.tracks(handle):
            self.sources.setdefault(id(variable), (variable, []))[1].append(self.track(handle))

    def variable_missed(self, variable: Box, handle: Handle) -> None:
        entry = self.missed.setdefault(id(variable), (variable, Missed(weakref.ref(self))))
        mark_reading(handle, entry[1])


@functools.lru_cache(maxsize=1024)
def _unread_inputs(rule: Rule | None, tracked: int) -> tuple[Sequence[int], bool]:
    """The positions of the inputs that the rule does not read, and whether it reads outputs.

    After its leading 1, `tracked` has a binary digit for each input.
    """
    if rule is None:
        return (), True
    inputs, outputs = rule.reads([digit == "1" for digit in f"{tracked:b}"[1:]])
    return [i for i, is_read in enumerate(inputs) if not is_read], outputs


class _RecordingOperation(AbstractOperation):
    __slots__ = ("_instance", "_kinks", "_outer", "_pins", "_records_line", "_state")

    def __init__(
        self,
        outer: AbstractOperation,
        state: _TapeState,
        instance: OpInstance,
        kinks: Kinks,
        records_line: bool,
    ) -> None:
        """With `records_line` it notes the user's line, which is too slow for plain eager ops."""
        self._outer, self._state, self._instance, self._records_line = (
            outer,
            state,
            instance,
            records_line,
        )
        self._kinks, self._pins = kinks, type(instance.rule) is Pinning

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        if len(handles) == 2:  # Python runs a call without a star much sooner.
            outputs = self._outer.execute(handles[0], handles[1])
        elif len(handles) == 1:
            outputs = self._outer.execute(handles[0])
        else:
            outputs = self._outer.execute(*handles)
        tracked, tokens, flags = self._state.tracked, [], 1
        for handle in handles:
            tokens.append(token := handle.token)
            flags += flags + 1 if token in tracked else flags
        if flags == 1 << len(handles):
            return outputs
        instance = self._instance
        unread, keeps_outputs = _unread_inputs(instance.rule, flags)
        values, output_tokens = [*handles], []
        for i in unread:
            # A scalar takes no more room than its token.
            if values[i].shape and not (self._pins and may_pin(handles[1 - i])):
                values[i] = tokens[i] or Token(values[i])
        definition, is_recorded = instance.definition, False
        unreached = self._unreached(outputs, tokens) if definition.prune else ()
        for output in outputs:
            token = None
            if output.dtype.kind in "fc" and output not in unreached:
                # This is `state.track`, without the cost of its calls.
                if (token := output.token) is None:
                    output.token = token = _new(Token)
                    token.shape, token.dtype, token.weak = output.shape, output.dtype, output.weak
                tracked.add(token)
                is_recorded = True
            output_tokens.append(token)
            values.append(output if keeps_outputs else token or output)
        if is_recorded:
            line = user_line() if self._records_line else None
            self._state.records.append((instance, values, tokens, output_tokens, line))
            if definition.name in self._kinks.op_types:
                return (self._kinks.follow(definition, instance.attrs, handles, outputs[0]),)
        return outputs

    def _unreached(self, outputs: Sequence[Handle], tokens: Sequence[Token | None]) -> set[Handle]:
        """The outputs of a branch or loop that are constants, whatever its other outputs are."""
        name, attrs = self._instance.definition.name, self._instance.attrs
        if name not in BRANCHES_AND_LOOPS:
            return set()
        marked = [token in self._state.tracked for token in tokens]
        reached = reached_outputs(name, attrs, marked, stops=lambda op_type: False)
        return {
            output for output, is_reached in zip(outputs, reached, strict=True) if not is_reached
        }


class _TapeContext(DifferentiatingContext):
    def __init__(self, state: _TapeState, registry: RuleTable) -> None:
        super().__init__(state.tracks)
        self._state, self._registry = state, registry

    def identity(self, handle: Handle) -> object:
        return handle.token

    def recent_steps(self) -> Iterator[Step]:
        tracked = self._state.tracked
        for instance, values, tokens, outputs, _ in self._state.records[-MOST_RECENT_STEPS:]:
            if len(outputs) == 1:
                sources = [token if token in tracked else None for token in tokens]
                yield Step(instance.definition, instance.attrs, sources, outputs[0], values)

    def differentiated(
        self, outer: AbstractOperation, op: OpDef, attrs: Attrs
    ) -> AbstractOperation:
        rule = self._registry._find(op.name)
        if rule is NOT_DIFFERENTIABLE:
            return outer
        is_arithmetic = op.operand_dtypes is not None
        may_fail = (
            rule is None or not op.reusable or (op.can_raise is not None and not is_arithmetic)
        )
        records_line = may_fail or self.outer.tracing or inspector(self.outer) is not None
        return _RecordingOperation(
            outer,
            self._state,
            OpInstance(op, attrs, rule, self.outer.scope),
            self.kinks,
            records_line,
        )

    def _frame_over(self, outer: Frame) -> Frame:
        return self.outer.wrapped_by(self, self._state)


class Tape:
    """Records ops inside `with`, so that `gradient` can differentiate them.

    It tracks what is computed from variables and from tensors given to `watch`. Unless it is
    `persistent`, it frees its memory in the first call of `gradient`, and is then spent.
    """

    def __init__(self, persistent: bool = False, registry: GradientRegistry | None = None) -> None:
        if not isinstance(registry, GradientRegistry | None):
            raise ArgumentError(f"registry should be a GradientRegistry, not {registry!r}")
        self._persistent = persistent
        self._registry: RuleTable = registry or GradientRegistry.default()
        self._state = _TapeState(current_frame().base)
        self._recording = False

    def __enter__(self) -> Self:
        if self._recording:
            raise GradientError("this tape is already recording; nest a second Tape instead")
        self._check_unspent()
        self._recording, self._state.base = True, current_frame().base
        _TapeContext(self._state, self._registry).__enter__()
        watchers.start(self._state)
        return self

    def _recovery(self) -> Recovery:
        return (lambda _: None) if self._recording else self._recover

    def _recover(self, _: object) -> None:
        if self._state in current_frame().watchers[-1:]:
            leave_frame()
        watchers.stop(self._state)
        self._recording = False

    @sure_exit
    def __exit__(self, *exception: object) -> None:
        watchers.stop(self._state)
        leave_frame()
        self._recording = False
        if exception and exception[0]:
            show_hidden_cause(exception[1])

    def _check_unspent(self) -> None:
        if self._state.spent:
            raise GradientError(
                "this tape is spent; use Tape(persistent=True) to take several gradients"
            )

    def watch(self, tensors: tree.Tree) -> None:
        """Track a tensor, or a container of them, as its value is now."""
        self._check_unspent()
        for tensor, _ in self._named_tensors(tensors, "the watched value"):
            known = self._state.sources.get(id(tensor))
            if not isinstance(tensor, Variable) and not (known and tensor.handle.token in known[1]):
                self._watch(tensor)

    def _watch(self, tensor: Tensor) -> Token:
        # A handle of its own keeps its gradient apart from other boxes of the same value.
        (handle,) = execute("Identity", tensor.handle)
        current_frame().scope.rename(tensor, handle)
        token = self._state.track(handle)
        self._state.sources[id(tensor)] = tensor, [token]
        return token

    def _named_tensors(self, tensors: object, name: str) -> list[tuple[Tensor, str]]:
        leaves, structure = tree.flatten(tensors)
        named = list(zip(leaves, tree.paths(structure, name), strict=True))
        for leaf, path in named:
            if not isinstance(leaf, Tensor):
                raise ArgumentError(
                    f"{path} is a {type(leaf).__name__}, which a tape cannot follow; "
                    "make it a tensor with un.asarray first, and compute with that"
                )
            check_differentiable(leaf, path)
        return named

    def _tokens(self, source: Tensor, name: str) -> list[Token]:
        if id(source) in self._state.sources:
            return self._state.sources[id(source)][1]
        if isinstance(source, Variable):
            return []
        handle = source.handle
        if handle.token is None or not self._state.tracks(handle):
            raise GradientError(
                f"{name} ({spec_of(handle)}) was never watched, nor computed from a watched tensor "
                "while the tape recorded; call tape.watch on it before using it"
            )
        return [handle.token]

    def _refuse_missed_readings(self, targets: Sequence[Handle], sources: tree.Tree) -> None:
        behind = {reading for target in targets for reading in readings_behind(target)}
        for source, name in self._named_tensors(sources, "sources"):
            if (entry := self._state.missed.get(id(source))) and entry[1] in behind:
                raise DroppedGradientError(
                    f"the target depends on a reading of the variable {name} on another thread, "
                    "which this tape could not see. Run that code where the tape is (another "
                    "thread can through contextvars.copy_context().run), or use un.stop_gradient"
                )

    def gradient(
        self, targets: tree.Tree, sources: tree.Tree, output_gradients: tree.Tree = None
    ) -> tree.Tree:
        """The gradient of the sum of `targets` by each of `sources`; None where unconnected.

        Both may be containers, and the result is shaped like `sources`. `output_gradients`, shaped
        like `targets`, weights their elements.
        """
        self._check_unspent()
        tokens = [self._tokens(*named) for named in self._named_tensors(sources, "sources")]
        leaves, structure = tree.flatten(targets)
        given = [None] * len(leaves)
        if output_gradients is not None:
            given = tree.flatten_like(structure, output_gradients, "output_gradients")
        outputs = [as_tensor(leaf) for leaf in leaves]
        if self._state.missed:
            self._refuse_missed_readings([y.handle for y in outputs], sources)
        seeds = [
            Masked(ones_like(y) if seed is None else conjugated(as_derivative(seed, y, path)))
            for y, seed, path in zip(
                outputs, given, tree.paths(structure, "output_gradients"), strict=True
            )
        ]
        gradients = self._pull_back([y.handle for y in outputs], seeds, tokens)
        # `Identity` gives each an identity of its own, should it be a source in turn.
        values = [None if g is None else apply("Identity", conjugated(g.value)) for g in gradients]
        return note_results(tree.unflatten(tree.flatten(sources)[1], values))

    def _pull_back(
        self,
        targets: Sequence[Handle],
        seeds: Derivatives,
        sources: Sequence[Sequence[Token]],
        masked_sources: Collection[Token] = (),
        so_far: Derivatives = (),
    ) -> Derivatives:
        """Each source's gradient, added to what it has `so_far`."""
        state = self._state
        totals = {tokens[0]: total for tokens, total in zip(sources, so_far, strict=False) if total}
        for target, seed in zip(targets, seeds, strict=True):
            if seed is not None and (token := target.token) is not None and state.tracks(target):
                totals[token] = add_masked(totals[token], seed) if token in totals else seed
        wanted = {token for tokens in sources for token in tokens}
        backward = EagerBackwardPass(wanted, masked_sources, self._registry)
        path = backward.records_on_path(state.records)
        if not self._persistent:
            state.spent = True
            for kept in (state.records, state.tracked, state.sources, state.missed):
                kept.clear()
        with internally() if MARKED else _AS_IT_IS:
            found = backward.run(path, totals)
        parts = [[found[token] for token in tokens if token in found] for tokens in sources]
        return [functools.reduce(add_masked, terms) if terms else None for terms in parts]
