"""Contexts that run each op on several others, or on other machines.

- `parallel` has one component for each of several contexts, with `collectives` for `all_reduce`.
- `remote` runs ops on a Dask cluster, with `shipping` for the worker's side. `lineage` bounds
  what the scheduler remembers.
"""
