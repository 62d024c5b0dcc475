"""Write docs/reference/names.md from the signatures and docstrings of the public names.

Annotations are left out, and docstrings are wrapped anew, so every Python gives the same text.
"""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

import numpy as np  # noqa: E402

import unified as un  # noqa: E402
from unified import types  # noqa: E402
from unified.core.process.caches import cached_property  # noqa: E402
from unified.namespace import arrays, elementwise  # noqa: E402
from unified.ops.interop import dlpack, dtype_functions  # noqa: E402
from unified.ops.linalg import contractions, einsum, matmul  # noqa: E402

PAGE = ROOT / "docs" / "reference" / "names.md"
INTRODUCTION = """\
# Public names

Every public name, after `import unified as un`. All other names are internal, but for the classes
of [results](#results), which `unified.types` has. `make generated` writes this page from the
docstrings."""


def names_in(module: ModuleType) -> list[str]:
    """What one of the lists in `unified.namespace` has."""
    return [name for name in vars(module) if not name.startswith("_")]


def defined_in(*modules: ModuleType) -> list[str]:
    """The functions of `un` that these modules define."""
    functions = {name: x for name in un.__all__ if inspect.isfunction(x := getattr(un, name))}
    return [name for name, x in functions.items() if any(x.__globals__ is vars(m) for m in modules)]


#: The array functions of `un`, under these headings. Its other functions come before them.
TOPICS = {
    "Arrays": names_in(arrays),
    "Elementwise": names_in(elementwise),
    "Products": defined_in(contractions, einsum, matmul),
    "Dtypes and DLPack": defined_in(dtype_functions, dlpack),
}
#: Classes that have no public name, by what gives one.
RESULTS = {
    "un.function": types.Function,
    "un.profile": types.Profile,
    "un.optimize.root": types.RootResult,
    "un.integrate.solve_ivp": types.OdeResult,
    "un.sparse": types.SparseArray,
    "un.finfo": types.FloatInfo,
    "un.iinfo": types.IntegerInfo,
    "GradientReport.mismatch": types.Mismatch,
    "GradientReport.culprit": types.Culprit,
}
#: Members that have no underscore because other layers use them, but are not for users.
INTERNAL = {"build_operation", "check_operands", "misplaced", "symbols", "token"}
#: Classes whose constructors are not for users.
NOT_CALLED = {un.AbstractTensorHandle, un.GradientReport, un.GraphFunction, type(un.config)}
NOT_CALLED |= set(RESULTS.values())


def modules_in(title: str, module: ModuleType) -> Iterator[tuple[str, ModuleType]]:
    """A public module, and those within it."""
    yield title, module
    for name in module.__all__:
        if inspect.ismodule(inner := getattr(module, name)):
            yield from modules_in(f"{title}.{name}", inner)


MODULES = dict(modules_in("un", un))
EXPORTS = [
    (title, name, getattr(module, name))
    for title, module in MODULES.items()
    for name in module.__all__
]
CLASSES = [value for _, _, value in EXPORTS if inspect.isclass(value)]

_COMMENTED = re.compile(r"((?:^ +#: .*\n)+) +(?:self\.)?(\w+)", re.MULTILINE)
_PASSED_ON = "The same as `np.{}(self, ...)`."


def wrapped(text: str, first: str = "", rest: str = "") -> str:
    """`text` in lines of 100 columns. A span of code stays whole, so that searches find it."""
    text = re.sub(r"`.*?`", lambda span: span[0].replace(" ", "\0"), " ".join(text.split()))
    lines = textwrap.wrap(
        text,
        100,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines).replace("\0", " ")


def spans(names: Iterable[str]) -> str:
    """Names as code, with commas."""
    return ", ".join(f"`{name}`" for name in names)


def item(names: Iterable[str], text: str) -> str:
    """One entry of a list."""
    return wrapped(spans(names) + (f": {text}" if text else ""), "- ", "  ")


def paragraphs(value: Any) -> list[str]:
    """The docstring of a class or module."""
    return [wrapped(paragraph) for paragraph in inspect.getdoc(value).split("\n\n")]


class Default:
    """A default value, which a signature then shows as a user would write it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        if isinstance(self.value, np.dtype):
            return self.value.name
        if type(self.value) is object:
            return "..."
        return getattr(self.value, "__name__", repr(self.value).replace("'", '"'))


def call(name: str, function: Any) -> str:
    """How a function is called, without annotations or `self`."""
    parameters = [
        p.replace(
            annotation=p.empty, default=p.empty if p.default is p.empty else Default(p.default)
        )
        for p in inspect.signature(function).parameters.values()
        if p.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def source_of(cls: type) -> str:
    """The definition of a class. Its `__module__` is its public address, which has no source."""
    for name, module in list(sys.modules.items()):
        if name.startswith("unified.") and vars(module).get(cls.__name__) is cls:
            source = inspect.getsource(module)
            for node in ast.parse(source).body:
                if isinstance(node, ast.ClassDef) and node.name == cls.__name__:
                    return ast.get_source_segment(source, node)
    raise LookupError(f"no module defines {cls.__name__}")


def fields(cls: type) -> dict[str, str]:
    """The attributes that a class declares, each with its `#:` comment."""
    declared = getattr(cls, "__dataclass_fields__", None) or inspect.get_annotations(cls)
    commented = _COMMENTED.findall(source_of(cls))
    return dict.fromkeys(declared, "") | {name: text.replace("#:", "") for text, name in commented}


def public_bases(cls: type) -> list[type]:
    """The nearest public classes that this one derives from."""
    bases = [base for base in cls.__mro__[1:] if base in CLASSES]
    return [base for base in bases if not any(base in other.__mro__[1:] for other in bases)]


def members(cls: type) -> Iterator[str]:
    """An entry for each attribute and method, but for those that a public base has too."""
    bases = public_bases(cls) + [x for x in RESULTS.values() if x in cls.__mro__[1:]]

    def is_listed(name: str) -> bool:
        return not (name[0] == "_" or name in INTERNAL or any(hasattr(x, name) for x in bases))

    comments = {name: text for name, text in fields(cls).items() if is_listed(name)}
    if plain := [name for name, text in comments.items() if not text]:
        yield item(plain, "")
    yield from (item([name], text) for name, text in comments.items() if text)
    aliases: dict[Any, list[str]] = {}
    passed_on = []
    for name in filter(is_listed, dir(cls)):
        if name not in comments:
            member = getattr(cls, name)
            is_passed_on = inspect.getdoc(member) == _PASSED_ON.format(name)
            (passed_on if is_passed_on else aliases.setdefault(member, [])).append(name)
    for member, (name, *others) in aliases.items():
        if isinstance(member, property | cached_property):
            yield item([name, *others], inspect.getdoc(member))
        elif callable(member):
            yield item([call(name, member), *others], inspect.getdoc(member))
    if passed_on:
        yield item(passed_on, "Each is NumPy's function of that name, applied to this tensor.")


def class_section(heading: str, cls: type) -> list[str]:
    """A class, with how to make one."""
    parts = [f"### {heading}"]
    if cls not in NOT_CALLED and not inspect.isabstract(cls):
        parts.append(spans([call(cls.__name__, cls.__init__)]))
    parts += paragraphs(cls)
    if bases := public_bases(cls):
        parts.append(f"It derives from {spans(base.__name__ for base in bases)}.")
    return [*parts, *filter(None, ["\n".join(members(cls))])]


def home(value: Any) -> str:
    """The one full name under which a function or class is described: its own, if it has that."""
    places = [(title, name) for title, name, other in EXPORTS if other is value]
    return ".".join(min(places, key=lambda place: place[1] != value.__name__))


def entries(title: str, module: ModuleType, names: Iterable[str]) -> str:
    """The list of the functions and errors among these names of a module."""
    lines, elsewhere = [], []
    for name in sorted(names):
        value = getattr(module, name)
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        if not (is_error or inspect.isfunction(value)):
            continue
        place, _, own_name = home(value).rpartition(".")
        if place != title:
            elsewhere.append(f"`{name}` is `{home(value)}`")
        elif is_error:
            bases = ", ".join(
                x.__name__ if x.__module__.partition(".")[0] != "numpy" else f"np.linalg.{name}"
                for x in value.__bases__
            )
            lines.append(item([f"{name}({bases})"], inspect.getdoc(value)))
        elif name == own_name:
            others = [x for x in module.__all__ if getattr(module, x) is value and x != name]
            lines.append(item([call(name, value), *others], inspect.getdoc(value)))
    if elsewhere:
        lines.append(wrapped("; ".join(elsewhere) + ".", "- ", "  "))
    return "\n".join(lines)


def classes(title: str, module: ModuleType) -> Iterator[str]:
    """A section for each class of a module that is no error."""
    for name in sorted(module.__all__):
        if (cls := getattr(module, name)) in CLASSES and not issubclass(cls, Exception):
            yield from class_section(f"`{title}.{name}`", cls)


def sections() -> Iterator[tuple[str, list[str]]]:
    """Each heading, with the paragraphs under it."""
    values = {name: getattr(un, name) for name in un.__all__}
    dtypes = [name for name, value in values.items() if isinstance(value, np.dtype)]
    constants = [name for name, value in values.items() if isinstance(value, float | None)]
    general = set(values).difference(*TOPICS.values())
    yield "Transforms and tools", [entries("un", un, general)]
    settings = class_section("`un.config`", type(un.config))
    yield "Classes", [*classes("un", un), *settings]
    yield (
        "Constants",
        [f"{item(dtypes, 'The dtypes of NumPy.')}\n{item(constants, 'As in NumPy.')}"],
    )
    for heading, names in TOPICS.items():
        yield heading, [entries("un", un, names)]
    for title, module in list(MODULES.items())[1:]:
        functions = entries(title, module, module.__all__)
        inner = [item([x], "See below.") for x in MODULES if x.rpartition(".")[0] == title]
        parts = [*paragraphs(module), functions, *inner, *classes(title, module)]
        yield f"`{title}`", [*filter(None, parts)]
    results = (class_section(f"Of `{k}`", cls) for k, cls in RESULTS.items())
    yield "Results", [part for section in results for part in section]


def reference() -> str:
    """The text of the page."""
    bodies = dict(sections())
    anchors = {
        heading: re.sub(r"[`.]", "", heading).lower().replace(" ", "-") for heading in bodies
    }
    contents = ",\n".join(f"[{heading}](#{anchor})" for heading, anchor in anchors.items())
    parts = [part for heading, body in bodies.items() for part in (f"## {heading}", *body)]
    return "\n\n".join([INTRODUCTION, f"{contents}.", *parts]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
