import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxaft import core

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize("seed", range(10))
def test_the_envelope_and_ranks_agree_with_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 9, 40)
    loss = 60 / size + rng.exponential(3, 40)
    lambdas = np.linspace(0, 12, 2001)
    values = loss + lambdas[:, None] * size
    start, stop, cathetus = map(np.asarray, core.envelope(loss, size, 12.0))
    leader = values.argmin(axis=1)
    assert ((start[leader] <= lambdas) & (lambdas <= stop[leader])).all()
    assert_allclose(cathetus, np.bincount(leader, minlength=40) * 0.006, atol=0.0061)
    assert_allclose(cathetus.sum(), 12)
    assert_array_equal(core.ranks(loss, size, lambdas), values.argsort().argsort() + 1)
    assert_allclose(core.k_rank_curves(loss, size, lambdas), np.sort(values))


def test_ties_go_to_the_smaller_model_then_the_earlier():
    loss, size = np.array([5 - 1e-8, 5, 5 - 1e-9, 9]), np.array([3, 2, 2, 1])
    assert_allclose(core.envelope(loss, size, 10.0).cathetus, [0, 4, 0, 6])
    assert core.ranks(loss, size, np.zeros(1)).tolist() == [[3, 1, 2, 4]]


def test_a_model_that_only_touches_a_knot_is_off_the_envelope():
    start, _, _ = core.envelope(np.array([9.0, 6, 3]), np.array([1, 2, 3]), 10.0)
    assert_allclose(start, [3, np.nan, 0])


def test_a_model_without_a_finite_loss_is_no_candidate():
    loss, size = np.array([np.nan, 4, -np.inf]), np.array([1, 2, 3])
    assert core.envelope(loss, size, 5.0).cathetus.tolist() == [0, 5, 0]
    assert core.ranks(loss, size, np.ones(1))[0, 1] == 1
    assert core.envelope(loss * np.nan, size, 5.0).cathetus.tolist() == [0, 0, 0]


def test_a_cathetus_is_differentiable_in_the_losses():
    gradient = jax.grad(lambda loss: core.envelope(loss, np.array([1, 2, 4]), 8.0).cathetus[1])
    assert_allclose(gradient(np.array([9.0, 4, 3])), [1, -1.5, 0.5])
