"""The programs that run a graph of unknown sizes: one for each set of sizes, or one for many.

Compiling takes as long as thousands of small calls. So new sizes first run on padded arrays, in a
program that serves all sizes nearby. Those that keep coming get a program of their own, once the
padding has cost about what that does. Only sizes and counts of calls decide it, never a clock.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from unified.core import dims
from unified.core.process import lazy
from unified.core.process.caches import Cache
from unified.core.spec import Shape
from unified.graph.executable import Executable
from unified.graph.ir import Graph

#: The shape of each argument that has an unknown size.
Shapes: TypeAlias = tuple[Shape, ...]
#: As `Executable.run`.
Run: TypeAlias = Callable[..., Sequence[Any]]

#: For how many sets of sizes a function keeps what it has compiled.
MOST_SPECIALISATIONS = 64
_MOST_SHARED_PROGRAMS = 16


class SharedProgram(ABC):
    """Runs a graph for many sizes. It raises if the graph does, but maybe with another error."""

    #: After so many calls with the same sizes, compiling for just those pays.
    calls_before_own_program: int

    @abstractmethod
    def for_sizes(self, sizes: Mapping[str, int]) -> Run | None:
        """What runs the graph for these values of its symbols, if it serves them."""


class SizedPrograms:
    """Chooses the program for each call of one graph."""

    def __init__(
        self,
        graph: Graph,
        specialised: Callable[[Sequence[Shape]], Executable],
        compile: Callable[[Graph], Executable],
    ) -> None:
        """`specialised` compiles the graph for the shapes of all its parameters."""
        self._graph, self._specialised, self._compile = graph, specialised, compile
        shapes = [x.spec.shape for x in graph.parameters]
        #: The positions of the parameters that have an unknown size.
        self.open_parameters = [i for i, shape in enumerate(shapes) if dims.is_unknown(*shape)]
        self._declared = [shapes[i] for i in self.open_parameters]
        #: For each symbol: an axis that has it, as a place in `Shapes`.
        self._axes = {
            size.name: (i, axis)
            for i, shape in enumerate(self._declared)
            for axis, size in enumerate(shape)
            if isinstance(size, dims.Dim) and size.name
        }
        self._exact: Cache[Run] = Cache(MOST_SPECIALISATIONS)
        self._on_trial: Cache[Run] = Cache(4 * MOST_SPECIALISATIONS)
        self._shared: Cache[SharedProgram] = Cache(_MOST_SHARED_PROGRAMS)
        #: By `Shapes`: the program for just those, or None.
        self.exact = self._exact.get
        #: As for an `Executable`, once there is one.
        self.borrows_arguments = False
        self._may_share = False

    def _sizes(self, shapes: Shapes) -> dict[str, int] | None:
        """The value of each symbol. None if these are not the shapes that follow from them."""
        if list(map(len, shapes)) != list(map(len, self._declared)):
            return None
        sizes: dict[str, Any] = {name: shapes[i][axis] for name, (i, axis) in self._axes.items()}
        expected = tuple([dims.evaluate(shape, sizes) for shape in self._declared])
        return sizes if dims.same(expected, shapes) else None

    def ready(self, shapes: Shapes) -> Run | None:
        """What runs arguments of these shapes, if that is known without compiling anything."""
        if run := self.exact(shapes) or self._on_trial.get(shapes):
            return run
        if (sizes := self._sizes(shapes)) is not None:
            for program in self._shared.values():
                if run := program.for_sizes(sizes):
                    return self._put_on_trial(shapes, run, program.calls_before_own_program)
        return None

    def prepare(self, shapes: Shapes) -> Run:
        """What runs arguments of these shapes. Raises if they do not fit the graph."""
        if run := self.ready(shapes):
            return run
        if self._may_share:
            self._add_shared(shapes)
            return self.ready(shapes) or self._add_exact(shapes)
        # Most functions only ever see their first sizes, so those get a program of their own.
        run = self._add_exact(shapes)
        if self._may_share:
            self._add_shared(shapes)
        return run

    def prepare_for(self, arguments: Sequence[object]) -> Run:
        """`prepare`, given an array, a tensor or a scalar for each parameter."""
        return self.prepare(
            tuple([getattr(arguments[i], "shape", ()) for i in self.open_parameters])
        )

    def _all_shapes(self, shapes: Shapes) -> list[Shape]:
        given = dict(zip(self.open_parameters, shapes, strict=True))
        return [given.get(i, x.spec.shape) for i, x in enumerate(self._graph.parameters)]

    def _add_exact(self, shapes: Shapes) -> Run:
        executable = self._specialised(self._all_shapes(shapes))
        self.borrows_arguments = executable.borrows_arguments
        self._may_share = executable.is_slow_to_compile and executable.borrows_arguments
        return self._exact.put(shapes, executable.run)

    def _add_shared(self, shapes: Shapes) -> None:
        if sizes := self._sizes(shapes):
            padding = lazy.load("unified.graph.padding.program")
            if program := padding.padded_program(self._graph, sizes, self._compile):
                self._shared.put(shapes, program)

    def _put_on_trial(self, shapes: Shapes, padded: Run, calls: int) -> Run:
        def run(*arguments: Any) -> Sequence[Any]:
            nonlocal calls
            if (calls := calls - 1) >= 0:
                try:
                    return padded(*arguments)
                except Exception:
                    pass  # The exact program raises the true error, which knows of no padding.
            return self._add_exact(shapes)(*arguments)

        return self._on_trial.put(shapes, run)
