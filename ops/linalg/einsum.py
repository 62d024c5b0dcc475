"""`einsum`: operands are multiplied two at a time, each pair as one matrix product."""

import collections
import itertools
import string
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from unified.core import dims
from unified.core.dims import Size, is_unknown, same
from unified.core.errors import ArgumentError, ShapeError
from unified.core.handles import Array
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, apply
from unified.graph.sizes import require_equal
from unified.ops.array.diagonals import diagonal
from unified.ops.array.indexing import with_item
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.shaping import permute_dims, ravel, reshape, squeeze
from unified.ops.basic.viewing import as_view
from unified.ops.linalg.matmul import matmul
from unified.ops.reductions import reduce

#: A letter, or for an axis under the ellipsis its place from the ellipsis' end: "-1", "-2"...
Label: TypeAlias = str

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    """A tensor, and a label for each of its axes."""

    value: Tensor
    labels: Sequence[Label]

    def arranged(self, *groups: Sequence[Label]) -> Tensor:
        """The value with one axis for each group of labels."""
        axes = [[self.labels.index(label) for label in group] for group in groups]
        moved = permute_dims(self.value, [axis for group in axes for axis in group])
        shape = tuple(dims.product(self.value.shape[axis] for axis in group) for group in axes)
        return apply("Reshape", moved, shape=shape)

    def summed_to(self, needed: Collection[Label]) -> "_Term":
        """The sum over its other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        if not axes:
            return self
        total = reduce.sum(self.value, axes, dtype=self.value.dtype)
        return _Term(total, [label for label in self.labels if label in needed])


def _as_subscripts(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The usual form of `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""

    def to_letters(numbers: Iterable[int | EllipsisType]) -> str:
        if not isinstance(numbers, list | tuple) or not all(
            n is ... or (isinstance(n, int | np.integer) and 0 <= n < len(_LETTERS))
            for n in numbers
        ):
            raise ArgumentError(
                "einsum takes subscripts such as 'ij,jk->ik' and then the operands, or each "
                "operand and then a list of numbers below 52 for its axes"
            )
        return "".join("..." if n is ... else _LETTERS[n] for n in numbers)

    paired = len(arguments) // 2 * 2
    inputs = ",".join(map(to_letters, arguments[1:paired:2]))
    return "->".join([inputs, *map(to_letters, arguments[paired:])]), arguments[:paired:2]


def _labels(text: str, hidden: int) -> list[Label]:
    """The labels of one term, whose ellipsis, if it has one, stands for `hidden` axes."""
    before, ellipsis, after = text.partition("...")
    if not set(before + after) <= set(_LETTERS):
        raise ArgumentError(f"a term of einsum has letters and at most one '...', unlike {text!r}")
    return [*before, *(map(str, range(-hidden, 0)) if ellipsis else ()), *after]


def _parse(subscripts: str, operands: Sequence[Tensor]) -> tuple[list[_Term], list[Label]]:
    """The operands with their labels, and the labels of the result."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(operands):
        raise ArgumentError(
            f"the subscripts {subscripts!r} name {len(texts)} operand(s), but einsum got "
            f"{len(operands)}"
        )
    terms, hidden = [], 0
    for text, x in zip(texts, operands, strict=True):
        unnamed = x.ndim - len(_labels(text, 0))
        terms.append(_Term(x, _labels(text, unnamed)))
        hidden = max(hidden, unnamed)
        if len(terms[-1].labels) != x.ndim:
            raise ShapeError(f"einsum: {text!r} should name each axis of the shape {x.shape}")
    counts = collections.Counter(filter(str.isalpha, inputs))
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    result = _labels(output, hidden)
    if len(set(result)) < len(result) or not set(_labels(output, 0)) <= counts.keys():
        raise ArgumentError(
            f"each letter of the result in {subscripts!r} should be there once, and in an operand"
        )
    if hidden and "..." not in output:
        raise ShapeError(f"the result in {subscripts!r} needs a '...' for the axes that it hides")
    return terms, result


def _take_diagonals(term: _Term) -> _Term:
    """The diagonal along each label that is repeated."""
    x, labels = term
    for (i, label), (j, other) in itertools.combinations(enumerate(labels), 2):
        if label == other:
            if not require_equal(x.shape[i], x.shape[j]):
                raise ShapeError(
                    f"einsum: {label!r} names axes of the sizes {x.shape[i]} and {x.shape[j]} in "
                    "one operand, which should be equal"
                )
            rest = [each for axis, each in enumerate(labels) if axis not in (i, j)]
            return _take_diagonals(_Term(diagonal(x, 0, i, j), [*rest, label]))
    return term


def _sizes(terms: Sequence[_Term]) -> dict[Label, Size]:
    sizes: dict[Label, Size] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            if is_unknown(size, sizes.get(label, 1)):
                sizes[label] = dims.broadcast(sizes.get(label, 1), size)
            elif sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ShapeError(
                    f"einsum: {label if label.isalpha() else '...'!r} names axes of the sizes "
                    f"{sizes[label]} and {size}, which should be equal or 1"
                )
    return sizes


def _drop_broadcast_axes(term: _Term, sizes: Mapping[Label, Size]) -> _Term:
    """The term without the axes of size 1 that broadcasting would stretch."""
    x, labels = term
    pairs = [(x.shape[axis], sizes[label]) for axis, label in enumerate(labels)]
    axes = [axis for axis, (size, full) in enumerate(pairs) if same(size, 1) and not same(full, 1)]
    kept = [label for axis, label in enumerate(labels) if axis not in axes]
    x, shape = squeeze(x, axes) if axes else x, tuple(sizes[label] for label in kept)
    # An unknown size may or may not turn out to be stretched.
    return _Term(x if same(x.shape, shape) else apply("BroadcastTo", x, shape=shape), kept)


def _product(a: _Term, b: _Term, needed: Collection[Label], sizes: Mapping[Label, Size]) -> _Term:
    """The product, summed over the labels that the two share and nothing else needs."""
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = a.arranged(batch, rows, inner), b.arranged(batch, inner, columns)
    labels = [*batch, *rows, *columns]
    product = matmul(left, right) if inner else left * right
    return _Term(reshape(product, [sizes[label] for label in labels]), labels)


def _needed_labels(terms: Sequence[_Term], result: Sequence[Label], *apart: int) -> set[Label]:
    """The labels of the result, and of all the terms but those at these positions."""
    return set(result).union(*[term.labels for i, term in enumerate(terms) if i not in apart])


def _next_pair(
    terms: Sequence[_Term], result: Sequence[Label], sizes: Mapping[Label, Size]
) -> tuple[int, int]:
    """The two terms whose product frees the most memory; of those, the cheapest."""

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        a, b = terms[pair[0]], terms[pair[1]]
        labels = {*a.labels, *b.labels}
        made = dims.product(sizes[label] for label in labels & _needed_labels(terms, result, *pair))
        work = dims.product(sizes[label] for label in labels)
        return dims.guess(made - a.value.size - b.value.size), dims.guess(work)

    return min(itertools.combinations(range(len(terms)), 2), key=cost)


def _as_view_of(x: Tensor, subscripts: str, result: Tensor) -> Tensor:
    """`result`, which only rearranges elements of `x`, marked so that writes to it reach them."""

    def locate(array: Array) -> Array:
        view: Array = np.einsum(subscripts, array)
        return view

    def put(parent: Tensor, new: Tensor) -> Tensor:
        places = locate(np.arange(cast(int, parent.size)).reshape(parent.shape))
        return reshape(with_item(ravel(parent), places, new), parent.shape)

    return as_view(result, x, lambda parent: einsum(subscripts, parent), put, locate)


def einsum(
    subscripts: str | TensorLike,
    /,
    *operands: TensorLike | Sequence[int | EllipsisType],
    dtype: DTypeLike | None = None,
    optimize: object = True,
) -> Tensor:
    """A sum of products in Einstein's notation, as in NumPy: `einsum("ij,jk->ik", a, b)`.

    The order of the products is always chosen here, greedily, so `optimize` changes nothing.
    """
    given: Sequence[Any] = operands
    if not isinstance(subscripts, str):
        subscripts, given = _as_subscripts([subscripts, *operands])
    terms, result = _parse(subscripts, [to_tensor(x) for x in given])
    dtype = np.result_type(*[term.value.dtype for term in terms]) if dtype is None else dtype
    (first, labels), *others = terms
    only_moves = not others and set(labels) == set(result) and first.dtype == dtype
    terms = [_take_diagonals(_Term(to_tensor(x, dtype=dtype), labels)) for x, labels in terms]
    sizes = _sizes(terms)
    terms = [_drop_broadcast_axes(term, sizes) for term in terms]
    terms = [term.summed_to(_needed_labels(terms, result, i)) for i, term in enumerate(terms)]
    while len(terms) > 1:
        i, j = _next_pair(terms, result, sizes)
        needed = _needed_labels(terms, result, i, j)
        terms[i] = _product(terms[i], terms[j], needed, sizes)
        del terms[j]
    y = terms[0].arranged(*[[label] for label in result])
    return _as_view_of(first, subscripts, y) if only_moves and result else y
