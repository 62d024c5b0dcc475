import pytest
from converting import assert_like_numpy, assert_maps_and_pushes_forward, name_of

from frontend.idioms import IDIOMS

every_idiom = pytest.mark.parametrize("f", IDIOMS, ids=name_of)


@pytest.mark.slow
@every_idiom
def test_values_and_gradients(mode, f):
    assert_like_numpy(f)


@pytest.mark.slow
@every_idiom
def test_vmap_and_forward_mode(mode, f):
    assert_maps_and_pushes_forward(f)
