"""The IR compiles for every platform, whichever one the tests run on."""

import numpy as np
import pytest

import unified as un
from unified.native.emit.program import write_program
from unified.native.plan import plan
from unified.native.runtime import jit
from unified.native.runtime.entry import entry_text
from unified.native.runtime.threads import pool_text
from unified.native.target.machine import Machine

ELF, MACH_O = b"\x7fELF", b"\xcf\xfa\xed\xfe"
#: Each machine, how its object files begin, and where they give which number for its processor.
TARGETS = {
    "Linux on x86": (Machine("x86_64-unknown-linux-gnu", "x86-64", "", 16, 16), ELF, 18, 62),
    "Linux on Arm": (
        Machine("aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32),
        ELF,
        18,
        183,
    ),
    "macOS on x86": (Machine("x86_64-apple-darwin22.0.0", "skylake", "", 32, 16), MACH_O, 4, 7),
    "macOS on Arm": (Machine("arm64-apple-darwin23.0.0", "apple-m1", "", 16, 32), MACH_O, 4, 12),
    # llvmlite chooses the format, by the system that it runs on.
    "Windows": (Machine("x86_64-pc-windows-msvc", "skylake-avx512", "", 64, 32), None, 0, 0),
}


def model(w, x, rows):
    """Has a step of each family, a check, a call of SciPy's and one of NumPy's."""
    hidden = un.nn.log_softmax(un.tanh(x[rows] @ w))
    solved = un.linalg.solve(w[:, :40], un.special.gammaln(un.cumsum(un.sort(w[:, 0]))))
    halved = un.while_loop(lambda y: un.sum(y) > 1, lambda y: y / 2, solved)
    return un.sum(hidden[:, 0]) + un.sum(un.abs(un.fft.rfft(halved % 3)))


@pytest.fixture(scope="module")
def graph():
    both = un.function(un.value_and_grad(model), implementation="graph")
    return both.trace(np.ones((40, 75), np.float32), np.ones((29, 40)), np.zeros(999, int)).graph


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_a_function_the_entry_point_and_the_pool_compile(target, graph):
    machine, start, place, processor = TARGETS[target]
    planned = plan(graph, machine)
    assert planned.is_threaded
    texts = [(write_program(planned).text, 3), (entry_text(), 0), (pool_text(machine), 0)]
    for text, effort in texts:
        code = jit.object_code(text, machine, effort)
        assert start is None or (code[:4], code[place]) == (start, processor)
        assert b"run" in code or b"unified_entry" in code
