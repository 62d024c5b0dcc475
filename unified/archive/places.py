"""Where a file lies: at a local path, at an fsspec URL, or in an open file object."""

import contextlib
import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from typing import IO, Any, TypeAlias, TypeGuard, cast

from unified.core.attributes import expect
from unified.core.errors import ArgumentError, MissingDependencyError

#: A local path, an fsspec URL or an open binary file.
Place: TypeAlias = str | os.PathLike[str] | IO[bytes]

_URL = re.compile(r"[a-zA-Z][\w+.-]+(://|::)")


def describe(place: Place) -> str:
    """The place, for errors. A URL's password and query are left out."""
    if not isinstance(place, str | os.PathLike):
        return f"this {type(place).__name__}"
    path = os.fsdecode(place)
    return repr(re.sub(r"(?<=://)[^/]*@|\?.*", "", path) if _URL.match(path) else path)


def _is_open(place: Place, method: str) -> TypeGuard[IO[bytes]]:
    if isinstance(place, io.TextIOBase):
        raise ArgumentError(f"the file is open for text; open it with the mode '{method[0]}b'")
    if not (hasattr(place, method) or isinstance(place, str | os.PathLike)):
        raise ArgumentError(
            "the first argument should be a path, a URL or an open binary file, "
            f"not a {type(place).__name__}"
        )
    return hasattr(place, method)


def _resolve(place: Place) -> tuple[Any, str]:
    """The file system, which is None if it is the local one, and the path in it."""
    if not (isinstance(place, str) and _URL.match(place)):
        return None, os.fsdecode(cast("str | os.PathLike[str]", place))
    try:
        import fsspec
    except ImportError:
        raise MissingDependencyError(
            f"{describe(place)} is a URL, which needs fsspec; run `pip install fsspec`"
        ) from None
    system, path = fsspec.core.url_to_fs(place)
    return None if type(system) is fsspec.get_filesystem_class("file") else system, path


@contextlib.contextmanager
def reading(place: Place) -> Iterator[IO[bytes]]:
    """The open file. One that the caller opened stays open, and may hold more."""
    if _is_open(place, "read"):
        yield place
        return
    system, path = _resolve(place)
    with (open if system is None else system.open)(path, "rb") as file:
        yield file
        expect(not file.read(1), "something has been added to its end; copy or save it again")


def _write_all(file: IO[bytes], pieces: Sequence[bytes | memoryview]) -> None:
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            written = file.write(rest)  # An unbuffered file may take only a part.
            rest = rest[len(rest) if written is None else written :]


def _replace(path: str, pieces: Sequence[bytes | memoryview]) -> None:
    folder = os.path.dirname(path)
    temporary = os.path.join(folder, f".unified-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(path):
                shutil.copymode(path, temporary)
            _write_all(file, pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError as error:
        if error.filename == temporary:
            error.filename = path
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)
    with contextlib.suppress(OSError):  # Not every system can open a folder, or sync one.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write(place: Place, pieces: Sequence[bytes | memoryview]) -> None:
    """Write a file. A local one is replaced whole, or not at all."""
    if _is_open(place, "write"):
        _write_all(place, pieces)
        return
    system, path = _resolve(place)
    if system is None and (os.path.isfile(path) or not os.path.exists(path)):
        _replace(os.path.realpath(path), pieces)
        return
    with (open if system is None else system.open)(path, "wb") as file:  # Or a pipe, or a device.
        _write_all(file, pieces)
