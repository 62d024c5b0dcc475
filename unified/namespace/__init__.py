"""The names of `unified` itself, each listed once, and the addresses that they had in releases."""
