import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from jaxaft import core


def test_weights_are_multinomial():
    draw = jax.vmap(lambda replicate: core.bootstrap_weights(jax.random.key(0), replicate, 10))
    weights = np.asarray(draw(np.arange(20_000)))
    assert (weights.sum(axis=1) == 10).all()
    assert_allclose(weights.mean(axis=0), 1, atol=0.03)
    assert_allclose(np.cov(weights.T), np.eye(10) - 0.1, atol=0.04)


def test_weights_do_not_depend_on_the_precision():
    single = core.bootstrap_weights(jax.random.key(3), 5, 50)
    with jax.enable_x64(True):
        assert_array_equal(core.bootstrap_weights(jax.random.key(3), 5, 50), single)
