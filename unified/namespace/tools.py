"""The interfaces, the transforms, the dtypes and the constants."""

from math import e as e, inf as inf, nan as nan, pi as pi

from unified.core import dtypes as _dtypes
from unified.core.context import (
    AbstractContext as AbstractContext,
    AbstractOperation as AbstractOperation,
    current_context as current_context,
)
from unified.core.devices import devices as devices
from unified.core.dtypes import (
    complex64 as complex64,
    complex128 as complex128,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from unified.core.failures import errstate as errstate
from unified.core.handles import AbstractTensorHandle as AbstractTensorHandle
from unified.core.implementations import (
    register_tracing_implementation as register_tracing_implementation,
)
from unified.core.process.caches import clear_caches as clear_caches
from unified.core.process.config import (
    config as config,
    set_tracing_implementation as set_tracing_implementation,
)
from unified.core.process.metrics import metrics as metrics
from unified.core.spec import TensorSpec as TensorSpec
from unified.core.tensor import Tensor as Tensor
from unified.core.tensor.variable import Variable as Variable
from unified.eager.local import EagerContext as EagerContext
from unified.function.api import function as function
from unified.graph.context import (
    GraphContext as GraphContext,
    TracingContext as TracingContext,
    create_tracing_context as create_tracing_context,
)
from unified.graph.function import GraphFunction as GraphFunction
from unified.ops.control.branching import cond as cond
from unified.ops.control.loops import scan as scan, while_loop as while_loop
from unified.ops.effects.naming import named as named
from unified.ops.effects.printing import debug_print as debug_print
from unified.ops.interop.dlpack import from_dlpack as from_dlpack
from unified.ops.linalg.matmul import matmul as matmul

bool = _dtypes.bool_
newaxis = None
