"""What the NumPy kernels and the back ends must compute alike, written once for all of them."""
