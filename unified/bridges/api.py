"""`to_torch` and `to_jax`."""

import functools
from collections.abc import Callable
from typing import Any

from unified.bridges.programs import Bridge
from unified.core import tree
from unified.core.errors import ArgumentError, MissingDependencyError, check_callable
from unified.core.process import lazy


def _bridged(f: Callable[..., object], library: str) -> Callable[..., Any]:
    check_callable(f"to_{library}", f=f)
    try:
        side = lazy.load(f"unified.bridges.{library}_function")
    except ModuleNotFoundError as error:
        raise MissingDependencyError(
            f"to_{library} needs {library}: pip install {library}"
        ) from error
    bridge = Bridge(f, side.spec_of)

    @functools.wraps(f, updated=())
    def bridged(*args: object, **kwargs: object) -> Any:
        try:
            program, operands, structure = bridge.invoke(args, kwargs)
        except RuntimeError as error:
            if "requires grad" not in str(error):
                raise
            # PyTorch's own advice, to detach it, would lose the gradient.
            raise ArgumentError(
                "this function reads a tensor that requires grad, and is none of its arguments. "
                "Pass that, by itself or in a plain dict, list, tuple or dataclass"
            ) from error
        return tree.unflatten(structure, side.run(program, operands))

    return bridged


def to_torch(f: Callable[..., object]) -> Callable[..., Any]:
    """A function of PyTorch's tensors, nested or not, that runs `f` compiled.

    It can be differentiated to any order by PyTorch's autograd, and works under the `grad`, `jvp`
    and `vmap` of `torch.func`. Other arguments are as for `un.function`. `f` may not write to outer
    arrays, or draw from `un.random`.
    """
    return _bridged(f, "torch")


def to_jax(f: Callable[..., object]) -> Callable[..., Any]:
    """The same as `to_torch`, for JAX's arrays. It works under `jax.jit`, `grad` and `vmap`.

    Its derivatives are in reverse mode: for second ones, write `jax.jacrev(jax.grad(g))`.
    """
    return _bridged(f, "jax")
