"""Rules for convolution."""

from unified.core.dims import same
from unified.core.dtypes import float32
from unified.core.opdef import Attrs
from unified.core.spec import Shape
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import apply
from unified.gradients.engine.forward_rules import forward, sum_tangents
from unified.gradients.masks import Masked, any_along, guard, guarded
from unified.gradients.registry import rule
from unified.gradients.reverse_rules import Derivatives, MaskedRule, Op
from unified.ops.basic.creation import ones
from unified.ops.basic.shaping import moveaxis, permute_dims


def _input_gradient(g: Tensor, w: Tensor, shape: Shape, attrs: Attrs) -> Tensor:
    """The cotangent, spread out by the stride and padded, under the filter turned round."""
    stride, dilation = attrs["stride"], attrs["dilation"]
    margins = [(window - 1) * gap for window, gap in zip(w.shape, dilation, strict=False)]
    rows = zip(margins, g.shape[1:-1], stride, strict=True)
    places = [(margin, margin + steps * step, step) for margin, steps, step in rows]
    sizes = [size + margin for size, margin in zip(shape[1:-1], margins, strict=True)]
    whole = (None, None, None)
    spread = apply(
        "Unslice", g, key=(whole, *places, whole), shape=(g.shape[0], *sizes, g.shape[-1])
    )
    flipped = w[(slice(None, None, -1),) * len(stride)].mT
    return apply("Convolve", spread, flipped, stride=(1,) * len(stride), dilation=dilation)


def _filter_gradient(g: Tensor, x: Tensor, shape: Shape, attrs: Attrs) -> Tensor:
    """The cotangent as a filter over the input, in which batch and channels trade places."""
    inputs = permute_dims(x, (x.ndim - 1, *range(1, x.ndim - 1), 0))
    slid = apply(
        "Convolve", inputs, moveaxis(g, 0, -2), stride=attrs["dilation"], dilation=attrs["stride"]
    )
    return moveaxis(slid, 0, -2)[tuple(slice(size) for size in shape)]


def _in_any_channel(live: Tensor) -> Tensor:
    return apply("Cast", any_along(live, -1), dtype=float32)


@rule("Convolve", kind=MaskedRule)
def _convolve(op: Op, g: Masked) -> Derivatives:
    (x, w), live = op.inputs, None
    if same(g.value.size, 0) or same(x.size, 0):
        return None, None
    if g.live is not None:
        # Pixels that no selected output covers add exactly zero, whatever they hold.
        window = ones((*w.shape[:-2], 1, 1), dtype=x.dtype)
        live = _input_gradient(_in_any_channel(g.live), window, x.shape, op.attrs) != 0
        x = guarded(x, live)
    return (
        guard(_input_gradient(g.value, w, x.shape, op.attrs), live) if op.needs[0] else None,
        Masked(_filter_gradient(g.value, x, w.shape, op.attrs)) if op.needs[1] else None,
    )


@forward("Convolve")
def _convolve_forward(op: Op, of_x: Masked | None, of_w: Masked | None) -> Derivatives:
    (x, w), terms = op.inputs, []
    if of_x is not None:
        live = None
        if of_x.live is not None and not same(x.size, 0):
            window = ones((*w.shape[:-2], 1, 1), dtype=x.dtype)
            live = apply("Convolve", _in_any_channel(of_x.live), window, **op.attrs) != 0
        terms.append(guard(apply("Convolve", of_x.value, w, **op.attrs), live))
    if of_w is not None:
        terms.append(Masked(apply("Convolve", x, of_w.value, **op.attrs)))
    return [sum_tangents(terms, op.outputs[0])]
