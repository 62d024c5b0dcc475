"""The modules that `import unified` loads only for what they register."""

import unified.core.process.forking
import unified.core.process.inheritance
import unified.gradients.rules.array_grad
import unified.gradients.rules.complex_grad
import unified.gradients.rules.control_grad
import unified.gradients.rules.math_grad
import unified.gradients.rules.ordering_grad
import unified.gradients.rules.product_grad
import unified.gradients.rules.reduction_grad
import unified.gradients.rules.trig_grad
import unified.mlir.context
import unified.native.context
import unified.ops.batching.control
import unified.ops.batching.rules
