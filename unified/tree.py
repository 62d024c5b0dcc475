"""Nested containers: lists, tuples, dicts, named tuples, dataclasses and attrs classes."""

from unified.core.process.namespaces import publish as _publish
from unified.core.tree import leaves as leaves, map as map, register as register
from unified.ops.array.flattening import ravel as ravel

_publish(__name__)
