"""Random programs of plain Python and NumPy, as source text.

A name always holds one kind of value, so any statement may stand anywhere. Each program draws on
only a few of the features, since one with all of them would nearly always raise.
"""

import itertools
import linecache
import random
import textwrap

PRELUDE = """\
import math
import numpy as np

WEIGHTS = np.cos(np.arange(1.0, 7.0))
TABLE = [0.3, -1.2, 0.8, 2.1, -0.4, 1.5]

class Filter:
    def __init__(self, level, memory):
        self.level, self.memory, self.count = level, memory, 0

    def update(self, value):
        self.count += 1
        if value > self.level + 0.137:
            self.level = 0.5 * (self.level + value)
        self.memory[self.count % 6] = self.level
        return self.level
"""
#: It writes to `x` and `m`, which are differentiated, and then reads them.
LOSS = """\
def loss(x, m, n, out):
    out = out.copy()
    result = program(x, m, n, out)
    return result + (x + 0.7 * out + WEIGHTS[:4] @ m) @ WEIGHTS
"""
FEATURES = (
    *("exits", "returns", "aliases", "views", "slices", "masks", "unbound", "appends", "lists"),
    *("dicts", "objects", "closures", "helpers", "errors", "comprehensions", "handlers"),
    "records",
)
#: The least share of the programs that have each of these.
_COMMON = {"kernels": 0.55, "exits": 0.35, "errors": 0.15, "aliases": 0.15}
_MOST_STEPS = 300
#: After so many, a function opens no more blocks.
_MOST_STATEMENTS = 10


def arguments(numbers):
    """Those of any program: a vector, a matrix, small integers, and a vector for results."""
    x, m, out = (numbers.normal(size=shape) for shape in (6, (4, 6), 6))
    return x, m, numbers.integers(0, 6, size=3), out


def load(source, name):
    """The names that a program defines. Its source can be found, as that of a notebook can."""
    text, filename, namespace = f"{PRELUDE}\n{source}\n\n{LOSS}", f"<{name}>", {"__name__": name}
    linecache.cache[filename] = len(text), None, text.splitlines(keepends=True), filename
    exec(compile(text, filename, "exec"), namespace)
    return namespace


def _indented(lines):
    return textwrap.indent("\n".join(lines), "    ")


class Writer:
    """Writes one function. In a template, `{real}` is a new result of the method `real`."""

    def __init__(self, random, features, helpers=()):
        self.random, self.features, self.helpers = random, features, helpers
        self.reals, self.integers, self.vectors = ["s", "t"], ["j", "k"], ["a", "b", "x"]
        #: The counters of the loops around this code. They are never negative.
        self.counters = []
        self.depth = self.nesting = self.statements = 0
        self.steps, self.is_in_loop = 1, False
        #: Whether data may decide how often this code runs.
        self.depends_on_data = False
        self.numbers = itertools.count()

    def __getitem__(self, name):
        return getattr(self, name)()

    def pick(self, *templates, **by_feature):
        extra = [x for name, some in by_feature.items() if name in self.features for x in some]
        template = self.random.choice([*templates, *extra])
        self.nesting += 1
        text = template.format_map(self)
        self.nesting -= 1
        return text

    def chance(self, probability):
        return self.random.random() < probability

    @property
    def is_deep(self):
        return self.chance(0.3 * (self.nesting - 1))

    # Expressions

    def constant(self):
        return f"{self.random.uniform(0.1, 0.9):.3f}"

    def digit(self):
        return str(self.random.randrange(6))

    def real_name(self):
        return self.random.choice(self.reals)

    def integer_name(self):
        return self.random.choice(self.integers)

    def vector_name(self):
        return self.random.choice(self.vectors)

    def counter(self):
        return self.random.choice(self.counters) if self.counters else self.digit()

    def integer(self):
        if self.is_deep:
            return self.pick("{counter}", "{counter}", "{integer_name}", "n[{digit} % 3]")
        return self.pick(
            *("{counter}", "{integer_name}", "({integer} + {integer})", "({integer} - {digit})"),
            *("2 * {counter}", "({integer} // 2)", "min({integer}, {integer})", "abs({integer})"),
            *("int(2.37 * math.sin({real}) + 0.11)", "int(np.argmax({vector_name} + WEIGHTS))"),
            *("({integer} if {condition} else {digit})", "int({condition})", "int(n[1])"),
            errors=["(7 // int({integer} + 1))"],
            masks=["np.count_nonzero({mask})"],
            appends=["len(ys)"],
            objects=["box.count"],
        )

    def position(self):
        if "errors" in self.features and self.chance(0.08):
            return self.integer()
        return self.pick("{digit}", "{counter} % 6", "{integer} % 6", "{integer} % 6 - 6", "-1")

    def row(self):
        return self.pick("1", "{counter} % 4", "{integer} % 4")

    def bound(self):
        return self.pick("{counter}", "{integer}", "{integer} % 7")

    def span(self):
        return self.pick(
            ":{bound}", "{bound}:", "{bound}:{bound}", "{bound}::2", "{bound}::-1", "1:{bound}"
        )

    def mask(self):
        return self.pick("{vector_name} > {constant}", "{vector_name} < {real} - 0.137")

    def place(self):
        """Something that holds a real number, and can be assigned."""
        return self.pick(
            *("{real_name}", "{real_name}", "{vector_name}[{position}]", "m[{row}, {position}]"),
            views=["v[{integer} % 3]"],
            lists=["cells[{position}]"],
            dicts=["d['p']", "d['q'][{position}]"],
            records=["ps[{digit}].level"],
            objects=["box.level"],
        )

    def real(self):
        if self.is_deep:
            return self.pick("{real_name}", "{vector_name}[{digit}]", "{constant}")
        span = self.span() if "slices" in self.features else ""
        return self.pick(
            *("{place}", "{place}", "{place}", "({real} + {real})", "({real} - {constant})"),
            *("{constant} * {real}", "math.sin({real}) * {real}", "np.tanh({real})"),
            *("float({real})", "0.1 * {integer}", "max({real}, {real})", "abs({real} - 0.137)"),
            *("({real} if {condition} else {real})", "{vector}.mean()", "math.hypot({real}, 1)"),
            "({real} / (1 + {real_name} ** 2))",
            slices=[
                f"{{vector_name}}[{span}].sum()",
                f"np.tanh(m[{{row}}, {span}] @ {{vector_name}}[{span}])",
            ],
            masks=["np.sum({vector_name}[{mask}])", "np.sin({vector_name}[{mask}]).sum()"],
            views=["v.sum()"],
            appends=["ys[-1]", "ys[0]"],
            lists=["TABLE[{position}]"],
            records=["ps[{position}].level", "0.2 * sum(p.level for p in ps)"],
            errors=["math.log({real} + 2.137)", "(1.0 / int({integer} + 1))"],
            objects=["box.update({real})"],
            closures=["bump({real})"],
            helpers=[f"{name}({{vector_name}}, {{view}}, m, n, {{real}})" for name in self.helpers],
            comprehensions=[
                "sum(0.2 * e for e in {vector_name} if e > {real_name} + 0.137)",
                "sum([0.2 * {vector_name}[e] for e in range({digit})])",
                "max(e * {constant} for e in {vector_name})",
            ],
        )

    def view(self):
        """A vector that is not a new one."""
        return self.pick(
            "{vector_name}", "{vector_name}", views=["m[{row}]", "{vector_name}[::-1]"]
        )

    def vector(self):
        """A new vector."""
        if self.is_deep:
            return self.pick("{view}.copy()", "np.sin({view})")
        return self.pick(
            *("(0.5 * {view} + {real})", "np.tanh({view} * {vector})", "np.zeros(6)"),
            *("np.full(6, 1.0 * {real})", "np.roll({view}, 1)", "np.maximum({view}, {constant})"),
            masks=["np.where({mask}, {view}, {real})"],
            lists=["np.array(cells, float)"],
            comprehensions=["np.array([math.cos(e) * {real_name} for e in {vector_name}])"],
        )

    def condition(self):
        # The odd offsets keep rounding from deciding between values that are equal in theory.
        simple = "{real} > {constant}137", "{real} < {real} - 0.137", "{integer} % 3 == 1"
        if self.is_deep:
            return self.pick(*simple)
        return self.pick(
            *simple,
            *simple,
            *("{counter} > {digit}", "not {condition}", "({condition} and {condition})"),
            *("({condition} or {condition})", "-0.637 < {real} < 0.737", "{integer} in (1, 4)"),
            masks=["np.any({mask})"],
            aliases=["a is b"],
        )

    def seldom(self):
        return self.pick("{real} > 1.937", "{integer} == 5", "({condition} and {real} < -1.137)")

    # Statements

    def element(self):
        """One whose position follows the loops around it, as in a numerical kernel."""
        at = ["{counter} % 6", "{counter} % 6 - 1", "({counter} + {counter}) % 6", "{position}"]
        at = self.random.choice(at)
        return self.pick(*[f"{{vector_name}}[{at}]"] * 2, f"m[{{counter}} % 4, {at}]")

    def update(self):
        return self.pick(
            *("{element} = np.tanh({element} * {element} + {real})", "{element} = {element}"),
            *("{element} += 0.3 * math.sin({element} * {real})", "{element} *= np.cos({element})"),
            *("{element} -= {constant} * {element} / (1 + {element} ** 2)", "{element} = {real}"),
            *("{real_name} = math.sin({real_name} + {element} * {element})",) * 2,
            "{element}, {element} = {element}, {element}",
        )

    def failure(self):
        """What raises for some data."""
        return self.pick(
            *("assert not {seldom}, 'odd'", "if {seldom}:\n    raise KeyError('rare')"),
            *(
                "{vector_name}[{integer} + n[2] - 2] = {real}",
                "{place} = math.sqrt({real} + 1.137)",
            ),
            "{integer_name} = 7 // int({integer} - n[1])",
        )

    def assignment(self):
        if "errors" in self.features and self.chance(0.35):
            return self.failure()
        if self.counters and self.chance(0.4):
            return self.update()
        span = self.span() if "slices" in self.features else ""
        # These are refused where data decides on them, so they are rare there.
        is_safe = not self.depends_on_data or self.chance(0.03)
        return self.pick(
            *("{place} = {real}", "{place} += 0.3 * math.sin({real})", "{place} *= {constant}"),
            *("{real_name} = {real}", "{real_name} += np.cos({real})", "{integer_name} += 1"),
            *("{integer_name} = {integer} % 7", "{vector_name} = {vector}", "s, t = t, s"),
            *("{vector_name} *= {constant}", "{vector_name}[:] = {vector}"),
            *("m[{row}] = {vector}", "{place}, {place} = {real}, {real}"),
            aliases=[
                *("a, b = b, a", "a, b = b, a", "{vector_name} = {vector_name}"),
                "{vector_name} = {vector_name} if {condition} else {vector}",
                "{vector_name} += 0.3 * np.sin({view})",
            ],
            views=[
                *("v *= {constant}", "v[:] = {view}[3:]", "{vector_name}[1:] = {view}[:-1]"),
                *["v = {view}[1:4]", "v = m[1:, {position}]"] * (is_safe and not self.counters),
            ],
            slices=[
                f"{{vector_name}}[{span}] = {{real}}",
                f"{{vector_name}}[{span}] += 0.3 * np.sin({{view}}[{span}])",
                f"m[{{row}}, {span}] *= {{constant}}",
            ],
            masks=["{vector_name}[{mask}] = {real}", "{vector_name}[{mask}] *= {constant}"],
            unbound=["z = {real}", "z = {real}", "if {condition}:\n    {real_name} = 0.5 * z"],
            appends=["ys.append({real})", "ys.append({real})", "ys += [{real}]"] * is_safe,
            dicts=["d['q'] = {vector}", "d['p'] = d.get('r', 0.5) * {real}"],
            objects=["box.update({real})", "box.memory = {vector}"],
            records=["for p in ps:\n    p.level = math.sin(p.level + {element})"] * 3,
            closures=["bump({real})"],
            helpers=[f"{name}({{view}}, {{vector_name}}, m, n, {{real}})" for name in self.helpers],
        )

    def block(self, first=(), **state):
        before = {name: getattr(self, name) for name in (*state, "depth")}
        vars(self).update(state, depth=self.depth + 1)
        lines = [*first, *(self.statement() for _ in range(self.random.randint(1, 3)))]
        vars(self).update(before)
        return _indented(lines)

    def branch(self):
        heads = [f"if {self.condition()}:"]
        heads += [f"elif {self.condition()}:"] * self.chance(0.15) + ["else:"] * self.chance(0.4)
        return "\n".join(f"{head}\n{self.block(depends_on_data=True)}" for head in heads)

    def exit(self):
        jumps = ["break", "continue"] * (self.is_in_loop and "exits" in self.features)
        jumps += ["return {real}"] * ("returns" in self.features)
        if not jumps:
            return self.assignment()
        test, self.depends_on_data = self.condition(), True
        lines = [self.assignment()] * self.chance(0.4) + [self.pick(*jumps)]
        return f"if {test}:\n{_indented(lines)}"

    def loop(self):
        number = next(self.numbers)
        i, item = f"i{number}", f"e{number}"
        count = self.random.choice([0, 1, 3, 5, 5, 5, 6, 6, 6, 7, 9, 17])
        known = [
            *[f"for {i} in range({count}):"] * 3,
            f"for {i} in range({count}, 0, -2):",
            f"for {i}, {item} in enumerate({{view}}):",
            f"for {i}, {item} in zip(range({count}), {{view}}):",
            f"{i} = 0\nwhile {i} < {count}:",
            *[f"for {i} in range({{counter}} % 7):", f"for {i} in range({{counter}}, 6):"]
            * bool(self.counters),
        ]
        by_data = [
            f"for {i} in range({{integer}} % 7):",
            f"for {i} in range(n[0], n[2] + 2):",
            f"{i} = 0\nwhile {i} < {count} and {{condition}}:",
            f"{i} = 0\nwhile True:",
        ]
        is_known = self.chance(0.65)
        head = self.pick(*(known if is_known else by_data))
        first = [f"{i} += 1"] * ("while" in head)
        first += [f"if {i} > {self.integer()} % 7:\n    break"] * ("True" in head)
        first += [f"{self.real_name()} += 0.2 * math.sin({item})"] * (item in head)
        body = self.block(
            first,
            counters=[*self.counters, i],
            is_in_loop=True,
            steps=self.steps * max(count, 6),
            depends_on_data=self.depends_on_data or not is_known,
        )
        has_else = self.chance(0.4 if "break" in body else 0.03)
        return f"{head}\n{body}" + (f"\nelse:\n{self.block(depends_on_data=True)}" * has_else)

    def kernel(self):
        """Nested `for` loops that update elements, some of them in a branch."""
        i = f"i{next(self.numbers)}"
        counts = ["5", "6", "1, 6", "5, -1, -1", "7"]
        counts += ["{counter}", "{counter} + 1, 6", "{counter}, -1, -1"] * bool(self.counters)
        head, around = f"for {i} in range({self.pick(*counts)}):", (self.counters, self.steps)
        self.counters, self.steps = [*self.counters, i], 6 * self.steps
        self.is_in_loop, is_innermost = True, self.chance((0, 0.8, 1)[len(self.counters) - 1])
        lines = [self.update() if is_innermost else self.kernel()]
        lines += [f"if {self.condition()}:\n{_indented([self.update()])}"] * self.chance(0.5)
        lines += [self.exit()] * self.chance(0.3)
        lines += [self.failure()] * ("errors" in self.features and self.chance(0.4))
        self.random.shuffle(lines)
        body = self.block(lines) if self.chance(0.4) else _indented(lines)
        self.counters, self.steps = around
        self.is_in_loop = bool(self.counters)
        self.statements += len(lines)
        return f"{head}\n{body}"

    def guarded(self):
        """A `try` whose handler no data can reach, or only a known condition."""
        body, last = self.block(), self.block(is_in_loop=False, features=set())
        return self.random.choice(
            [f"try:\n{body}\nfinally:\n{last}", f"try:\n{body}\nexcept OSError:\n{last}"]
        )

    def statement(self):
        kinds = [self.assignment] * (2 + 2 * self.depth) + [self.exit] * min(self.depth, 2)
        self.statements += 1
        if self.depth < 4 and self.statements < _MOST_STATEMENTS:
            kinds += [self.branch] * 2 + [self.loop] * 2 * (self.steps * 6 < _MOST_STEPS)
            kinds += [self.guarded] * ("handlers" in self.features)
        return self.random.choice(kinds)()

    # Functions

    def function(self, head, start, least, most):
        lines = [*start, self.pick("t = 0", "t = 0.5", "t = x[1]"), "j, k = 0, int(n[0])"]
        total = "s + 0.9 * t + 0.1 * (j - k) + (a - 0.6 * b + 0.3 * x) @ WEIGHTS"
        for feature, (first, term) in _STATE.items():
            if feature in self.features:
                lines.append(self.random.choice(first))
                total += f" + {term}" if term else ""
        loop = self.kernel if "kernels" in self.features else self.loop
        statements = [loop, *[self.statement] * self.random.randint(least, most)]
        lines += [write() for write in self.random.sample(statements, len(statements))]
        return f"{head}\n{_indented([*lines, f'return {total}'])}"


_BUMP = """\
def bump(by):
    nonlocal t
    t = 0.5 * t + math.sin(by)
    a[2] += 0.1 * t
    return t * s"""
#: For a feature: the ways to make its variable, and what that adds to the result.
_STATE = {
    "views": (["v = a[1:4]", "v = x[::2]", "v = m[1:, 2]", "v = b[::-2]"], "v @ WEIGHTS[:3]"),
    "unbound": (["if x[0] > -1.137:\n    z = x[2]"], ""),
    "appends": (["ys = [0.5]", "ys = [s, x[3]]"], "np.sin(np.array(ys)).sum() + ys[-1]"),
    "lists": (["cells = [0.0] * 6", "cells = list(x)"], "np.dot(cells, WEIGHTS)"),
    "dicts": (["d = {'p': 0, 'q': np.ones(6)}", "d = dict(p=s, q=b)"], "d['p'] + d['q'] @ WEIGHTS"),
    "objects": (
        ["box = Filter(0.0, np.zeros(6))", "box = Filter(s, a)"],
        "box.level + 0.1 * box.count + box.memory @ WEIGHTS",
    ),
    "records": (["ps = [Filter(e, None) for e in x]"], "np.dot([p.level for p in ps], WEIGHTS)"),
    "closures": ([_BUMP], ""),
}


def write_program(seed):
    """The source of `program(x, m, n, out)` and of its helpers."""
    chooser = random.Random(seed)
    features = {*chooser.sample(FEATURES, chooser.randint(1, 4))}
    features |= {name for name, share in _COMMON.items() if chooser.random() < share}
    functions, helpers = [], []
    if "helpers" in features:
        writer = Writer(chooser, features.difference(_STATE, ["kernels"]) | {"returns"})
        functions.append(writer.function("def helper(a, x, m, n, s):", ["b = np.ones(6)"], 0, 1))
        helpers.append("helper")
    writer = Writer(chooser, features, helpers)
    writer.vectors.append("out")
    start = [
        writer.pick("a = np.zeros(6)", "a = np.arange(6.0) / 5", "a = 0.5 * x", "a = out"),
        writer.pick("b = np.ones(6)", "b = np.cos(x)", aliases=["b = a"]),
        writer.pick("s = 0.0", "s = x[0]", "s = float(m[0, 0])"),
    ]
    functions.append(writer.function("def program(x, m, n, out):", start, 0, 2))
    return "\n\n".join(functions)
