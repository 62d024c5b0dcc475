"""The interfaces that run ops, and the stack that says which context is current."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any, ClassVar, Literal, Protocol, Self, TypeAlias, TypeVar

from attrs import evolve, frozen, mutable

from unified.core.dtypes import DType
from unified.core.errors import (
    ArgumentError,
    RegistrationError,
    UnknownNameError,
    show_hidden_cause,
)
from unified.core.handles import CPU, Handle, in_memory
from unified.core.interrupts import Recovery, afterwards, contextmanager, sure_exit
from unified.core.opdef import OPS, Attrs, OpDef, find_op
from unified.core.process import caches
from unified.core.process.lazy import load_everything
from unified.core.scope import OUTERMOST, Box, Scope

T = TypeVar("T")
#: What a numerical failure does. See `failures`.
Failure: TypeAlias = Literal["nan", "raise"] | None

_MOST_OPERATIONS_KEPT = 4096

#: Called whenever a context is entered: work that has to wait for another library to be imported.
before_entering: list[Callable[[], None]] = []


class AbstractOperation(ABC):
    """One op with its attributes, bound to a context. Immutable and reusable."""

    __slots__ = ()

    @abstractmethod
    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        """Run the op, and give a new handle for each output."""


class NamedFunction(Protocol):
    """What a context needs of a function to offer it as an op."""

    name: str

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        """Run under the current context."""


class AbstractContext(ABC):
    """Decides what running an op means. `with context:` makes it the current one."""

    #: Where function names that this context does not know are looked up.
    _enclosing: "AbstractContext | None" = None
    #: Whether each handle that it makes stands for one value, if its operands do.
    _has_values = True

    @abstractmethod
    def create_operation(self, op_type: str, /, **attrs: object) -> AbstractOperation:
        """The operation that runs the op, or registered function, named `op_type`."""

    def _receive(self, handle: Handle, *, lazily: bool = False) -> Handle:
        """A handle of this context to the same value. `lazily`, it may move when first used."""
        local = handle if handle.device in (CPU, self) else in_memory(handle)
        return self.create_operation("Identity").execute(local)[0]

    def register_function(self, function: NamedFunction) -> None:
        """Offer a graph function as an op under its name, here and in traces begun from here."""
        if not hasattr(function, "execute"):
            raise ArgumentError(
                f"only a graph function can be registered, not {function!r}; "
                "get one from context.finalize(...) or un.function(f).trace(...)"
            )
        load_everything()
        if function.name in OPS or function.name in self._functions:
            raise RegistrationError(
                f"an op or function named {function.name!r} already exists; "
                "rename this one, or call remove_function first"
            )
        self._functions[function.name] = function

    def remove_function(self, name: str) -> None:
        """Withdraw a function that `register_function` offered."""
        if self._functions.pop(name, None) is None:
            known = ", ".join(self._functions) or "none"
            raise UnknownNameError(f"no function named {name!r} is registered; there are: {known}")
        caches.clear_caches()  # Traces may have inlined it.

    @property
    def _functions(self) -> dict[str, NamedFunction]:
        # Made on demand, so that a subclass need not call `__init__`.
        functions: dict[str, NamedFunction] = self.__dict__.setdefault("_registered", {})
        return functions

    def _working_dtype(self, dtype: DType) -> DType:
        """The dtype in which it passes on an operand of this dtype."""
        return dtype

    def _frame_over(self, outer: "Frame") -> "Frame":
        """The state that holds inside this context, when it is entered from `outer`."""
        return outer.wrapped_by(self)

    def __enter__(self) -> Self:
        for prepare in (*before_entering,):  # One that is done takes itself out.
            prepare()
        self._frame_over(current_frame()).__enter__()
        return self

    def _recovery(self) -> Recovery:
        return partial(_leave_if_entered, self, stack.get())

    @sure_exit
    def __exit__(self, *exception: object) -> None:
        leave_frame()
        if exception and exception[0]:
            show_hidden_cause(exception[1])


class OpDefContext(AbstractContext):
    """A context that builds each operation once, from the op's definition."""

    def __init__(self) -> None:
        self._operations: dict[object, AbstractOperation] = {}

    @abstractmethod
    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """A new operation for `op`, whose attributes are complete."""

    def create_operation(self, op_type: str, /, **attrs: object) -> AbstractOperation:
        """The operation that runs the op, or registered function, named `op_type`."""
        key: object = (op_type, *attrs.items()) if attrs else op_type
        try:
            return self._operations[key]
        except KeyError:
            hashable = True
        except TypeError:
            hashable = False
        if op_type not in OPS and (function := self._find_function(op_type)):
            if attrs:
                raise ArgumentError(f"the function {op_type!r} takes no attributes")
            return _FunctionOperation(self, function.execute)
        op = find_op(op_type)
        operation = self.build_operation(op, op.bind(attrs))
        if hashable and op.reusable:
            if len(self._operations) >= _MOST_OPERATIONS_KEPT:
                self._operations.clear()
            self._operations[key] = operation
        return operation

    def _find_function(self, name: str) -> NamedFunction | None:
        context: AbstractContext | None = self
        while context is not None and name not in context._functions:
            context = context._enclosing
        return None if context is None else context._functions[name]


@frozen(eq=False)
class _FunctionOperation(AbstractOperation):
    context: AbstractContext
    run: Callable[..., tuple[Handle, ...]]

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        if current_context() is self.context:
            return self.run(*handles)
        with self.context:
            return self.run(*handles)


class Watcher(Protocol):
    """What the core needs to know of a tape, or of forward mode."""

    #: The context in which the ops that it records end up.
    base: AbstractContext
    follows_variables: ClassVar[bool]

    def tracks(self, handle: Handle) -> bool:
        """Whether a gradient may have to pass through this value."""

    def variable_read(self, variable: Box, handle: Handle) -> None:
        """Hear that `handle` is a fresh reading of a variable."""


@mutable(eq=False)
class Frame:
    """One entry of the context stack. It is never changed; being frozen would slow its making."""

    #: The current context: the last of `wrappers`, or else `base`.
    context: AbstractContext
    #: The context at the bottom, in which ops end up.
    base: AbstractContext
    scope: Scope = OUTERMOST
    #: Whether ops end up in a graph.
    tracing: bool = False
    #: The tapes that see ops run here, outermost first.
    watchers: tuple[Watcher, ...] = ()
    #: The contexts that an op passes through on its way to `base`, outermost first.
    wrappers: tuple[AbstractContext, ...] = ()
    #: What the innermost `errstate` says.
    failure: Failure = None

    def wrapped_by(self, context: AbstractContext, *watchers: Watcher) -> "Frame":
        """The frame inside a context that passes its ops on to this one's."""
        inside, wrappers = (*self.watchers, *watchers), (*self.wrappers, context)
        return Frame(context, self.base, self.scope, self.tracing, inside, wrappers, self.failure)

    def innermost(self, kind: type[T]) -> T | None:
        """The last of the wrapping contexts that is of this class."""
        for context in reversed(self.wrappers):
            if isinstance(context, kind):
                return context
        return None

    @property
    def has_values(self) -> bool:
        """Whether each tensor here has one value, which Python can look at."""
        return not self.tracing and all(context._has_values for context in self.wrappers)

    def working_dtype(self, dtype: DType) -> DType:
        """The dtype that an operand of this dtype has when it reaches `base`."""
        for context in reversed(self.wrappers):
            dtype = context._working_dtype(dtype)
        return dtype

    def __enter__(self) -> None:
        stack.set((self, stack.get()))

    def _recovery(self) -> Recovery:
        return partial(_leave_if_entered, self.context, stack.get())

    @sure_exit
    def __exit__(self, *exception: object) -> None:
        stack.set(stack.get()[1])
        if exception and exception[0]:
            show_hidden_cause(exception[1])


# The stack is a linked list of (frame, rest) pairs, so threads and tasks can share its tail.
_bottom: list[Any] = [None, None]
stack: ContextVar[Any] = ContextVar("stack", default=_bottom)


def leave_frame() -> None:
    """Take the top off the context stack."""
    stack.set(stack.get()[1])


def _leave_if_entered(context: AbstractContext, before: object, _: object) -> None:
    frame, below = stack.get()
    if below is before and frame.context is context:
        stack.set(below)


def set_default_context(context: AbstractContext) -> None:
    """Choose the context that is current where none has been entered."""
    _bottom[0] = Frame(context, context)


def current_frame() -> Frame:
    """The top of the context stack."""
    frame: Frame = stack.get()[0]
    return frame


def entered_frames() -> Iterator[Frame]:
    """The whole stack of this thread or task, innermost first."""
    cell = stack.get()
    while cell is not None:
        frame, cell = cell
        yield frame


def current_context() -> AbstractContext:
    """The context under which ops run here and now."""
    return current_frame().context


@contextmanager
def in_scope(scope: Scope) -> Iterator[Scope]:
    """Run the block in `scope`, and close the scope afterwards."""
    with afterwards(scope.close), evolve(current_frame(), scope=scope):
        yield scope
