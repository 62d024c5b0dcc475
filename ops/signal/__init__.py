"""Fourier transforms, and functions of sampled data.

Read `fourier` first: it defines the ops. `sampled` has only plain functions.
"""
