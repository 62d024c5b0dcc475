"""Transforms, convolutions and filters, and functions of sampled data.

`fourier`, `convolution` and `feedback` define the ops. The rest are plain functions: `cosine` over
the first, `array_convolution` and `filters` for `un.signal`, `integration` for `un.integrate`, and
`sampled` for NumPy's.
"""
