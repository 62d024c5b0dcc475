"""The functions that users call to differentiate.

Read `reverse` (`grad`, `vjp`) first, then `jacobians` (`jvp`, `hvp`, `jacobian`, `hessian`). Both
turn the user's containers into flat lists for `engine`, with `SelectedArguments` and
`FlattenedFunction` from `arguments`. `custom` (with `custom_op`), `checkpoint` and `all_reduce`
each hold a function, its op and its rules.
"""

# Pickles of the first release look for these here.
from unified.gradients.transforms.reverse import (
    grad as grad,
    value_and_grad as value_and_grad,
    vjp as vjp,
)
