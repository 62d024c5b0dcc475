"""What stands for the user's values while converted code runs.

A value that is known stays what it is in Python, and one that is traced is a `Tensor`.

- `session` has the state of one converted call, with a `Region` for each branch or loop that is
  being traced. A region knows which objects are new in it, and notes changes to the others in
  `slots`, so that they can be undone.
- `arrays` reads and writes arrays. A NumPy array that is given a traced value gets a tensor as its
  shadow, from `shadows`. `windows` are the views that indexing makes, with traced positions,
  and `strides` finds those of a transpose or a reshape in its root.
- `labels` has the strings and members of enums that traced data chooses.
- `reach` finds the arrays that a library could read, although they are behind their shadows.
- `integers` keeps bounds on traced integers, and `known` gives Python the values that it can have.
- `ragged` has the arrays whose length is traced, and `ragged_functions` what NumPy does with them.
- `forms` takes values and their `contents` apart into tensors, to pass them through a graph, and
  `joining` finds the form for the values that can come out. `sharing` keeps track of which arrays
  are then the same. `rows` and `tables` do so for lists that a loop makes.
"""
