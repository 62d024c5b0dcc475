"""What a release pickled opens now, and goes on working."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
import scipy.special
from helpers import ROOT, assert_close, assert_equal, run_python

import unified as un
from release import surface
from release.surface import X

RELEASES = sorted((ROOT / "tests" / "fixtures" / "releases").glob("pickles-*.json"))
PUBLIC_MODULES = sorted({path.rpartition(".")[0] for path in surface.public_names()})


def pickles_in(path):
    entries = json.loads(path.read_text(encoding="utf-8"))
    return {name: base64.b64decode(text) for name, text in entries.items()}


@pytest.fixture(scope="module", params=[*RELEASES, None], ids=lambda x: x.stem if x else "new")
def pickles(request):
    return pickles_in(request.param) if request.param else surface.pickles()


@pytest.fixture
def load(pickles):
    return lambda name: pickle.loads(pickles[name])


def test_functions_and_classes_are_themselves(pickles):
    public = surface.public_names()
    named = pickles.keys() - surface.VALUES.keys()
    assert len(named) > 400
    assert [path for path in named if pickle.loads(pickles[path]) is not public[path]] == []


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_they_open_in_a_process_that_has_not_imported_the_library(release):
    source = f"""
import base64, json, pickle
entries = json.load(open({str(release)!r}))
print([type(pickle.loads(base64.b64decode(entries[x]))).__name__ for x in ("sgd", "generator")])
"""
    assert run_python(source) == "['SGD', 'Generator']"


@pytest.mark.parametrize("name", surface.VALUES)
def test_a_new_pickle_names_only_public_modules(name):
    modules = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(surface.VALUES[name]()))).load()
    assert {x for x in modules if x.startswith("unified")} <= {*PUBLIC_MODULES, "unified.types"}


@pytest.mark.slow
@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_names_are_public_whichever_module_is_imported_first(module):
    source = f"""
import {module} as module
values = [getattr(module, name) for name in module.__all__]
print(*{{value.__module__ for value in values if callable(value)}})
"""
    assert set(run_python(source).split()) <= set(PUBLIC_MODULES)


def test_tensors(load):
    for name, kind in {"tensor": un.Tensor, "variable": un.Variable}.items():
        assert (type(load(name)), load(name).dtype) == (kind, X.dtype)
        assert_equal(load(name), X)
    assert_equal(un.Tensor(load("handle")), X)


@pytest.mark.parametrize("name", ["spec", "weak spec", "unknown spec", "formula spec"])
def test_specs(load, name):
    assert load(name) == surface.VALUES[name]()


@pytest.mark.parametrize("name", ["generator", "loaded generator"])
def test_a_generator_goes_on_where_it_was(load, name):
    generator, whole = load(name), un.random.default_rng(7).random(7).numpy()
    draw = un.function(lambda: generator.random(2))
    assert_equal([draw(), draw()], [whole[3:5], whole[5:]])


def test_a_generators_state(load):
    (state,), (expected,) = load("generator's leaves"), surface.VALUES["generator's leaves"]()
    assert type(state) is type(expected)
    assert_equal(state, expected.numpy())


def test_optimisers_go_on_where_they_were(load):
    assert_close(load("sgd").step({"w": X}), {"w": X - 0.1 * X - 0.1 * 1.9 * X})
    # While the gradient stays the same, Adam's steps are as long as its rate.
    assert_close(load("adam").step({"w": X}), {"w": X - (0.1 + 0.05) * np.sign(X)}, rtol=1e-5)


def test_functions_keep_their_options(load):
    assert_equal(load("function")(X, power=2), X**2)
    assert load("function").trace(X, 2).implementation == "graph"
    exp = load("function of ours")
    assert_close([exp(np.zeros(2)), exp(np.zeros(3))], [np.ones(2), np.ones(3)])
    assert exp.trace_count == 1
    assert load("decorated function") is surface.doubled
    assert_close(load("model")(1.5), scipy.special.expit(3.0))


def test_results(load):
    report = load("report")
    assert (report.status, report.culprit.name) == ("fail", "stop_gradient")
    assert report.mismatch.numerical == pytest.approx(2 * report.mismatch.analytic)
    assert report.culprit.origin.filename.endswith("surface.py")
    assert_close(load("root").x, np.full(2, 2.0))
    assert (load("finfo").eps, load("iinfo").max) == (2.0**-23, 127)
    assert [(row.name, row.calls) for row in load("profile").rows] == [("Exp", 1)]
    assert load("namespace info").default_device() == "cpu"
    assert isinstance(load("error"), un.errors.ShapeError)
    assert isinstance(load("error"), np.linalg.LinAlgError)


def test_named_results(load):
    results, now = load("named results"), surface.VALUES["named results"]()
    assert list(map(type, results.values())) == list(map(type, now.values()))
    assert_close(results["svd"].S, np.array([3.0, 2.0]))
    assert_equal(results["unique_counts"].counts, np.array([1, 2]))


def test_settings_registries_and_contexts(load):
    assert load("config").tracing_implementation == un.config.tracing_implementation
    with pytest.raises(un.errors.MissingRuleError):
        load("registry").lookup("Exp")
    with load("context"):
        assert_close(un.exp(X), np.exp(X))
    with load("parallel context") as both:
        assert_equal(un.all_reduce(both.pack([1.0, 2.0])), 3.0)
