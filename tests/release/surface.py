"""What a release promises: its public names with their signatures, and what it can pickle.

`tools/hold_release.py` writes both down under the release, and the tests beside this file hold
every later one to them. So this file uses nothing but public names.
"""

import dataclasses
import inspect
import io
import pickle

import numpy as np

import unified as un

#: Members that have no underscore because other layers use them, but are not for users.
INTERNAL = {"build_operation", "check_operands", "misplaced", "symbols", "token"}
#: Classes whose constructors are not for users.
NOT_CALLED = {"AbstractTensorHandle", "GradientReport", "GraphFunction"}
X = np.array([[1.0, -2.0], [0.5, 3.0]], np.float32)


def public_modules(module=un):
    """A public module, and those within it."""
    inner = filter(inspect.ismodule, (getattr(module, name) for name in module.__all__))
    return [module, *(each for x in inner for each in public_modules(x))]


def public_names():
    """Each public object, by its path."""
    return {f"{m.__name__}.{x}": getattr(m, x) for m in public_modules() for x in m.__all__}


def parameters_of(function):
    """The name, kind and default of each parameter."""

    def text(default):
        if default is inspect.Parameter.empty:
            return None
        return "..." if type(default) is object else getattr(default, "__name__", repr(default))

    parameters = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, text(p.default)] for p in parameters]


def members_of(kind):
    """The parameters of each method of a class, and None for each other member."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("unified")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    operators = {name for name in names if inspect.isfunction(getattr(kind, name, None))}
    members = {}
    for name in sorted(names - INTERNAL):
        if name.startswith("__") and name in operators and name != "__init__":
            members[name] = None
        elif not name.startswith("_"):
            members[name] = parameters_of(getattr(kind, name)) if name in operators else None
    return members


def _profile():
    with un.profile() as profile:
        un.exp(X)
    return profile


def _failed_report():
    return un.check_gradients(lambda x: un.sum(x * un.stop_gradient(x)), np.array([1.0, 2.0]))


def _root():
    return un.optimize.root(lambda x: x * x - 4, np.ones(2))


def results():
    """An object of each class that has no public name, by what gives it."""
    report = _failed_report()
    return {
        "function": un.function(un.exp),
        "profile": _profile(),
        "root": _root(),
        "finfo": un.finfo(un.float32),
        "iinfo": un.iinfo(un.int8),
        "mismatch": report.mismatch,
        "culprit": report.culprit,
        "config": un.config,
    }


def describe():
    """The public names, as JSON."""
    described = {}
    for path, value in public_names().items():
        entry = described[path] = {}
        if inspect.isclass(value):
            entry["members"] = members_of(value)
            bases = [x for x in value.__mro__[1:] if not x.__module__.startswith("unified")]
            bases += [x for x in value.__mro__[1:] if x in public_classes()]
            entry["bases"] = sorted(base.__name__ for base in bases)
            entry["is_dataclass"] = dataclasses.is_dataclass(value)
            if inspect.isfunction(value.__init__) and value.__name__ not in NOT_CALLED:
                entry["parameters"] = parameters_of(value.__init__)
        elif inspect.isfunction(value):
            entry["parameters"] = parameters_of(value)
    for name, value in results().items():
        described[f"the result of {name}"] = {
            "members": members_of(type(value)),
            "is_dataclass": dataclasses.is_dataclass(value),
        }
    return described


def public_classes():
    return list(filter(inspect.isclass, public_names().values()))


def cubed(x, power=3):
    return x**power


def schedule(step):
    return 0.1 / (1 + step)


@un.function
def doubled(x):
    return 2 * x


class Model:
    """It has been traced, and refers to itself, so it holds traces that a pickle leaves out."""

    def __init__(self):
        self.weight, self.activation, self.owner = un.Variable(2.0), un.nn.sigmoid, self

    @un.function
    def __call__(self, x):
        return self.activation(self.owner.weight * x)


def _stepped(optimizer):
    optimizer.step({"w": X})
    return optimizer


def _advanced():
    generator = un.random.default_rng(7)
    generator.random(3)
    return generator


def _loaded(value):
    un.save(file := io.BytesIO(), value)
    return un.load(io.BytesIO(file.getvalue()))


def _called(model):
    model(1.0)
    return model


def _named_results():
    matrix, linalg = np.diag([3.0, 2.0]), un.linalg
    of_matrix = (linalg.svd, linalg.eigh, linalg.eig, linalg.qr, linalg.slogdet)
    of_vector = (un.unique_all, un.unique_counts, un.unique_inverse)
    return {
        **{f.__name__: f(matrix) for f in of_matrix},
        **{f.__name__: f(np.array([2, 1, 2])) for f in of_vector},
        "lstsq": linalg.lstsq(matrix, np.ones(2)),
    }


def _error():
    try:
        un.linalg.cholesky(np.ones((2, 3)))
    except un.errors.ShapeError as error:
        return error


#: What makes each value that is pickled. `test_pickles` says what must hold of each.
VALUES = {
    "tensor": lambda: un.asarray(X),
    "variable": lambda: un.Variable(X),
    "spec": lambda: un.TensorSpec((2, 3), un.float32),
    "weak spec": lambda: un.TensorSpec((), weak=True),
    "unknown spec": lambda: un.TensorSpec(("n", None, 3)),
    "formula spec": lambda: un.TensorSpec((2 * un.TensorSpec(("n",)).shape[0] // 3 + 1,)),
    "generator": _advanced,
    "loaded generator": lambda: _loaded(_advanced()),
    "generator's leaves": lambda: un.tree.leaves(_advanced()),
    "sgd": lambda: _stepped(un.optimize.SGD({"w": X}, 0.1, momentum=0.9)),
    "adam": lambda: _stepped(un.optimize.Adam({"w": X}, schedule, max_norm=5.0)),
    "function": lambda: un.function(cubed, static="power", implementation="graph"),
    "function of ours": lambda: un.function(un.exp, input_signature=[un.TensorSpec((None,))]),
    "decorated function": lambda: doubled,
    "model": lambda: _called(Model()),
    "report": _failed_report,
    "root": _root,
    "finfo": lambda: un.finfo(un.float32),
    "iinfo": lambda: un.iinfo(un.int8),
    "config": lambda: un.config,
    "profile": _profile,
    "error": _error,
    "registry": un.GradientRegistry,
    "context": un.EagerContext,
    "parallel context": lambda: un.ParallelContext([un.EagerContext(), un.EagerContext()]),
    "handle": lambda: un.asarray(X).handle,
    "named results": _named_results,
    "namespace info": lambda: un.__array_namespace_info__(),
}


def pickles():
    """A pickle of each value, and of each public function and class."""
    named = {path: x for path, x in public_names().items() if callable(x)}
    values = {name: make() for name, make in VALUES.items()}
    return {name: pickle.dumps(value) for name, value in (values | named).items()}
