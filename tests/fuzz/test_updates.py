"""Random updates of tensors, which native code makes in their own memory, against NumPy."""

import os
import random
import textwrap

import numpy as np
import pytest

import unified as un
from fuzz.test_fuzz import retuned
from unified.graph import overwriting

pytestmark = pytest.mark.slow

SEEDED = 20
PROGRAMS = int(os.environ.get("FUZZ_PROGRAMS", "0"))
#: Each of these is compiled twice, so it counts for so many of the other programs.
COST = 20
STATE = ["a", "b", "c"]
SHAPES = [(37,), (64,), (5, 19), (16, 16), (3, 4, 9)]
FORMULAS = [
    *("0.5 * {x}", "{x} + {y}", "{x} - 0.25 * {y} * {z}", "np.maximum({x}, {y})"),
    *(
        "np.where({mask}, {x} + {y}, {x})",
        "np.where({mask}, {x}, 0.0)",
        "np.where({mask}, {x}, {y})",
    ),
    *("{x} - {y}.mean()", "{x} + {y}[0]", "{x} + {y}[::-1]", "{x} + np.roll({y}, 1)", "1.0 * {x}"),
]
MASKS = ["columns < length", "columns >= length", "rows < length", "{x} > 0"]
WRITES = ["{x}[...] = {new}", "{x}[...] = {new}", "{x} += {new}", "{x}[1:] = ({new})[:-1]"]


def write_program(choose):
    """It has a few kinds of line only, so that those meet often."""
    names, lines = [*STATE], []
    formulas, masks, writes = (choose.choices(x, k=2) for x in (FORMULAS, MASKS, WRITES))

    def filled(template):
        x, y, z = (choose.choice(names) for _ in range(3))
        return template.format(x=x, y=y, z=z, mask=choose.choice(masks).format(x=z))

    for _ in range(choose.randint(2, 7)):
        new = filled(choose.choice(formulas))
        if choose.random() < 0.3:
            names.append(f"t{len(names)}")
            lines.append(f"{names[-1]} = {new}")
        else:
            lines.append(choose.choice(writes).format(x=choose.choice(STATE), new=new))
    body = [
        "columns = arange(a.shape[-1])",
        "rows = arange(len(a)).reshape(-1, *[1] * (a.ndim - 1))",
        *lines,
        f"return {choose.choice(['0.0', '0.0', filled('{x}.sum()'), filled('1.0 * {x}')])}",
    ]
    return "def program(a, b, c, length, arange):\n" + textwrap.indent("\n".join(body), "    ")


@pytest.mark.parametrize("seed", range(PROGRAMS // COST or SEEDED))
def test_updates_in_place_agree_with_numpy(seed, monkeypatch):
    monkeypatch.setattr(overwriting, "_LEAST_TENSOR_BYTES", 16)
    monkeypatch.setattr(overwriting, "_LEAST_TOTAL_BYTES", 1)
    seed = random.SystemRandom().getrandbits(40) if PROGRAMS else seed
    choose, namespace = random.Random(seed), {"np": np}
    exec(source := write_program(choose), namespace)
    arrays = list(np.random.default_rng(seed).uniform(-1, 1, (3, *choose.choice(SHAPES))))
    tensors = list(map(un.array, arrays))
    with retuned(choose):
        compiled = un.function(namespace["program"], implementation="native")
        for length in np.array([3, 0, 14]):
            found = [compiled(*tensors, length, un.arange), *tensors]
            expected = [namespace["program"](*arrays, length, np.arange), *arrays]
            for one, other in zip(found, expected, strict=True):
                np.testing.assert_allclose(one, other, 1e-9, 1e-9, err_msg=f"{seed=}\n{source}")
