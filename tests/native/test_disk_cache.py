"""Compiled code that is kept between runs."""

import os

import numpy as np
import pytest
from helpers import assert_equal

import unified as un
from unified.native.runtime import disk_cache, jit

has_permission_bits = pytest.mark.skipif(os.name == "nt", reason="Windows has access lists instead")


@pytest.fixture
def folder(tmp_path):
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
        scaled = un.function(lambda x: x * factor, implementation="native")
        assert_equal(scaled(np.arange(3.0)), np.arange(3.0) * factor)
        return bool(texts)

    return run


def test_code_is_kept(folder, compiles):
    assert [compiles(), compiles(), compiles(3), compiles(3)] == [True, False, True, False]


@has_permission_bits
def test_the_folder_is_private(folder, compiles):
    assert [compiles(), compiles(3)] == [True, True]
    assert [path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())] == [0, 0, 0]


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
    (entry,) = folder.iterdir()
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
