"""The names of `unified` that are imported on first use, which keeps `import unified` quick.

This module is read, by `publish` and by type checkers, and is never run.
"""

from unified import (
    fft as fft,
    integrate as integrate,
    interpolate as interpolate,
    linalg as linalg,
    ndimage as ndimage,
    nn as nn,
    optimize as optimize,
    random as random,
    signal as signal,
    sparse as sparse,
    spatial as spatial,
    special as special,
    stats as stats,
)
from unified.archive.api import load as load, save as save
from unified.bridges.api import to_jax as to_jax, to_torch as to_torch
from unified.debug.numerics import debug_numerics as debug_numerics
from unified.debug.profiling import profile as profile
from unified.distributed.parallel import ParallelContext as ParallelContext
from unified.distributed.remote import RemoteContext as RemoteContext
from unified.eager.asynchronous import AsyncContext as AsyncContext
from unified.frontend.api import convert as convert
from unified.gradients.checker.api import (
    assert_gradients as assert_gradients,
    check_gradients as check_gradients,
    numerical_gradient as numerical_gradient,
)
from unified.gradients.checker.report import GradientReport as GradientReport
from unified.gradients.engine.forward_rules import register_forward as register_forward
from unified.gradients.registry import (
    GradientRegistry as GradientRegistry,
    register_gradient as register_gradient,
    register_not_differentiable as register_not_differentiable,
)
from unified.gradients.tape import Tape as Tape
from unified.gradients.transforms.all_reduce import all_reduce as all_reduce
from unified.gradients.transforms.checkpoint import checkpoint as checkpoint
from unified.gradients.transforms.custom import custom_gradient as custom_gradient
from unified.gradients.transforms.jacobians import (
    hessian as hessian,
    hvp as hvp,
    jacobian as jacobian,
    jvp as jvp,
)
from unified.gradients.transforms.reverse import (
    grad as grad,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
from unified.ops.batching.api import vmap as vmap
from unified.ops.effects.queues import FIFOQueue as FIFOQueue
from unified.ops.interop.dtype_functions import (
    __array_namespace_info__ as __array_namespace_info__,
    can_cast as can_cast,
    finfo as finfo,
    iinfo as iinfo,
    isdtype as isdtype,
    result_type as result_type,
)
from unified.ops.interop.user_ops import define_op as define_op
from unified.ops.linalg.contractions import (
    cross as cross,
    dot as dot,
    inner as inner,
    kron as kron,
    outer as outer,
    tensordot as tensordot,
    trace as trace,
    vdot as vdot,
    vecdot as vecdot,
)
from unified.ops.linalg.einsum import einsum as einsum
