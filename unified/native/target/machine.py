"""The processor that code is written for, and how work is cut to fit it."""

import functools
import math
from typing import NamedTuple

import llvmlite.binding as llvm

from unified.core.dtypes import DType
from unified.core.process.lazy import exclusively
from unified.native.target import tuning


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

    @property
    def is_windows(self) -> bool:
        """Whether the code is to run on Windows."""
        return "windows" in self.triple


@functools.cache
def host_machine() -> Machine:
    """The processor that this process runs on."""
    with exclusively():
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


def tile_shape(machine: Machine, dtype: DType, columns: int) -> tuple[int, int]:
    """The most rows and columns of a tile, for a result with this many columns."""
    # The tile, a row of the right operand and one more value all have to fit in registers.
    lanes, registers = machine.vector_bytes // dtype.itemsize, machine.vector_registers - 1
    needed = math.ceil(columns / lanes)
    vectors = math.ceil(needed / math.ceil(needed / (registers // (tuning.USUAL_TILE_ROWS + 1))))
    return min(registers // vectors - 1, tuning.MOST_TILE_ROWS), vectors * lanes


def task_count(cycles: float) -> int:
    """How many tasks to make of about this much work. Small kernels stay on the caller's thread."""
    if cycles < tuning.LEAST_SHARED_CYCLES:
        return 1
    return min(tuning.MOST_TASKS, 1 << int(cycles / tuning.LEAST_TASK_CYCLES).bit_length() - 1)
