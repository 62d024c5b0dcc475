"""The bytes of a file: a header, a JSON document, raw arrays, and a checksum of all three."""

import hashlib
import json
import struct
from collections.abc import Sequence
from typing import IO

import numpy as np

from unified.archive.document import Json
from unified.archive.limits import MOST_DATA_BYTES, MOST_DOCUMENT_BYTES
from unified.core.attributes import expect
from unified.core.handles import Array

VERSION = 1
# As in PNG: a transfer as text, or in seven bits, changes these.
MAGIC = b"\x89UNIFIED\r\n\x1a\n"
# After the magic: the version, the bytes of the document, and those of the arrays.
_HEADER = struct.Struct("<IQQ")
_CHECKSUM_BYTES = 32
_CHUNK_BYTES = 2**24


def pack(document: Json, arrays: Sequence[Array]) -> list[bytes | memoryview]:
    """The pieces of a file, in order."""
    text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
    expect(len(text) <= MOST_DOCUMENT_BYTES, f"its document is over {MOST_DOCUMENT_BYTES} bytes")
    flat = [np.ascontiguousarray(x, x.dtype.newbyteorder("<")).reshape(-1) for x in arrays]
    # NumPy takes any byte but 0 for true.
    data = [(x.view(np.uint8) != 0 if x.dtype == bool else x).view(np.uint8).data for x in flat]
    header = MAGIC + _HEADER.pack(VERSION, len(text), sum(map(len, data)))
    pieces: list[bytes | memoryview] = [header, text, *data]
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return [*pieces, checksum.digest()]


def _read_up_to(file: IO[bytes], count: int) -> bytearray:
    """In chunks, so that a false length takes no more memory than the file has bytes."""
    found = bytearray()
    while len(found) < count and (chunk := file.read(min(count - len(found), _CHUNK_BYTES))):
        found += chunk
    return found


def _read(file: IO[bytes], count: int) -> bytearray:
    found = _read_up_to(file, count)
    expect(len(found) == count, "it is truncated; copy or save it again")
    return found


def unpack(file: IO[bytes]) -> tuple[bytearray, bytearray]:
    """The text of the document and the bytes of the arrays, once their checksum has matched."""
    start = _read_up_to(file, len(MAGIC))
    expect(start, "it is empty, or was already read to its end")
    expect(MAGIC.startswith(start), "it is not a file that un.save wrote")
    header = _read(file, _HEADER.size)
    version, text_bytes, data_bytes = _HEADER.unpack(header)
    expect(
        version <= VERSION,
        f"it has version {version} of the format, and this release reads up to version {VERSION}; "
        "upgrade with `pip install --upgrade unified-autodiff`",
    )
    expect(
        version and text_bytes <= MOST_DOCUMENT_BYTES and data_bytes <= MOST_DATA_BYTES,
        "its header is damaged; copy or save it again",
    )
    text, data = _read(file, text_bytes), _read(file, data_bytes)
    checksum = hashlib.sha256(start + header)
    checksum.update(text)
    checksum.update(data)
    expect(
        checksum.digest() == _read(file, _CHECKSUM_BYTES),
        "its checksum does not match, so it was damaged or altered; copy or save it again",
    )
    return text, data
