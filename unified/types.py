"""Types that have no name in `unified`: `TensorLike`, and the classes that a pickle may hold.

Each class says that this is its `__module__`, so it keeps this address wherever its source moves.
"""

from unified.core.dims import Dim as Dim
from unified.core.handles import ArrayHandle as ArrayHandle
from unified.core.origin import Origin as Origin
from unified.core.process.config import Config as Config
from unified.core.tensor.tensor import TensorLike as TensorLike
from unified.debug.profiling import Profile as Profile, Row as Row, _Event as _Event
from unified.function.api import Function as Function
from unified.gradients.checker.report import Culprit as Culprit, Mismatch as Mismatch
from unified.ops.array.sets import (
    UniqueAll as UniqueAll,
    UniqueCounts as UniqueCounts,
    UniqueInverse as UniqueInverse,
)
from unified.ops.interop.dtype_functions import (
    FloatInfo as FloatInfo,
    IntegerInfo as IntegerInfo,
    NamespaceInfo as NamespaceInfo,
)
from unified.ops.linalg.determinants import SlogdetResult as SlogdetResult
from unified.ops.linalg.factorisations import (
    EigResult as EigResult,
    QRResult as QRResult,
    SVDResult as SVDResult,
)
from unified.ops.linalg.least_squares import LstsqResult as LstsqResult
from unified.ops.reductions.sorting import TopKResult as TopKResult
from unified.ops.sparse.matrix import OtherFormat as OtherFormat, SparseArray as SparseArray
from unified.ops.streams.state import State as State
from unified.solvers.integrate.results import OdeResult as OdeResult
from unified.solvers.optimize.classic_roots import (
    ElementwiseRoots as ElementwiseRoots,
    ScalarRoot as ScalarRoot,
)
from unified.solvers.optimize.roots import RootResult as RootResult
