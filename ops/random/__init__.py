"""Random numbers: the `n`th word of a stream is the number `n`, encrypted under the stream's key.

The streams are in `ops.streams`. Read `generator` first, for what users call. `formulas`,
`rejection` and `selection` turn words into samples, and `parameters` takes in what users give.
"""
