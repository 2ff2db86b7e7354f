import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxaft import core
from jaxaft.core import Status
from tests.samples import DISTRIBUTIONS, arrays, resamples

pytestmark = pytest.mark.usefixtures("x64")


def fit(x, time, event, **options):
    return core.fit(x, core.right_censored(time, event), **options)


def assert_same_fit(actual, expected, columns=slice(None)):
    assert actual.status == expected.status == Status.CONVERGED
    assert_allclose(actual.params.coef[columns], expected.params.coef, rtol=1e-9, atol=1e-11)
    assert_allclose(actual.params.log_scale, expected.params.log_scale, rtol=1e-9, atol=1e-11)
    assert_allclose(actual.loglik, expected.loglik, rtol=1e-11)


def test_uncensored_lognormal_is_least_squares_on_a_large_odd_number_of_rows():
    x, time, _ = arrays(20_001, censored=0)
    masks = np.array([[1, 1, 1, 1], [1, 0, 1, 0], [0, 1, 1, 1]], bool)
    batch = jax.vmap(lambda mask: fit(x, time, True, dist=core.LogNormal(), mask=mask))(masks)
    for lane, mask in enumerate(masks):
        coef, (rss,), *_ = np.linalg.lstsq(x[:, mask], np.log(time))
        variance = rss / len(x)
        assert_allclose(batch.params.coef[lane][mask], coef, rtol=1e-9)
        assert_allclose(batch.params.log_scale[lane], np.log(variance) / 2, rtol=1e-9)
        vcov = variance * np.linalg.inv(x[:, mask].T @ x[:, mask])
        assert_allclose(batch.vcov[lane][np.ix_(mask, mask)], vcov, rtol=1e-7)


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_the_score_vanishes_and_vcov_inverts_the_hessian(dist):
    x, time, event = arrays()
    result, free = fit(x, time, event, dist=dist), 4 + (dist.fixed_scale is None)

    def loglik(values):
        params = core.Params(values[:-1], values[-1])
        return core.loglik(params, x, core.right_censored(time, event), dist=dist)

    values = jnp.append(*result.params[:2])
    assert_allclose(result.loglik, jax.jit(loglik)(values), rtol=1e-12)
    assert_allclose(jax.jit(jax.grad(loglik))(values), 0, atol=1e-9)
    information = -jax.jit(jax.hessian(loglik))(values)[:free, :free]
    assert_allclose(result.vcov[:free, :free] @ information, np.eye(free), atol=1e-8)


def test_integer_weights_equal_repeated_rows():
    x, time, event = arrays()
    counts = resamples(1, 60)[0]
    repeated = (np.repeat(part, counts, axis=0) for part in (x, time, event))
    assert_same_fit(fit(x, time, event, weights=counts), fit(*repeated))


@pytest.mark.parametrize("deleted", [0, 2])
def test_a_masked_column_equals_a_deleted_one(deleted):
    x, time, event = arrays()
    mask = np.arange(4) != deleted
    masked = fit(x, time, event, mask=mask)
    assert_same_fit(masked, fit(x[:, mask], time, event), columns=mask)
    assert masked.params.coef[deleted] == 0


def test_a_batch_equals_a_loop():
    x, time, event = arrays()
    masks, counts = np.random.default_rng(1).random((6, 4)) < 0.7, resamples(6, 60)

    def one(mask, weights):
        return fit(x, time, event, mask=mask, weights=weights)

    batch = jax.jit(jax.vmap(one))(masks, counts)
    for lane in range(6):
        assert_same_fit(jax.tree.map(lambda a, i=lane: a[i], batch), one(masks[lane], counts[lane]))


@pytest.mark.parametrize("unit", [1e-4, 1e8])
def test_time_units_move_only_the_intercept(unit):
    x, time, event = arrays()
    plain, scaled = fit(x, time, event), fit(x, time * unit, event)
    assert_allclose(scaled.params.coef - plain.params.coef, [np.log(unit), 0, 0, 0], atol=1e-9)
    assert_allclose(scaled.loglik, plain.loglik - event.sum() * np.log(unit), rtol=1e-11)


def test_row_and_column_order_change_nothing():
    x, time, event = arrays()
    shuffled = fit(x[::-1, ::-1], time[::-1], event[::-1])
    assert_same_fit(shuffled, fit(x, time, event), columns=slice(None, None, -1))


def test_an_offset_shifts_its_coefficient():
    x, time, event = arrays()
    plain, offset = fit(x, time, event), fit(x, time, event, offset=2 * x[:, 1])
    assert_allclose(offset.params.coef, plain.params.coef - np.array([0, 2, 0, 0]), atol=1e-9)
    assert_allclose(offset.loglik, plain.loglik, rtol=1e-11)


def test_an_overflowing_row_of_weight_zero_is_ignored():
    x, time, event = arrays()
    weights = np.arange(60) > 0
    expected = fit(x, time, event, weights=weights)
    x[0, 1] = -1e6
    assert_same_fit(fit(x, time, event, weights=weights), expected)


def test_single_precision_follows_the_data():
    x, time, event = arrays()
    single = fit(x.astype(np.float32), time.astype(np.float32), event)
    assert single.loglik.dtype == np.float32
    assert single.status == Status.CONVERGED
    assert_allclose(single.params.coef, fit(x, time, event).params.coef, atol=1e-4)


def test_an_aliased_column_is_flagged_and_changes_nothing():
    x, time, event = arrays()
    x[:, 3] = 2 * x[:, 1] - x[:, 2] + 5
    result = fit(x, time, event)
    assert_array_equal(result.aliased, [False, False, False, True])
    assert_same_fit(result, fit(x[:, :3], time, event), columns=slice(3))


@pytest.mark.parametrize("dist", DISTRIBUTIONS)
def test_a_level_without_events_reaches_the_supremum(dist):
    x, time, event = arrays()
    x[:, 3] = level = ~event & (np.arange(60) < 20)
    result = fit(x, time, event, dist=dist)
    assert result.status == Status.DIVERGING
    assert_allclose(result.loglik, fit(x, time, event, dist=dist, weights=~level).loglik, atol=1e-7)


@pytest.mark.parametrize(
    ("time", "event", "weights", "status"),
    [
        ([5, 8, 9, 12, 15], [0, 0, 0, 0, 1], [1, 1, 1, 1, 1], Status.UNBOUNDED),
        ([5, 8, 9, 12, 15], [0, 0, 0, 1, 0], [1, 1, 1, 1, 1], Status.CONVERGED),
        ([5, 8, 9, 12, 15], [0, 0, 0, 1, 0], [1, 1, 1, 0, 1], Status.NO_EVENTS),
        ([5, 8, 9, 12, 15], [1, 1, 1, 1, 2], [1, 1, 1, 1, 1], Status.INVALID_DATA),
        ([0, 8, 9, 12, 15], [1, 1, 1, 1, 1], [1, 1, 1, 1, 1], Status.INVALID_DATA),
        ([5, 8, 9, 12, 15], [1, 1, 1, 1, 1], [1, 1, 1, 1, -1], Status.INVALID_DATA),
    ],
)
def test_failure_is_a_status_and_gives_no_number(time, event, weights, status):
    result = fit(np.ones((5, 1)), np.array(time, float), event, weights=np.array(weights))
    assert result.status == status
    assert np.isnan(result.loglik) == (status != Status.CONVERGED)


def test_running_out_of_iterations_is_reported():
    assert fit(*arrays(), max_iterations=2).status == Status.NOT_CONVERGED
