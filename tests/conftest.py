import gc
import itertools
import os

import pytest
from helpers import ALL_UNDER_MLIR, HAS_JAX, IMPLEMENTATIONS

import unified as un
from unified.mlir.executable import _Part
from unified.native.runtime import graph_cache

gc.set_threshold(20_000)  # Collecting tests and tracing make many small objects, and few cycles.

TRACED = list(dict.fromkeys([*IMPLEMENTATIONS, *["mlir"] * HAS_JAX]))
COMPILED = ("native", "mlir")
EXHAUSTIVE_UNDER_MLIR = {"test_hard_cases.py", "test_edges.py"}
ALWAYS_UNDER_MLIR = {"test_reference_cases.py", "test_mlir.py", *EXHAUSTIVE_UNDER_MLIR}
#: How the names begin of the tests that cannot pass under "mlir", and why.
FAIL_UNDER_MLIR = {
    "test_sorting_is_stable_with_nan_last[mlir": "XLA takes subnormals for zero",
    "test_exact_functions_of_special_values[mlir-float": "XLA takes subnormals for zero",
    "test_slopes_do_not_overflow_before_their_values[mlir": "XLA flushes subnormals to zero",
    "test_edges_of_two_operands_match_scipy[mlir-xlogy": "XLA flushes subnormals to zero",
    "test_checkpoint_saves_memory[mlir": "tracemalloc does not see XLA's memory",
}


@pytest.hookimpl(tryfirst=True)  # Before `-m` looks at the marks.
def pytest_collection_modifyitems(items):
    """Other files take "mlir" from the fixtures below only with UNIFIED_TEST_MLIR=all."""

    def modes_of(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        return given.get("mode"), given.get("implementation")

    def is_wanted(item):
        return "mlir" not in modes_of(item) or ALL_UNDER_MLIR or item.path.name in ALWAYS_UNDER_MLIR

    items[:] = filter(is_wanted, items)
    for item in items:
        # Compiling takes most of the time, so `make quick` leaves that to the compiler's own tests.
        if item.path.parent.name != "native" and any(x in modes_of(item) for x in COMPILED):
            item.add_marker(pytest.mark.slow)
        if "mlir" in modes_of(item) and item.path.name in EXHAUSTIVE_UNDER_MLIR:
            item.add_marker(pytest.mark.exhaustive)
    for item, (start, reason) in itertools.product(items, FAIL_UNDER_MLIR.items()):
        if item.name.startswith(start):
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError))


def pytest_collection_finish():
    """Each full collection would walk all the test items and all the imported libraries."""
    gc.freeze()


@pytest.fixture(autouse=True, scope="module")
def _frozen_heap():
    """The same goes for what earlier files have imported, and have left in caches."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["eager", *TRACED])
def mode(request):
    """Runs the test once in each mode: `un.function` then runs Python, or traces that way."""
    eager = request.param == "eager"
    settings = {"run_eagerly": True} if eager else {"tracing_implementation": request.param}
    with un.config.override(**settings):
        yield request.param


@pytest.fixture(params=TRACED)
def implementation(request):
    """Runs the test once under each tracing implementation."""
    with un.config.override(tracing_implementation=request.param):
        yield request.param


@pytest.fixture(autouse=True, scope="session")
def _no_disk_cache():
    """Tests leave the user's cache alone, also in the processes that they start."""
    os.environ["UNIFIED_CACHE_DIR"] = "none"
    un.config.cache_dir = None


@pytest.fixture(autouse=True)
def _no_code_from_other_tests():
    """A test that changes the compiler must not get what an earlier one compiled."""
    graph_cache.forget_loaded()


@pytest.fixture(autouse=True, scope="session")
def _no_false_alarms():
    """If "mlir" saw faults where there are none, NumPy would give the results, and hide that."""
    after_failure = _Part.after_failure

    def must_raise(part, *arguments):
        after_failure(part, *arguments)
        pytest.fail("a check failed in StableHLO, but passes in NumPy")

    _Part.after_failure = must_raise
