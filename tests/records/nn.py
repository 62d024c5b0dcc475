"""Records of the functions for neural networks. Dropout is random: `test_nn` has its tests."""

import numpy as np
import scipy.special
from numpy.lib.stride_tricks import sliding_window_view

import unified as un
from records.kinds import FLOATS, INTEGERS, Record, op
from records.special import REALS, in_float64, real_function

IMAGE, SIGNAL = np.ones((1, 4, 4, 2)), np.ones((1, 4, 2))


def windows(x, window, stride, margins, dilation=(1, 1), fill=0):
    """The windows of NHWC images, with the axes (batch, row, column, channel, height, width)."""
    padded = np.pad(x, [(0, 0), *margins, (0, 0)], constant_values=fill)
    spans = [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
    view = sliding_window_view(padded, spans, (1, 2))
    return view[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def conv2d(x, w, stride=(1, 1), margins=((0, 0), (0, 0)), dilation=(1, 1)):
    return np.einsum("nyxihw,hwio->nyxo", windows(x, w.shape[:2], stride, margins, dilation), w)


def in_groups(convolve, x, w, groups, *options):
    pairs = zip(np.split(x, groups, -1), np.split(w, groups, -1), strict=True)
    return np.concatenate([convolve(*pair, *options) for pair in pairs], -1)


def fold(parts, sizes, stride, dilation=(1, 1)):
    """Adds windows, with the axes (batch, row, column, height, width, channel), into an image."""
    total = np.zeros((len(parts), *sizes, parts.shape[-1]), parts.dtype)
    for y, x, i, j in np.ndindex(parts.shape[1:-1]):
        place = y * stride[0] + i * dilation[0], x * stride[1] + j * dilation[1]
        total[:, *place] += parts[:, y, x, i, j]
    return total


def conv_transpose2d(x, w, stride, starts, sizes, dilation=(1, 1)):
    canvas = fold(np.einsum("nyxi,hwio->nyxhwo", x, w), (64, 64), stride, dilation)
    return canvas[:, starts[0] :, starts[1] :][:, : sizes[0], : sizes[1]]


def batch_norms(x, weight, bias, mean, spread):
    batch = (x - x.mean((0, 1))) / np.sqrt(x.var((0, 1)) + 1e-5)
    return [batch * weight + bias, (x - mean) / np.sqrt(1 + spread**2 + 1e-5) * weight]


def pool2d(reduce, x, window, stride, margins=((0, 0), (0, 0)), fill=0):
    return reduce(windows(x, window, stride, margins, fill=fill), axis=(4, 5))


def pool1d(reduce, x, window, stride, margin, fill):
    return pool2d(reduce, x[:, None], (1, window), (1, stride), [(0, 0), margin], fill)[:, 0]


def layer_norm(x, weight, bias):
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return normal * weight + bias


def gelus(x):
    curve = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return [x * (1 + scipy.special.erf(x / np.sqrt(2))) / 2, x * (1 + curve) / 2]


def layer(call, reference, shapes, bad):
    return Record(call, in_float64(reference), shapes, bad, FLOATS, (-1, 1), exact=False)


def along_last(call, reference):
    bad = [(ValueError, lambda: call(np.ones(2), axis=1))]
    return Record(call, in_float64(lambda x: reference(x, -1)), [[(2, 3)]], bad, REALS, exact=False)


RECORDS = {
    "nn.softmax": along_last(un.nn.softmax, scipy.special.softmax),
    "nn.log_softmax": along_last(un.nn.log_softmax, scipy.special.log_softmax),
    "nn.silu": real_function(un.nn.silu, lambda x: x / (1 + np.exp(-x))),
    "nn.gelu": real_function(
        lambda x: [un.nn.gelu(x), un.nn.gelu(x, approximate=True)],
        gelus,
        bad=[(ValueError, lambda: un.nn.gelu(1.0, approximate="none"))],
    ),
    "nn.elu": real_function(
        lambda x: un.nn.elu(x, 0.5), lambda x: np.where(x > 0, x, 0.5 * np.expm1(x))
    ),
    "nn.selu": real_function(
        un.nn.selu,
        lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473768 * np.expm1(x)),
    ),
    "nn.leaky_relu": real_function(un.nn.leaky_relu, lambda x: np.maximum(x, 0.01 * x)),
    "nn.softsign": real_function(un.nn.softsign, lambda x: x / (1 + abs(x))),
    "nn.conv1d": layer(
        lambda x, w: un.nn.conv1d(x, w, stride=2, padding=(2, 1), dilation=2),
        lambda x, w: conv2d(x[:, None], w[None], (1, 2), [(0, 0), (2, 1)], (1, 2))[:, 0],
        [[(2, 5, 2), (2, 2, 3)], [(0, 3, 1), (1, 1, 1)]],
        [
            (ValueError, lambda: un.nn.conv1d(SIGNAL, np.ones((5, 2, 1)))),
            (ValueError, lambda: un.nn.conv1d(np.ones(2), np.ones((1, 2, 1)))),
        ],
    ),
    "Convolve": layer(
        lambda x, w: [un.nn.conv2d(x, w), un.nn.conv2d(x, w, stride=(1, 2), padding="same")],
        lambda x, w: [conv2d(x, w), conv2d(x, w, (1, 2), [(0, 1), (0, 1)])],
        [[(2, 3, 4, 2), (2, 3, 2, 2)]],
        [
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 3, 1)))),
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 1)))),
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 2, 1)), stride=0)),
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 2, 1)), dilation=(1, 1, 1))),
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 2, 1)), padding="full")),
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 2, 1)), padding=-1)),
        ],
    ),
    "PaddedConvolve": layer(
        lambda x, w: un.nn.conv2d(x, w, stride=(2, 1), padding=[(1, 0), 1], groups=2),
        lambda x, w: in_groups(conv2d, x, w, 2, (2, 1), [(1, 0), (1, 1)]),
        [[(2, 4, 2, 4), (3, 2, 2, 4)], [(1, 3, 2, 2), (2, 2, 1, 2)]],
        [
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 2, 2)), groups=2)),
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 1, 3)), groups=2)),
            (ValueError, lambda: un.nn.conv2d(IMAGE, np.ones((2, 2, 1, 2)), groups=2.0)),
        ],
    ),
    "nn.conv_transpose1d": layer(
        lambda x, w: un.nn.conv_transpose1d(x, w, stride=2, padding="same"),
        lambda x, w: conv_transpose2d(x[:, None], w[None], (1, 2), (0, 1), (1, 6))[:, 0],
        [[(2, 3, 2), (4, 2, 3)], [(0, 3, 1), (5, 1, 1)]],
        [(ValueError, lambda: un.nn.conv_transpose1d(SIGNAL, np.ones((1, 2, 1)), padding=2))],
    ),
    "nn.conv_transpose2d": layer(
        lambda x, w: un.nn.conv_transpose2d(x, w, stride=2, padding=1, output_padding=(1, 0)),
        lambda x, w: conv_transpose2d(x, w, (2, 2), (1, 1), (4, 4)),
        [[(1, 2, 3, 2), (3, 2, 2, 2)]],
        [
            (ValueError, lambda: un.nn.conv_transpose2d(IMAGE, np.ones((2, 2, 3, 2)))),
            (ValueError, lambda: un.nn.conv_transpose2d(IMAGE, IMAGE.mT, output_padding=-1)),
        ],
    ),
    "Unfold": layer(
        op("Unfold", window=(2, 2), stride=(2, 1), dilation=(1, 2)),
        lambda x: np.moveaxis(windows(x, (2, 2), (2, 1), [(0, 0)] * 2, (1, 2)), 3, -1),
        [[(2, 5, 4, 2)]],
        [(ValueError, lambda: op("Unfold", window=(2,), stride=(1,), dilation=(1,))(np.ones(3)))],
    ),
    "Fold": layer(
        op("Fold", sizes=(6, 4), stride=(2, 1), dilation=(1, 2)),
        lambda parts: fold(parts, (6, 4), (2, 1), (1, 2)),
        [[(1, 2, 2, 3, 2, 2)]],
        [(ValueError, lambda: op("Fold", sizes=(3,), stride=(1,), dilation=(1,))(IMAGE))],
    ),
    "ConvolveVectors": layer(
        op("ConvolveVectors", start=-1, length=4),
        lambda a, v: np.pad(np.convolve(a, v), 1)[:4],
        [[(4,), (2,)], [(1,), (2,)]],
        [(ValueError, lambda: op("ConvolveVectors", start=0, length=1)(IMAGE, SIGNAL))],
    ),
    "nn.max_pool1d": layer(
        lambda x: un.nn.max_pool1d(x, 3, stride=2, padding=1),
        lambda x: pool1d(np.max, x, 3, 2, (1, 1), -np.inf),
        [[(2, 5, 2)]],
        [(ValueError, lambda: un.nn.max_pool1d(SIGNAL, 5))],
    ),
    "nn.max_pool2d": layer(
        lambda x: un.nn.max_pool2d(x, 2),
        lambda x: pool2d(np.max, x, (2, 2), (2, 2)),
        [[(1, 4, 5, 2)]],
        [
            (ValueError, lambda: un.nn.max_pool2d(IMAGE, 1.5)),
            (TypeError, lambda: un.nn.max_pool2d(IMAGE * 1j, 2)),
        ],
    ),
    "nn.avg_pool1d": layer(
        lambda x: un.nn.avg_pool1d(x, 3, stride=1, padding="same", count_include_pad=False),
        lambda x: pool1d(np.nanmean, x, 3, 1, (1, 1), np.nan),
        [[(2, 5, 2)]],
        [(ValueError, lambda: un.nn.avg_pool1d(SIGNAL, (2, 2)))],
    ),
    "nn.avg_pool2d": layer(
        lambda x: un.nn.avg_pool2d(x, (2, 3), padding=[(1, 0), 1]),
        lambda x: pool2d(np.mean, x, (2, 3), (2, 3), [(1, 0), (1, 1)]),
        [[(1, 3, 5, 2)]],
        [(ValueError, lambda: un.nn.avg_pool2d(np.ones((4, 4)), 2))],
    ),
    "nn.layer_norm": layer(
        un.nn.layer_norm,
        layer_norm,
        [[(2, 4), (4,), (4,)], [(0, 2), (2,), ()]],
        [(ValueError, lambda: un.nn.layer_norm(np.ones(3), np.ones((3, 1))))],
    ),
    "nn.rms_norm": layer(
        un.nn.rms_norm,
        lambda x, weight: x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * weight,
        [[(2, 4), (4,)], [(0, 2), ()]],
        [(ValueError, lambda: un.nn.rms_norm(np.ones(3), np.ones((3, 1))))],
    ),
    "nn.batch_norm": layer(
        lambda x, weight, bias, mean, spread: [
            un.nn.batch_norm(x, weight, bias, training=True),
            un.nn.batch_norm(
                x, weight, training=False, running_mean=mean, running_var=1 + spread**2
            ),
        ],
        batch_norms,
        [[(2, 3, 2), *[(2,)] * 4]],
        [
            (ValueError, lambda: un.nn.batch_norm(IMAGE, training=False)),
            (ValueError, lambda: un.nn.batch_norm(IMAGE, training="no")),
            (ValueError, lambda: un.nn.batch_norm(IMAGE, np.ones(4), training=True)),
        ],
    ),
    "nn.one_hot": Record(
        lambda x: [un.nn.one_hot(x, 4), un.nn.one_hot(x, 5, axis=0, dtype=un.int8)],
        lambda x: [np.eye(4)[x], np.moveaxis(np.eye(5, dtype=np.int8)[x], -1, 0)],
        [[()], [(2, 3)], [(0,)]],
        [
            (IndexError, lambda: un.nn.one_hot([0, 3], 3)),
            (IndexError, lambda: un.nn.one_hot([-1], 3)),
            (TypeError, lambda: un.nn.one_hot([1.0], 3)),
            (ValueError, lambda: un.nn.one_hot([1], 3.0)),
        ],
        INTEGERS,
        (0, 4),
    ),
    "nn.softmax_cross_entropy": layer(
        un.nn.softmax_cross_entropy,
        lambda logits, targets: -(targets * scipy.special.log_softmax(logits, -1)).sum(-1),
        [[(2, 3), (2, 3)], [(1,), (1,)]],
        [(ValueError, lambda: un.nn.softmax_cross_entropy(np.ones((3, 3)), [0, 1, 2]))],
    ),
}
