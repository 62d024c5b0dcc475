"""A program as an operation of PyTorch's autograd. Importing this imports PyTorch."""

from collections.abc import Sequence
from typing import Any

import torch

from unified.bridges.programs import Program
from unified.core.errors import DTypeError
from unified.core.spec import TensorSpec


def spec_of(value: object) -> TensorSpec | None:
    """That of a tensor of PyTorch's."""
    if not isinstance(value, torch.Tensor):
        return None
    try:
        return TensorSpec(tuple(value.shape), str(value.dtype).removeprefix("torch."))
    except DTypeError:
        raise DTypeError(
            f"NumPy has no {value.dtype}; convert it first, as with .float()"
        ) from None


def _given(seeds: Sequence[Any]) -> tuple[tuple[bool, ...], list[Any]]:
    return tuple(x is not None for x in seeds), [x for x in seeds if x is not None]


class _Operation(torch.autograd.Function):  # type: ignore[misc]
    """Its derivatives are this operation again, on other programs."""

    @staticmethod
    def forward(program: Program, *operands: Any) -> tuple[Any, ...]:
        tensors = [x for x in operands if isinstance(x, torch.Tensor)]
        arrays = [x.numpy(force=True) if isinstance(x, torch.Tensor) else x for x in operands]
        device = tensors[0].device if tensors else "cpu"
        return tuple(torch.from_numpy(y).to(device) for y in program.run(arrays))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        ctx.program, *operands = inputs
        ctx.others = [None if isinstance(x, torch.Tensor) else x for x in operands]
        ctx.save_for_backward(*(tensors := [x for x in operands if isinstance(x, torch.Tensor)]))
        ctx.save_for_forward(*tensors)
        # A result that is not used then adds exactly zero, even if its slope is not finite.
        ctx.set_materialize_grads(False)

    @staticmethod
    def _operands(ctx: Any) -> list[Any]:
        saved = iter(ctx.saved_tensors)
        return [next(saved) if x is None else x for x in ctx.others]

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        needs, (are_given, given) = ctx.needs_input_grad[1:], _given(cotangents)
        pullback = ctx.program.pullback(needs, are_given, conjugates=True)
        gradients = iter(run(pullback, [*_Operation._operands(ctx), *given]))
        return None, *(next(gradients) if need else None for need in needs)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        are_given, given = _given(tangents)
        found = run(ctx.program.pushforward(are_given), [*_Operation._operands(ctx), *given])
        return tuple(y if y.is_floating_point() or y.is_complex() else None for y in found)

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], program: Program, *operands: Any) -> Any:
        pairs = [*zip(operands, axes[1:], strict=True)]
        mapped = program.mapped(info.batch_size, tuple(axis is not None for _, axis in pairs))
        results = run(mapped, [x if axis is None else x.movedim(axis, 0) for x, axis in pairs])
        return results, (0,) * len(results)


def run(program: Program, operands: Sequence[Any]) -> Sequence[Any]:
    """Its results, as tensors of PyTorch's."""
    results: Sequence[Any] = _Operation.apply(program, *operands)
    return results
