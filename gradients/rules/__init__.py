"""The built-in rules, in a module for each family of ops. Importing a module registers them.

Read `math_grad` first: an elementwise rule is a `Partials`, with one line for each input.
`array_grad` has plain `Rule`s, and `control_grad` has `MaskedRule`s, which handle masks themselves.
"""
