"""Random programs with views, aliases, scalars and Python state.

A program is a generator function, which yields its results one by one. It makes NumPy arrays with
`np` and its own with `xp`. That name, and those of `function`, `scan`, `while_loop`, `cond` and
`checkpoint`, are left for whoever runs it to fill in.
"""

import textwrap
import types

import attrs
import numpy as np

from fuzz.stand_ins import above

INPUT_SHAPES = {"x": (3, 4), "y": (4,), "w": ()}
DEEPEST = 3


def unshared(value):
    """Under a mask alone, NumPy assigns from an overlapping array while it overwrites that."""
    return value.copy() if isinstance(value, np.ndarray) else value


@attrs.frozen
class Program:
    seed: int
    source: str
    inputs: list

    def load(self, names):
        """The generator function, with globals of its own."""
        namespace = {"__name__": "random_program", "np": np, "Box": types.SimpleNamespace}
        namespace |= {"unshared": unshared, "above": above, **names}
        exec(compile(self.source, "<random program>", "exec"), namespace)
        return namespace["program"]

    def __repr__(self):
        inputs = ", ".join(f"np.array({x.tolist()})" for x in self.inputs)
        return f"\n# seed {self.seed}\n{self.source}\ninputs = [{inputs}]"


@attrs.frozen
class Value:
    """An expression, and what is known of its value wherever it is evaluated."""

    text: str
    shape: tuple = ()
    #: False for what may be a scalar, and so cannot be indexed.
    is_array: bool = True
    is_complex: bool = False
    #: It is NumPy's unless a traced body rebinds it, so only constants may be written to it.
    is_numpy: bool = False
    is_view: bool = False

    def named(self, text):
        return attrs.evolve(self, text=text)

    def followed_by(self, suffix):
        """The result of an index, an attribute or a method, as NumPy has it."""
        probe = eval(f"probe{suffix}", {"probe": np.zeros(self.shape, complex), "np": np})
        is_array = isinstance(probe, np.ndarray)
        is_complex = self.is_complex and probe.dtype.kind == "c"
        return Value(self.text + suffix, probe.shape, is_array, is_complex, self.is_numpy, is_array)

    def can_stand_for(self, other):
        kinds = [(x.shape, x.is_complex, x.is_numpy) for x in (self, other)]
        return kinds[0] == kinds[1] and (self.is_array or not other.is_array)


@attrs.define
class Block:
    """The body of one `def`."""

    outer: "Block | None" = None
    values: list = attrs.Factory(list)
    #: The name and the parameters of each helper.
    helpers: list = attrs.Factory(list)
    #: The name of each loop counter, and the number that it stays below.
    indices: list = attrs.Factory(list)
    #: The outer scalars and NumPy arrays that it assigns to, itself or in a block inside it.
    assigned: list = attrs.Factory(list)
    declarations: set = attrs.Factory(set)
    lines: list = attrs.Factory(list)

    def chain(self):
        return [*(self.outer.chain() if self.outer else []), self]

    def visible(self, field):
        return [item for block in self.chain() for item in getattr(block, field)]

    def source(self, header):
        body = "\n".join([*sorted(self.declarations), *self.lines])
        return f"{header}\n{textwrap.indent(body, '    ')}"


def broadcasts_to(shape, target):
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(n in (1, m) for n, m in pairs)


class Writer:
    """Writes one program. Each has a few kinds of statement only, so that those meet often."""

    def __init__(self, random):
        self.random, self.count, self.block = random, 0, Block()
        simple = [
            *(self.take_view, self.take_view, self.write_items, self.update, self.rebind),
            *(self.alias, self.compute, self.make_scalar, self.make_state, self.call),
        ]
        compound = [self.define_helper, self.define_helper, self.scan, self.while_loop, self.cond]
        self.simple = [self.write_items, self.update, *random.choices(simple, k=6)]
        self.compound = random.choices(compound, k=2)

    def write(self, seed):
        self.emit("box, table, options = Box(), {}, {'gain': 0.5}")
        self.bind(Value("x * 1.0", (3, 4)))
        self.bind(Value("y * 1.0", (4,)))
        self.bind(Value("w * 1.0", is_array=False))
        if self.chance(0.2):
            self.bind(Value("x[:2] + 1j * x[1:]", (2, 4), is_complex=True))
        for _ in range(self.random.randint(1, 4)):
            self.pick([self.take_view, self.alias, self.make_scalar, self.make_state])()
        self.statements(self.random.randint(2, 7))
        for value in sorted(self.block.values, key=lambda x: x.is_view):
            if not value.is_view or self.chance(0.5):
                self.emit(f"yield {value.text}")
        self.emit("yield options['gain']")
        numbers = np.random.default_rng(seed)
        inputs = [np.array(numbers.uniform(-1, 1, shape)) for shape in INPUT_SHAPES.values()]
        return Program(seed, self.block.source("def program(x, y, w):"), inputs)

    # Choices

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, options):
        return self.random.choice(options)

    def name(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def constant(self):
        return str(self.random.randint(2, 9) / 10)

    def variable(self, accept=lambda value: True):
        """One that is in sight. The later it was made, the likelier."""
        values = list(filter(accept, self.block.visible("values")))
        return self.random.choices(values, range(2, len(values) + 2))[0]

    def array(self):
        return self.variable(lambda x: x.is_array)

    # Expressions

    def slice(self, size):
        start = self.random.randrange(size)
        stop = self.random.randint(start + 1, size)
        return self.pick([":", "::-1", "::2", f"{start}:", f":{stop}", *[f"{start}:{stop}"] * 2])

    def basic_index(self, value):
        """The text of an index that makes a view or picks an element, and the same for a probe."""
        items = []
        for size in value.shape[: self.random.randint(1, 3)]:
            counters = [name for name, limit in self.block.visible("indices") if limit <= size]
            if counters and not value.is_numpy and self.chance(0.4):
                items.append((self.pick(counters), "0"))
            elif self.chance(0.4):
                items.append((str(self.random.randrange(-size, size)),) * 2)
            else:
                items.append((self.slice(size),) * 2)
        if not items or self.chance(0.1):
            items.append(("...", "..."))
        if len(value.shape) < 3 and self.chance(0.05):
            items.insert(0, ("None", "None"))
        return [f"[{', '.join(texts)}]" for texts in zip(*items, strict=True)]

    def indexed(self, value):
        text, for_probe = self.basic_index(value)
        return value.followed_by(for_probe).named(value.text + text)

    def picked(self, value):
        """Some rows, by a fixed mask or an array of positions."""
        size = value.shape[0]
        rows = self.random.sample(range(size), self.random.randint(1, size))
        return value.followed_by(f"[{self.pick([rows, [i in rows for i in range(size)]])}]")

    def view(self, value):
        """A view of an array, unless NumPy copies or gives a scalar."""
        if value.is_complex and self.chance(0.5):
            return value.followed_by(self.pick([".real", ".imag"]))
        if self.chance(0.65):
            return self.indexed(value)
        size = int(np.prod(value.shape))
        rows = self.pick([n for n in range(1, size + 1) if size % n == 0])
        transposes = [".T"] * 2 * (len(value.shape) > 1)
        return value.followed_by(
            self.pick([*transposes, ".ravel()", ".reshape(-1)", f".reshape({rows}, -1)", ".real"])
        )

    def maybe_view(self, value, probability):
        while value.is_array and self.chance(probability):
            value = self.view(value)
        return value

    def term(self, shape):
        """Something real that broadcasts to this shape."""
        value = self.variable(lambda x: not x.is_view or self.chance(0.5))
        value = self.maybe_view(value, 0.3)
        if value.shape and self.chance(0.1):
            value = self.picked(value)
        if value.is_complex:
            value = value.named(value.text + self.pick([".real", ".imag"]))
        return value.text if broadcasts_to(value.shape, shape) else f"{value.text}.mean()"

    def expression(self, shape):
        one, other, factor = self.term(shape), self.term(shape), self.constant()
        return self.pick([one, f"{factor} * {one}", f"xp.sin({one}) * {factor} + {other}"])

    def value_for(self, target):
        if target.is_numpy or self.chance(0.15):
            return self.constant()
        return self.expression(target.shape) + " * (0.6 + 0.8j)" * target.is_complex

    def computed_like(self, value):
        """A new value that can stand for this one."""
        start = f"{self.constant()} * {value.text}"
        if value.is_numpy:
            return f"({start})[...]" if value.is_array and not value.shape else start
        if not value.is_complex and self.chance(0.25):
            start = f"xp.zeros({value.shape})"
        text = f"{start} + {self.expression(value.shape)}"
        return f"xp.array({text})" if value.is_array and not value.shape else text

    def argument_like(self, parameter):
        for _ in range(20):
            if (value := self.maybe_view(self.variable(), 0.4)).can_stand_for(parameter):
                return value.text
        return self.variable(lambda x: x.can_stand_for(parameter)).text

    def summary(self):
        """A result that depends on most scalars of this block, and on something else.

        It reads those that it assigns to, as a counter that feeds no result is meant to stop.
        """
        scalars = [x.text for x in self.block.values if not (x.shape or x.is_complex or x.is_view)]
        terms = [text for text in scalars if self.chance(0.95)]
        terms += dict.fromkeys(
            x.text + ".real" * x.is_complex + ".mean()" * x.is_array for x in self.block.assigned
        )
        return " + ".join([f"xp.sin({self.term(())})", *terms])

    # Simple statements

    def emit(self, line):
        self.block.lines.append(line)

    def bind(self, value, name=None):
        name = name or self.name("v" if value.is_view else "a" if value.is_array else "s")
        self.emit(f"{name} = {value.text}")
        self.block.values.append(value.named(name))

    def declare(self, value):
        """Let this block assign to a variable."""
        for block in self.block.chain()[1:]:
            is_counter = value.is_numpy or not value.is_array
            if is_counter and value in block.outer.visible("values"):
                block.assigned.append(value)
        if value.text.startswith("gk"):
            self.block.declarations.add(f"global {value.text}")
        elif value.text.isidentifier() and value not in self.block.values:
            self.block.declarations.add(f"nonlocal {value.text}")

    def statements(self, count):
        for _ in range(count):
            depth = len(self.block.chain())
            is_compound = depth <= DEEPEST and self.chance(0.4 / depth**1.5)
            self.pick(self.compound if is_compound else self.simple)()

    def take_view(self):
        self.bind(self.maybe_view(self.view(self.array()), 0.3))

    def alias(self):
        value = self.variable()
        if value.is_array and self.chance(0.4):
            value = attrs.evolve(value, text=f"{value.text}.copy()", is_view=False)
        self.bind(value)

    def compute(self):
        value = self.maybe_view(self.variable(), 0.4)
        self.bind(attrs.evolve(value, text=self.computed_like(value), is_view=False))

    def make_scalar(self):
        text = self.pick([self.constant(), self.expression(()), self.expression(())])
        is_array = self.chance(0.4)
        self.bind(Value(f"xp.array(1.0 * ({text}))" if is_array else text, is_array=is_array))

    def make_state(self):
        """A counter, a rate, a momentum or a NumPy array, in any kind of place."""
        if self.block.outer:
            return self.rebind()
        key = self.name("k")
        place = self.pick([key, f"box.{key}", f"table['{key}']", f"g{key}"])
        starts = [
            Value("1", is_array=False),
            Value(self.constant(), is_array=False),
            Value("xp.zeros(4)", (4,)),
            Value("np.array([0.1, 0.2, 0.3, 0.4])", (4,), is_numpy=True),
            self.variable(),
        ]
        self.bind(self.pick(starts), place)
        return self.declare(self.block.values[-1])

    def write_items(self):
        parent = self.maybe_view(self.array(), 0.2)
        if not parent.is_array:
            return
        if parent.shape and not (parent.is_complex or parent.is_numpy) and self.chance(0.1):
            self.emit(f"{parent.text}[above({parent.text})] = {self.expression(())}")
            return
        if parent.is_complex and self.chance(0.3):
            target = parent.followed_by(self.pick([".real", ".imag"]))
        else:
            target = (self.picked if parent.shape and self.chance(0.2) else self.indexed)(parent)
        operator, value = self.pick(["=", "=", "+=", "-="]), self.value_for(target)
        if target.text.endswith(("True]]", "False]]")):
            value = f"unshared({value})"
        self.emit(f"{target.text} {operator} {value}")

    def update(self):
        self.declare(target := self.variable())
        if not (target.is_array or target.is_numpy) and self.chance(0.3):
            self.emit(f"{target.text} += 1")
        elif self.chance(0.2):
            self.emit(f"{target.text} *= {self.constant()}")
        else:
            self.emit(f"{target.text} {self.pick(['+=', '-='])} {self.value_for(target)}")

    def rebind(self):
        self.declare(target := self.variable())
        if self.block.outer is None and self.chance(0.4):
            self.emit(f"{target.text} = {self.argument_like(target)}")
        else:
            self.emit(f"{target.text} = {self.computed_like(target)}")

    def call(self, helper=None):
        if helpers := self.block.visible("helpers"):
            name, parameters = helper or self.pick(helpers)
            arguments = ", ".join(map(self.argument_like, parameters))
            self.use(f"{name}({arguments})")

    def use(self, text):
        """Put a real value without axes where it counts."""
        if self.block.outer is None and self.chance(0.7):
            self.emit(f"yield {text}")
        else:
            self.bind(Value(text, is_array=False))

    # Statements with bodies

    def define(self, header, values, result, indices=()):
        """A `def`, in which these values are new. `result()` gives what it returns."""
        self.block = Block(self.block, list(values), indices=list(indices))
        self.statements(self.random.randint(1, 3))
        self.emit(f"return {result()}")
        block, self.block = self.block, self.block.outer
        self.emit(block.source(header))

    def parameters(self, most):
        count = self.random.randint(0, most)
        return [self.variable().named(self.name("p")) for _ in range(count)]

    def define_helper(self):
        """A helper, and some calls with other statements between them."""
        name, parameters = self.name("helper"), self.parameters(2)
        decorator = self.pick(["", "@checkpoint\n", *["@function\n"] * 4])
        names = [x.text for x in parameters]
        if self.block.outer is None and self.chance(0.1):
            self.define_helper_with_options(name, decorator)
            return
        self.define(f"{decorator}def {name}({', '.join(names)}):", parameters, self.summary)
        self.block.helpers.append(helper := (name, parameters))
        for _ in range(self.random.randint(1, 2 if self.block.outer else 4)):
            self.call(helper)
            if self.chance(0.5):
                self.pick(self.simple)()

    def define_helper_with_options(self, name, decorator):
        gain = Value("given['gain']", is_array=False)
        self.define(f"{decorator}def {name}(given):", [gain], self.summary)
        for _ in range(self.random.randint(1, 3)):
            self.use(f"{name}(options)")
            if self.chance(0.5):
                self.emit(f"options['gain'] = {self.constant()}")

    def carry(self):
        start = self.variable(lambda x: not x.is_numpy)
        return start, attrs.evolve(start, text=self.name("c"), is_view=False)

    def scan(self):
        name, (start, carry), length = self.name("step"), self.carry(), self.pick([1, 2, 2, 3])
        if self.chance(0.6):
            row, rows = self.name("i"), f"xp.arange({length})"
            values, indices = [carry], [(row, length)]
        else:
            whole = self.variable(lambda x: x.shape and not x.is_numpy)
            row, rows = self.name("r"), f"{whole.text}[:{length}]"
            first = attrs.evolve(whole.followed_by("[0]"), text=row, is_view=False)
            values, indices = [carry, first], []
        header = f"def {name}({carry.text}, {row}):"
        self.define(header, values, lambda: f"{carry.text}, {self.summary()}", indices)
        last, outputs = self.name("a"), self.name("o")
        self.emit(f"{last}, {outputs} = scan({name}, {start.text}, {rows})")
        self.block.values.append(carry.named(last))
        self.use(f"{outputs}.mean()")

    def while_loop(self):
        name, (start, carry), index = self.name("body"), self.carry(), self.name("i")
        count = self.pick([0, 1, 2, 2, 3])
        header = f"def {name}(pair):\n    {index}, {carry.text} = pair"
        self.define(header, [carry], lambda: f"{index} + 1, {carry.text}", [(index, max(count, 1))])
        loop = f"while_loop(lambda pair: pair[0] < {count}, {name}, (0, {start.text}))[1]"
        self.bind(carry.named(loop))

    def cond(self):
        names, parameters = [self.name("yes"), self.name("no")], self.parameters(1)
        parameters = [x for x in parameters if not x.is_numpy]
        for name in names:
            header = f"def {name}({', '.join(x.text for x in parameters)}):"
            self.define(header, parameters, self.summary)
        arguments = [f"above(xp.sin({self.term(())}))", *names]
        self.use(f"cond({', '.join([*arguments, *map(self.argument_like, parameters)])})")
