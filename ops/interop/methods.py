"""Giving `Tensor` the functions behind its operators, its methods and NumPy's protocols."""

from types import ModuleType

from unified.core.context import before_entering
from unified.core.process import lazy
from unified.core.tensor.tensor import Tensor, library
from unified.ops.array.indexing import region_of, with_item
from unified.ops.basic.identity import weaken
from unified.ops.effects.checks import require
from unified.ops.interop.dlpack import to_dlpack
from unified.ops.interop.numpy_dispatch import call_function, call_method
from unified.ops.interop.other_arrays import (
    answer_function,
    answer_ufunc,
    has_own_meaning,
    pass_operator_on,
)
from unified.ops.interop.pandas_objects import (
    call_labelled_method,
    get_labelled_item,
    take_over_products,
)
from unified.ops.interop.scipy_matrices import take_over_operators
from unified.ops.interop.ufunc_dispatch import call_ufunc


def _flat_of(x: Tensor) -> object:
    return lazy.load("unified.ops.interop.flat").Flat(x)


def connect(namespace: ModuleType) -> None:
    """Let tensors use the public functions of this module, and the few that have no name there."""
    library.namespace, library.functions = namespace, vars(namespace)
    library.get_item, library.with_item, library.weaken = get_labelled_item, with_item, weaken
    library.call_function, library.call_ufunc = call_function, call_ufunc
    library.call_method, library.require = call_method, require
    library.answer_function, library.answer_ufunc = answer_function, answer_ufunc
    library.has_own_meaning, library.pass_operator_on = has_own_meaning, pass_operator_on
    library.region_of, library.to_dlpack = region_of, to_dlpack
    library.call_labelled_method, library.flat_of = call_labelled_method, _flat_of
    before_entering.extend([take_over_products, take_over_operators])
