"""Forward mode for users, and what takes many passes: `jvp`, `hvp`, `jacobian` and `hessian`."""

import enum
import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from unified.core import dims, tree
from unified.core.context import current_frame, in_scope
from unified.core.dims import same
from unified.core.errors import (
    ArgumentError,
    DTypeError,
    MissingRuleError,
    TracingError,
    check_callable,
)
from unified.core.handles import Handle
from unified.core.scope import Box, Scope
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of, transformed
from unified.core.tensor.dispatch import boxes
from unified.core.wrapping import note_results
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Derivatives
from unified.gradients.tape import as_derivative
from unified.gradients.transforms.arguments import Argnums, Chosen
from unified.gradients.transforms.reverse import Flattened, as_gradients, as_loss, or_zeros
from unified.graph.recompute import RecomputeContext
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import moveaxis, reshape, stack
from unified.ops.batching.context import FlatFunction, Lanes, call_batched

_Mode = enum.Enum("_Mode", ["AUTO", "FORWARD", "REVERSE", "FORWARD_IF_POSSIBLE"])
_MODES = {"auto": _Mode.AUTO, "forward": _Mode.FORWARD, "reverse": _Mode.REVERSE}


class _Repeatable:
    """A function that may have to run several times, but writes and prints as if it ran once."""

    def __init__(self, function: FlatFunction) -> None:
        self._function, self._has_run = function, False
        self._writes: list[tuple[Box, Handle]] | None = None

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        context = RecomputeContext() if self._has_run else nullcontext()
        self._has_run = True
        with context, in_scope(Scope(current_frame().scope)) as scope:
            outputs = [y.handle for y in self._function(*tensors)]
            if self._writes is None:
                self._writes = scope.writes()
        return boxes(outputs)

    def commit(self) -> None:
        for box, handle in self._writes or ():
            current_frame().scope.write(box, handle)


def _with_tangents(
    transform: str, f: Callable[..., Any], args: Any, tangents: Any
) -> tuple[Chosen, Derivatives]:
    """The leaves of `args` whose tangents are not None, and those tangents."""
    check_callable(transform, f=f)
    if not isinstance(args, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentError(
            f"{transform} takes tuples of arguments and tangents: {transform}(f, (x,), (v,))"
        )
    structure = tree.flatten(tuple(args))[1]
    given = tree.flatten_prefix(structure, tuple(tangents), "tangents", spreads=lambda x: x is None)
    chosen = Chosen(range(len(args)), args, only=[t is not None for t in given])
    rows = zip([t for t in given if t is not None], chosen.tensors, chosen.paths(), strict=True)
    return chosen, [Masked(as_derivative(t, x, f"the tangent of {path}")) for t, x, path in rows]


def jvp(f: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`f(*args)`, and its derivative along `tangents`, by forward mode.

    `tangents` is shaped like `args`. None in it holds that argument fixed.
    """
    chosen, seeds = _with_tangents("jvp", f, args, tangents)
    flat = Flattened(f, chosen)
    outputs, found = push_forward(flat, chosen.tensors, seeds)
    value, tangent = (
        tree.unflatten(flat.structure, x) for x in (outputs, or_zeros(found, outputs))
    )
    return note_results((value, tangent))


def hvp(f: Callable[..., Any], args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, ...]:
    """The Hessian of a scalar `f` at `args`, times `tangents`, without forming the Hessian.

    `tangents` and the result are shaped like `args`. None holds that argument fixed.
    """
    chosen, seeds = _with_tangents("hvp", f, args, tangents)

    @_Repeatable
    def gradient(*tensors: Tensor) -> list[Tensor]:
        pullback = Pullback(lambda *xs: [as_loss(chosen.call(f, xs), name_of(f))], tensors)
        return or_zeros(pullback([Masked(to_tensor(1, dtype=pullback.outputs[0].dtype))]), tensors)

    try:
        found = push_forward(gradient, chosen.tensors, seeds)[1]
    except MissingRuleError:
        found = Pullback(gradient, chosen.tensors)(seeds)  # The Hessian is symmetric.
    gradient.commit()
    result: tuple[Any, ...] = chosen.shaped(as_gradients(found, chosen.tensors))
    return note_results(result)


def _for_each_element(
    tensors: Sequence[Tensor], derive: Callable[[Derivatives], Sequence[Tensor]]
) -> list[list[Tensor]]:
    """`derive` of a unit seed for each element of these tensors.

    For each tensor, gives each result, with the axes of the tensor in front of its own.
    """
    starts = list(itertools.accumulate((x.size for x in tensors), initial=0))
    count = starts.pop()

    def derive_one(position: Tensor | int) -> Sequence[Tensor]:
        seeds = []
        for x, start in zip(tensors, starts, strict=True):
            # The other elements are not merely zero, but dead, so their slopes may be infinite.
            live = reshape(arange(start, start + x.size), x.shape) == position
            seeds.append(Masked(astype(live, x.dtype), None if same(count, 1) else live))
        return derive(seeds)

    def one_by_one() -> list[Tensor]:
        return [stack(rows) for rows in zip(*map(derive_one, range(count)), strict=True)]

    try:
        if same(count, 1):
            results = one_by_one()
        else:
            mapped = call_batched(count, derive_one, [Lanes(arange(count))])
            results = [y.spread(count).value for y in mapped]
    except TracingError:
        if current_frame().tracing or count <= 1:
            raise
        results = one_by_one()  # A rule of the user's needs plain values.
    return [
        [reshape(y[start : start + x.size], x.shape + y.shape[1:]) for y in results]
        for x, start in zip(tensors, starts, strict=True)
    ]


def _by_rows(pullback: Pullback, inputs: Sequence[Tensor]) -> list[list[Tensor]]:
    return _for_each_element(pullback.outputs, lambda seeds: or_zeros(pullback(seeds), inputs))


def _by_columns(function: FlatFunction, inputs: Sequence[Tensor]) -> list[list[Tensor]]:
    def column(seeds: Derivatives) -> Sequence[Tensor]:
        outputs, tangents = push_forward(function, inputs, seeds)
        return or_zeros(tangents, outputs)

    columns = [
        [astype(moveaxis(y, range(x.ndim), range(-x.ndim, 0)), x.dtype) for y in results]
        for x, results in zip(inputs, _for_each_element(inputs, column), strict=True)
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _blocks(function: FlatFunction, inputs: Sequence[Tensor], mode: _Mode) -> list[list[Tensor]]:
    """For each output, its derivative by each input."""
    if mode is _Mode.AUTO:
        recorded = Pullback(function, inputs, persistent=True)
        excess = dims.guess(sum(x.size for x in inputs) - sum(y.size for y in recorded.outputs))
        # Forward mode would move every component at once, which is another derivative.
        if excess > 0 or recorded.is_collective:
            return _by_rows(recorded, inputs)
        del recorded  # Forward mode needs none of its memory.
    if mode is not _Mode.REVERSE and inputs:
        try:
            return _by_columns(function, inputs)
        except MissingRuleError:
            if mode is _Mode.FORWARD:
                raise
    return _by_rows(Pullback(function, inputs, persistent=True), inputs)


def _check_real(tensors: Sequence[Tensor], paths: Sequence[str]) -> None:
    for tensor, path in zip(tensors, paths, strict=True):
        if tensor.dtype.kind != "f":
            repair = "; use its real and imaginary parts" * (tensor.dtype.kind == "c")
            raise DTypeError(f"a Jacobian needs real floats, but {path} is {tensor.dtype}{repair}")


def _jacobian(f: Callable[..., Any], argnums: Argnums, mode: _Mode) -> Callable[..., Any]:
    @transformed(f, "jacobian")
    def with_jacobian(*args: Any, **kwargs: Any) -> Any:
        chosen = Chosen(argnums, args, kwargs)
        _check_real(chosen.tensors, chosen.paths())
        flat = Flattened(f, chosen)

        @_Repeatable
        def floating(*tensors: Tensor) -> list[Tensor]:
            outputs = flat(*tensors)
            _check_real(outputs, tree.paths(flat.structure, f"{name_of(f)}'s result"))
            return outputs

        blocks = _blocks(floating, chosen.tensors, mode)
        floating.commit()
        rows = [chosen.shaped(boxes([block.handle for block in row])) for row in blocks]
        return tree.unflatten(flat.structure, rows)

    return with_jacobian


def jacobian(
    f: Callable[..., Any], argnums: Argnums = 0, *, mode: str = "auto"
) -> Callable[..., Any]:
    """A function that gives the derivative of each element of `f`'s result by each of an argument.

    Each block has the shape `output.shape + input.shape`, and the dtype of the input. The result's
    containers go around the argument's. `mode` is "forward", "reverse" or "auto", which is forward
    unless there are fewer outputs than inputs or some op has no forward rule.
    """
    if mode not in _MODES:
        raise ArgumentError(f"mode is one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    return _jacobian(f, argnums, _MODES[mode])


def hessian(f: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """A function that gives the second derivatives of `f`: the Jacobian of its Jacobian."""
    check_callable("hessian", f=f)
    return _jacobian(_jacobian(f, argnums, _Mode.REVERSE), argnums, _Mode.FORWARD_IF_POSSIBLE)
