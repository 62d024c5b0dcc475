"""A traced function as another library calls it: from arrays to arrays, with nothing hidden.

Its derivatives are programs too, so they have derivatives of their own. Each runs the function
again, as the other library keeps only its inputs.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from unified.core import tree
from unified.core.context import Failure
from unified.core.errors import ArgumentError
from unified.core.failures import current_failure, failing
from unified.core.handles import Array
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.warnings import LostWriteWarning, warn
from unified.function.api import Function, function
from unified.function.entries import Entry
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Derivatives, instantiate_zeros
from unified.graph.capture import Trace, trace
from unified.graph.context import create_tracing_context
from unified.graph.function import GraphFunction
from unified.graph.ir import split
from unified.graph.recompute import run_again
from unified.graph.replay import call_graph
from unified.ops.batching.context import FlatFunction, Lanes, call_batched
from unified.ops.math.complex_parts import conjugated

Flags = tuple[bool, ...]


def _seeds(tensors: Sequence[Tensor], are_given: Flags) -> Derivatives:
    given = iter(tensors)
    return [Masked(next(given)) if is_given else None for is_given in are_given]


def _chosen(items: Sequence[Any], flags: Flags) -> list[Any]:
    return [x for x, flag in zip(items, flags, strict=True) if flag]


class Program:
    """A flat graph function, in one `errstate`."""

    def __init__(
        self, flat: GraphFunction, failure: Failure, output_count: int | None = None
    ) -> None:
        self._flat, self._failure = flat, failure
        self.inputs = [x.spec for x in flat.graph.parameters]
        self.outputs = [y.spec for y in flat.graph.outputs][:output_count]
        self._derived: dict[Hashable, Program] = {}

    def run(self, operands: Sequence[object]) -> list[Array]:
        """Its results, in arrays that nothing else holds."""
        with failing(self._failure):
            return [np.array(y.numpy()) for y in self._flat(*operands)[: len(self.outputs)]]

    def _derive(self, key: Hashable, run: FlatFunction, specs: Sequence[TensorSpec]) -> "Program":
        if key not in self._derived:
            context = create_tracing_context(self._flat.name, self._flat.implementation)
            traced = trace(failing(self._failure)(run), specs, self._flat.name, context)
            self._derived[key] = Program(traced.function, self._failure)
        return self._derived[key]

    def _again(self, *tensors: Tensor) -> list[Tensor]:
        return run_again(self._flat.graph, *tensors)[: len(self.outputs)]

    def pullback(self, needs: Flags, are_given: Flags, *, conjugates: bool) -> "Program":
        """From its inputs and the cotangents that are given, to the gradients that are needed.

        PyTorch `conjugates` complex ones, as `un.grad` does, and JAX does not.
        """
        convention = conjugated if conjugates else Tensor.copy

        def run(*tensors: Tensor) -> list[Tensor]:
            inputs, cotangents = split(tensors, len(needs))
            found = Pullback(self._again, inputs, needs)(
                _seeds([*map(convention, cotangents)], are_given)
            )
            return [*map(convention, _chosen(instantiate_zeros(found, inputs), needs))]

        specs = [TensorSpec(y.shape, y.dtype) for y in _chosen(self.outputs, are_given)]
        return self._derive(("reverse", needs, are_given, conjugates), run, [*self.inputs, *specs])

    def pushforward(self, are_given: Flags) -> "Program":
        """From its inputs and the tangents that are given, to the tangent of each output."""

        def run(*tensors: Tensor) -> list[Tensor]:
            inputs, tangents = split(tensors, len(are_given))
            outputs, found = push_forward(self._again, inputs, _seeds(tangents, are_given))
            return instantiate_zeros(found, outputs)

        specs = [*self.inputs, *_chosen(self.inputs, are_given)]
        return self._derive(("forward", are_given), run, specs)

    def mapped(self, size: int, are_batched: Flags) -> "Program":
        """The same along a first axis, which these inputs and all the outputs have."""

        def run(*tensors: Tensor) -> list[Tensor]:
            lanes = [Lanes(x, flag) for x, flag in zip(tensors, are_batched, strict=True)]
            results = call_batched(size, lambda *xs: call_graph(self._flat.graph, *xs), lanes)
            return [y.spread(size).value for y in results[: len(self.outputs)]]

        specs = [
            TensorSpec((size, *x.shape), x.dtype) if flag else x
            for x, flag in zip(self.inputs, are_batched, strict=True)
        ]
        return self._derive(("mapped", size, are_batched), run, specs)


class Invocation(NamedTuple):
    """One call of the user's function."""

    program: Program
    #: The other library's arrays, and in between whatever else the function reads, as it is now.
    operands: list[Any]
    #: The containers of the result.
    structure: tree.Structure


class Bridge:
    """Traces a function for another library's arrays. `spec_of` gives None for other leaves."""

    def __init__(
        self, f: Callable[..., object], spec_of: Callable[[Any], TensorSpec | None]
    ) -> None:
        # One that is compiled already keeps its options, but a program needs fixed sizes.
        is_compiled = isinstance(f, Function) and f._options["input_signature"] is None
        self._function = cast("Function[..., object]", f if is_compiled else function(f))
        self._spec_of = spec_of
        self._programs = weakref.WeakKeyDictionary[GraphFunction, dict[Failure, Program]]()

    def invoke(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Invocation:
        """What to run for these arguments."""
        leaves, structure = tree.flatten((args, kwargs))
        specs = [*map(self._spec_of, leaves)]
        stand_ins = [x if spec is None else spec for x, spec in zip(leaves, specs, strict=True)]
        theirs = (x for x, spec in zip(leaves, specs, strict=True) if spec is not None)
        args, kwargs = self._function._parameters.prepare(*tree.unflatten(structure, stand_ins))
        call, entry = self._function._call_and_entry(args, kwargs, None)
        assert isinstance(entry, Entry)
        self._check_writes(traced := entry.trace, len(call.inputs))
        # Copies, as a derivative has to see the values that this call did.
        operands = [
            next(theirs) if isinstance(x, TensorSpec) else x.copy() if hasattr(x, "copy") else x
            for x in (*call.inputs, *traced.captured)
        ]
        if next(theirs, None) is not None:
            raise ArgumentError(
                f"a static argument of {traced.graph.name} is an array; pass a number"
            )
        failure, known = current_failure(), self._programs.setdefault(traced.function, {})
        if failure not in known:
            # A copy of the function, or else the key would be held by its own value.
            flat = traced.function._with_graph(traced.graph)
            known[failure] = Program(flat, failure, traced.result_count)
        return Invocation(known[failure], operands, traced.structure)

    def _check_writes(self, traced: Trace, argument_count: int) -> None:
        if any(position >= argument_count for position in traced.written):
            raise ArgumentError(
                f"{traced.graph.name} writes to an array from outside it, or draws from un.random, "
                "but the other library may run it any number of times. Return the new values, and "
                "pass random numbers in"
            )
        if traced.written:
            warn(
                f"{traced.graph.name} writes to an argument, of which it has only a copy here. "
                "Write to a .copy() of it, and return the new values",
                LostWriteWarning,
            )
