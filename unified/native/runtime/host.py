"""Calling back into Python for ops with no native form, errors, signals and profiles."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unified.core.errors import UnifiedError
from unified.core.handles import Array
from unified.core.kernels import bound_kernel, quiet
from unified.core.process.cancellation import check_cancelled
from unified.core.spec import TensorSpec
from unified.formulas.sizes import fixed_shape
from unified.graph.executable import raise_blamed
from unified.graph.ir import Node
from unified.native.runtime.binary import Callback


def _view(address: int, spec: TensorSpec) -> Array:
    memory: Any = (ctypes.c_char * (spec.size * spec.dtype.itemsize)).from_address(address or 0)
    return np.frombuffer(memory, spec.dtype).reshape(fixed_shape(spec.shape))


def _run_kernel(node: Node, addresses: Sequence[int]) -> None:
    """Run a node's kernel on the buffers at these addresses."""
    remaining = iter(addresses)
    operands: list[object] = []
    for value in node.inputs:
        if value.constant is not None:
            operands.append(value.constant)
        else:
            view = _view(next(remaining), value.spec)
            # A copy, as the kernel may keep what it is given, and this memory is reused.
            operands.append(view.item() if value.spec.weak else view.copy())
    try:
        results = quiet().run(bound_kernel(node.op, node.attrs), *operands)
    except (UnifiedError, OverflowError) as error:
        raise_blamed(node, error)
    rows = zip(
        remaining, node.outputs, results if node.op.several_outputs else [results], strict=False
    )
    for address, value, result in rows:
        _view(address, value.spec)[...] = result


def host_function(callback: Callback) -> Callable[[Sequence[int]], None]:
    """What to call with the addresses of the callback's buffers."""
    if isinstance(callback, Node):
        return functools.partial(_run_kernel, callback)
    return lambda _: (callback or check_cancelled)()  # Running any Python handles signals.
