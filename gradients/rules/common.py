"""The rules of the ops that `import unified` defines. The first derivative imports them."""

import unified.gradients.rules.array_grad
import unified.gradients.rules.complex_grad
import unified.gradients.rules.control_grad
import unified.gradients.rules.math_grad
import unified.gradients.rules.ordering_grad
import unified.gradients.rules.product_grad
import unified.gradients.rules.reduction_grad
import unified.gradients.rules.signal_grad
import unified.gradients.rules.trig_grad
