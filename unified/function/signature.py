"""What the user declares of a function's parameters: `static` and `input_signature`."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from unified.core import tree
from unified.core.dims import symbols_in
from unified.core.errors import ArgumentError
from unified.core.handles import ArrayHandle
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.tables import is_table
from unified.function.call import Call, Static
from unified.graph.conforming import check_fit, conform
from unified.graph.sizes import match_sizes

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """The signature of a user's function, whose annotations may name what is not defined."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


class Parameters:
    """What the user said of a function's parameters: which are static, and what specs they have."""

    def __init__(
        self,
        function: Callable[..., object],
        static: Iterable[int | str],
        input_signature: Sequence[tree.Tree] | None,
    ) -> None:
        self._name = getattr(function, "__name__", "the function")
        try:
            self._signature = signature_of(function)
        except (TypeError, ValueError):
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        parameters = self._signature.parameters.values()
        self._positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        self._static = self._resolve(static)
        if input_signature is not None and not (
            isinstance(input_signature, list | tuple)
            and all(isinstance(spec, TensorSpec) for spec in tree.leaves(input_signature))
        ):
            raise ArgumentError(
                "input_signature is a list with a TensorSpec, or a container of them, for each "
                f"argument that is not static; got {input_signature!r}"
            )
        self._specs = input_signature
        shapes = [spec.shape for spec in tree.leaves(input_signature)]
        unknown = any(type(size) is not int for shape in shapes for size in shape)
        #: The shape of each leaf of the input signature, if any has an unknown size.
        self.open_shapes = shapes if unknown else None
        self._ties_sizes = bool(symbols_in(shapes))
        #: Whether `prepare` changes anything.
        self.are_declared = bool(self._static) or input_signature is not None

    def _resolve(self, static: Iterable[int | str]) -> set[int | str]:
        """Each static parameter's position and name, as a call may use either."""
        kinds = {parameter.kind for parameter in self._signature.parameters.values()}
        resolved: set[int | str] = set()
        for entry in static:
            if isinstance(entry, int):
                known = 0 <= entry < len(self._positional)
                takes_more = entry >= 0 and inspect.Parameter.VAR_POSITIONAL in kinds
                resolved |= {entry, self._positional[entry]} if known else {entry}
            else:
                known = entry in self._signature.parameters
                takes_more = isinstance(entry, str) and inspect.Parameter.VAR_KEYWORD in kinds
                positional = entry in self._positional
                resolved |= {entry, self._positional.index(entry)} if positional else {entry}
            if not (known or takes_more):
                raise ArgumentError(
                    f"static names {entry!r}, but {self._name}{self._signature} has no "
                    f"such parameter"
                )
        return resolved

    def undeclared(self) -> "Parameters":
        """The same names, for arguments that have been through `prepare` already."""
        plain = copy.copy(self)
        plain.are_declared, plain.open_shapes = False, None
        return plain

    def label(self, place: int | str) -> str:
        """The name of the parameter at this position or keyword."""
        if isinstance(place, str):
            return place
        return self._positional[place] if place < len(self._positional) else f"args[{place}]"

    def paths(self, call: Call) -> list[str]:
        """The path of each leaf of a call, such as `params['w']`."""
        args, *kwargs = tree.unflatten(call.structure, range(len(call.leaves)))
        placed = [*enumerate(args), *(kwargs[0].items() if kwargs else ())]
        return [p for at, x in placed for p in tree.paths(tree.flatten(x)[1], self.label(at))]

    def declared_arguments(self) -> tuple[Any, ...]:
        """The input signature, to trace with when no arguments are given."""
        return tuple(self._specs or ())

    def prepare(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        """The arguments, with static ones wrapped and the rest fitted to the input signature."""
        if self._specs is not None and kwargs:
            bound = self._signature.bind_partial(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        given: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
        traced = [place for place in given if place not in self._static]
        for place in given.keys() - set(traced):
            given[place] = self._as_static(given[place], place)
        if self._specs is not None:
            if len(traced) != len(self._specs):
                raise ArgumentError(
                    f"the input signature of {self._name} has {len(self._specs)} argument(s), "
                    f"but the call has {len(traced)}"
                )
            for place, specs in zip(traced, self._specs, strict=True):
                given[place] = self._conform_argument(given[place], specs, self.label(place))
            if self._ties_sizes:
                self._match({place: given[place] for place in traced})
        return tuple(given[i] for i in range(len(args))), {name: given[name] for name in kwargs}

    def _match(self, arguments: dict[int | str, Any]) -> None:
        """Raise unless the sizes that the input signature ties together are equal."""
        rows = []
        for (place, value), specs in zip(arguments.items(), self._specs or (), strict=True):
            declared, structure = tree.flatten(specs)
            paths = tree.paths(structure, self.label(place))
            for path, x, spec in zip(paths, tree.leaves(value), declared, strict=True):
                rows.append((f"argument {path} of {self._name}", x.shape, spec.shape))
        match_sizes(rows)

    def _as_static(self, value: object, place: int | str) -> Static:
        if any(isinstance(leaf, Tensor) for leaf in tree.leaves(value)):
            raise ArgumentError(
                f"the static argument {self.label(place)} of {self._name} holds a tensor; "
                "pass a plain value (x.item() or x.numpy()), or leave it out of static"
            )
        return Static(value)

    def _conform_argument(self, value: object, specs: tree.Tree, label: str) -> tree.Tree:
        """`value` with each leaf converted to its spec."""
        leaves, structure = tree.flatten(specs)
        given = tree.flatten_like(structure, value, f"argument {label} of {self._name}")
        rows = zip(given, leaves, tree.paths(structure, label), strict=True)
        return tree.unflatten(structure, [self._conform_leaf(*row) for row in rows])

    def _conform_leaf(self, value: Any, spec: TensorSpec, path: str) -> Any:
        name = f"argument {path} of {self._name}"
        if isinstance(value, TensorSpec):
            check_fit(value, spec, name)
            return spec
        if type(value) is np.ndarray and value.dtype is spec.dtype and not spec.weak:
            check_fit(ArrayHandle(value), spec, name)
            return value  # Compiled code can read it without a copy.
        tensor = conform(value, spec, name)
        return value if is_table(value) else tensor  # It keeps its columns.
