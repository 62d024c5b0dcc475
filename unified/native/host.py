"""Calling back into Python for the ops that have no native form, and to raise errors."""

import ctypes
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import frozen

from unified.core.errors import UnifiedError
from unified.core.handles import Array
from unified.core.kernels import bound_kernel, quiet
from unified.core.spec import TensorSpec
from unified.graph.executor import raise_blamed
from unified.graph.ir import Node
from unified.native.steps import Buffer, Step

if TYPE_CHECKING:
    from unified.native.program import Program


def _view(address: int, spec: TensorSpec) -> Array:
    memory: Any = (ctypes.c_char * (spec.size * spec.dtype.itemsize)).from_address(address or 0)
    return np.frombuffer(memory, spec.dtype).reshape(spec.shape)


@frozen(eq=False)
class HostCall(Step):
    """Runs a node's NumPy kernel; with `only_if`, only when that flag is set."""

    node: Node
    #: None for a constant.
    operands: Sequence[Buffer | None]
    results: Sequence[Buffer]
    only_if: Buffer | None = None

    def reads(self) -> Collection[Buffer]:
        """The operands and the flag."""
        return [buffer for buffer in (*self.operands, self.only_if) if buffer is not None]

    def writes(self) -> Collection[Buffer]:
        """The results."""
        return self.results

    def without_unneeded(self, needed: Collection[Buffer]) -> Step | None:
        """Itself, if it has an effect or a result is needed."""
        return self if self.node.has_effect else Step.without_unneeded(self, needed)

    def emit(self, program: "Program") -> None:
        """Write the call back into Python."""
        buffers = [buffer for buffer in (*self.operands, *self.results) if buffer is not None]
        if self.only_if is None:
            program.host_ops.add(self.node.op_type)
            program.call_host(self.run, buffers)
        else:
            with program.code.when(program.code.load_flag(program.pointer(self.only_if))):
                program.call_host(self.run, buffers)

    def run(self, addresses: Sequence[int]) -> None:
        """Run the kernel on the buffers at these addresses."""
        node, remaining = self.node, iter(addresses)
        operands: list[Any] = []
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
