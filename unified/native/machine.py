"""The processor that code is written for."""

import functools
from typing import NamedTuple

import llvmlite.binding as llvm

from unified.core.process.lazy import lock


class Machine(NamedTuple):
    """An LLVM target, and the size and number of its vector registers."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    vector_registers: int

    @property
    def has_masked_moves(self) -> bool:
        """Whether one instruction loads or stores some lanes of a vector, as with AVX."""
        return self.vector_bytes >= 32


@functools.cache
def host_machine() -> Machine:
    """The processor that this process runs on."""
    with lock:
        triple, cpu = llvm.get_process_triple(), llvm.get_host_cpu_name()
        try:
            features = llvm.get_host_cpu_features()
        except RuntimeError:  # Some platforms do not say.
            features = llvm.FeatureMap()
    if features.get("avx512f"):
        registers = 64, 32
    elif features.get("avx"):
        registers = 32, 16
    else:
        registers = 16, 32 if triple.startswith(("aarch64", "arm64")) else 16
    return Machine(triple, cpu, features.flatten(), *registers)
