"""`un.config.show_progress`."""

import functools
import threading

import numpy as np
import pytest
import tqdm

import unified as un
from unified.core.process import progress


def fit(solver):
    with un.config.override(cache_dir=None):
        un.clear_caches()
        return solver(lambda x: un.sum((x - 3) ** 2), np.zeros(1)).x


@pytest.fixture
def _at_once(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(tqdm.tqdm, "monitor_interval", 0)
    monkeypatch.setattr(tqdm, "tqdm", functools.partial(tqdm.tqdm, mininterval=0))


@pytest.mark.usefixtures("_at_once")
@pytest.mark.parametrize("solver", [un.optimize.minimize, un.optimize.least_squares])
def test_a_fit_shows_its_compilation_and_its_best_value(solver, capsys):
    quiet = fit(solver)
    assert capsys.readouterr() == ("", "")
    with un.config.override(show_progress=True):
        assert fit(solver) == quiet
    out, shown = capsys.readouterr()
    assert not out
    first = "best 9" if solver is un.optimize.minimize else "best 40.5"
    for text in ("tracing", "compiling", "machine code", solver.__name__, f"evaluation 1, {first}"):
        assert text in shown


@pytest.mark.usefixtures("_at_once")
def test_the_line_is_drawn_again_while_nothing_is_reported(monkeypatch):
    has_ticked = threading.Event()
    monkeypatch.setattr(tqdm.tqdm.func, "update", lambda _: has_ticked.set())
    with un.config.override(show_progress=True), progress.showing_progress("waiting"):
        assert has_ticked.wait(60)


def test_short_work_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1e6)
    monkeypatch.setattr(tqdm.tqdm, "monitor_interval", 0)
    with un.config.override(show_progress=True):
        fit(un.optimize.minimize)
    assert capsys.readouterr() == ("", "")
