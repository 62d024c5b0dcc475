"""The interfaces that run ops, and the stack that says which context is current."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from unified.core import caches
from unified.core.errors import ArgumentError, RegistrationError, UnknownNameError
from unified.core.handles import CPU, Handle, in_memory
from unified.core.lazy import load_everything
from unified.core.opdef import OPS, Attrs, OpDef, find_op
from unified.core.scope import OUTERMOST, Scope

if TYPE_CHECKING:
    from unified.core.watchers import Watcher

T = TypeVar("T")

_MOST_OPERATIONS_KEPT = 4096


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

    @abstractmethod
    def create_operation(self, op_type: str, /, **attrs: Any) -> AbstractOperation:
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

    def _frame_over(self, outer: "Frame") -> "Frame":
        """The state that holds inside this context, when it is entered from `outer`."""
        return replace(outer, context=self)

    def __enter__(self) -> Self:
        self._frame_over(current_frame()).__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        current_frame().__exit__()


class OpDefContext(AbstractContext):
    """A context that builds each operation once, from the op's definition."""

    def __init__(self) -> None:
        self._operations: dict[object, AbstractOperation] = {}

    @abstractmethod
    def build_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """A new operation for `op`, whose attributes are complete."""

    def create_operation(self, op_type: str, /, **attrs: Any) -> AbstractOperation:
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


class WrappingContext(OpDefContext):
    """A context that does its work by running ops under the one that was current before it."""

    def __init__(self) -> None:
        super().__init__()
        self.outer = current_frame()
        self._enclosing = self.outer.context

    @property
    def _functions(self) -> dict[str, NamedFunction]:
        return self.outer.context._functions

    def outer_operation(self, op: OpDef, attrs: Attrs) -> AbstractOperation:
        """The same op under the wrapped context."""
        return self.outer.context.create_operation(op.name, **attrs)


@dataclass(frozen=True, eq=False)
class _FunctionOperation(AbstractOperation):
    context: AbstractContext
    run: Callable[..., tuple[Handle, ...]]

    def execute(self, *handles: Handle) -> tuple[Handle, ...]:
        if current_context() is self.context:
            return self.run(*handles)
        with self.context:
            return self.run(*handles)


class Observer(Protocol):
    """Hears of the values that leave a computation."""

    def read(self, handle: Handle) -> None:
        """Python is about to look at this value."""

    def returned(self, results: Any) -> None:
        """A traced function or a transform has given this container of tensors."""


@dataclass(eq=False, slots=True)
class Frame:
    """One entry of the context stack. A wrapping context inherits all but `context`."""

    context: AbstractContext
    #: The context at the bottom, in which ops end up.
    base: AbstractContext
    scope: Scope = OUTERMOST
    #: The tapes that see ops run here, outermost first.
    watchers: tuple["Watcher", ...] = ()
    #: Whether ops end up in a graph.
    tracing: bool = False
    #: Whether that graph is for one call, whose values Python may see.
    rehearsing: bool = False
    #: Whether traced functions run op by op, so that every context on the stack sees each op.
    inlining: bool = False
    #: Whether floating ops work in float64, so that a value may be wider than its spec said.
    widening: bool = False
    #: Whether the ops here have run before, and run again only for their derivatives.
    repeating: bool = False
    #: Whether some `vmap` is under way, so that a handle may stand for many values.
    batching: bool = False
    #: How many orders of derivative the user supplies for the code that runs here.
    derivatives_supplied: int = 0
    observer: Observer | None = None

    @property
    def stages_loops(self) -> bool:
        """Whether branches and loops become ops even where Python could run them."""
        return self.tracing and not self.rehearsing

    def __enter__(self) -> None:
        stack.set((self, stack.get()))

    def __exit__(self, *exception: object) -> None:
        stack.set(stack.get()[1])


# The stack is a linked list of (frame, rest) pairs, so threads and tasks can share its tail.
_bottom: list[Any] = [None, None]
stack: ContextVar[Any] = ContextVar("stack", default=_bottom)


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


def note_results(results: T) -> T:
    """Tell the observer of what a call gives, unless the caller is inside another transform."""
    frame = stack.get()[0]
    if frame.observer is not None and getattr(stack.get()[1][0], "observer", None) is None:
        frame.observer.returned(results)
    return results


@contextmanager
def in_scope(scope: Scope) -> Iterator[Scope]:
    """Run the block in `scope`, and close the scope afterwards."""
    try:
        with replace(current_frame(), scope=scope):
            yield scope
    finally:
        scope.close()
