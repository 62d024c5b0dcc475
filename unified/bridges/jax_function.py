"""A program as a function of JAX's, with a custom gradient. Importing this imports JAX."""

import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from unified.bridges.programs import Program
from unified.core.dtypes import DType
from unified.core.errors import RangeError
from unified.core.handles import Array
from unified.core.spec import TensorSpec
from unified.formulas.sizes import fixed_shape

# XLA calls back with the processor set to take subnormal numbers for zero, which would change our
# results, and the code that we compile. A thread inherits that setting, so this one starts now.
_worker = ThreadPoolExecutor(1, "unified-jax")
_worker.submit(int).result()


def spec_of(value: object) -> TensorSpec | None:
    """That of an array of JAX's, traced or not."""
    return TensorSpec(value.shape, value.dtype) if isinstance(value, jax.Array) else None


def _narrowed(result: Array, dtype: DType) -> Array:
    narrow = result.astype(dtype, copy=False)
    if dtype.kind in "iu" and not np.array_equal(narrow, result):
        raise RangeError(f"a result does not fit JAX's {dtype}; set jax_enable_x64")
    return narrow


def _on_host(program: Program, dtypes: Sequence[DType], *given: Any) -> list[Array]:
    """Each `jax.vmap` puts an axis before all the arrays, of size 1 where it does not map."""
    specs, arrays = program.inputs, [*map(np.asarray, given)]
    leading = [x.shape[: x.ndim - spec.ndim] for x, spec in zip(arrays, specs, strict=True)]
    batch, are_batched = np.broadcast_shapes(*leading), tuple(math.prod(x) != 1 for x in leading)
    operands: list[object] = []
    for x, spec, is_batched in zip(arrays, specs, are_batched, strict=True):
        shape, x = fixed_shape(spec.shape), x.astype(spec.dtype, copy=False)
        if is_batched:
            operands.append(np.broadcast_to(x, batch + shape).reshape(math.prod(batch), *shape))
        else:
            operands.append(x.item() if spec.weak else x.reshape(shape))
    runner = program.mapped(math.prod(batch), are_batched) if any(are_batched) else program
    rows = zip(runner.run(operands), program.outputs, dtypes, strict=True)
    return [_narrowed(y.reshape(batch + spec.shape), dtype) for y, spec, dtype in rows]


def _evaluate(program: Program, others: dict[int, Any], *arrays: Any) -> list[Any]:
    """`others` has the operands that are not JAX's, by position. JAX would round those."""
    # Unless JAX is told to use 64 bits, it takes results in 32.
    dtypes = [jax.dtypes.canonicalize_dtype(y.dtype) for y in program.outputs]

    def on_host(*given: Any) -> list[Array]:
        rest = iter(given)
        operands = [others[i] if i in others else next(rest) for i in range(len(program.inputs))]
        return _on_host(program, dtypes, *operands)

    if not any(isinstance(x, jax.core.Tracer) for x in arrays):  # Then errors keep their classes.
        return [*map(jax.numpy.asarray, on_host(*arrays))]
    shapes = [*map(jax.ShapeDtypeStruct, [y.shape for y in program.outputs], dtypes)]
    results: list[Any] = jax.pure_callback(
        lambda *given: _worker.submit(on_host, *map(np.asarray, given)).result(),
        shapes,
        *arrays,
        vmap_method="expand_dims",
    )
    return results


def run(program: Program, operands: Sequence[Any]) -> Sequence[Any]:
    """Its results, as arrays of JAX's."""
    others = {i: x for i, x in enumerate(operands) if not isinstance(x, jax.Array)}
    places = [i for i in range(len(operands)) if i not in others]

    def with_arrays(arrays: Sequence[Any]) -> list[Any]:
        return [x for _, x in sorted([*others.items(), *zip(places, arrays, strict=True)])]

    def forward(*primals: Any) -> tuple[Any, object]:
        arrays = [jax.numpy.asarray(x.value) for x in primals]
        # What is kept has to be arrays in containers, so the flags are a container's keys.
        wanted = {place: None for place, x in zip(places, primals, strict=True) if x.perturbed}
        return run(program, with_arrays(arrays)), (arrays, wanted)

    def backward(kept: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        arrays, wanted = kept
        needs = tuple(i in wanted and x.dtype.kind in "fc" for i, x in enumerate(program.inputs))
        are_given = tuple(
            not isinstance(g, jax.custom_derivatives.SymbolicZero) and y.dtype.kind in "fc"
            for g, y in zip(cotangents, program.outputs, strict=True)
        )
        given = [
            jax.numpy.asarray(g) for g, flag in zip(cotangents, are_given, strict=True) if flag
        ]
        pullback = program.pullback(needs, are_given, conjugates=False)
        gradients = iter(run(pullback, [*with_arrays(arrays), *given]))
        return tuple(next(gradients) if needs[i] else None for i in places)

    function = jax.custom_vjp(functools.partial(_evaluate, program, others))
    function.defvjp(forward, backward, symbolic_zeros=True)
    results: Sequence[Any] = function(*(operands[i] for i in places))
    return results
