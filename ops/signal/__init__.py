"""Fourier transforms, and functions of sampled data."""
