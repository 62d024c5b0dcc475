"""Automatic differentiation for people who write NumPy. Use it as `import unified as un`.

The names in `__all__` here, and in the modules that it lists, are public. The rest is internal.
`unified.namespace` lists those of this module.
"""

import os as _os
import sys as _sys
from typing import TYPE_CHECKING as _TYPE_CHECKING

# In a checkout, `ops/` and `gradients/` lie beside this folder; an install puts them inside it.
if not _os.path.isdir(_os.path.join(__path__[0], "ops")):
    __path__.append(_os.path.dirname(__path__[0]))

from unified import errors as errors, tree as tree
from unified.core.process.namespaces import publish as _publish
from unified.core.version import VERSION as __version__
from unified.namespace import registrations as _registrations
from unified.namespace.arrays import *
from unified.namespace.elementwise import *
from unified.namespace.released import ReleasedModules as _ReleasedModules
from unified.namespace.tools import *
from unified.ops.interop.methods import connect as _connect

if _TYPE_CHECKING:
    from unified.namespace.on_first_use import *

__array_api_version__ = "2025.12"

_publish(__name__, on_first_use="unified.namespace.on_first_use")
_connect(_sys.modules[__name__])
_sys.meta_path.append(_ReleasedModules())
