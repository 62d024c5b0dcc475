"""The library's errors and warnings. Each error is also the built-in that you would catch."""

from unified.core.errors import (
    ArgumentError as ArgumentError,
    AxisError as AxisError,
    CancelledError as CancelledError,
    ComponentsDifferError as ComponentsDifferError,
    ConvergenceError as ConvergenceError,
    ConversionError as ConversionError,
    DeviceError as DeviceError,
    DroppedGradientError as DroppedGradientError,
    DTypeError as DTypeError,
    FileFormatError as FileFormatError,
    GradientError as GradientError,
    IndexingError as IndexingError,
    LeakError as LeakError,
    LinAlgError as LinAlgError,
    MatrixShapeError as MatrixShapeError,
    MissingDependencyError as MissingDependencyError,
    MissingProgramError as MissingProgramError,
    MissingRuleError as MissingRuleError,
    NumericsError as NumericsError,
    QueueClosedError as QueueClosedError,
    QueueTimeoutError as QueueTimeoutError,
    RangeError as RangeError,
    RegistrationError as RegistrationError,
    ShapeError as ShapeError,
    TracingError as TracingError,
    UnifiedError as UnifiedError,
    UnknownNameError as UnknownNameError,
)
from unified.core.process.namespaces import publish as _publish
from unified.core.tensor.labels import (
    AlignmentWarning as AlignmentWarning,
    MissingValueWarning as MissingValueWarning,
    PandasDefaultWarning as PandasDefaultWarning,
)
from unified.core.warnings import (
    DensePatternWarning as DensePatternWarning,
    FrozenRandomWarning as FrozenRandomWarning,
    LostWriteWarning as LostWriteWarning,
    MemoryOrderWarning as MemoryOrderWarning,
    NumPyMismatchWarning as NumPyMismatchWarning,
    SideEffectWarning as SideEffectWarning,
    StaleViewWarning as StaleViewWarning,
    SwitchWarning as SwitchWarning,
    ToleranceWarning as ToleranceWarning,
    UnrollWarning as UnrollWarning,
)
from unified.function.api import RetracingWarning as RetracingWarning

_publish(__name__)
