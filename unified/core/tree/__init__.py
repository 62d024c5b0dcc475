"""Nested containers, or trees: `containers` takes them apart, and `matching` lines them up."""

from unified.core.tree.containers import (
    DEEPEST_NESTING as DEEPEST_NESTING,
    Exact as Exact,
    Identity as Identity,
    Structure as Structure,
    Tree as Tree,
    container_of as container_of,
    exact_key as exact_key,
    flatten as flatten,
    is_container as is_container,
    is_registered as is_registered,
    leaves as leaves,
    register as register,
    unflatten as unflatten,
)
from unified.core.tree.matching import (
    argument_paths as argument_paths,
    flatten_like as flatten_like,
    flatten_prefix as flatten_prefix,
    is_unchanged as is_unchanged,
    map as map,
    paths as paths,
    undeclared as undeclared,
)
