"""What a file may hold. Saving checks the same limits, so that what was saved can be loaded."""

MOST_DOCUMENT_BYTES = 2**26
#: Of all the arrays together, and of any one value that a graph computes.
MOST_DATA_BYTES = 2**48
MOST_NODES = 500_000
DEEPEST_CONTAINERS = 100
DEEPEST_GRAPHS = 32
#: How many times a solver may have been differentiated or mapped.
DEEPEST_SOLVER = 6
#: Of classes of records in a file, and of fields in one.
MOST_RECORD_PARTS = 1000
