"""The functions that users call to differentiate."""

# Pickles of the first release look for these here.
from unified.gradients.transforms.reverse import (
    grad as grad,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
