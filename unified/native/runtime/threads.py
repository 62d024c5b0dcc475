"""The pool of threads in `threads.ll`, which is compiled when a large kernel first needs it."""

import ctypes
import functools
import os

from unified.core.process.config import config
from unified.native.runtime import jit
from unified.native.target import tuning
from unified.native.target.machine import Machine, host_machine

# How each kind of processor is told that a loop is only waiting.
_PAUSES = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    **dict.fromkeys(["aarch64", "arm64"], "call void @llvm.aarch64.isb(i32 15)"),
}


def allowed_threads() -> int:
    """How many threads a call from here may use now."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, config.num_threads or tuning.MOST_TASKS, tuning.MOST_TASKS)


def pool_text(machine: Machine) -> str:
    """The pool's IR for this machine."""
    return jit.filled_in(
        "threads.ll",
        c_long="i32" if machine.is_windows else "i64",
        most_threads=tuning.MOST_TASKS,
        pause=_PAUSES.get(machine.triple.partition("-")[0], ""),
        polls_between_yields=tuning.POLLS_BETWEEN_YIELDS,
        polls_before_sleep=tuning.POLLS_BEFORE_SLEEP,
    )


@functools.cache
def pool_services() -> dict[str, int]:
    """The address of each of the pool's functions."""
    yield_core = (
        ctypes.CDLL("kernel32").SwitchToThread if os.name == "nt" else ctypes.CDLL(None).sched_yield
    )
    imports = {"yield_core": jit.address_of(yield_core)}
    services = jit.load_services(pool_text(host_machine()), imports)
    if hasattr(os, "register_at_fork"):
        forget = ctypes.CFUNCTYPE(None)(services["unified_forget_workers"])
        os.register_at_fork(after_in_child=forget)
    return services
