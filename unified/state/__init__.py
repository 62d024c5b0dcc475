"""The Python state around code that is being traced: what it reads there, and what it changes.

A trace runs Python once, and its graph many times. For that to mean the same, what the Python read
must not have changed since, and what it wrote has to be written again.

- `places` has the kinds of `Place`: a name, an item, the contents of an array, and so on.
- `survey` finds those that a function can reach, going by the `names` in its bytecode, and by
  what is known of Python's own `objects`. `routes` tells which of them results may depend on.
- `changes` compares two surveys, one from before the code ran and one from after.
- `counters` notices when one function reads a count that another keeps only while tracing.
- `carrying` turns places that the code rebinds into its arguments and results.
- `identity` keeps track of whether such a place still holds the array that it started with.
- `copies` has the tensors that stand for NumPy arrays in such places.
- `lending` makes an argument of a captured NumPy array that converted code writes to.
"""
