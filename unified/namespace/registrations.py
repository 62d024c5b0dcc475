"""The modules that `import unified` loads, or puts off, only for what they register."""

import unified.core.process.forking
import unified.core.process.inheritance
import unified.mlir.context
import unified.native.context
import unified.ops.control.definitions
from unified.core.process import lazy

lazy.defer(
    ["unified.gradients.rules.common", "unified.ops.batching.control", "unified.ops.batching.rules"]
)
