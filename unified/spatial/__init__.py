"""Geometry, with SciPy's names."""

from unified.core.process.namespaces import publish as _publish
from unified.spatial import distance as distance

_publish(__name__)
