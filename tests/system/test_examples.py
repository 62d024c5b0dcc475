"""The studies in examples/, which check their own answers, and the notebooks."""

import runpy

import nbformat
import pytest
from helpers import ROOT, run_python
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

pytestmark = pytest.mark.slow

STUDIES = ["convnet", "eight_schools", "gaussian_process", "lotka_volterra", "nile"]
STUDIES += ["conductivity", "optimal_control"]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_agrees_with_its_reference(name, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.exhaustive
def test_the_posterior_from_nutpie_agrees_with_its_reference():
    """In a process of its own, as the sampler starts threads and its imports warn."""
    script = ROOT / "examples" / "hares_and_lynxes.py"
    assert "published" in run_python(f"import {script.stem} as x; x.main()", cwd=script.parent)


@each_notebook
def test_a_notebook_runs_and_shows_a_plot_and_a_graph(path, tmp_path, monkeypatch):
    for folder in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(folder, str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    # With no folders to look in, the kernel is this interpreter, whatever else is installed.
    kernel = AsyncKernelManager(
        ip="127.0.0.1", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
    )
    NotebookClient(notebook, km=kernel, timeout=300).execute(cwd=tmp_path, cleanup_kc=True)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert {"image/png", "image/svg+xml"} <= {kind for x in outputs for kind in x.get("data", ())}
    assert [x.text for x in outputs if "Warning" in x.get("text", "")] == []
    assert "ipykernel_" not in str(outputs)  # A line is that of a cell, not of a temporary file.


@each_notebook
def test_a_notebook_is_kept_without_outputs(path):
    """They would go stale, and hold the paths and timings of whoever ran it last."""
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") for cell in notebook.cells)


def test_the_manual_lists_every_example_and_notebook():
    page = (ROOT / "docs" / "examples.md").read_text()
    assert NOTEBOOKS
    files = [*(ROOT / "examples").glob("*.py"), *NOTEBOOKS]
    assert [path.name for path in files if f"/{path.name})" not in page] == []
