"""The compiler's stages, and the plan that stands between lowering and IR."""

import ast
import textwrap

import numpy as np
import pytest
from helpers import ROOT, assert_close, run_python

import unified as un
from unified.graph.optimistic import with_taped_loops
from unified.native.emit.program import write_program
from unified.native.plan import plan
from unified.native.target.machine import Machine

STAGES = ["target", "ir", "math", "lower", "plan", "emit", "runtime"]
NATIVE = ROOT / "unified" / "native"
AVX2 = Machine("x86_64-unknown-linux-gnu", "haswell", "", 32, 16)


def trees_in(stage):
    return [ast.parse(path.read_text(encoding="utf-8")) for path in (NATIVE / stage).glob("*.py")]


def imports_in(stage):
    for node in (node for tree in trees_in(stage) for node in ast.walk(tree)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_folder_is_a_stage():
    assert {path.parent.name for path in NATIVE.glob("*/*.py")} == set(STAGES)


@pytest.mark.parametrize("stage", STAGES)
def test_each_stage_imports_only_from_those_before_it(stage):
    used = {name.split(".")[2] for name in imports_in(stage) if name.startswith("unified.native.")}
    assert used <= set(STAGES[: STAGES.index(stage) + 1])


@pytest.mark.parametrize("stage", STAGES)
def test_no_threshold_is_imported_by_name(stage):
    """The fuzzer could not change it."""
    assert [name for name in imports_in(stage) if ".tuning." in name] == []


def planned(f, *arguments, **options):
    graph = un.function(f, implementation="graph").trace(*arguments).graph
    return plan(with_taped_loops(graph), AVX2, **options)


def assert_listing(found, expected):
    assert str(found) == textwrap.dedent(expected).strip()


def test_a_plan_is_made_and_printed_before_any_code_is_loaded_that_writes_ir():
    source = """
import sys, numpy as np, unified as un
from unified.native.plan import plan
f = un.function(lambda x: un.scan(lambda c, _: (un.sort(c @ c), None), x, length=3)[0])
with un.config.override(tracing_implementation="graph"):
    assert "scan" in str(plan(f.trace(np.ones((9, 9))).graph))
print([name for name in sys.modules if name.startswith("unified.native.emit")])
"""
    assert run_python(source) == "[]"


def test_elementwise_ops_and_their_sum_are_one_nest():
    assert_listing(
        planned(lambda x, w: un.sum(un.sinh(x) * w), np.ones(1000), np.ones(1000)),
        """
        plan(b0: float64[1000], b1: float64[1000]) -> (b2: float64[1]):
          for i0 in range(1000), 4 lanes:
            b2[0] = add(b2[0], sinh(b0[i0]) * b1[i0]), from 0.0
        scratch: 64 bytes
        """,
    )


def test_products_on_both_sides_of_a_matrix_share_a_pass_along_its_rows():
    a, x = np.random.default_rng(0).normal(size=(40, 40)), np.arange(40.0)

    def both(a, x):
        return a @ x, a.T @ x

    assert_close(un.function(both)(a, x), both(a, x), rtol=1e-11)
    text = str(planned(both, a, x))
    assert text.count("b0[40*i1 + i0]") == text.count("b0[") == 2
    assert text.count("for i1 ") == 1


def test_a_loop_shows_what_is_hoisted_and_what_is_updated_in_place():
    def fill(x, w):
        def step(x, _):
            x[3] = un.sum(un.exp(w))
            return x, None

        return un.scan(step, x, length=50)[0]

    assert_listing(
        planned(fill, np.ones(100), np.ones(20)),
        """
        plan(b0: float64[100], b1: float64[20]) -> (b2: float64[100]):
          b3: float64[1] at scratch+0
          for i0 in range(20), 4 lanes:
            b3[0] = add(b3[0], exp(b1[i0])), from 0.0
          b2 = scan(b0, b3), 50 steps:
            carry b0 in b2, in place
            body(b4: float64[100], b5: float64[1]) -> (b4: float64[100]):
              b6 takes over b4
              b6[3] = b5[0]
        scratch: 128 bytes
        """,
    )


def everything(a):
    def halve(y):
        return un.cond(y[0, 0] > 2, lambda y: un.scatter_add(y, 0, -1.0) / 2, un.negative, y)

    halved = un.while_loop(lambda y: un.sum(y) > 1, halve, un.linalg.solve(a, a @ a))
    scanned = un.scan(lambda total, row: (total + row, total), a[0], a)[1]
    spectrum = un.abs(un.fft.rfft(un.cumsum(un.sort(scanned), 0)))
    spectrum += un.abs(un.linalg.eigvals(a[:2, :2])[0])
    return un.sum(halved) + un.sum(spectrum) + un.sum(un.linalg.eigvalsh(un.pad(a, 1)))


def test_every_kind_of_action_prints():
    text = str(planned(un.value_and_grad(everything), np.ones((200, 200)), clocked=True))
    words = ["cond(", "while(", "scan(", "push(", "product(", "Sort(", "RunningTotal("]
    words += [
        "dgetrf(",
        "rfft_n_even(",
        "copy(",
        "clock starts",
        "workspace at",
        "task i",
        "swapped",
    ]
    words += ["host Eig("]
    assert [word for word in words if word not in text] == []


def test_writing_ir_leaves_the_plan_as_it_was():
    found = planned(un.value_and_grad(everything), np.ones((20, 20)))
    listing, text = str(found), write_program(found).text
    assert (str(found), write_program(found).text) == (listing, text)


def test_a_reduction_joins_the_first_pass_that_it_can():
    a, x = np.random.default_rng(0).normal(size=(40, 50)), np.arange(50.0)

    def twice(a, x, y):
        return (a @ x) @ a, (a @ y) @ a

    assert_close(un.function(twice)(a, x, x + 1), twice(a, x, x + 1), rtol=1e-11)
    assert str(planned(twice, a, x, x + 1)).count(" in range(40)") == 2


@pytest.mark.parametrize("count", [1, 3, 9, 20_003])
def test_searches_in_groups_find_every_place(count):
    edges, x = np.linspace(-1, 1, 37), np.sin(np.arange(count))
    assert_close(un.function(un.searchsorted)(edges, x), np.searchsorted(edges, x))
