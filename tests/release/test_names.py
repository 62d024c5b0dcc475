"""A call that was written for a release means the same now."""

import json

import pytest
from helpers import ROOT

from release import surface

RELEASES = sorted((ROOT / "tests" / "fixtures" / "releases").glob("names-*.json"))
BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
BY_NAME = ("POSITIONAL_OR_KEYWORD", "KEYWORD_ONLY")


def broken_calls(then, now):
    """How calls that fitted the parameters `then` could fail, or change, under those `now`."""
    positional = [p for p in now if p[1] in BY_POSITION]
    named = {p[0]: p for p in now if p[1] in BY_NAME}
    kept = []
    for place, (name, kind, default) in enumerate(then):
        if kind.startswith("VAR"):
            if not any(p[1] == kind for p in now):
                yield f"{name} takes no more arguments"
            continue
        found = positional[place : place + 1] if kind in BY_POSITION else [named.get(name)]
        if not any(found) or (kind in BY_NAME and named.get(name) is not found[0]):
            yield f"{name} is gone, or has moved"
        elif default not in (None, found[0][2]):
            yield f"{name} has another default"
        kept += found
    for parameter in now:
        if parameter not in kept and parameter[2] is None and not parameter[1].startswith("VAR"):
            yield f"{parameter[0]} is new, and has no default"


def breaks(then, now):
    yield from broken_calls(then.get("parameters", []), now.get("parameters", []))
    yield from (f"it is no {x}" for x in then.get("bases", []) if x not in now["bases"])
    if then.get("is_dataclass") and not now["is_dataclass"]:
        yield "it is no dataclass"
    for name, parameters in then.get("members", {}).items():
        if name not in now["members"]:
            yield f"{name} is gone"
        elif parameters is not None:
            yield from (
                f"{name}: {x}" for x in broken_calls(parameters, now["members"][name] or [])
            )


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_released_name_takes_the_calls_that_it_took(release):
    released, current = json.loads(release.read_text(encoding="utf-8")), surface.describe()
    assert released.keys() - current.keys() == set()
    found = {path: list(breaks(entry, current[path])) for path, entry in released.items()}
    assert {path: problems for path, problems in found.items() if problems} == {}


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        (lambda x, /, axis=0, *, keep=False: 0, False),
        (lambda a, axis=0, keep=False, more=1: 0, False),
        (lambda x, /, dim=0, *, keep=False: 0, True),
        (lambda x, /, axis=1, *, keep=False: 0, True),
        (lambda x, /, *, axis=0, keep=False: 0, True),
        (lambda x, /, out=None, axis=0, *, keep=False: 0, True),
        (lambda x, /, axis=0, *, keep=False, more: 0, True),
        (lambda x, /, axis=0: 0, True),
    ],
)
def test_breaks_are_told_from_additions(now, is_broken):
    then = surface.parameters_of(lambda x, /, axis=0, *, keep=False: 0)
    assert any(broken_calls(then, surface.parameters_of(now))) == is_broken
