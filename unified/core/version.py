"""The version of this library. pyproject.toml reads it from here."""

import time

VERSION = "0.1.0"
#: In nanoseconds. A source file that has changed since may not be the one that is running.
IMPORTED_AT = time.time_ns()
