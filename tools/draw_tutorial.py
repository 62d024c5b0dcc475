"""Run the code of docs/tutorial.md, so that it saves its plots in docs/pictures."""

import contextlib
import re
import runpy
import tempfile
from pathlib import Path

import matplotlib

DOCS = Path(__file__).resolve().parent.parent / "docs"


def main() -> None:
    """The code goes to a file first, as `un.convert` reads its source."""
    matplotlib.use("agg")
    matplotlib.rcParams.update({"figure.figsize": (6, 3), "figure.constrained_layout.use": True})
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(DOCS / "pictures"):
        (script := Path(folder) / "tutorial.py").write_text("\n".join(blocks))
        runpy.run_path(str(script))


if __name__ == "__main__":
    main()
