"""Taking saved files apart and putting them together, by docs/internals/file-format.md."""

import hashlib
import io
import json
import struct

from helpers import ROOT

import unified as un
from records.core import QUEUE_OPS
from unified.core.opdef import OPS
from unified.core.process.lazy import load_everything

FIXTURES = ROOT / "tests" / "fixtures"
HEADER = struct.Struct("<12sIQQ")


def saved(value):
    un.save(file := io.BytesIO(), value)
    return file.getvalue()


def loaded(content, **options):
    return un.load(io.BytesIO(content), **options)


def reloaded(value, **options):
    return loaded(saved(value), **options)


def parts(content):
    """The document, and the bytes of the arrays."""
    end = HEADER.size + HEADER.unpack_from(content)[2]
    return json.loads(content[HEADER.size : end]), content[end:-32]


def sealed(document, data=b"", version=1):
    """A file with the right lengths and checksum. The document may be given as bytes."""
    text = document if isinstance(document, bytes) else json.dumps(document).encode()
    content = HEADER.pack(b"\x89UNIFIED\r\n\x1a\n", version, len(text), len(data)) + text + data
    return content + hashlib.sha256(content).digest()


def places(data):
    """Each `(list or dict, index or key)` in some JSON."""
    if isinstance(data, list | dict):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield data, key
            yield from places(item)


def ops_in(content):
    return {holder[key] for holder, key in places(parts(content)[0]) if key == "op"}


def ops_in_no_fixture():
    """Tracing inlines a `Call`, so no file has one, and a queue belongs to its process.

    A solver is deferred only inside another, whose steps are not saved.
    """
    load_everything()
    kept = [ops_in(path.read_bytes()) for path in FIXTURES.glob("*.unified")]
    return sorted(
        {name for name, op in OPS.items() if not op.is_users}.difference(
            ["Call", "DeferredSolver"], QUEUE_OPS, *kept
        )
    )
