"""Finding the code for a graph that has been compiled before, in this process or in another.

An entry is a `Binary` as JSON and raw bytes. Its key has the graph's fingerprint, and all else
that compiling depends on.
"""

import contextlib
import functools
import hashlib
import importlib.util
import itertools
import json
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path

import llvmlite
import numpy as np
from attrs import frozen

from unified.core.errors import UnifiedError
from unified.core.failures import current_failure
from unified.core.version import IMPORTED_AT
from unified.graph.fingerprint import Fingerprint, NoFingerprintError
from unified.native.runtime import disk_cache, jit
from unified.native.runtime.binary import Binary
from unified.native.runtime.entry import link
from unified.native.target import tuning
from unified.native.target.machine import Machine

#: An entry holds the constants that were computed from the graph's own, up to this size.
MOST_STORED_BYTES = 2**20
# In nanoseconds: a file system may round the time of a change down by this much.
_COARSEST_FILE_TIME = 2 * 10**9
_PACKAGE = Path(__file__).parents[2]


@frozen(eq=False)
class Loaded:
    """Code in this process. Equal graphs share it for as long as one of them holds this."""

    library: jit.Library
    entry: bytes | None


_loaded: weakref.WeakValueDictionary[str, Loaded] = weakref.WeakValueDictionary()


def forget_loaded() -> None:
    """Let no later graph share the code that is loaded now."""
    _loaded.clear()


def _source_files(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    for entry in os.scandir(folder):
        if entry.name.endswith((".py", ".ll")):
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _source_files(entry.path)


@functools.cache
def _installation() -> str | None:
    """Tells this copy of the library, and of those that it calls, from every other.

    None if that is not sure: its files cannot be listed, or have changed since it was imported.
    """
    folders = [_PACKAGE]
    if not (_PACKAGE / "ops").is_dir():  # In a checkout, these lie beside the package.
        folders += [_PACKAGE.with_name("ops"), _PACKAGE.with_name("gradients")]
    scipy = importlib.util.find_spec("scipy")  # Importing it would delay the first result.
    try:
        files = {x.path: x.stat() for folder in folders for x in _source_files(folder)}
        if __file__ not in files:
            return None
        for path in filter(None, [np.__file__, llvmlite.__file__, scipy.origin if scipy else None]):
            files[path] = os.stat(path)
    except OSError:
        return None
    stamps = sorted((path, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for path, x in files.items())
    if any(max(times) > IMPORTED_AT - _COARSEST_FILE_TIME for _, _, *times in stamps):
        return None
    return hashlib.sha256(repr([sys.version, np.__version__, stamps]).encode()).hexdigest()


def _key(fingerprint: Fingerprint, variant: str, machine: Machine) -> str:
    thresholds = [item for item in vars(tuning).items() if item[0].isupper()]
    settings = jit.target_key(), machine, thresholds, current_failure()
    return hashlib.sha256(f"{fingerprint.digest} {variant} {settings}".encode()).hexdigest()


def _as_entry(binary: Binary, fingerprint: Fingerprint) -> bytes | None:
    store = bytearray()
    try:
        fields = fingerprint.write([list(map(len, binary.code)), *binary[1:]], store)
    except NoFingerprintError:
        return None
    if len(store) > MOST_STORED_BYTES:
        return None
    return b"".join([json.dumps([fields, len(store)]).encode(), b"\n", store, *binary.code])


def _from_entry(entry: bytes, fingerprint: Fingerprint) -> Binary | None:
    """None if it names a class or an op that this process does not have."""
    head, _, rest = entry.partition(b"\n")
    with contextlib.suppress(NoFingerprintError, UnifiedError):
        fields, stored = json.loads(head)
        lengths, *others = fingerprint.read(fields, rest)
        ends = itertools.pairwise(itertools.accumulate(lengths, initial=stored))
        return Binary([rest[start:stop] for start, stop in ends], *others)
    return None


def cached(
    fingerprint: Fingerprint | None, variant: str, machine: Machine, compile: Callable[[], Binary]
) -> tuple[Binary, Loaded]:
    """What `compile` gives for this variant of a graph, or gave for an equal one; and its code."""
    if fingerprint is None:
        return (new := compile()), Loaded(link(new), None)
    loaded = _loaded.get(key := _key(fingerprint, variant, machine))
    if loaded and loaded.entry and (binary := _from_entry(loaded.entry, fingerprint)):
        return binary, loaded
    name = disk_cache.is_usable() and _installation() and f"graph {_installation()} {key}"
    entry = disk_cache.read(name) if name else None
    if entry is None or (binary := _from_entry(entry, fingerprint)) is None:
        entry = _as_entry(binary := compile(), fingerprint)
        if name and entry:
            disk_cache.write(name, entry)
    _loaded[key] = loaded = Loaded(link(binary), entry)
    return binary, loaded
