"""The working memory that LAPACK gets. That steers its rounding, so all back ends give the same."""


def workspace_size(rows: int, columns: int) -> int:
    """Enough elements for the blocked form of `syevd`, `gesdd`, `geqrf` and `orgqr`."""
    return 4 * min(rows, columns) ** 2 + 128 * (rows + columns)
