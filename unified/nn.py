"""Functions for neural networks. Channels come last."""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import (
    convolve_grad as _convolve_grad,  # noqa: F401
    nn_grad as _nn_grad,  # noqa: F401
)
from unified.ops.math.arithmetic import tanh as tanh
from unified.ops.nn.activations import (
    elu as elu,
    gelu as gelu,
    leaky_relu as leaky_relu,
    selu as selu,
    silu as silu,
    softsign as softsign,
)
from unified.ops.nn.layers import (
    dropout as dropout,
    one_hot as one_hot,
    softmax_cross_entropy as softmax_cross_entropy,
)
from unified.ops.nn.normalisation import (
    batch_norm as batch_norm,
    layer_norm as layer_norm,
    rms_norm as rms_norm,
)
from unified.ops.nn.primitives import (
    bias_add as bias_add,
    log_softmax as log_softmax,
    relu as relu,
    softmax as softmax,
    sparse_softmax_cross_entropy as sparse_softmax_cross_entropy,
)
from unified.ops.nn.windows import (
    avg_pool1d as avg_pool1d,
    avg_pool2d as avg_pool2d,
    conv1d as conv1d,
    conv2d as conv2d,
    conv_transpose1d as conv_transpose1d,
    conv_transpose2d as conv_transpose2d,
    max_pool1d as max_pool1d,
    max_pool2d as max_pool2d,
)
from unified.ops.special.logistic import softplus as softplus
from unified.special import expit as _expit, log_expit as _log_expit

sigmoid, log_sigmoid = _expit, _log_expit

_publish(__name__)
