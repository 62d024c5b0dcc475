"""What belongs to the whole process.

- `config` has the settings, `caches` what `clear_caches` empties, and `metrics` the counts.
- `lazy` imports modules on first use, and `namespaces` makes the public ones.
- `forking`, `cancellation` and `locks` keep processes and threads from waiting for ever.
- `collector` pauses the garbage collector, and `progress` shows how far long work has got.
- `inheritance` keeps a new thread out of the contexts of the one that starts it.
"""
