"""Elementwise functions.

Read `arithmetic` first, then `logic`. Most ops here are NumPy ufuncs, defined in one line each.
"""
