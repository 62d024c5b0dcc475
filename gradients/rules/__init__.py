"""The built-in rules. Importing a module registers them. Read `math_grad` first."""
