"""Optimisers, SciPy's fitting, and roots."""
