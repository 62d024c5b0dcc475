"""Write tests/fixtures/ops-N.unified, with a saved function for each op that no fixture has.

Each comes from the op's record, with its first operands and NumPy's result for them.
"""

import itertools
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path[:0] = [str(ROOT), str(ROOT / "tests")]


def main() -> None:
    """Write the file, and say what it has."""
    import numpy as np
    from archives import FIXTURES, ops_in, ops_in_no_fixture, saved

    import unified as un
    from records import RECORDS
    from records.sampling import samples

    cases = {}
    for name in ops_in_no_fixture():
        record = RECORDS[name]
        # Small, but with several elements if the record has such a sample.
        sizes = [(max(x.size for x in each), each) for each in samples(record)]
        args = min(sizes, key=lambda pair: (pair[0] < 2, pair[0]))[1]
        function = un.function(record.call).trace(*args)
        if name not in ops_in(saved(function)):
            print(f"The trace of the record of {name} lacks that op: save a fixture by hand.")
            continue
        expected = [np.asarray(y) for y in un.tree.leaves(record.reference(*args))]
        cases[name] = {"function": function, "args": args, "expected": expected}
    if cases:
        paths = (FIXTURES / f"ops-{number}.unified" for number in itertools.count(1))
        un.save(path := next(path for path in paths if not path.exists()), cases)
        print(f"{path.name}: {', '.join(cases)}")


if __name__ == "__main__":
    main()
