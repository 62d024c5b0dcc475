"""Distances between points, with SciPy's names."""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import linalg_grad as _linalg_grad  # noqa: F401
from unified.ops.spatial.distance import cdist as cdist, pdist as pdist, squareform as squareform

_publish(__name__)
