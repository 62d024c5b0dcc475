"""Layer, RMS and batch normalisation, as plain functions over other ops."""

from unified.core import dims
from unified.core.context import current_frame
from unified.core.errors import ArgumentError, DTypeError, ShapeError
from unified.core.shapes import Axes, broadcast_shapes, broadcasts_to, normalize_axis
from unified.core.tensor import Tensor
from unified.core.tensor.dispatch import TensorLike, as_tensor
from unified.core.warnings import LostWriteWarning, warn
from unified.core.watchers import times_differentiated
from unified.graph.sizes import require_equal
from unified.ops.basic.creation import to_tensor
from unified.ops.basic.identity import astype, stop_gradient
from unified.ops.basic.shaping import reshape
from unified.ops.effects.checks import require
from unified.ops.math.arithmetic import sqrt, square
from unified.ops.reductions.reduce import mean
from unified.ops.special.definitions import as_floats, widened


def check_broadcasts_to(name: str, parameter: TensorLike, x: Tensor) -> Tensor:
    """A parameter of a layer, which has to broadcast to the shape of its input."""
    tensor = as_tensor(parameter)
    if not broadcasts_to(tensor.shape, x.shape):
        raise ShapeError(f"{name} should broadcast to the shape {x.shape}, but has {tensor.shape}")
    require_equal(broadcast_shapes(name, tensor.shape, x.shape), x.shape)
    return tensor


def _scaled_and_shifted(
    normal: Tensor, x: Tensor, weight: TensorLike | None, bias: TensorLike | None
) -> Tensor:
    result = astype(normal, x.dtype, copy=False)
    if weight is not None:
        result = result * check_broadcasts_to("weight", weight, x)
    return result if bias is None else result + check_broadcasts_to("bias", bias, x)


def layer_norm(
    x: TensorLike,
    /,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    axis: Axes = -1,
    eps: TensorLike = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps)` along `axis`, times `weight`, plus `bias`."""
    x = as_floats("layer_norm", x)
    wide = widened(x)
    centred = wide - mean(wide, axis, keepdims=True)
    scale = 1 / sqrt(mean(square(centred), axis, keepdims=True) + eps)
    return _scaled_and_shifted(centred * scale, x, weight, bias)


def rms_norm(
    x: TensorLike, /, weight: TensorLike | None = None, *, axis: Axes = -1, eps: TensorLike = 1e-5
) -> Tensor:
    """`x / sqrt(mean(x**2) + eps)` along `axis`, times `weight`."""
    x = as_floats("rms_norm", x)
    wide = widened(x)
    scale = 1 / sqrt(mean(square(wide), axis, keepdims=True) + eps)
    return _scaled_and_shifted(wide * scale, x, weight, None)


def _along_channels(name: str, vector: TensorLike, x: Tensor, axis: int) -> Tensor:
    """A vector with an entry for each channel, ready to broadcast against `x`."""
    tensor, shape = as_tensor(vector), (x.shape[axis],)
    if not require_equal(tensor.shape, shape):
        raise ShapeError(
            f"{name} has an entry for each channel, so for axis {axis} of the shape {x.shape} it "
            f"should have shape {shape}, not {tensor.shape}"
        )
    return reshape(tensor, (*shape, *[1] * (x.ndim - axis - 1)))


def _check_updatable(name: str, running: TensorLike) -> Tensor:
    if not isinstance(running, Tensor):
        raise ArgumentError(
            f"training updates {name} in place, so it should be a tensor, not a "
            f"{type(running).__name__}; make it with un.Variable or un.asarray"
        )
    if running.dtype.kind != "f":
        raise DTypeError(f"{name} should hold floats, not {running.dtype}")
    # A checkpoint counts all that it captures as differentiated.
    is_local = type(running) is Tensor and current_frame().scope.owns(running)
    if is_local and times_differentiated(running.handle):
        warn(
            f"{name} is being differentiated. If it is an argument of grad or the like, it is a "
            "copy, and its update is lost. Keep the running statistics apart from the parameters",
            LostWriteWarning,
        )
    return running


def _move_towards(running: Tensor, latest: Tensor, momentum: Tensor) -> None:
    moved = (1 - momentum) * running + momentum * reshape(latest, running.shape)
    running[...] = stop_gradient(astype(moved, running.dtype, copy=False))


def batch_norm(
    x: TensorLike,
    /,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    training: bool,
    running_mean: TensorLike | None = None,
    running_var: TensorLike | None = None,
    momentum: TensorLike = 0.1,
    axis: int = -1,
    eps: TensorLike = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with one of each for each channel.

    The channels lie along `axis`. In `training`, the mean and variance are those of `x` over its
    other axes. If the tensors `running_mean` and `running_var` are given, they then move in place
    by the share `momentum` of the way to that mean and to the unbiased variance. No derivative
    passes through that update. Outside training, they are the mean and the variance.
    """
    x = as_floats("batch_norm", x)
    if training not in (True, False):
        raise ArgumentError(f"training is True or False, not {training!r}")
    if momentum is None:
        raise ArgumentError("momentum is a number; for a plain average, give 1 / batches_so_far")
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ArgumentError("give both running_mean and running_var; only training needs neither")
    axis, wide = normalize_axis(axis, x.ndim), widened(x)
    given = {
        "weight": weight,
        "bias": bias,
        "running_mean": running_mean,
        "running_var": running_var,
    }
    vectors = {k: _along_channels(k, v, x, axis) for k, v in given.items() if v is not None}
    if training:
        others = tuple(each for each in range(x.ndim) if each != axis)
        centre = mean(wide, others, keepdims=True)
        centred = wide - centre
        variance = mean(square(centred), others, keepdims=True)
    else:
        centred, variance = wide - vectors["running_mean"], widened(vectors["running_var"])
    normal = centred * (1 / sqrt(variance + eps))
    result = _scaled_and_shifted(normal, x, vectors.get("weight"), vectors.get("bias"))
    if training and running_mean is not None and running_var is not None:
        means = _check_updatable("running_mean", running_mean)
        variances = _check_updatable("running_var", running_var)
        count, rate = to_tensor(dims.product(x.shape[each] for each in others)), as_tensor(momentum)
        require(count > 1, "a running variance needs 2 or more values of a channel, not {}", count)
        require((rate >= 0) & (rate <= 1), "momentum is from 0 to 1, not {}", rate)
        _move_towards(means, centre, rate)
        _move_towards(variances, variance * (count / (count - 1)), rate)
    return result
