"""Interpolation, with SciPy's names."""

from unified.core.process.namespaces import publish as _publish

_publish(__name__)
