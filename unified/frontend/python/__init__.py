"""What Python's operations mean when their operands may be traced.

- `operators`, `items`, `attributes`, `iteration` and `calls` have the hooks, by kind of syntax.
  `numbers` has Python's own arithmetic, and `indexing` NumPy's indexing.
- `calls` converts the functions that `users` says are the user's. For others it asks the tables in
  `builtin_functions`, `math_functions`, `ordering`, `standard_functions` and `numpy_functions`, and
  then `libraries`. `purity` says which of those calls a traced branch or loop may make.
- `tabular` lets a loop index a series, and `sparse_matrices` sees to SciPy's matrices.
- `entering` opens a session when plain code calls converted code, and writes back to NumPy's
  arrays afterwards.
"""
