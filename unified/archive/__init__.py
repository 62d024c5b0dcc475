"""Files of graph functions and of nested parameters. See docs/internals/file-format.md.

Read `api` first. `framing` turns a JSON document and some arrays into bytes, and `places` puts
those somewhere. The document is made by `values` (plain data and containers, with `records`),
`functions` (tensors and calling conventions) and `graphs` (nodes, with `customs` and `solvers`).
Each of these has the writer and the reader of its part side by side. `document` has their types,
and `limits` bounds what both accept. An op's own definition checks its attributes and operands.

What a release has written must open in every later one. So when an op or an attribute is renamed or
changes its meaning, the reader translates the old form; the files in tests/fixtures never change.
"""
