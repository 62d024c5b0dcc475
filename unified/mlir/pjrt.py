"""Compiling and running StableHLO text. JAX supplies the PJRT client, and nothing else."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from unified.core.errors import ArgumentError, DeviceError, MissingDependencyError
from unified.core.handles import Array
from unified.core.interrupts import Block
from unified.core.kernels import with_true_as_one
from unified.core.process import lazy

# These hold for one compilation, and leave JAX's settings alone.
_OPTIONS = {
    # The algebraic simplifier makes x * (1 / c) of x / c, and x of (x + c) - c.
    "xla_disable_hlo_passes": "algsimp",
    "xla_allow_excess_precision": False,
    "xla_cpu_enable_fast_math": False,
}
_first_user: dict[str, int] = {}


def _check_process() -> None:
    """XLA's threads do not survive a fork, and the child would wait for them for ever."""
    if _first_user.setdefault("process", os.getpid()) != os.getpid():
        raise DeviceError(
            'the "mlir" implementation cannot run in a process that was forked after its first '
            'use; start processes with multiprocessing.get_context("spawn"), or use "native"'
        )


def _jax() -> Any:
    try:
        lazy.load("jax.extend.backend")
    except ImportError as error:
        raise MissingDependencyError(
            'the "mlir" implementation runs through the PJRT client of JAX, which is not '
            'installed; run: pip install "unified-autodiff[mlir]"'
        ) from error
    return lazy.load("jax")


class Loaded:
    """A module, compiled for the first device of a platform."""

    def __init__(self, text: str, platform: str) -> None:
        self._jax = jax = _jax()
        _check_process()
        try:
            client = jax.extend.backend.get_backend(platform)
        except RuntimeError as error:
            raise ArgumentError(
                f"pjrt_platform is {platform!r}, but JAX has no such client here ({error}); "
                'install JAX\'s plugin for it, or set un.config.pjrt_platform = "cpu"'
            ) from None
        self._device = client.local_devices()[0]
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        options.env_option_overrides = list(_OPTIONS.items())
        self._executable = client.compile_and_load(text, [self._device], options)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """The results of its function."""
        _check_process()
        # Or JAX narrows 64-bit arrays as it transfers them. Its own `with` could be left open.
        x64 = self._jax.enable_x64
        with Block(partial(x64.set_local, True), partial(x64.set_local, x64.get_local())):
            buffers = self._jax.device_put(list(map(with_true_as_one, arrays)), self._device)
            return [np.array(result) for result in self._executable.execute(buffers)]
