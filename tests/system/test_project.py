"""The package, the manual's examples and the demo."""

import inspect
import py_compile
import re
import shutil
import subprocess
import sys
import typing
from importlib.util import find_spec

import pytest
from helpers import HAS_JAX, ROOT, run_python

import unified as un
from release.surface import public_modules

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_heavy_packages_load_only_when_needed():
    heavy = {"llvmlite", "graphviz", "scipy", "jax"}
    loaded = f"import sys, unified; print(sorted({heavy} & {{*sys.modules}}))"
    assert run_python(loaded) == "[]"


@pytest.mark.parametrize("module", public_modules())
def test_public_names_have_docstrings(module):
    public = [getattr(module, name) for name in module.__all__]
    assert [x for x in public if callable(x) and not inspect.getdoc(x)] == []


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def assert_prints_what_it_says(source, folder, **options):
    """A line that ends in `# -> text` must print that text."""
    (path := folder / "example.py").write_text(source, encoding="utf-8")  # for un.convert to read
    program = f"exec(compile({source!r}, {str(path)!r}, 'exec'))"
    printed = run_python(program, **options).splitlines()
    assert [text for text in re.findall(r"# -> (.*)", source) if text not in printed] == []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
@pytest.mark.slow
def test_the_manuals_examples_run(page, tmp_path):
    blocks = [x for x in examples(page) if "import torch" not in x or find_spec("torch")]
    assert_prints_what_it_says("\n".join(blocks), tmp_path, cwd=tmp_path, MPLBACKEND="agg")


@pytest.mark.slow
def test_a_wheel_has_one_top_level_name_and_runs_the_first_example(tmp_path):
    source, site, elsewhere = tmp_path / "source", tmp_path / "site", tmp_path / "elsewhere"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--target", site]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, source], check=True, capture_output=True
    )
    assert [path.name for path in site.iterdir() if path.suffix != ".dist-info"] == ["unified"]
    elsewhere.mkdir()
    (elsewhere / "ops.py").write_text("raise ImportError('not ours')")
    check = f"import unified.ops; assert unified.ops.__file__.startswith({str(site)!r})\n"
    assert_prints_what_it_says(
        check + examples(PAGES[0])[0], tmp_path, cwd=elsewhere, PYTHONPATH=str(site)
    )


@pytest.mark.slow
def test_the_demo_learns_in_every_mode():
    printed = run_python(
        "import runpy; runpy.run_path('examples/digits.py', run_name='__main__')", cwd=ROOT
    )
    accuracies = dict(re.findall(r"^(\w+) +([\d.]+)%", printed, re.MULTILINE))
    assert list(accuracies) == ["eager", "graph", "native", *["mlir"] * HAS_JAX]
    assert min(map(float, accuracies.values())) >= 96
    assert printed.startswith("PASS")
    assert "left to NumPy: none" in printed


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_a_rule_is_found_before_its_module_has_been_asked_for(mode):
    source = f"""
import numpy as np, unified as un
slopes = un.jacobian(lambda a: un.optimize.root(lambda x: x * x - a, np.ones(2)).x, mode={mode!r})
print(np.allclose(slopes(np.full(2, 4.0)).numpy(), np.eye(2) / 4))
"""
    assert run_python(source) == "True"


def test_importing_leaves_out_what_the_first_op_does_not_need():
    source = """
import sys, numpy
before = set(sys.modules)
import unified as un
x = un.arange(-1.0, 2.0)
assert not {"tempfile", "unified.gradients", "unified.ops.batching"} & (set(sys.modules) - before)
print(un.vmap(un.grad(lambda x: un.cond(x > 0, lambda: x, lambda: -x)))(x).tolist())
assert "unified.gradients.checker" not in sys.modules
"""
    assert run_python(source) == "[-1.0, -1.0, 1.0]"


def test_the_annotations_of_public_functions_resolve_and_are_short():
    for function in filter(inspect.isfunction, (getattr(un, name) for name in un.__all__)):
        typing.get_type_hints(function)
    assert "x1: unified.types.TensorLike," in str(inspect.signature(un.add))


@pytest.mark.slow
def test_names_that_load_on_first_use_need_no_source(tmp_path):
    package = tmp_path / "unified"
    shutil.copytree(ROOT / "unified", package, dirs_exist_ok=True)
    listing = package / "namespace" / "on_first_use.py"
    py_compile.compile(listing, listing.with_suffix(".pyc"))
    listing.unlink()
    for folder in ("ops", "gradients"):
        shutil.copytree(ROOT / folder, package / folder)
    source = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import unified as un"
    assert run_python(f"{source}; print(un.dot([1, 2], [3, 4]), un.__path__[0])") == f"11 {package}"
