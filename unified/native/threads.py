"""The pool of threads in `threads.ll`, which is compiled when a large kernel first needs it."""

import ctypes
import functools
import os

from unified.core.process.config import config
from unified.native import jit
from unified.native.machine import host_machine

#: No kernel has more tasks than this, so more threads would be idle.
MOST_TASKS = 64
# A look takes some tens of nanoseconds.
_LOOKS_BETWEEN_YIELDS, _LOOKS_BEFORE_SLEEP = 256, 16_384
# How each kind of processor is told that a loop is only waiting.
_PAUSES = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    **dict.fromkeys(["aarch64", "arm64"], "call void @llvm.aarch64.isb(i32 15)"),
}
_LEAST_SHARED_CYCLES, _LEAST_TASK_CYCLES = 45_000, 10_000


def task_count(cycles: float) -> int:
    """How many tasks to make of about this much work. Small kernels stay on the caller's thread."""
    if cycles < _LEAST_SHARED_CYCLES:
        return 1
    return min(MOST_TASKS, 1 << int(cycles / _LEAST_TASK_CYCLES).bit_length() - 1)


def allowed_threads() -> int:
    """How many threads a call from here may use now."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, config.num_threads or MOST_TASKS, MOST_TASKS)


@functools.cache
def pool_services() -> dict[str, int]:
    """The address of each of the pool's functions."""
    yield_core = (
        ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
    )
    services = jit.load_services(
        "threads.ll",
        {"yield_core": jit.address_of(yield_core)},
        most_threads=MOST_TASKS,
        pause=_PAUSES.get(host_machine().triple.partition("-")[0], ""),
        looks_between_yields=_LOOKS_BETWEEN_YIELDS,
        looks_before_sleep=_LOOKS_BEFORE_SLEEP,
    )
    if hasattr(os, "register_at_fork"):
        forget = ctypes.CFUNCTYPE(None)(services["unified_forget_workers"])
        os.register_at_fork(after_in_child=forget)
    return services
