"""The reference, and the links between pages. test_project.py runs the manual's examples."""

import re
import runpy

import pytest
from helpers import ROOT, run_python

import unified as un
from release.surface import public_modules

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = ROOT / "docs" / "reference" / "names.md"
TOOL = ROOT / "tools" / "write_reference.py"
MODULES = public_modules()


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["reference", "coverage"])
def test_a_generated_page_is_current(name):
    """As the page is one file for all versions of Python, this also holds them to the same text."""
    tool = ROOT / "tools" / f"write_{name}.py"
    page = runpy.run_path(str(tool))["PAGE"]
    # In a new process, as other tests add to the library's tables.
    written = run_python(f"import runpy; print(runpy.run_path({str(tool)!r})[{name!r}]())")
    assert text_of(page).splitlines() == written.rstrip().splitlines(), "run `make generated`"


def test_an_entry_has_nothing_that_differs_between_versions_of_python():
    """Those print annotations differently, and from 3.13 on the compiler dedents docstrings."""
    tool = runpy.run_path(str(TOOL))

    def f(x: "int | None", /, dtype: type = un.float32, *, mode: str = "auto") -> list[int]: ...

    assert tool["call"]("f", f) == 'f(x, /, dtype=float32, *, mode="auto")'
    for docstring in ("One.\n\n    Two\n    lines.\n    ", "One.\n\nTwo\nlines.\n"):
        assert tool["item"](["f"], docstring) == "- `f`: One. Two lines."
    assert re.findall(r"\bat 0x|<class|np\.float64\(", text_of(REFERENCE)) == []


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_the_reference_has_every_public_name(module):
    text = text_of(REFERENCE)
    if module is not un:
        text = text.split(f"\n## `{module.__name__.replace('unified', 'un')}`\n")[1]
        text = text.split("\n## ")[0]
    listed = set(re.findall(r"`(?:un\.(?:\w+\.)*)?(\w+)[`(]", text))
    assert set(module.__all__) - listed == set()


def prose(text):
    return re.sub(r"```.*?```", "", text, flags=re.DOTALL)


def anchors(page):
    """What GitHub makes of the headings. It numbers those that repeat."""
    headings = re.findall(r"^#+ (.*)", prose(text_of(page)), re.MULTILINE)
    slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{n}" if n else slug for slug in slugs for n in range(slugs.count(slug))}


def broken_links(page):
    def resolves(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", prose(text_of(page))))
    return [link for link in links if "://" not in link and not resolves(link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# What `f` does, and why\n```python\n# comment\nfs[0](x)\n```\n`fs[0](y)` "
        "[a](a.md#what-f-does-and-why) [b](b.md) [c](#comment) [d](https://example.org)"
    )
    assert broken_links(page) == ["b.md", "#comment"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_name_in_the_manual_exists(page):
    def exists(path):
        owner, *names = path.split(".")
        value = un
        return all((value := getattr(value, name, owner)) is not owner for name in names)

    assert [x for x in re.findall(r"\bun(?:\.\w+)+", text_of(page)) if not exists(x)] == []
