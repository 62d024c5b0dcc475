"""Which elements of its operands each element of an op's result depends on.

A rule is `rule(links, node, *operands)`, and gives the vertices of the result. The graph is that of
a derivative, so only the ops that are linear in some operand matter. Any without a rule is dense.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from unified.core.handles import Array
from unified.core.opdef import OPS, Elements, Kind
from unified.core.shapes import indexed_axes, normalize_axes
from unified.core.warnings import DensePatternWarning, warn
from unified.formulas.sizes import fixed_shape
from unified.gradients.sparsity.links import Links
from unified.graph.ir import Node, Value
from unified.ops.array.slice_gather import numpy_key
from unified.ops.array.unfolding import windows_of

# Traced indices get a warning if each may pick among more elements than this, and together they
# make more links than this.
_WIDEST_CHOICE, _MOST_LINKS = 64, 10**6


class Fact(NamedTuple):
    """What is known of a value: at most one of the two."""

    #: Its elements, if it is the same for every input.
    constant: Array | None = None
    #: A vertex for each element, if any depends on the seed. See `links`. Unless it is writable,
    #: another fact may share it.
    vertices: Array | None = None


Rule = Callable[..., Array]
RULES: dict[str | Kind, Rule] = {}


def _rule(*ops: str | Kind) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def vertices_of(fact: Fact, value: Value) -> Array:
    """Its vertices, even if it depends on nothing."""
    if fact.vertices is not None:
        return fact.vertices
    return np.broadcast_to(np.int64(0), fixed_shape(value.spec.shape))


def _all_vertices(node: Node, operands: tuple[Fact, ...]) -> list[Array]:
    return [*map(vertices_of, operands, node.inputs)]


def everything(links: Links, operands: tuple[Fact, ...] | list[Fact]) -> Array:
    """One vertex, which depends on all the elements of all the operands."""
    given = [x.vertices for x in operands if x.vertices is not None]
    return functools.reduce(links.union, [links.merged(x).reshape(()) for x in given])


@_rule(Kind.ELEMENTWISE)
def _elementwise(links: Links, node: Node, *operands: Fact) -> Array:
    if node.op_type in ("Where", "Guard") and operands[0].constant is not None:
        _, if_true, if_false = [*_all_vertices(node, operands), np.array(0)][:3]
        return np.where(operands[0].constant, if_true, if_false)
    return functools.reduce(links.union, [x.vertices for x in operands if x.vertices is not None])


@_rule("Reshape", "Transpose", "BroadcastTo", "Concat", "Slice", "Unslice", "Unfold")
def _moved(links: Links, node: Node, *operands: Fact) -> Array:
    return np.asarray(node.op.kernel(*_all_vertices(node, operands), **node.attrs))


def _writable(x: Array) -> Array:
    return x if x.flags.writeable else x.copy()


@_rule("SetSlice")
def _set_slice(links: Links, node: Node, *operands: Fact) -> Array:
    x, values = _all_vertices(node, operands)
    x = _writable(x)
    x[numpy_key(node.attrs["key"])] = values
    return x


@_rule(Kind.REDUCTION)
def _reduced(links: Links, node: Node, x: Fact) -> Array:
    vertices = vertices_of(x, node.inputs[0])
    merged = links.merged(vertices, tuple(normalize_axes(node.attrs["axis"], vertices.ndim)))
    return merged.reshape(fixed_shape(node.outputs[0].spec.shape))


@_rule("SumTo")
def _summed_to(links: Links, node: Node, x: Fact) -> Array:
    vertices, shape = vertices_of(x, node.inputs[0]), fixed_shape(node.attrs["shape"])
    padded = (1,) * (vertices.ndim - len(shape)) + shape
    return links.merged(vertices, tuple(np.flatnonzero(np.equal(padded, 1)))).reshape(shape)


@_rule("CumSum")
def _running(links: Links, node: Node, x: Fact) -> Array:
    terms = np.moveaxis(vertices_of(x, node.inputs[0]), node.attrs["axis"], 0)
    links.link(sums := links.new(terms.shape), terms)
    links.link(sums[1:], sums[:-1])
    return np.moveaxis(sums, 0, node.attrs["axis"])


@_rule("Fft", "Rfft", "Irfft", "Recurrence", "AllPoleFilter", "Solve", "SolveTriangular")
def _along_an_axis(links: Links, node: Node, *operands: Fact) -> Array:
    """Each element depends on one line of the last operand, if the others are free of the seed."""
    *others, last = operands
    if any(x.vertices is not None for x in others):
        return everything(links, operands)
    axis = node.attrs.get("axis", -2 if node.op_type.startswith("Solve") else -1)
    return links.merged(vertices_of(last, node.inputs[-1]), (axis,))


@_rule("MatMul")
def _product(links: Links, node: Node, *operands: Fact) -> Array:
    a, b = _all_vertices(node, operands)
    a, b = a.mT if node.attrs["transpose_a"] else a, b.mT if node.attrs["transpose_b"] else b
    return links.union(links.merged(a, (-1,)), links.merged(b, (-2,)))


@_rule("ConvolveVectors")
def _convolved_vectors(links: Links, node: Node, *operands: Fact) -> Array:
    start, length = node.attrs["start"], node.attrs["length"]
    result = links.new(fixed_shape(node.outputs[0].spec.shape))
    for fact, other in zip(operands, node.inputs[::-1], strict=True):
        if (x := fact.vertices) is not None:
            for offset in range(start, start - int(other.spec.shape[-1]), -1):
                first, last = max(-offset, 0), min(length, x.shape[-1] - offset)
                if first < last:
                    links.link(result[..., first:last], x[..., first + offset : last + offset])
    return result


@_rule("Convolve")
def _convolved(links: Links, node: Node, *operands: Fact) -> Array:
    (x, w), count = _all_vertices(node, operands), len(node.attrs["stride"])
    pixels = links.merged(x, (-1,))
    windows = windows_of(pixels, 1, w.shape[:count], node.attrs["stride"], node.attrs["dilation"])
    window_axes, filter_axes = tuple(range(count + 1, 2 * count + 1)), tuple(range(count + 1))
    under = links.merged(windows, window_axes).squeeze(window_axes)
    return links.union(under, links.merged(w, filter_axes).squeeze(filter_axes))


class _Place(NamedTuple):
    """Where a Gather or a Scatter reaches: anywhere, along an axis whose index is traced."""

    key: tuple[Any, ...]
    anywhere: tuple[int, ...]
    #: With 0 for each that is traced.
    indices: list[Array]
    axes: tuple[int, ...] | None

    @classmethod
    def of(cls, node: Node, indices: tuple[Fact, ...]) -> "_Place":
        key, axes, values = node.attrs["key"], node.attrs["axes"], node.inputs[-len(indices) :]
        pairs = zip(indexed_axes(axes, len(indices)), indices, strict=True)
        anywhere = tuple(axis for axis, index in pairs if index.constant is None)
        known = [
            vertices_of(index, value) if index.constant is None else np.asarray(index.constant)
            for index, value in zip(indices, values, strict=True)
        ]
        return cls((...,) if key is None else numpy_key(key), anywhere, known, axes)

    def warn_if_wide(self, node: Node, part: Array) -> None:
        choices = np.prod([part.shape[axis] for axis in self.anywhere], dtype=int)
        picks = np.broadcast(*self.indices).size
        if choices > _WIDEST_CHOICE and choices * picks > _MOST_LINKS:
            warn(
                f"at {node.origin or 'an unknown line'}, each of {picks} traced indices may pick "
                f"any of {choices} elements, so this derivative is nearly dense. If they are "
                "fixed, keep them in a NumPy array, and close over it instead of passing it to "
                "un.function",
                DensePatternWarning,
            )


def _picked(x: Array, place: _Place) -> Elements:
    """A view of `x`, and the index that picks the place from it."""
    update = OPS["Scatter"].update
    assert update is not None
    return update.locate(x, *place.indices, axes=place.axes)


@_rule("Gather")
def _gathered(links: Links, node: Node, x: Fact, *indices: Fact) -> Array:
    place = _Place.of(node, indices)
    part = vertices_of(x, node.inputs[0])[place.key]
    if place.anywhere:
        place.warn_if_wide(node, part)
        part = links.merged(part, place.anywhere)
    view, index = _picked(part, place)
    return np.array(view[index])


@_rule("Scatter")
def _scattered(links: Links, node: Node, *operands: Fact) -> Array:
    (x, values), place = _all_vertices(node, operands[:2]), _Place.of(node, operands[2:])
    x = _writable(x)
    part = x[place.key]
    if place.anywhere:
        place.warn_if_wide(node, part)
        added = links.new(tuple(1 if i in place.anywhere else n for i, n in enumerate(part.shape)))
        view, index = _picked(added, place)
        links.link(view[index], values)
        part[...] = links.union(part, added)
    elif not node.attrs["accumulate"]:
        node.op.update.write(x, values, *place.indices, **node.attrs)  # type: ignore[union-attr]
    else:
        view, index = _picked(part, place)
        before = np.array(view[index])
        view[index] = links.new(values.shape)  # Of those that go to one place, any may stay.
        links.link(view[index], np.stack([before, values]))
    return x
