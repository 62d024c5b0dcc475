"""Fourier transforms, and functions of sampled data.

`fourier` and `convolution` define the ops. `sampled` has only plain functions.
"""
