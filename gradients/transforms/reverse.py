"""Reverse mode as transforms of functions: `grad`, `value_and_grad` and `vjp`."""

from collections.abc import Callable, Sequence
from typing import ParamSpec

from unified.core import tree
from unified.core.dtypes import is_inexact
from unified.core.errors import ArgumentError, DTypeError, ShapeError, check_callable
from unified.core.tensor import Tensor
from unified.core.tensor.callbacks import name_of, reboxed, transformed
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.core.wrapping import note_results
from unified.gradients.engine.pullback import Pullback
from unified.gradients.masks import Masked
from unified.gradients.reverse_rules import Derivatives, instantiate_zeros
from unified.gradients.transforms.arguments import Argnums, FlattenedFunction, SelectedArguments
from unified.gradients.validation import as_derivative
from unified.ops.basic.creation import to_tensor
from unified.ops.math.complex_parts import conjugated

P = ParamSpec("P")


def as_gradients(cotangents: Derivatives, like: Sequence[Tensor]) -> list[Tensor]:
    """The result of a backward pass as users see it. `complex_grad` explains the conjugate."""
    return list(map(conjugated, instantiate_zeros(cotangents, like)))


def as_loss(value: TensorLike, name: str) -> Tensor:
    """What the function called `name` returned, which must be a real scalar."""
    if tree.is_container(type(value)):
        raise ArgumentError(
            f"a gradient needs {name} to return a scalar, but it returned {type(value).__name__}; "
            "with has_aux=True it may return (scalar, anything)"
        )
    loss = as_tensor(value)
    if loss.shape:
        raise ShapeError(
            f"a gradient needs {name} to return a scalar, but it returned shape {loss.shape}; "
            "reduce it with un.sum, or use un.vjp or un.jacobian"
        )
    if loss.dtype.kind != "f":
        raise DTypeError(
            f"a gradient needs {name} to return a real float, but it returned {loss.dtype}"
        )
    return loss


def value_and_grad(
    f: Callable[P, object], argnums: Argnums = 0, *, has_aux: bool = False
) -> Callable[P, tuple[tree.Tree, tree.Tree]]:
    """A function that gives `(f(...), gradient)`, for an `f` that returns a real scalar.

    The gradient is shaped like the argument at `argnums`, or is a tuple if that is one. With
    `has_aux`, `f` returns `(scalar, aux)` and the result is `((scalar, aux), gradient)`.
    """

    @transformed(f, "grad")
    def with_gradient(*args: P.args, **kwargs: P.kwargs) -> tuple[tree.Tree, tree.Tree]:
        selected, aux = SelectedArguments(argnums, args, kwargs), None

        def loss(*tensors: Tensor) -> list[Tensor]:
            nonlocal aux
            value: tree.Tree = selected.call(f, tensors)
            if has_aux:
                if not isinstance(value, tuple | list) or len(value) != 2:
                    raise ArgumentError(
                        f"with has_aux=True, {name_of(f)} should return (scalar, aux)"
                    )
                value, aux = value[0], reboxed(value[1])
            return [as_loss(value, name_of(f))]

        pullback = Pullback(loss, selected.tensors)
        (value,) = pullback.outputs
        gradients = as_gradients(
            pullback([Masked(to_tensor(1, dtype=value.dtype))]), selected.tensors
        )
        return (value, aux) if has_aux else value, selected.unflatten(gradients)

    return with_gradient


def grad(
    f: Callable[P, object], argnums: Argnums = 0, *, has_aux: bool = False
) -> Callable[P, tree.Tree]:
    """A function that gives the gradient of `f`, which returns a real scalar.

    The gradient is shaped like the argument at `argnums`, or is a tuple if that is one; it is zero
    where `f` does not depend on it. With `has_aux`, `f` returns `(scalar, aux)` and the result is
    `(gradient, aux)`.
    """
    with_value = value_and_grad(f, argnums, has_aux=has_aux)

    @transformed(f, "grad")
    def gradient(*args: P.args, **kwargs: P.kwargs) -> tree.Tree:
        value, gradients = with_value(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def vjp(
    f: Callable[..., object], *args: tree.Tree
) -> tuple[tree.Tree, Callable[[tree.Tree], tuple[tree.Tree, ...]]]:
    """`f(*args)`, and a function from a cotangent like it to a gradient for each argument."""
    check_callable("vjp", f=f)
    selected = SelectedArguments(range(len(args)), args)
    flat = FlattenedFunction(f, selected)
    recorded = Pullback(flat, selected.tensors, persistent=True)
    outputs = recorded.outputs

    def pullback(cotangent: tree.Tree) -> tuple[tree.Tree, ...]:
        given = tree.flatten_like(flat.structure, cotangent, "the cotangent")
        rows = zip(given, outputs, tree.paths(flat.structure, "the cotangent"), strict=True)
        seeds = [
            None
            if c is None or not is_inexact(y.dtype)
            else Masked(conjugated(as_derivative(c, y, at)))
            for c, y, at in rows
        ]
        gradients: tuple[tree.Tree, ...] = selected.unflatten(
            as_gradients(recorded(seeds), selected.tensors)
        )
        return note_results(gradients)

    return note_results(tree.unflatten(flat.structure, recorded.outputs)), pullback
