"""Functions for neural networks.

Read `primitives` and `convolution` first, for the ops. `windows` pads and pools around the latter,
and `transposed` runs it backwards. `layers`, `normalisation` and `activations` are plain functions.
"""
