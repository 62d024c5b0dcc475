"""Drawings and listings of graphs."""

import shutil
import subprocess
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import unified as un

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
SVG = "{http://www.w3.org/2000/svg}"


@needs_dot
@pytest.mark.parametrize(
    "text", ['a"]; evil [label="x', "<b>bold</b>", "back\\slash \\N\\", "&amp; {a|b} é"]
)
def test_names_from_users_stay_text(text):
    def f(x):
        return un.named(un.check_numerics(x, text), text)

    f.__name__ = text
    function = un.function(f, implementation="native").trace(np.ones(2))
    svg = subprocess.run(
        ["dot", "-Tsvg"], input=function.to_dot().encode(), capture_output=True, check=True
    )
    drawing = ET.fromstring(svg.stdout)
    shown = [element.text for element in drawing.iter("{http://www.w3.org/2000/svg}text")]
    assert shown.count(text) == 2
    assert f"message={text!r}" in shown
    assert len(drawing.findall(".//*[@class='node']")) == 4
    assert text not in function.source()


def test_a_graph_prints_as_a_listing():
    def f(x):
        return un.sum(x * 2, axis=0)

    assert str(un.function(f).trace(np.ones(3)).graph).splitlines() == [
        "graph 'f'(v0: float64[3]):",
        "  v1: float64[3] = Mul(v0, 2)",
        "  v2: float64[] = Sum(v1, axis=(0,))",
        "  return v2",
    ]


def test_a_drawing_shows_only_the_casts_that_change_a_dtype():
    function = un.function(lambda rate: un.astype(1 - rate, un.float32)).trace(0.5)
    assert str(function.graph).count("Cast") == 2
    drawing = function.to_dot()
    assert (drawing.count("Cast"), drawing.count("->")) == (1, 3)


def boxes(svg, kind="node"):
    """The lines and the fill of each box."""
    return [
        ([text.text for text in box.iter(f"{SVG}text")], box[1].get("fill"))
        for box in ET.fromstring(svg).findall(f".//*[@class='{kind}']")
    ]


def looping(x):
    return un.sum(un.scan(lambda total, row: (total * un.sin(row), None), un.ones(3), x)[0])


@needs_dot
def test_a_notebook_sees_shapes_backward_nodes_and_loop_bodies():
    svg = un.function(un.grad(looping)).trace(np.ones((5, 3)))._repr_mimebundle_()["image/svg+xml"]
    fills = {lines[0]: fill for lines, fill in boxes(svg)}
    assert fills["Cos"] != fills["Sum"]
    assert ["Cos", "float64[3]"] in [lines for lines, _ in boxes(svg)]
    assert [lines for lines, _ in boxes(svg, "cluster")] == [["body of Scan"]] * 2


@needs_dot
def test_a_large_graph_is_folded_by_line(tmp_path):
    def chain(xs):
        for x in xs:
            y = un.sin(x) * x
        return y

    function = un.function(chain).trace([1.0] * 100)
    function.render(tmp_path / "folded.svg")
    folded = boxes((tmp_path / "folded.svg").read_text())
    assert ["200 ops", "y = un.sin(x) * x", "100 Sin, 100 Mul", "float64[]"] in [
        x for x, _ in folded
    ]
    assert len(folded) == 4
    assert function.to_dot(fold=False).count("Sin") == 100


def test_without_dot_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    function = un.function(un.sin).trace(1.0)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(un.errors.MissingProgramError, match="apt install graphviz"):
        function.render(tmp_path / "f.svg")
    assert "Sin(v0)" in function._repr_mimebundle_()["text/plain"]
    with pytest.raises(ValueError, match=r"\.svg"):
        function.render(tmp_path / "f.txt")
    function.render(tmp_path / "f.dot")
    assert [path.name for path in tmp_path.iterdir()] == ["f.dot"]
