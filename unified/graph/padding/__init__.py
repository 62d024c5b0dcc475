"""Making one graph of fixed sizes serve a range of sizes.

Each unknown size gets *room*, a fixed size that is at least as large. A value then lies in the
leading corner of a larger array, and the padding around it may hold anything. Ops that would mix
padding into their results mask it first, by the true sizes, which are the graph's last parameter.

Read `extents`, which sorts the sizes and notes what a call's sizes have to satisfy, and then
`padder`, which walks the graph. The rules for its ops are in `computing`, `moving` and `control`.
`program` pads the arguments of each call, and cuts its results.
"""

# They register rules.
from unified.graph.padding import computing, control, moving  # noqa: F401
