"""Meeting other code: NumPy's protocols, DLPack, the Array API, and the user's own ops."""
