"""`define_op`: any NumPy or SciPy function as an op."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from attrs import frozen

from unified.core import opdef, tree
from unified.core.dims import differ
from unified.core.errors import (
    ArgumentError,
    DTypeError,
    RegistrationError,
    ShapeError,
    check_callable,
)
from unified.core.handles import Array, ArrayHandle
from unified.core.process.caches import clear_caches
from unified.core.shapes import broadcast_shapes
from unified.core.spec import HasSpec, TensorSpec
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply_many, as_result, as_tensor

_ShapeRule: TypeAlias = Callable[..., TensorSpec | Sequence[TensorSpec]]


@frozen
class _UserOp:
    """The user's kernel and shape rule, checked against each other."""

    name: str
    user_kernel: Callable[..., object]
    user_infer: _ShapeRule
    elementwise: bool

    def declared(
        self, operands: Sequence[HasSpec], attrs: Mapping[str, object]
    ) -> TensorSpec | Sequence[TensorSpec]:
        """What the shape rule says: one spec, or a sequence of them."""
        shapes = [x.shape for x in operands]
        if self.elementwise:
            shapes = [shape := broadcast_shapes(self.name, *shapes)] * len(shapes)
        given = [TensorSpec(each, x.dtype) for each, x in zip(shapes, operands, strict=True)]
        result = self.user_infer(*given, **attrs)
        specs = result if isinstance(result, tuple | list) else [result]
        if not all(isinstance(spec, TensorSpec) for spec in specs):
            raise ArgumentError(
                f"the shape rule of {self.name} should give a TensorSpec, or a tuple of them, "
                f"but gave {result!r}"
            )
        if self.elementwise and (not isinstance(result, TensorSpec) or differ(result.shape, shape)):
            raise ShapeError(
                f"{self.name} is elementwise, so it should give one output of shape {shape}, "
                f"but its shape rule gave {result!r}"
            )
        return result

    def infer(self, /, *operands: HasSpec, **attrs: object) -> TensorSpec | list[TensorSpec]:
        specs = [TensorSpec(y.shape, y.dtype) for y in tree.leaves(self.declared(operands, attrs))]
        return specs[0] if self.elementwise else specs

    def kernel(self, /, *values: Array, **attrs: object) -> Array | list[Array]:
        handles = [ArrayHandle(value) for value in values]
        declared = self.declared(handles, attrs)
        results = self.user_kernel(*[handle.numpy() for handle in handles], **attrs)
        if isinstance(declared, TensorSpec):
            result = self._cast_to_spec(results, declared)
            return result if self.elementwise else [result]
        if not isinstance(results, tuple | list) or len(results) != len(declared):
            raise ArgumentError(
                f"the kernel of {self.name} should give a tuple of {len(declared)} arrays, "
                "as its shape rule says"
            )
        return [self._cast_to_spec(*pair) for pair in zip(results, declared, strict=True)]

    def _cast_to_spec(self, result: object, spec: TensorSpec) -> Array:
        array = np.asarray(result)
        problem = f"the kernel of {self.name} gave {{}}, but its shape rule says {spec}"
        if not np.can_cast(array.dtype, spec.dtype, "same_kind"):
            raise DTypeError(problem.replace("{}", "None" if result is None else str(array.dtype)))
        if array.shape != spec.shape:
            raise ShapeError(problem.replace("{}", f"shape {array.shape}"))
        return array.astype(spec.dtype)  # A copy, as the kernel may write to its result again.


def define_op(
    op_type: str,
    kernel: Callable[..., object],
    infer: _ShapeRule,
    *,
    elementwise: bool = False,
    replace: bool = False,
) -> Callable[..., Any]:
    """Make an op of a function on NumPy arrays, and give the function that applies it to tensors.

    `kernel(*arrays, **attrs)` gives an array or a tuple of them, and `infer(*specs, **attrs)` the
    `TensorSpec` of each. The kernel must depend on its arguments alone. Add derivatives with
    `un.register_gradient` and `un.register_forward`.

    Say `elementwise` if each output element depends only on the operands' elements at that place:
    `vmap` then needs no loop, and elements that `where` does not select add exactly zero.
    `replace` allows an earlier op of yours with this name to be redefined, which drops its rules.
    """
    if not isinstance(op_type, str) or not op_type:
        raise ArgumentError(f"an op type is a name such as 'Bessel', not {op_type!r}")
    check_callable("define_op", kernel=kernel, infer=infer)
    key = opdef.users_key(op_type)
    if key in opdef.OPS:
        if not replace:
            raise RegistrationError(
                f"an op named {op_type!r} already exists; pass replace=True to redefine it"
            )
        opdef.forget(key)
        clear_caches()
    op = _UserOp(op_type, kernel, infer, elementwise)
    opdef.define(
        key,
        op.kernel,
        op.infer,
        arity=None,
        attributes=None,
        kind=opdef.Kind.ELEMENTWISE if elementwise else opdef.Kind.OTHER,
        several_outputs=not elementwise,
        can_raise=lambda *specs, **attrs: True,
        reusable=False,
    )

    def op_function(*operands: TensorLike, **attrs: object) -> Tensor | tuple[Tensor, ...]:
        for name, value in attrs.items():
            if any(isinstance(leaf, Tensor) for leaf in tree.leaves(value)):
                raise ArgumentError(
                    f"the attribute {name!r} of {op_type} is a tensor, which would be neither "
                    "traced nor differentiated; pass it by position"
                )
        tensors = [as_tensor(x) for x in operands]
        single = isinstance(op.declared([x._handle for x in tensors], attrs), TensorSpec)
        # Copies, as a trace or a tape keeps the attributes.
        attrs = tree.map(lambda x: x.copy() if isinstance(x, np.ndarray) else x, attrs)
        outputs = list(map(as_result, apply_many(key, *tensors, **attrs)))
        return outputs[0] if single else tuple(outputs)

    op_function.__name__ = op_function.__qualname__ = op_type
    op_function.__doc__ = f"Apply the op {op_type} to tensors. Keywords are its attributes."
    return op_function
