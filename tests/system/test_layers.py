"""What may import what. An import counts wherever it stands, even under TYPE_CHECKING."""

import ast
import collections
import graphlib
import itertools

import pytest
from helpers import ROOT

#: Lowest first. The public modules, such as `unified.nn`, are above all of these.
LAYERS = [
    ["core"],
    ["graph", "formulas"],
    ["state", "eager", "debug", "native", "mlir"],
    ["distributed"],
    ["ops"],
    ["function"],
    ["gradients"],
    ["solvers"],
    ["frontend"],
    ["archive", "bridges"],
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}
MOST_MODULES_IN_A_FOLDER = 24

#: Each source file, by its place in the package, such as ("core", "tensor", "__init__").
SOURCES = {
    path.with_suffix("").relative_to(ROOT / "unified" if top == "unified" else ROOT).parts: path
    for top in ("unified", "ops", "gradients")
    for path in (ROOT / top).rglob("*.py")
}


def module_named(name):
    parts = tuple(name.split(".")[1:])
    return next((x for x in (parts, (*parts, "__init__")) if x in SOURCES), None)


def imports_in(source):
    """The module that each import of ours reaches, or its name if there is no such module."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            choices = [[alias.name] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            choices = [[f"{node.module}.{alias.name}", node.module] for alias in node.names]
        else:
            continue
        for names in choices:
            if names[-1].partition(".")[0] == "unified":
                yield next(filter(None, map(module_named, names)), names[-1])


IMPORTS = {
    module: set(imports_in(path.read_text(encoding="utf-8"))) for module, path in SOURCES.items()
}
EDGES = [(module, other) for module, imported in IMPORTS.items() for other in imported]


def test_imports_are_found_wherever_they_stand():
    source = """
if TYPE_CHECKING:
    from unified.core import tree
def later():
    import unified
    from unified.gone import name
"""
    assert {*imports_in(source)} == {("core", "tree", "__init__"), ("__init__",), "unified.gone"}


def test_no_import_relies_on_the_address_of_a_module_that_has_moved():
    assert [edge for edge in EDGES if isinstance(edge[1], str)] == []


def test_every_folder_is_a_layer_or_has_only_public_names():
    assert {module[0] for module in SOURCES if len(module) > 1} == {*RANKS, "namespace", "spatial"}


@pytest.mark.parametrize("layer", RANKS)
def test_each_layer_imports_only_from_those_before_it(layer):
    def is_lower(other):
        return other[0] == layer or RANKS.get(other[0], len(LAYERS)) < RANKS[layer]

    assert [(one, other) for one, other in EDGES if one[0] == layer and not is_lower(other)] == []


def test_within_a_folder_no_modules_or_subfolders_import_each_other_in_a_circle():
    needs = collections.defaultdict(set)
    for one, other in EDGES:
        depth = next(i for i in itertools.count(1) if one[:i] != other[:i])
        needs["/".join(one[:depth])].add("/".join(other[:depth]))
    assert list(graphlib.TopologicalSorter(needs).static_order())  # A circle raises.


def test_no_folder_is_crowded():
    paths = [*SOURCES.values(), *(ROOT / "tests").rglob("*.py")]
    counts = collections.Counter(path.parent for path in paths)
    assert {folder: n for folder, n in counts.items() if n > MOST_MODULES_IN_A_FOLDER} == {}
