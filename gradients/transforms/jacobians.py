"""Forward mode for users, and what takes many passes: `jvp`, `hvp`, `jacobian` and `hessian`."""

import enum
import functools
import itertools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import ParamSpec

from attrs import field, mutable

from unified.core import dims, tree
from unified.core.context import current_frame, in_scope
from unified.core.dims import differ, same
from unified.core.errors import (
    ArgumentError,
    DTypeError,
    MissingRuleError,
    ShapeError,
    TracingError,
    check_callable,
)
from unified.core.process import lazy
from unified.core.scope import Scope, Write
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of, transformed
from unified.core.tensor.dispatch import TensorLike, boxes
from unified.core.wrapping import note_results
from unified.gradients.engine.forward import push_forward
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Derivatives, instantiate_zeros
from unified.gradients.transforms.arguments import Argnums, FlattenedFunction, SelectedArguments
from unified.gradients.transforms.reverse import as_gradients, as_loss
from unified.gradients.validation import as_derivative
from unified.graph.recompute import RecomputeContext
from unified.ops.basic.creation import arange, to_tensor
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import moveaxis, reshape, stack
from unified.ops.batching.context import FlatFunction, Lanes, call_batched
from unified.state.changes import Watch, restore

P = ParamSpec("P")
_Mode = enum.Enum("_Mode", ["AUTO", "FORWARD", "REVERSE", "FORWARD_IF_POSSIBLE"])
_MODES = {"auto": _Mode.AUTO, "forward": _Mode.FORWARD, "reverse": _Mode.REVERSE}


@mutable(eq=False)
class _SideEffectsOnce:
    """A function that may have to run several times, but writes and prints as if it ran once."""

    _function: FlatFunction
    #: Python's state before the first run, from which each run starts.
    _watch: Watch
    _has_run: bool = field(default=False, init=False)
    _writes: list[Write] | None = field(default=None, init=False)

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        context = RecomputeContext() if self._has_run else nullcontext()
        if self._has_run:
            restore(self._watch.changes())
        self._has_run = True
        with context, in_scope(Scope(current_frame().scope)) as scope:
            outputs = [y.handle for y in self._function(*tensors)]
            if self._writes is None:
                self._writes = scope.writes()
        return boxes(outputs)

    def commit_writes(self) -> None:
        for write in self._writes or ():
            current_frame().scope.write(*write)


def _select_by_tangents(
    transform: str, f: object, args: Sequence[object], tangents: Sequence[object]
) -> tuple[SelectedArguments, Derivatives]:
    """The leaves of `args` whose tangents are not None, and those tangents."""
    check_callable(transform, f=f)
    if not isinstance(args, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentError(
            f"{transform} takes tuples of arguments and tangents: {transform}(f, (x,), (v,))"
        )
    structure = tree.flatten(tuple(args))[1]
    given = tree.flatten_prefix(structure, tuple(tangents), "tangents", spreads=lambda x: x is None)
    selected = SelectedArguments(range(len(args)), args, only=[t is not None for t in given])
    rows = zip([t for t in given if t is not None], selected.tensors, selected.paths(), strict=True)
    return selected, [Masked(as_derivative(t, x, f"the tangent of {path}")) for t, x, path in rows]


def jvp(
    f: Callable[..., object], args: Sequence[tree.Tree], tangents: Sequence[tree.Tree]
) -> tuple[tree.Tree, tree.Tree]:
    """`f(*args)`, and its derivative along `tangents`, by forward mode.

    `tangents` is shaped like `args`. None in it holds that argument fixed.
    """
    selected, seeds = _select_by_tangents("jvp", f, args, tangents)
    flat = FlattenedFunction(f, selected)
    outputs, found = push_forward(flat, selected.tensors, seeds)
    value, tangent = (
        tree.unflatten(flat.structure, x) for x in (outputs, instantiate_zeros(found, outputs))
    )
    return note_results((value, tangent))


def hvp(
    f: Callable[..., TensorLike], args: Sequence[tree.Tree], tangents: Sequence[tree.Tree]
) -> tuple[tree.Tree, ...]:
    """The Hessian of a scalar `f` at `args`, times `tangents`, without forming the Hessian.

    `tangents` and the result are shaped like `args`. None holds that argument fixed.
    """
    selected, seeds = _select_by_tangents("hvp", f, args, tangents)

    def run(*tensors: Tensor) -> list[Tensor]:
        pullback = Pullback(lambda *xs: [as_loss(selected.call(f, xs), name_of(f))], tensors)
        return instantiate_zeros(
            pullback([Masked(to_tensor(1, dtype=pullback.outputs[0].dtype))]), tensors
        )

    gradient = _SideEffectsOnce(run, selected.watch(f))
    try:
        found = push_forward(gradient, selected.tensors, seeds)[1]
    except MissingRuleError:
        found = Pullback(gradient, selected.tensors)(seeds)  # The Hessian is symmetric.
    gradient.commit_writes()
    result: tuple[tree.Tree, ...] = selected.unflatten(as_gradients(found, selected.tensors))
    return note_results(result)


def _map_over_basis(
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


def _reverse_blocks(pullback: Pullback, inputs: Sequence[Tensor]) -> list[list[Tensor]]:
    return _map_over_basis(
        pullback.outputs, lambda seeds: instantiate_zeros(pullback(seeds), inputs)
    )


def _forward_blocks(function: FlatFunction, inputs: Sequence[Tensor]) -> list[list[Tensor]]:
    def column(seeds: Derivatives) -> Sequence[Tensor]:
        outputs, tangents = push_forward(function, inputs, seeds)
        return instantiate_zeros(tangents, outputs)

    columns = [
        [astype(moveaxis(y, range(x.ndim), range(-x.ndim, 0)), x.dtype) for y in results]
        for x, results in zip(inputs, _map_over_basis(inputs, column), strict=True)
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _jacobian_blocks(
    function: FlatFunction, inputs: Sequence[Tensor], mode: _Mode
) -> list[list[Tensor]]:
    """For each output, its derivative by each input."""
    if mode is _Mode.AUTO:
        recorded = Pullback(function, inputs, persistent=True)
        excess = dims.guess(sum(x.size for x in inputs) - sum(y.size for y in recorded.outputs))
        # Forward mode would move every component at once, which is another derivative.
        if excess > 0 or recorded.is_collective:
            return _reverse_blocks(recorded, inputs)
        del recorded  # Forward mode needs none of its memory.
    if mode is not _Mode.REVERSE and inputs:
        try:
            return _forward_blocks(function, inputs)
        except MissingRuleError:
            if mode is _Mode.FORWARD:
                raise
    return _reverse_blocks(Pullback(function, inputs, persistent=True), inputs)


def _check_real(tensors: Sequence[Tensor], paths: Sequence[str]) -> None:
    for tensor, path in zip(tensors, paths, strict=True):
        if tensor.dtype.kind != "f":
            message = f"a Jacobian needs real floats, but {path} is {tensor.dtype}"
            if tensor.dtype.kind == "c":
                message += "; use its real and imaginary parts"
            raise DTypeError(message)


def _real_outputs(flat: FlattenedFunction, name: str, *tensors: Tensor) -> list[Tensor]:
    outputs = flat(*tensors)
    _check_real(outputs, tree.paths(flat.structure, f"{name}'s result"))
    return outputs


def _jacobian(f: Callable[P, object], argnums: Argnums, mode: _Mode) -> Callable[P, tree.Tree]:
    @transformed(f, "jacobian")
    def with_jacobian(*args: P.args, **kwargs: P.kwargs) -> tree.Tree:
        selected = SelectedArguments(argnums, args, kwargs)
        _check_real(selected.tensors, selected.paths())
        flat = FlattenedFunction(f, selected)
        run = functools.partial(_real_outputs, flat, name_of(f))
        floating = _SideEffectsOnce(run, selected.watch(f))
        blocks = _jacobian_blocks(floating, selected.tensors, mode)
        floating.commit_writes()
        rows = [selected.unflatten(boxes([block.handle for block in row])) for row in blocks]
        return tree.unflatten(flat.structure, rows)

    return with_jacobian


def _sparse(
    f: Callable[P, object], argnums: Argnums, mode: str, name: str
) -> Callable[P, tree.Tree]:
    @transformed(f, name)
    def with_sparse_result(*args: P.args, **kwargs: P.kwargs) -> tree.Tree:
        selected = SelectedArguments(argnums, args, kwargs)
        _check_real(selected.tensors, selected.paths())
        flat = FlattenedFunction(f, selected)

        def run(*tensors: Tensor) -> list[Tensor]:
            outputs = _real_outputs(flat, name_of(f), *tensors)
            if name == "hessian" and differ(size := sum(y.size for y in outputs), 1):
                raise ShapeError(
                    f"a sparse Hessian is that of a scalar, but {name_of(f)} gives {size} numbers"
                )
            return outputs

        lazy.load("unified.sparse")
        derive = lazy.load("unified.gradients.sparsity.compression").sparse_derivative
        return derive(run, selected.tensors, mode, of_gradient=name == "hessian")

    return with_sparse_result


def jacobian(
    f: Callable[P, object], argnums: Argnums = 0, *, mode: str = "auto", sparse: bool = False
) -> Callable[P, tree.Tree]:
    """A function that gives the derivative of each element of `f`'s result by each of an argument.

    Each block has the shape `output.shape + input.shape`, and the dtype of the input. The result's
    containers go around the argument's. `mode` is "forward", "reverse" or "auto", which is forward
    unless there are fewer outputs than inputs or some op has no forward rule.

    With `sparse`, it gives one `un.sparse.csr_array`: a row for each element of the result and a
    column for each of the arguments, in the order of `un.tree.ravel`. Its pattern holds for every
    input, so `f` is traced, even eagerly. "auto" may then use both modes.
    """
    if mode not in _MODES:
        raise ArgumentError(f"mode is one of {', '.join(map(repr, _MODES))}, not {mode!r}")
    return _sparse(f, argnums, mode, "jacobian") if sparse else _jacobian(f, argnums, _MODES[mode])


def hessian(
    f: Callable[P, object], argnums: Argnums = 0, *, sparse: bool = False
) -> Callable[P, tree.Tree]:
    """A function that gives the second derivatives of `f`: the Jacobian of its Jacobian.

    `sparse` is as for `jacobian`, and needs `f` to give a scalar.
    """
    check_callable("hessian", f=f)
    if sparse:
        return _sparse(f, argnums, "auto", "hessian")
    return _jacobian(_jacobian(f, argnums, _Mode.REVERSE), argnums, _Mode.FORWARD_IF_POSSIBLE)
