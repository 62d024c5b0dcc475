"""Meeting other code: NumPy's protocols, SciPy, pandas, DLPack, the Array API and the user's ops.

Read `methods` first: it gives `Tensor` its functions from the modules here.

- `other_arrays` gives other array types their turn. Then `numpy_dispatch` and `ufunc_dispatch`
  answer NumPy's calls, and `counterparts` matches their arguments with ours.
- `numpy_only` has what is reached only by NumPy's spelling, `flat` has `x.flat`, and `writing` the
  writes that all of those share.
- `scipy_calls` is the table of SciPy's functions, some of which go through `scipy_linalg`,
  `scipy_integrate` and `scipy_optimize`. `scipy_matrices` wraps the operators of sparse matrices.
- `pandas_objects` has what pandas needs beyond the labels that ops pass on.
- `dlpack` shares memory, `dtype_functions` has the Array API's inspection, and `user_ops` has
  `define_op`.
"""
