"""What a traced function reads from Python is read afresh, or guarded."""

import collections
import sys
import textwrap
import types

import numpy as np
import pytest
from helpers import assert_close, assert_equal, peak_megabytes

import unified as un

PRELUDE = """
import argparse, array, collections, contextvars, dataclasses, functools, operator, threading
import types, typing, weakref
import attrs, numpy as np, pandas as pd, scipy.sparse
k = 1.0
args = ()
class Box:
    def __init__(self, k=1.0): self.k = k
"""
#: A program that defines `f(x, *args)`, and then a change to what that reads.
IDIOMS = {
    "a method of a dataclass argument": """
        @dataclasses.dataclass
        class M:
            w: float
            def loss(self): return self.w * k
        f, args = lambda x, m: x * m.loss(), (M(1.0),)
        ---
        k = 5.0""",
    "a property of a named tuple argument": """
        class M(typing.NamedTuple):
            w: float
            @property
            def loss(self): return self.w * k
        f, args = lambda x, ms: x * ms["a"][0].loss, ({"a": [M(1.0)]},)
        ---
        k = 5.0""",
    "an object in a static field": """
        @attrs.define
        class M:
            box: Box = attrs.field(metadata={"static": True})
        f, args = lambda x, m: x * m.box.k, (M(Box()),)
        ---
        args[0].box.k = 5.0""",
    "an attribute added later": """
        o = argparse.Namespace()
        f = lambda x: x * getattr(o, "scale", 1.0)
        ---
        o.scale = 5.0""",
    "hasattr": "o = Box()\nf = lambda x: x * (1 + hasattr(o, 'a'))\n---\no.a = 0",
    "an attribute that hides the class's": """
        class C: k = 1.0
        o = C()
        f = lambda x: x * o.k
        ---
        o.k = 5.0""",
    "a class attribute that hides its base's": """
        class B: k = 1.0
        class C(B): pass
        o = C()
        f = lambda x: x * o.k
        ---
        C.k = 5.0""",
    **{
        method: f"""
        class C(Box):
            def {method}(self, *_): return {body}
        o = C(1)
        f = lambda x: x * {use}
        ---
        o.k = 0"""
        for method, body, use in [
            ("__len__", "self.k", "len(o)"),
            ("__bool__", "bool(self.k)", "(2 if o else 3)"),
            ("__float__", "float(self.k)", "float(o)"),
            ("__index__", "self.k", "(2, 3)[o]"),
            ("__contains__", "self.k", "(1 in o)"),
            ("__lt__", "self.k", "(o < 1)"),
            ("__abs__", "self.k", "abs(o)"),
            ("__mod__", "self.k", "(o % 2)"),
            ("__array__", "np.array(self.k)", "np.asarray(o)"),
        ]
    },
    "a descriptor": """
        class D(Box):
            def __get__(self, *_): return self.k
        class C: scale = D()
        o = C()
        f = lambda x: x * o.scale
        ---
        vars(C)["scale"].k = 5.0""",
    "a deque": "d = collections.deque([1.0])\nf = lambda x: x * d[-1]\n---\nd.append(5.0)",
    "a full deque": "d = collections.deque([1.0], 1)\nf = lambda x: x * d[0]\n---\nd.append(5.0)",
    "a set": "s = {1}\nf = lambda x: x * sum(s)\n---\ns.clear(); s.add(5)",
    "a long list": "a = [1.0] * 999\nf = lambda x: x * a[500]\n---\na[500] = 5.0",
    "a long dict": "d = dict.fromkeys(range(999), 1)\nf = lambda x: x * d[7]\n---\nd[7] = 5",
    "a new key": "d = {}\nf = lambda x: x * d.get('k', 1)\n---\nd['k'] = 5",
    "a defaultdict": "d = collections.defaultdict(int)\nf = lambda x: x * d['k']\n---\nd['k'] = 5",
    "a bound get": "d = {'k': 1}\nget = d.get\nf = lambda x: x * get('k')\n---\nd['k'] = 5",
    "a chain map": "d = collections.ChainMap({'k': 1})\nf = lambda x: x * d['k']\n---\nd['k'] = 5",
    "a proxy": """
        d = {"k": 1}
        p = types.MappingProxyType(d)
        f = lambda x: x * p["k"]
        ---
        d["k"] = 5""",
    "nested lists": "a = [[[[1.0]]]]\nf = lambda x: x * a[0][0][0][0]\n---\na[0][0][0][0] = 5.0",
    "an import": """
        def f(x):
            import user_settings
            return x * user_settings.k
        ---
        import user_settings; user_settings.k = 5.0""",
    "an import of a name": """
        def f(x):
            from user_settings import k
            return x * k
        ---
        import user_settings; user_settings.k = 5.0""",
    **{
        f"the pattern {pattern}": f"""
        Box.__match_args__, o = ("k",), Box()
        def f(x):
            match o:
                case {pattern}: return x * value
        ---
        o.k = 5.0"""
        for pattern in ("Box(k=value)", "Box(value)")
    },
    "attrgetter": "o = Box()\nf = lambda x: x * operator.attrgetter('k')(o)\n---\no.k = 5.0",
    "an attrgetter": "o, g = Box(), operator.attrgetter('k')\nf = lambda x: x * g(o)\n---\no.k = 5",
    "globals": "f = lambda x: x * globals()['k']\n---\nk = 5.0",
    "a function's attribute": "def f(x): return x * f.k\nf.k = 1.0\n---\nf.k = 5.0",
    "a default": "def f(x, o=Box()): return x * o.k\n---\nf.__defaults__[0].k = 5.0",
    "a weak reference": "o = Box()\nr = weakref.ref(o)\nf = lambda x: x * r().k\n---\no.k = 5.0",
    "a thread's own": "o = threading.local()\no.k = 1.0\nf = lambda x: x * o.k\n---\no.k = 5.0",
    "a context variable": """
        v = contextvars.ContextVar("v", default=1.0)
        f = lambda x: x * v.get()
        ---
        v.set(5.0)""",
    "single dispatch": """
        g = functools.singledispatch(lambda n: 0)
        g.register(int, lambda n: k)
        f = lambda x: x * g(1)
        ---
        k = 5.0""",
    "an array": "o = Box(np.ones(1))\nf = lambda x: x * o.k\n---\no.k -= 0.5",
    "an element": "a = np.ones(8000)\nf = lambda x: x * a[4321]\n---\na[4321] = 5",
    "an array through its base": "a = np.ones(4)\nv = a[::2]\nf = lambda x: x * v\n---\na[2] = 5",
    "arrays in a dict": "d = {'w': np.ones(2)}\nf = lambda x: x * d['w']\n---\nd['w'][0] = 5",
    "arrays in a list": "a = [np.ones(2)]\nf = lambda x: x * sum(a)\n---\na[0][0] = 5",
    "a large array": "a = np.ones((300, 300)).T\nf = lambda x: x * a.sum()\n---\na += 1",
    "a large sparse array": "a = np.eye(999)\nf = lambda x: x * a.sum()\n---\na *= 2",
    "an array's shape": "a = np.ones(2)\nf = lambda x: x * a.ndim\n---\na.resize(2, 1)",
    "a buffer": "a = array.array('d', [1])\nf = lambda x: x * a[0]\n---\na[0] = 5",
    "a library's object": """
        a = scipy.sparse.csr_array(np.eye(2))
        f = lambda x: x * a.sum()
        ---
        a.data *= 5""",
    "a cell of a frame": """
        d = pd.DataFrame({"a": [1.0]})
        f = lambda x: x * d.a.sum()
        ---
        d.loc[0, "a"] = 5""",
    "a column of a frame": """
        d = pd.DataFrame({"a": [1.0], "name": ["u"], "kind": pd.Categorical(["v"])})
        f = lambda x: x * d["a"].to_numpy()
        ---
        d["a"] = d["a"] * 5""",
    "a series": "s = pd.Series([1.0])\nf = lambda x: x * s.to_numpy()\n---\ns *= 5",
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_a_change_is_seen(mode, idiom, monkeypatch):
    for name in ("user_program", "user_settings"):
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        module.__file__, module.k = f"{name}.py", 1.0
    names = vars(sys.modules["user_program"])
    program, change = textwrap.dedent(IDIOMS[idiom]).split("---\n")
    exec(PRELUDE + program, names)
    plain, args = names["f"], names["args"]
    f = un.function(plain)
    before = [f(2.0, *args) for _ in range(3)][-1]
    assert_close(before, plain(2.0, *args))
    assert f.trace_count <= 2
    exec(change, names)
    assert_close(f(2.0, *args), plain(2.0, *args))
    assert not np.array_equal(before, plain(2.0, *args))


def test_what_the_function_does_not_read_may_change(implementation):
    class Model:
        def __init__(self):
            self.w, self.epoch, self.losses, self.buffer = np.ones(2), 0, [], np.zeros(3)

        def __repr__(self):
            return f"{self.epoch}"

    model, options = Model(), collections.OrderedDict(rate=0.5, epoch=0)
    f = un.function(lambda x: x * model.w * options["rate"])
    for model.epoch in range(5):
        options["epoch"] += 1
        model.losses.append(f(1.0))
        model.buffer += 1
        setattr(model, f"extra{model.epoch}", 0)
        np.random.random()
    assert f.trace_count == 1


def test_a_captured_matrix_is_kept_once(mode):
    a = np.eye(300)

    def f(x):
        for _ in range(100):
            x = a.T @ (a @ x)
        return x.sum()

    assert peak_megabytes(lambda: un.grad(f)(np.ones(300))) < 30
    constants = un.function(f).trace(np.ones(300)).graph.constants
    assert len([x for x in constants if x.spec.shape == a.shape]) == 2


def test_a_matrix_that_changes_between_its_uses_is_kept_for_each(mode):
    def f(x):
        a = np.eye(100)
        y = a @ x
        a[7, 7] = 3
        return (a @ y)[7]

    assert_equal(un.function(un.grad(f))(np.ones(100))[7], 3)
