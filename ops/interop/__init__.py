"""Meeting other code: NumPy's protocols, DLPack, the Array API, and the user's own ops.

Read `methods` first: it gives `Tensor` the functions of `numpy_dispatch` and `dlpack`.
`other_arrays` comes before `numpy_dispatch`, and gives other array types their turn.
`numpy_only` has what is reached only by NumPy's spelling, `flat` has `x.flat`, and `writing`
the writes that both share. `scipy_calls` is the table of SciPy's functions, some of which go
through `scipy_linalg` and `scipy_integrate`.
`counterparts` matches their arguments with ours.
`dtype_functions` has the Array API's inspection, and `user_ops` has `define_op`.
`pandas_objects` has what pandas needs beyond the labels that ops pass on.
"""
