"""Files that are truncated, altered, foreign or too new."""

import contextlib
import copy
import pickle
import random

import numpy as np
import pytest
from archives import HEADER, loaded, parts, places, saved, sealed
from helpers import assert_close, f64

import unified as un
from unified.errors import FileFormatError, UnifiedError

X, INDEX = f64([[0.5, -1.0, 2.0], [1.5, 0.25, -3.0]]), np.array([2, 0])


@pytest.fixture(scope="module")
def content():
    w, rng = un.Variable(np.eye(3) + 0.25), un.random.default_rng(0)
    halved = un.custom_gradient(lambda x: (x / 2, lambda g: g))

    def model(x, index, *, steps):
        y, rows = un.scan(lambda c, row: (c + row, un.cumsum(c)), x[0], halved(x @ w))
        y = un.cond(y[0] > 0, un.sort, un.negative, y)
        y[index] += un.linalg.solve(w, y)[::-2]
        w.assign(w * steps)
        return {"y": un.concat([y, un.max(rows.T, axis=1)]), "coin": rng.random()}

    return saved(un.function(model).trace(X, INDEX, steps=1))


def called(function):
    return function(X, INDEX, steps=1)


def test_every_truncation_is_refused(content):
    for length in [*range(64), *range(64, len(content), 37), len(content) - 1]:
        with pytest.raises(FileFormatError, match=r"truncated|empty"):
            loaded(content[:length])


@pytest.mark.slow
def test_damaged_bytes_are_refused_or_harmless(content):
    rng, expected = random.Random(0), called(loaded(content, implementation="graph"))
    for _ in range(2000):
        damaged = bytearray(content)
        start = rng.randrange(rng.choice([HEADER.size, len(content)]))
        damaged[start : start + rng.choice([0, 1, 1, 8])] = rng.randbytes(rng.choice([0, 1, 1, 8]))
        try:
            function = loaded(damaged, implementation="graph")
        except FileFormatError:
            continue
        assert damaged == content
    assert_close(called(function), expected)


NONSENSE = [None, True, -1, 0, 1, 2, 3, 64, 2**31, 2**63, 2**64 + 1, -(2**63), 0.5, "", "n", [], {}]
NONSENSE += ["bool", "int8", "float32", "complex128", "Gather", "Scan", "While", "Qr", ["tuple"]]


def mutated(document, rng):
    document = copy.deepcopy(document)
    everywhere = list(places(document))
    holder, key = rng.choice(everywhere)
    old, way = holder[key], rng.randrange(6)
    if way == 0:
        del holder[key]
    elif way == 1:
        holder[key] = copy.deepcopy(rng.choice(NONSENSE))
    elif way == 2 and type(old) in (int, bool):
        holder[key] = not old if type(old) is bool else old + rng.choice([-2, -1, 1, 2])
    else:
        alike = [h[k] for h, k in everywhere if type(h[k]) is type(old) and k == key]
        holder[key] = copy.deepcopy(rng.choice(alike))
    return document


def outcome(content, implementation):
    """The results, or None after one of the library's errors."""
    with contextlib.suppress(UnifiedError):
        return un.tree.leaves(called(loaded(content, implementation=implementation)))


@pytest.mark.slow
def test_altered_documents_are_refused_or_run_as_what_they_say(content):
    """With its checksum made good, a file may be another sound program, which NumPy defines."""
    (document, data), rng = parts(content), random.Random(0)
    original, refused, different = outcome(content, "graph"), 0, 0
    for _ in range(600):
        altered = sealed(mutated(document, rng), data)
        try:
            loaded(altered)
        except FileFormatError:
            refused += 1
            continue
        expected = outcome(altered, "graph")
        if expected is not None and repr(expected) != repr(original):
            different += 1
            assert_close(outcome(altered, "native"), expected, rtol=1e-5, atol=1e-9)
    assert refused > 200
    assert different > 10


def one_node(op, operands, outputs=1, **attrs):
    """A file of one op, on parameters of these `[dtype, shape, weak]`."""
    count = len(operands)
    node = {"op": op, "in": list(range(count)), "out": outputs, "attrs": attrs}
    graph = {"name": "f", "parameters": operands, "constants": [], "nodes": [node]}
    return graph | {"outputs": list(range(count, count + outputs))}


def file_of(value, arrays=(), data=b"", tensors=()):
    value = ["function", {"graph": value}] if isinstance(value, dict) else value
    return sealed({"value": value, "tensors": tensors, "arrays": arrays}, data)


VECTOR, MATRIX, FLAG = ["float64", [4], False], ["float64", [4, 4], False], ["bool", [], False]
BODY = ["graph", one_node("Neg", [VECTOR])]
SCAN = {"body": BODY, "carried": 1, "scanned": 0, "length": 2, "reverse": False}


def nested(depth):
    return one_node("Checkpoint", [VECTOR], body=["graph", nested(depth - 1)] if depth else BODY)


BAD_GRAPHS = {
    "too large": one_node("BroadcastTo", [VECTOR], shape=["tuple", 2**62, 4]),
    "over 64 axes": one_node("Neg", [["float64", [1] * 65, False]]),
    "cannot reshape": one_node("Reshape", [VECTOR], shape=["tuple", 5]),
    "Python scalar": one_node("Cast", [VECTOR], dtype=["dtype", "float64"], weak=True),
    "'axis'": one_node("Rfft", [VECTOR], axis=-1, norm="ortho"),
    "'vectors'": one_node("Eigh", [MATRIX], 2, vectors=2),
    "'carried'": one_node("Scan", [VECTOR], **SCAN | {"carried": -1}),
    "Scan: it cannot take": one_node("Scan", [VECTOR], **SCAN | {"scanned": 3}),
    "value 0 of Scan": one_node("Scan", [MATRIX], **SCAN),
    "one rtol": one_node("Pinv", [MATRIX, VECTOR]),
    "out of range": one_node("Slice", [VECTOR], key=["tuple", 4]),
    "'stride'": one_node("Convolve", [MATRIX] * 2, stride=["tuple", -1], dilation=["tuple", 1]),
    "'template'": one_node("DebugPrint", [VECTOR], 0, template="{0.__class__}"),
    "plain ones": one_node("DebugPrint", [FLAG], 0, template="{:99999999999}"),
    "DebugPrint: it": one_node("DebugPrint", [["bool", [2] * 40, False]], 0, template="{}"),
    "Require: the fields": one_node(
        "Require", [FLAG] * 2, 0, error=["error", "ShapeError"], message="{0.__class__}"
    ),
    "'error'": one_node("Require", [FLAG], 0, error=["class", "int"], message=""),
    "no form in a file": one_node("Call", [VECTOR], function=BODY),
    "no op 'Later'.*upgrade": one_node("Later", [VECTOR]),
    "refers to item 1 of 1": one_node("Neg", [VECTOR]) | {"nodes": [{"op": "Neg", "in": [1]}]},
    "nested over 32": nested(33),
    "over 500000 nodes": one_node("Neg", [VECTOR]) | {"nodes": [0] * 500_000},
}
CAPTURING = {"graph": BODY[1], "arguments": ["tuple", ["tuple"]], "leaves": [], "result": ["leaf"]}
BAD_FILES = {
    "not a file that un.save wrote": pickle.dumps([1, 2, 3]),
    "version 2 .*upgrade": sealed({}, version=2),
    "header is damaged": HEADER.pack(b"\x89UNIFIED\r\n\x1a\n", 1, 2**40, 0),
    "truncated": HEADER.pack(b"\x89UNIFIED\r\n\x1a\n", 1, 0, 2**47),
    "malformed.*Recursion": sealed(b"[" * 200_000),
    "more than 100 deep": sealed(
        b'{"arrays":[],"tensors":[],"value":' + b'["list",' * 102 + b"1" + b"]" * 102 + b"}"
    ),
    "need more bytes": file_of(["array", 0], [["float64", [2**40]]]),
    "no dtype 'object'": file_of(["array", 0], [["object", [1]]], bytes(8)),
    "a bool is above 1": file_of(["array", 0], [["bool", [1]]], b"\2"),
    "is not a value": file_of(["class", "os.system"]),
    "a field is named": file_of(["record", "R", {"__class__": 1}, {}]),
    "captured tensor does not fit": file_of(
        ["function", CAPTURING | {"captured": [0], "written": []}], tensors=[["tensor", 1.0]]
    ),
}


@pytest.mark.parametrize("problem", [*BAD_GRAPHS, *BAD_FILES])
def test_a_bad_file_says_what_is_wrong(problem):
    with pytest.raises(FileFormatError, match=f"cannot load this BytesIO: .*{problem}"):
        loaded(BAD_FILES.get(problem) or file_of(BAD_GRAPHS[problem]))


def test_a_sound_file_made_by_hand_runs(implementation):
    assert_close(loaded(file_of(one_node("Scan", [VECTOR], **SCAN)))(np.ones(4)), (np.ones(4),))


def test_bytes_after_the_end_are_refused(content, tmp_path):
    (tmp_path / "f").write_bytes(content + b"\0")
    with pytest.raises(FileFormatError, match="added to its end"):
        un.load(tmp_path / "f")
