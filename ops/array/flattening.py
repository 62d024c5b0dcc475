"""Nested containers of tensors as single vectors."""

import itertools
from collections.abc import Callable

from unified.core import tree
from unified.core.errors import ShapeError
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import zeros
from unified.ops.basic.identity import astype
from unified.ops.basic.shaping import concat, reshape


def ravel(nested: tree.Tree) -> tuple[Tensor, Callable[[TensorLike], tree.Tree]]:
    """All the elements of a container as one vector, and the function that turns one back."""
    leaves, structure = tree.flatten(nested)
    tensors = [as_tensor(leaf) for leaf in leaves]
    layout = [(x.shape, x.dtype) for x in tensors]
    ends = list(itertools.accumulate((x.size for x in tensors), initial=0))

    def unravel(vector: TensorLike) -> tree.Tree:
        vector = as_tensor(vector)
        if not require_equal(vector.shape, (ends[-1],)):
            raise ShapeError(f"expected a vector of {ends[-1]} elements, not shape {vector.shape}")
        rows = zip(itertools.pairwise(ends), layout, strict=True)
        return tree.unflatten(
            structure,
            [astype(reshape(vector[a:b], shape), dtype) for (a, b), (shape, dtype) in rows],
        )

    return concat(tensors, axis=None) if tensors else zeros(0), unravel
