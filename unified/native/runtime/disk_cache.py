"""Keeping compiled code between runs. Any fault here only means compiling again."""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path

from unified.core.process.config import config
from unified.core.process.metrics import counters

MOST_BYTES = 256 * 2**20
# The folder is measured after a process's first write, and again once it has written this much.
_BYTES_BETWEEN_TRIMS = MOST_BYTES // 16
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(code|\d+-\d+\.part)")
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_untrimmed: dict[Path, int] = {}


def _private_folder() -> Path | None:
    """The folder, unless someone else could put code in it."""
    if (folder := config.cache_dir) is None:
        return None
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, ValueError):
        return None
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        return None
    return folder


def _checksum(path: Path, code: bytes) -> bytes:
    # Of the name too, so that one entry cannot stand in for another.
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, code = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, code):
        return None
    with contextlib.suppress(OSError):
        path.touch()
    counters.disk_cache_hits += 1
    return code


def _write(path: Path, code: bytes) -> None:
    part = path.with_suffix(f".{os.getpid()}-{threading.get_ident()}.part")
    try:
        with open(part, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(_checksum(path, code) + code)
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
    folder = path.parent
    _untrimmed[folder] = _untrimmed.get(folder, MOST_BYTES) + len(code)
    if _untrimmed[folder] > _BYTES_BETWEEN_TRIMS:
        _untrimmed[folder] = 0
        _trim(folder)


def _trim(folder: Path) -> None:
    """Remove the entries that were used longest ago, until there is room to spare."""
    ours = [(x.stat(), x.path) for x in os.scandir(folder) if _OUR_FILES.fullmatch(x.name)]
    room = MOST_BYTES - _BYTES_BETWEEN_TRIMS
    for status, path in sorted(ours, key=lambda entry: -entry[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            os.unlink(path)


def _path(key: str) -> Path | None:
    folder = _private_folder()
    return folder and folder / f"{hashlib.sha256(key.encode()).hexdigest()}.code"


def is_usable() -> bool:
    """Whether there is a folder that can be trusted."""
    return _private_folder() is not None


def read(key: str) -> bytes | None:
    """What was written under this key, if that is still there and whole."""
    return None if (path := _path(key)) is None else _read(path)


def write(key: str, code: bytes) -> None:
    """Keep this for later runs, if possible."""
    if (path := _path(key)) is not None:
        with contextlib.suppress(OSError):
            _write(path, code)


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, or gave in an earlier run for the same key."""
    if (code := read(key)) is None:
        write(key, code := make())
    return code
