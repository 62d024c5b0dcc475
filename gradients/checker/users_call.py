"""The call that is being checked, which can be made again and again from the same state."""

from collections.abc import Callable, Iterator, Sequence

from unified.core import tree
from unified.core.context import current_frame, in_scope
from unified.core.handles import Array
from unified.core.interrupts import contextmanager
from unified.core.scope import Scope
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of
from unified.core.tensor.variable import Variable
from unified.gradients.checker.repeated_warnings import each_warning_once
from unified.gradients.checker.rounding import Setting
from unified.gradients.checker.saved_state import SavedState
from unified.gradients.checker.widening import noting_compiled_calls
from unified.gradients.transforms.arguments import FlattenedFunction, SelectedArguments


class UsersCall:
    """A function with its arguments. It is to be run only inside `isolated`."""

    def __init__(
        self, function: Callable[..., object], args: Sequence[object], selected: SelectedArguments
    ) -> None:
        self.function, self.args, self.selected = function, args, selected
        self.name = name_of(function)
        self._flat = FlattenedFunction(function, selected)
        self._state = SavedState(function, args)
        #: Whether an evaluation has run op by op what would otherwise be compiled.
        self.has_compiled_part = False

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Leave Python's state as it was, and give each of the function's warnings once."""

        def note() -> None:
            self.has_compiled_part = True

        with self._state.kept(), each_warning_once(), noting_compiled_calls(note):
            yield

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        """The leaves of the result, with these in the place of the selected tensors."""
        # Not at the end of an evaluation, whose backward pass may need the state that it left.
        self._state.start_evaluation()
        # The function may reach a variable through its closure as well.
        with in_scope(Scope(current_frame().scope)) as scope:
            for given, tensor in zip(self.selected.tensors, tensors, strict=True):
                if isinstance(given, Variable):
                    scope.rename(given, tensor.handle)
            return self._flat(*tensors)

    @contextmanager
    def afresh(self, setting: Setting) -> Iterator[None]:
        """For a run of another kind, which may write where the evaluations did not."""
        self._state.reset()
        with in_scope(Scope(current_frame().scope)), setting():
            yield

    def values(self, setting: Setting) -> list[Array]:
        """The leaves of the result as a transform gets it, in the user's dtypes."""
        with self.afresh(setting):
            return [y.numpy() for y in self(*[Tensor(x.handle) for x in self.selected.tensors])]

    def name_of_result(self, position: int | None) -> str:
        """What to call one leaf of the result."""
        paths = tree.paths(self._flat.structure, "the value")
        return paths[position] if position is not None and position < len(paths) else "the value"
