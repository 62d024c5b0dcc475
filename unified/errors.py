"""The errors that the library raises. Each is also the built-in that Python users would catch."""

from unified.core.errors import (
    ArgumentError as ArgumentError,
    AxisError as AxisError,
    CancelledError as CancelledError,
    ComponentsDifferError as ComponentsDifferError,
    ConvergenceError as ConvergenceError,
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
from unified.function.api import RetracingWarning as RetracingWarning

_publish(__name__)
