"""Our functions inside the programs of PyTorch and JAX. Read `programs` first."""
