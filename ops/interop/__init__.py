"""Meeting other code: NumPy's protocols, DLPack, the Array API, and the user's own ops.

Read `methods` first: it gives `Tensor` the functions of `numpy_dispatch` and `dlpack`.
`other_arrays` comes before `numpy_dispatch`, and gives other array types their turn.
`dtype_functions` has the Array API's inspection, and `user_ops` has `define_op`.
`pandas_objects` has what pandas needs beyond the labels that ops pass on.
"""
