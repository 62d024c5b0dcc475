"""The ops: each definition beside the public function that applies it.

An op is one call of `opdef.define`, or of a helper over it: `define_ufunc` and `define_movement`
in `basic`, or `define_special` in `special`. It names each attribute once, with its check and its
default. Whatever can be written in a few lines over other ops is a plain function instead, and
needs no definition and no rule.

Read `basic` first, then `math.arithmetic`. Nearly all else builds on those, and on `array.indexing`
and `reductions.reduce`. Derivatives are in `gradients`.
"""
