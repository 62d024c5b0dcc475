"""Random numbers that advance in compiled code, and differ between the items of a `vmap`."""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import random_grad as _random_grad  # noqa: F401
from unified.ops.random.generator import Generator as Generator, default_rng as default_rng

_publish(__name__)
