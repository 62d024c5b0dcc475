"""`vmap`."""

import inspect
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import ParamSpec

from unified.core import tree
from unified.core.context import current_frame
from unified.core.dims import Size
from unified.core.errors import ArgumentError, AxisError, DTypeError, ShapeError
from unified.core.interrupts import contextmanager
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import reboxed, transformed, warning_of_writes
from unified.core.tensor.dispatch import TensorLike, as_tensor, boxes, mark_scalars
from unified.core.warnings import FrozenRandomWarning, warn
from unified.graph.capture import result_handles
from unified.graph.sizes import require_equal
from unified.ops.basic.shaping import moveaxis
from unified.ops.batching.context import Lanes, call_batched
from unified.ops.streams.state import State
from unified.state.places import RandomState
from unified.state.survey import Survey

P = ParamSpec("P")

#: Looking for generators costs more than a small eager call, so it stops once it has found no draw.
_without_draws: weakref.WeakSet[types.CodeType] = weakref.WeakSet()

_LOST_WRITE = (
    "a mapped function writes to an argument that is not mapped, which changes a copy of it, once "
    "for all the lanes. Write to a .copy(), or write x = x + y in place of x += y"
)


def _axis_of_each_leaf(axes: tree.Tree, structure: tree.Structure, name: str) -> list[int | None]:
    """The axis of each leaf. One axis, or None, may stand for a whole container."""
    found = tree.flatten_prefix(structure, axes, name)
    for axis in found:
        if axis is not None and type(axis) is not int:
            raise ArgumentError(f"{name} holds integers and None, not {axis!r}")
    return found


def _move_lanes_to_front(leaf: TensorLike, axis: int, path: str) -> Tensor:
    if isinstance(leaf, State):
        raise ArgumentError(
            f"cannot map over {path}, which is a random generator's state. Give the generator None "
            "in in_axes, and each item draws numbers of its own; or map over seeds"
        )
    try:
        tensor = as_tensor(leaf)
    except DTypeError as error:
        raise DTypeError(
            f"cannot map over {path}; give it None in in_axes: {error.args[0]}"
        ) from None
    if not -tensor.ndim <= axis < tensor.ndim:
        raise AxisError(
            f"cannot map over axis {axis} of {path}, which has shape {tensor.shape}; give it None "
            "in in_axes. A list counts as a container, so make an array of one that is to be mapped"
        )
    return moveaxis(tensor, axis, 0) if axis else tensor


def _common_size(mapped: Sequence[Tensor], paths: Sequence[str]) -> Size:
    if not mapped:
        raise ArgumentError("vmap needs a positional argument to map over")
    for tensor, path in zip(mapped, paths, strict=True):
        if not require_equal(tensor.shape[0], mapped[0].shape[0]):
            raise ShapeError(
                f"the mapped axes should have one size, but that of {paths[0]} has "
                f"{mapped[0].shape[0]} and that of {path} has {tensor.shape[0]}"
            )
    return mapped[0].shape[0]


def _move_lanes_to_axis(output: Lanes, size: Size, axis: int | None, path: str) -> Tensor:
    if axis is None:
        if output.batched:
            raise ArgumentError(f"out_axes is None for {path}, but it differs between the lanes")
        return output.value
    value = output.spread(size).value
    return Tensor(moveaxis(value, 0, axis).handle) if axis else value


@contextmanager
def _warning_of_draws(f: Callable[..., object], *arguments: object) -> Iterator[None]:
    """Warn if the block draws from a generator of NumPy's or Python's, as all lanes share that."""
    code = getattr(inspect.unwrap(f), "__code__", None)
    if code in _without_draws and not current_frame().tracing:
        yield
        return
    survey = Survey(f, [("an argument", x) for x in tree.leaves(arguments)])
    yield
    generators = [x for x in survey.places.values() if isinstance(x, RandomState)]
    actions = [f"draws from {x.path}" for x in generators if not x.holds()] + survey.unrepeatable
    for action in actions:
        warn(
            f"a mapped function {action}, which happens once, so every lane gets the same. Draw "
            "from un.random.default_rng, or draw outside and pass the numbers in",
            FrozenRandomWarning,
        )
    if code is not None and not actions:
        _without_draws.add(code)


def vmap(
    f: Callable[P, object], in_axes: tree.Tree = 0, out_axes: tree.Tree = 0
) -> Callable[P, tree.Tree]:
    """A function that applies `f` along an axis of its arguments, and stacks the results.

    `f` runs once, on all the slices together. `in_axes` is the axis, or a tuple with one for each
    positional argument; None passes an argument whole, as keyword arguments always are. `out_axes`
    says where the new axis goes. Both may be nested like what they describe.

    A random generator from outside gives other numbers for each item.
    """

    @transformed(f, "vmap")
    def mapped(*args: tree.Tree, **kwargs: tree.Tree) -> tree.Tree:
        leaves, structure = tree.flatten(args)
        axes = _axis_of_each_leaf(in_axes, structure, "in_axes")
        paths = tree.argument_paths(args)
        inputs = {
            i: _move_lanes_to_front(leaves[i], axis, paths[i])
            for i, axis in enumerate(axes)
            if axis is not None
        }
        size = _common_size(list(inputs.values()), [paths[i] for i in inputs])
        result_structure: tree.Structure = None

        def flat(*tensors: Tensor) -> list[Tensor]:
            nonlocal result_structure
            # A slice without axes is a scalar, as it is when NumPy iterates.
            given = dict(zip(inputs, mark_scalars([*tensors], [True] * len(tensors)), strict=True))
            each = [given[i] if i in given else reboxed(x) for i, x in enumerate(leaves)]
            arguments, keywords = tree.unflatten(structure, each), reboxed(kwargs)
            slices = {id(x) for x in tensors}
            whole = [x for x in arguments if slices.isdisjoint(map(id, tree.leaves(x)))]
            shared = [x for x in each if id(x) not in slices]
            copies = [whole, shared] if keywords is kwargs else [whole, shared, keywords]
            with warning_of_writes(copies, _LOST_WRITE), _warning_of_draws(f, arguments, keywords):
                result = f(*arguments, **keywords)
            handles, result_structure = result_handles(result)
            return boxes(handles)

        outputs = call_batched(size, flat, [Lanes(x) for x in inputs.values()], independent=True)
        places = _axis_of_each_leaf(out_axes, result_structure, "out_axes")
        rows = zip(outputs, places, tree.paths(result_structure, "the result"), strict=True)
        return tree.unflatten(
            result_structure, [_move_lanes_to_axis(y, size, at, path) for y, at, path in rows]
        )

    return mapped
