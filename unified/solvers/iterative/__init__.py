"""Linear systems, solved by products with the matrix alone. Read `api` first."""
