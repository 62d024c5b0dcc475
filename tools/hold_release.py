"""Write down what this checkout promises, so that the tests hold later releases to it.

Run it once for each release, with a name for it: python tools/hold_release.py 2
"""

import base64
import json
import sys
import types
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]


def write(path: Path, entries: dict[str, object]) -> None:
    """A JSON object, with one entry on each line. An earlier release's file is never replaced."""
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]
    with path.open("x", encoding="utf-8", newline="\n") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


def main(release: str) -> None:
    """Write the public names and the pickles."""
    # Reports and errors name source files. Compiled like this, they do not say where those lie.
    source = "tests/release/surface.py"
    surface = sys.modules["release.surface"] = types.ModuleType("release.surface")
    exec(compile((ROOT / source).read_text(encoding="utf-8"), source, "exec"), vars(surface))

    folder = ROOT / "tests" / "fixtures" / "releases"
    write(folder / f"names-{release}.json", surface.describe())
    pickles = {name: base64.b64encode(data).decode() for name, data in surface.pickles().items()}
    write(folder / f"pickles-{release}.json", pickles)


if __name__ == "__main__":
    main(*sys.argv[1:])
