"""Rules for convolutions and for sliding windows."""

from collections.abc import Sequence

from unified.core.dims import same
from unified.core.dtypes import float32
from unified.core.opdef import Attrs
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.formulas.sizes import fixed_shape
from unified.formulas.windows import covered, span
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, any_along, guard, guarded
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import NO_INPUTS, Derivatives, MaskedRule, Op
from unified.ops.array.unfolding import crop
from unified.ops.basic.creation import ones
from unified.ops.basic.shaping import moveaxis, permute_dims, reshape
from unified.ops.nn.convolution import padded
from unified.ops.nn.transposed import convolve_transposed


@rule("Unfold", NO_INPUTS)
def _unfold(op: Op, g: Tensor) -> Tensor:
    stride, dilation = op.attrs["stride"], op.attrs["dilation"]
    sizes = op.inputs[0].shape[-len(stride) - 1 : -1]
    return apply("Fold", g, sizes=sizes, stride=stride, dilation=dilation)


@rule("Fold", NO_INPUTS)
def _fold(op: Op, g: Tensor) -> Tensor:
    stride, dilation = op.attrs["stride"], op.attrs["dilation"]
    window = op.inputs[0].shape[-len(stride) - 1 : -1]
    return apply("Unfold", g, window=window, stride=stride, dilation=dilation)


def _margins(attrs: Attrs) -> Sequence[Sequence[int]]:
    margins: Sequence[Sequence[int]] = attrs.get("padding", [(0, 0)] * len(attrs["stride"]))
    return margins


def _with_groups(x: Tensor, attrs: Attrs) -> Tensor:
    """An operand or the result of a convolution, with an axis of groups even if there is one."""
    return x if x.ndim == len(attrs["stride"]) + 3 else reshape(x, (*x.shape[:-1], 1, x.shape[-1]))


def _input_gradient(g: Tensor, w: Tensor, shape: Shape, attrs: Attrs) -> Tensor:
    starts, sizes = [before for before, _ in _margins(attrs)], shape[1 : len(attrs["stride"]) + 1]
    g, w = _with_groups(g, attrs), _with_groups(w, attrs)
    total = convolve_transposed(
        g, w, attrs["stride"], attrs["dilation"], starts, fixed_shape(sizes)
    )
    return total if total.ndim == len(shape) else total[..., 0, :]


def _filter_gradient(g: Tensor, x: Tensor, shape: Shape, attrs: Attrs) -> Tensor:
    """The cotangent as a filter over the input, in which batch and channels trade places."""
    stride, dilation, count = attrs["stride"], attrs["dilation"], len(attrs["stride"])
    steps, window = fixed_shape(g.shape[1 : count + 1]), fixed_shape(shape[:count])
    # Cropping comes second, so that compiled code pads once for both passes.
    under = crop(
        padded(x, _margins(attrs)), [0] * count, [*map(covered, steps, window, stride, dilation)]
    )
    inputs = permute_dims(under, (x.ndim - 1, *range(1, x.ndim - 1), 0))
    slid = apply("Convolve", inputs, moveaxis(g, 0, count), stride=dilation, dilation=stride)
    return moveaxis(slid, 0, count)


def _in_any_channel(live: Tensor) -> Tensor:
    return apply("Cast", any_along(live, -1), dtype=float32)


def _window_of_ones(op: Op) -> Tensor:
    """A filter of one channel for each group, which counts the pixels that are live."""
    w, count = op.inputs[1], len(op.attrs["stride"])
    return ones((*w.shape[:count], 1, *w.shape[count + 1 : -1], 1), dtype=float32)


def _axis_may_have_gaps(
    size: int, window: int, stride: int, dilation: int, margins: Sequence[int]
) -> bool:
    length = span(window, dilation)
    moves, left_over = divmod(size + sum(margins) - length, stride)
    if max(margins) >= length or left_over > margins[1]:
        return True
    return stride > window if dilation == 1 else stride > 1 or min(moves + 1, size) < dilation


def _may_have_gaps(op: Op) -> bool:
    """Whether some pixel may be under no window, or some window over nothing but padding."""
    (x, w), stride, dilation = op.inputs, op.attrs["stride"], op.attrs["dilation"]
    sizes, window = fixed_shape(x.shape[1 : len(stride) + 1]), fixed_shape(w.shape[: len(stride)])
    return any(map(_axis_may_have_gaps, sizes, window, stride, dilation, _margins(op.attrs)))


def _live_pixels(op: Op, derivative: Masked) -> Tensor | None:
    """1 for each pixel that is live in any channel. None if all that these reach is live too."""
    if derivative.live is not None:
        return _in_any_channel(derivative.live)
    return ones((*derivative.value.shape[:-1], 1), dtype=float32) if _may_have_gaps(op) else None


@rule("Convolve", kind=MaskedRule)
@rule("PaddedConvolve", kind=MaskedRule)
def _convolve(op: Op, g: Masked) -> Derivatives:
    (x, w), live = op.inputs, None
    if same(g.value.size, 0) or same(x.size, 0):
        return None, None
    if (selected := _live_pixels(op, g)) is not None:
        # Pixels that no selected output covers add exactly zero, whatever they hold.
        live = _input_gradient(selected, _window_of_ones(op), x.shape, op.attrs) != 0
        x = guarded(x, live)
    return (
        guard(_input_gradient(g.value, w, x.shape, op.attrs), live) if op.needs[0] else None,
        Masked(_filter_gradient(g.value, x, w.shape, op.attrs)) if op.needs[1] else None,
    )


@forward("Convolve", "PaddedConvolve")
def _convolve_forward(op: Op, of_x: Masked | None, of_w: Masked | None) -> Derivatives:
    (x, w), name, terms = op.inputs, op.definition.name, []
    if of_x is not None:
        live = None
        if not same(x.size, 0) and (moving := _live_pixels(op, of_x)) is not None:
            live = apply(name, moving, _window_of_ones(op), **op.attrs) != 0
        terms.append(guard(apply(name, of_x.value, w, **op.attrs), live))
    if of_w is not None:
        terms.append(Masked(apply(name, x, of_w.value, **op.attrs)))
    return [sum_tangents(terms, op.outputs[0])]
