"""Compiled code that is kept between runs."""

import os
import time
import types

import numpy as np
import pytest
from helpers import assert_close, assert_equal, run_python

import unified as un
from unified.native import compiler
from unified.native.runtime import disk_cache, graph_cache, jit
from unified.native.target import tuning

has_permission_bits = pytest.mark.skipif(os.name == "nt", reason="Windows has access lists instead")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_cache, "_installation", lambda: "one")  # Even just after an edit.
    un.function(un.negative, implementation="native")(1.0)  # Loads what all functions share.
    with un.config.override(cache_dir=tmp_path / "cache"):
        yield tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Runs a new function, and tells whether LLVM had to compile it."""
    texts, object_code = [], jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda *args: texts.append(args) or object_code(*args))

    def run(factor=2):
        texts.clear()
        graph_cache.forget_loaded()
        scaled = un.function(lambda x: x * factor, implementation="native")
        assert_equal(scaled(np.arange(3.0)), np.arange(3.0) * factor)
        return bool(texts)

    return run


def test_code_is_kept(folder, compiles):
    assert [compiles(), compiles(), compiles(3), compiles(3)] == [True, False, True, False]


@has_permission_bits
def test_the_folder_is_private(folder, compiles):
    assert [compiles(), compiles(3)] == [True, True]
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}


def test_constant_arrays_are_not_part_of_the_code(folder, compiles):
    assert [compiles(np.array([1, 2, 3])), compiles(np.array([4, 5, 6]))] == [True, False]


def test_another_version_or_processor_compiles_again(folder, compiles, monkeypatch):
    compiles()
    monkeypatch.setattr(jit, "VERSION", "99")
    assert compiles()
    other = jit.host_machine()._replace(cpu="generic")
    monkeypatch.setattr(jit, "host_machine", lambda: other)
    assert compiles()


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + b"?" + data[100:]]
)
def test_a_damaged_entry_is_compiled_again(folder, compiles, damage):
    compiles()
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_folder_that_cannot_be_used_only_means_compiling(folder, compiles):
    folder.write_text("not a folder")
    assert [compiles(), compiles()] == [True, True]


def test_a_failed_write_leaves_nothing_behind(folder, compiles, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(type(folder), "replace", refuse)
    assert [compiles(), compiles(), list(folder.iterdir())] == [True, True, []]


@has_permission_bits
def test_a_folder_that_others_can_write_to_is_not_trusted(folder, compiles):
    compiles()
    folder.chmod(0o777)
    assert compiles()


def test_the_folder_is_bounded_and_other_files_are_left_alone(folder, compiles, monkeypatch):
    compiles()
    (folder / "notes.txt").write_text("mine" * 9999)
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 4000)
    monkeypatch.setattr(disk_cache, "_BYTES_BETWEEN_TRIMS", 0)
    assert all(compiles(factor) for factor in range(3, 12))
    assert 0 < sum(path.stat().st_size for path in folder.glob("*.code")) <= 4000
    assert (folder / "notes.txt").exists()


# Entries that are found by their graph


@pytest.fixture
def lowers(folder, monkeypatch):
    """Runs a new function as another process would: gives its result, and if that was lowered."""
    graphs, compile_graph = [], compiler.compile_graph
    monkeypatch.setattr(
        compiler, "compile_graph", lambda *args: graphs.append(args) or compile_graph(*args)
    )

    def run(f, *args):
        graphs.clear()
        graph_cache.forget_loaded()
        return un.function(f, implementation="native")(*args), bool(graphs)

    return run


X = np.array([[0.5, -1.0, 2.0], [3.0, 0.25, -0.125], [1.5, 4.0, -2.0]])
TABLE = np.arange(9.0).reshape(3, 3) ** 2
KEPT = {
    "folded constants": lambda x: x @ un.asarray(TABLE).T + un.exp(un.asarray(TABLE) / 99),
    "host calls": lambda x: un.astype(x, un.float16) * np.float16(3) + 0.5,
    "other libraries": lambda x: (un.linalg.eigh(x @ x.T)[0], un.sort(x), un.fft.rfft(x)),
    "loops": un.grad(lambda x: un.sum(un.scan(lambda h, r: (un.sin(h * r), h), x[0], x)[1])),
    "checkpoints": un.grad(lambda x: un.sum(un.checkpoint(un.tanh)(x @ x))),
    "weak results": lambda x: (x.shape[0] * 1.5, un.argmax(x)),
}


@pytest.mark.parametrize("name", KEPT)
def test_an_equal_graph_is_not_even_lowered(lowers, name):
    (first, lowered), (second, again) = lowers(KEPT[name], X), lowers(KEPT[name], X)
    assert (lowered, again) == (True, False)
    assert_equal(second, un.tree.map(np.asarray, first))
    assert_close(second, KEPT[name](un.asarray(X)), rtol=1e-12, atol=1e-12)


def test_graphs_that_differ_at_all_get_their_own_code(lowers):
    nearly = TABLE.copy()
    nearly[1, 1] = np.nextafter(nearly[1, 1], 99)
    variants = [
        *(lambda xp, x, c=c: 1 / (x * c) for c in (0.0, -0.0, 1, 2, TABLE, TABLE.T, nearly)),
        *(lambda xp, x, axis=axis: xp.sum(x, axis=axis) for axis in (0, 1, None)),
        *(lambda xp, x, t=t: xp.astype(x, t) for t in (np.int32, np.int64, np.float32)),
        lambda xp, x: (x - x.T, x),
        lambda xp, x: (x.T - x, x),
        lambda xp, x: (x, x - x.T),
    ]
    for variant in variants:
        found, lowered = lowers(lambda x, f=variant: f(un, x), X)
        with np.errstate(divide="ignore"):
            assert_equal(found, variant(np, X))
        assert lowered


def test_thresholds_and_the_installation_are_in_the_key(lowers, monkeypatch):
    found = [lowers(un.sin, X)[1], lowers(un.sin, X)[1]]
    monkeypatch.setattr(tuning, "MOST_STORES", 15)
    found.append(lowers(un.sin, X)[1])
    for installation in ("other", "other", None, None):
        monkeypatch.setattr(graph_cache, "_installation", lambda known=installation: known)
        found.append(lowers(un.sin, X)[1])
    assert found == [True, False, True, True, False, True, True]


def test_an_edit_of_the_library_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "ops").mkdir()
    (source := tmp_path / "ops" / "module.py").write_text("one")
    monkeypatch.setattr(graph_cache, "_PACKAGE", tmp_path)
    monkeypatch.setattr(graph_cache, "__file__", str(source))

    def installation(seconds_until_import):
        monkeypatch.setattr(graph_cache, "IMPORTED_AT", (time.time() + seconds_until_import) * 1e9)
        return graph_cache._installation.__wrapped__()

    before = installation(60)
    assert before is not None
    assert installation(60) == before
    source.write_text("three")
    assert installation(60) not in (before, None)
    assert installation(-60) is None  # What is running may be the old text or the new.


def test_a_users_op_may_change(lowers):
    for factor in (2, 3):
        scale = un.define_op("rescaled", lambda x, k=factor: x * k, lambda x: x, replace=True)
        found, _ = lowers(lambda x, scale=scale: scale(x) + scale(TABLE), X)
        assert_equal(found, (X + TABLE) * factor)


def test_errors_name_the_lines_of_this_graph(lowers):
    def at(filename, line):
        code = (lambda x, i: x[i]).__code__.replace(co_filename=filename, co_firstlineno=line)
        return types.FunctionType(code, {})

    assert lowers(at("first.py", 10), X, np.array(1))[1]
    assert not lowers(at("second.py", 20), X, np.array(1))[1]
    with pytest.raises(IndexError, match=r"(?s)index 7 is out of range.*third\.py:30"):
        lowers(at("third.py", 30), X, np.array(7))


def test_each_graph_reaches_its_own_queue(lowers):
    found = []
    for queue in [un.FIFOQueue(2, un.TensorSpec((3, 3))) for _ in range(2)]:
        found.append(lowers(lambda x, queue=queue: queue.enqueue(x * 2), X + len(found))[1])
        assert_equal(queue.dequeue(timeout=1), (X + len(found) - 1) * 2)
    assert found == [True, False]


def test_errstate_is_followed(lowers):
    lowers(un.linalg.cholesky, X @ X.T)
    with un.errstate(failure="nan"):
        assert np.isnan(lowers(un.linalg.cholesky, -X @ X.T)[0].numpy()).any()
    with pytest.raises(np.linalg.LinAlgError):
        lowers(un.linalg.cholesky, -X @ X.T)


def test_guards_come_back_when_they_are_needed(lowers):
    gradient = un.grad(lambda w, x: un.sum(un.where(x[:, :1] > 0, un.sqrt(x @ w), 0)))
    w, x = np.ones((3, 2)), np.array([[1.0, 1, 2], [-1, -2, -3]])
    results = [lowers(gradient, w, each) for each in (abs(x), x, x)]
    assert [lowered for _, lowered in results] == [True, True, False]
    assert_close(results[2][0], np.outer(x[0], [0.25, 0.25]))


def test_a_cached_function_has_its_source_and_its_profile(lowers):
    lowers(un.sinh, X)
    graph_cache.forget_loaded()
    f = un.function(un.sinh, implementation="native")
    assert "define i32 @run" in f.trace(X).source()
    with un.profile() as profile:
        f(X)
    assert "Sinh" in str(profile)


def test_equal_graphs_share_their_code_without_a_disk(monkeypatch):
    held = un.function(lambda x: un.cos(x) @ TABLE, implementation="native")
    held(X)
    monkeypatch.setattr(compiler, "compile_graph", None)
    other = un.function(lambda y: un.cos(y) @ TABLE.copy(), implementation="native")
    assert_close(other(X + 1), np.cos(X + 1) @ TABLE)


@pytest.mark.slow
def test_another_process_finds_the_addresses_for_itself(tmp_path):
    source = """
import sys, numpy as np, unified as un
from unified.native.runtime import graph_cache
graph_cache._installation = lambda: "one"
x = np.random.default_rng(0).random((40, 40))
solved, transformed = un.function(lambda x: (un.linalg.solve(x, x @ x), un.fft.rfft(x)))(x)
assert np.allclose(solved, x) and np.allclose(transformed, np.fft.rfft(x))
assert ("unified.native.compiler" in sys.modules) is {}
"""
    for compiles in (True, False):
        run_python(source.format(compiles), UNIFIED_CACHE_DIR=str(tmp_path))
