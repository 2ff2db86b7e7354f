import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jaxaft import core
from tests.samples import arrays, resamples

pytestmark = pytest.mark.usefixtures("x64")


def by_numpy(x, y, counts, mask):
    x, y = np.repeat(x, counts, axis=0)[:, mask], np.repeat(y, counts)
    coef, (rss,), *_ = np.linalg.lstsq(x, y)
    return coef, rss, rss / (len(y) - mask.sum()) * np.linalg.inv(x.T @ x)


@pytest.mark.parametrize("rows", [40, 20_001])
def test_masks_weights_and_data_sets_batch_and_equal_deleted_columns_and_repeated_rows(rows):
    x, time, _ = arrays(rows)
    x, y = np.stack([x, x[:, ::-1] * 3]), np.log([time, time * 50])
    counts, masks = resamples(2, rows), np.array([[1, 1, 1, 1], [0, 1, 0, 1], [1, 0, 0, 0]], bool)

    def by_mask(x, y, weights):
        return jax.vmap(lambda mask: core.least_squares(x, y, weights=weights, mask=mask))(masks)

    fits = jax.vmap(by_mask)(np.where(counts[..., None] > 0, x, np.nan), y, counts)
    for i, j in np.ndindex(2, 3):
        coef, rss, vcov = by_numpy(x[i], y[i], counts[i], masks[j])
        assert_allclose(fits.coef[i, j, masks[j]], coef, rtol=1e-10)
        assert not fits.coef[i, j, ~masks[j]].any()
        assert_allclose(fits.rss[i, j], rss, rtol=1e-12)
        assert_allclose(fits.vcov[i, j][np.ix_(masks[j], masks[j])], vcov, rtol=1e-8)


def test_far_tiny_and_nearly_collinear_columns_lose_no_digits_and_failures_have_a_status():
    x, time, _ = arrays(40)
    y, coef = np.log(time), np.array([3.0, -2.0, 1.0, 0.5])
    change = np.array([[1, 2e4, 0, 0], [0, 1, 0, 1], [0, 0, 1e-6, 0], [0, 0, 0, 1e-5]])
    # Rounding these columns alone moves the last one by 4 parts in 10⁷.
    coefs = change @ core.least_squares(x @ change, y).coef, np.linalg.lstsq(x, y)[0]
    assert_allclose(*coefs, rtol=0, atol=1e-7)
    exact = core.least_squares(x, x @ coef + 1e-10 * y)
    assert_allclose(exact.rss, 1e-20 * core.least_squares(x, y).rss, rtol=1e-4)
    twin = core.least_squares(x[:, [0, 1, 2, 1]], y)
    assert (twin.aliased.tolist(), twin.df, twin.coef[3]) == ([False, False, False, True], 37, 0)
    failed = jax.vmap(lambda w: core.least_squares(x, y, weights=w))(np.stack([0 * y, y]))
    assert failed.status.tolist() == [core.Status.NO_EVENTS, core.Status.INVALID_DATA]
    assert np.isnan(failed.coef).all()


def test_the_derivative_in_the_weights_is_dfbeta():
    x, time, _ = arrays(40, [0.5])
    y = np.log(time)
    slopes = jax.jit(jax.jacrev(lambda w: core.least_squares(x, y, weights=w).coef))(np.ones(40))
    residuals = y - x @ np.linalg.lstsq(x, y)[0]
    assert_allclose(slopes, np.linalg.solve(x.T @ x, x.T * residuals), atol=1e-12)


@pytest.mark.parametrize("first_column", [2.0, np.linspace(1, 2, 6)])
def test_two_derivatives_in_the_design_are_those_of_the_normal_equations(first_column):
    x, time, _ = arrays(6, [0.5])
    x, y = x + np.array([0, 3]), np.log(time)
    x[:, 0] = first_column

    def ours(x):
        fit = core.least_squares(x, y)
        return fit.coef[0] + fit.rss + fit.inverse_gram[0, 1]

    def plain(x):
        inverse = jnp.linalg.inv(x.T @ x)
        coef = inverse @ x.T @ y
        return coef[0] + ((y - x @ coef) ** 2).sum() + inverse[0, 1]

    for derivative in (jax.grad, jax.hessian):
        assert_allclose(derivative(ours)(x), derivative(plain)(x), rtol=1e-7, atol=1e-9)
