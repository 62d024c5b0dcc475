"""`Tensor`, the user's array: a mutable box around an immutable handle.

- `base` has what a tensor can tell without running an op, and `tensor` its operators and methods.
- `views` passes writes on to the tensor that a slice was cut from, and `stale` warns of old ones.
- `borrowing` marks the memory that a tensor shares with its maker.
- `exclusive` takes an array from its handle, to overwrite it.
- `dispatch` is the one path from tensors to an operation and back. `inputs` takes arrays in.
- `variable` has the tensor that tapes watch, and `callbacks` what all transforms do to arguments.
- `tables` takes in the values of pandas' objects, and `labels` warns where their labels matter.
"""

from unified.core.tensor.tensor import Tensor as Tensor
