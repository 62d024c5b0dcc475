"""Write docs/reference/coverage.md: the names of NumPy and SciPy that take tensors."""

import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from unified.ops.interop import numpy_dispatch, scipy_calls  # noqa: E402

PAGE = ROOT / "docs" / "reference" / "coverage.md"
INTRODUCTION = """\
# What is covered

These names of NumPy and SciPy take tensors. NumPy's functions and SciPy's ufuncs do so anywhere,
and the rest of SciPy under [`un.convert`](../guide/convert.md). Any other raises, and is named.
[Differences from NumPy](numpy.md) and [SciPy](../guide/scipy.md) say where ours depart from theirs.
`make generated` writes this page.

| Module | Number | Names |
|---|---|---|
"""


def covered() -> dict[str, list[str]]:
    """The names, by module."""
    modules = "numpy", "numpy.linalg", "numpy.fft"
    return {x: numpy_dispatch.answered_names(x) for x in modules} | scipy_calls.answered_names()


def coverage() -> str:
    """The text of the page."""
    rows = (
        f"| `{module}` | {len(names)} | {', '.join(f'`{name}`' for name in names)} |\n"
        for module, names in covered().items()
    )
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(coverage(), encoding="utf-8", newline="\n")
