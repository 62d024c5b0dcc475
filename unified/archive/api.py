"""`un.save` and `un.load`."""

import json

import numpy as np

from unified.archive import framing, places, records
from unified.archive.document import JsonObject
from unified.archive.functions import Loader, Saver
from unified.archive.graphs import MissingOpError, within
from unified.archive.places import Place
from unified.archive.values import Reader
from unified.core import tree
from unified.core.attributes import expect_type
from unified.core.errors import FileFormatError, UnknownNameError
from unified.core.implementations import check_implementation
from unified.core.process.config import config
from unified.core.spec import TensorSpec
from unified.core.tensor import Tensor
from unified.core.version import VERSION
from unified.graph.conforming import check_fit


def save(path: Place, value: tree.Tree) -> None:
    """Write a graph function, or nested parameters, to a file that holds no code.

    `value` is a container of tensors, variables, arrays, random generators, graph functions and
    plain data, or one of these. `path` is a path, an fsspec URL or an open binary file. A local
    file is replaced whole or not at all. What cannot be saved raises before anything is written.
    """
    saver = Saver()
    try:
        document: JsonObject = {"writer": VERSION, "value": saver.value(value)}
        document |= {"tensors": saver.tensors, "arrays": saver.writer.table()}
        pieces = framing.pack(document, saver.writer.arrays)
    except FileFormatError as error:
        raise FileFormatError(f"cannot save: {error.args[0]}") from error.__cause__
    places.write(path, pieces)


def _check_matches(value: tree.Tree, like: tree.Tree) -> None:
    leaves, structure = tree.flatten(like)
    saved = tree.flatten_like(structure, value, "the saved value")
    for found, leaf, path in zip(
        saved, leaves, tree.paths(structure, "the saved value"), strict=True
    ):
        if all(isinstance(x, Tensor | np.ndarray) for x in (found, leaf)):
            check_fit(
                TensorSpec(found.shape, found.dtype), TensorSpec(leaf.shape, leaf.dtype), path
            )


def load(path: Place, *, implementation: str | None = None, like: tree.Tree = None) -> tree.Tree:
    """What `un.save`, or a graph function's `save`, wrote.

    Functions run under `implementation`, by default that of `un.config`. Named tuples, dataclasses
    and other classes come back as stand-ins with the same fields; if `like` is a value with the
    same containers, shapes and dtypes, they come back in its classes. A bad file raises
    `FileFormatError`.

    A loaded function's `captured` lists the tensors that it reads on every call, and its
    `variables` the variables among them.
    """
    chosen = check_implementation(
        config.tracing_implementation if implementation is None else implementation
    )
    try:
        with places.reading(path) as file:
            text, data = framing.unpack(file)
        with within("its content"):
            document = expect_type(json.loads(text.decode()), dict)
            loader = Loader(Reader(document["arrays"], data), document["tensors"], chosen)
            value = loader.value(document["value"])
    except (FileFormatError, MissingOpError) as error:
        kind = UnknownNameError if isinstance(error, MissingOpError) else FileFormatError
        raise kind(f"cannot load {places.describe(path)}: {error.args[0]}") from error.__cause__
    if like is not None:
        value = records.recast(value, like)
        _check_matches(value, like)
    return value
