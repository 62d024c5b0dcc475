"""Each library behind one interface, so that a workload is written once."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple


@dataclass
class MoreFunctions:
    """What only the workloads in `awkward_workloads` use."""

    vmap: Callable[..., Any]
    hessian: Callable[..., Any]
    top_k: Callable[..., Any]
    scatter_add: Callable[..., Any]
    gammaln: Callable[..., Any]
    solve_triangular: Callable[..., Any]
    #: `odeint(slope, y0, times, parameters)`, at tolerances of 1e-7.
    odeint: Callable[..., Any]


class Scientific(NamedTuple):
    """What only the workloads in `likelihood_workloads` use."""

    np: ModuleType
    stats: ModuleType
    #: Makes a function that is written with those ready to be differentiated.
    convert: Callable[..., Any]


@dataclass
class Library:
    """What a workload may use."""

    xp: ModuleType
    #: From a loss, a function that waits for its value and its gradient by the first argument.
    differentiate: Callable[..., Any]
    array: Callable[..., Any]
    logsumexp: Callable[..., Any]
    relu: Callable[..., Any]
    softmax: Callable[..., Any]
    log_softmax: Callable[..., Any]
    #: Channels last, stride 1, "same" padding.
    convolve: Callable[..., Any]
    #: None if the library has no compiled loop.
    scan: Callable[..., Any] | None = None
    #: For such a loop: `updated(x, index, value)` is `x` with `x[index] = value`.
    updated: Callable[..., Any] | None = None
    #: Only such loops need it.
    expm: Callable[..., Any] | None = None
    more: MoreFunctions | None = None
    #: It imports SciPy, which the times and the memory of other workloads are not to include.
    scientific: Callable[[], Scientific] | None = None


def _unified() -> Library:
    import unified as un

    def updated(x: Any, index: Any, value: Any) -> Any:
        x = x.copy()
        x[index] = value
        return x

    return Library(
        un,
        lambda loss: un.function(un.value_and_grad(loss), implementation="native"),
        un.asarray,
        un.special.logsumexp,
        un.nn.relu,
        un.nn.softmax,
        un.nn.log_softmax,
        lambda x, w: un.nn.conv2d(x, w, padding="same"),
        un.scan,
        updated,
        un.linalg.expm,
        MoreFunctions(
            un.vmap,
            un.hessian,
            un.top_k,
            un.scatter_add,
            un.special.gammaln,
            un.linalg.solve_triangular,
            partial(un.integrate.odeint, rtol=1e-7, atol=1e-7),
        ),
        lambda: Scientific(import_module("numpy"), import_module("scipy.stats"), un.convert),
    )


def _jax(*, tuned: bool) -> Library:
    if tuned:
        # Small loops become one kernel, and calls run on the caller's thread.
        option = "xla_cpu_small_while_loop_byte_threshold=65536"
        os.environ["XLA_FLAGS"] = f"--xla_backend_extra_options={option}"
    import jax
    from jax.experimental.ode import odeint

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", not tuned)

    def differentiate(loss: Callable[..., Any]) -> Callable[..., Any]:
        jitted = jax.jit(jax.value_and_grad(loss))

        def waited(*args: Any) -> Any:
            value, gradient = jitted(*args)
            return value.block_until_ready(), gradient

        return waited

    def convolve(x: Any, w: Any) -> Any:
        axes = "NHWC", "HWIO", "NHWC"
        return jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=axes)

    nn = jax.nn
    layers = nn.logsumexp, nn.relu, nn.softmax, nn.log_softmax, convolve
    loops = jax.lax.scan, lambda x, index, value: x.at[index].set(value)
    more = MoreFunctions(
        jax.vmap,
        jax.hessian,
        jax.lax.top_k,
        lambda x, index, values: x.at[index].add(values),
        jax.scipy.special.gammaln,
        jax.scipy.linalg.solve_triangular,
        partial(odeint, rtol=1e-7, atol=1e-7),
    )
    return Library(
        jax.numpy,
        differentiate,
        jax.numpy.asarray,
        *layers,
        *loops,
        jax.scipy.linalg.expm,
        more,
        lambda: Scientific(jax.numpy, import_module("jax.scipy.stats"), lambda loss: loss),
    )


def _torch(*, compiled: bool) -> Library:
    import torch

    def differentiate(loss: Callable[..., Any]) -> Callable[..., Any]:
        forward = torch.compile(loss, dynamic=False) if compiled else loss

        def both(parameters: Any, *others: Any) -> Any:
            leaves = parameters if isinstance(parameters, list) else [parameters]
            for leaf in leaves:
                leaf.requires_grad_()
            value = forward(parameters, *others)
            return value.detach(), torch.autograd.grad(value, leaves)

        return both

    def convolve(x: Any, w: Any) -> Any:
        planes, filters = x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1)
        return torch.conv2d(planes, filters, padding=len(w) // 2).permute(0, 2, 3, 1)

    return Library(
        torch,
        differentiate,
        torch.tensor,
        torch.logsumexp,
        torch.relu,
        lambda x: x.softmax(-1),
        lambda x: x.log_softmax(-1),
        convolve,
    )


LIBRARIES: dict[str, Callable[[], Library]] = {
    "unified": _unified,
    "jax": lambda: _jax(tuned=False),
    "jax-tuned": lambda: _jax(tuned=True),
    "torch": lambda: _torch(compiled=False),
    "torch-compile": lambda: _torch(compiled=True),
}
