"""What every other op is built with: casts, shapes, new tensors, and defining elementwise ops.

Read `elementwise` first, for how an op is defined, then `shaping`. `creation` takes values in, and
`identity` has the casts and the ops that leave values as they are.
"""
