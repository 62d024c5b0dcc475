"""Opening pickles that name an internal module which has since moved.

The first release pickled each function and class under the module that defined it. Python asks
`ReleasedModules` last, so it stands in only for a module that is gone.
"""

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

#: For each public module: the modules of the first release, now gone, whose names it has.
MOVED = {
    "unified": """
        core.caches core.config core.measurements core.variable eager.numerics eager.parallel
        eager.profiling eager.remote gradients.all_reduce gradients.checkpoint gradients.custom
        gradients.forward_rules gradients.jacobians ops.array_ops ops.calculus ops.complex_ops
        ops.conversion ops.creation ops.cumulative ops.debug_ops ops.diagonals ops.dlpack
        ops.dtype_functions ops.editing ops.einsum ops.identity_ops ops.indexing ops.joining
        ops.logic_ops ops.manipulation ops.math_ops ops.matmul_op ops.naming ops.nan_reductions
        ops.piecewise_ops ops.power_ops ops.products ops.quantiles ops.queues ops.reduction_ops
        ops.rounding_ops ops.sets ops.sorting ops.statistics ops.trig_ops ops.user_ops
    """,
    "unified.fft": "ops.fft_ops",
    "unified.integrate": "gradients.solvers.ode",
    "unified.nn": "ops.activations ops.convolution ops.layers ops.nn_ops",
    "unified.optimize": """
        gradients.solvers.descent gradients.solvers.fitting gradients.solvers.roots
    """,
    "unified.tree": "ops.tree_ops",
    "unified.types": """
        core.config eager.profiling gradients.solvers.roots ops.dtype_functions ops.random.state
        ops.sets
    """,
}


def _successors(module: str) -> list[str]:
    return [new for new, old in MOVED.items() if module.removeprefix("unified.") in old.split()]


def _is_folder(module: str) -> bool:
    inside = module.removeprefix("unified.") + "."
    return any(name.startswith(inside) for old in MOVED.values() for name in old.split())


class ReleasedModules:
    """Finds and loads a module that is gone, as one that looks its names up in public modules."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """How to load the module, if it is one of those."""
        if not name.startswith("unified.") or not (_successors(name) or _is_folder(name)):
            return None
        return ModuleSpec(name, self, is_package=_is_folder(name))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """An ordinary module will do."""

    def exec_module(self, module: ModuleType) -> None:
        """Give the module its look-up."""

        def get(name: str) -> object:
            # Tools probe every module for the likes of `__file__`.
            is_probe = name.startswith("__") and name != "__array_namespace_info__"
            for successor in () if is_probe else _successors(module.__name__):
                if hasattr(public := importlib.import_module(successor), name):
                    return getattr(public, name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = get
