"""Integrals of functions.

Read `panels` first: a panel is a part of the range, with the rule that integrates over it.
`adaptive` chooses the panels, so that they suit the derivatives too, and `api` has `quad`.
`crossings` finds where an integrand jumps or bends, as a panel has to end there.
"""
