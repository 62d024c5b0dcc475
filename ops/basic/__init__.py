"""What every other op is built with: casts, shapes, new tensors, and defining elementwise ops."""
