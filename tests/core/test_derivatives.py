"""Derivatives through the fit, against refits."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import jaxaft
from jaxaft import core
from tests.samples import arrays, frame, resamples

pytestmark = pytest.mark.usefixtures("x64")
X, TIME, EVENT = arrays(slopes=(0.8, -0.5))
KIND = np.arange(60) % 4
DATA = {"x": X, "time": TIME, "weights": 1.0 + KIND, "offset": X[:, 2] ** 2 / 9}


def right(time):
    return core.right_censored(time, EVENT)


def every_kind(time):
    """Exact, left-, right- and interval-censored times, some with delayed entry."""
    lower, upper = time * np.array([1, 0, 1, 0.6])[KIND], time * np.array([1, 1.5, 1, 1.4])[KIND]
    return core.interval_censored(
        lower, jnp.where(KIND == 2, jnp.inf, upper), entry=time * (KIND == 0) / 3
    )


CASES = {
    "weibull": (core.Weibull(), right, {}),
    "lognormal, every kind": (core.LogNormal(), every_kind, {}),
    "loglogistic, every kind, scale model": (core.LogLogistic(), every_kind, {"x_scale": X[:, :2]}),
    "exponential, no intercept": (core.Exponential(), right, {"mask": np.array([0, 1, 1], bool)}),
    "gamma": (core.Gamma(), right, {}),
    "gengamma": (core.GeneralisedGamma(), right, {}),
    "length bias, reference": (
        core.Weibull(),
        right,
        {"sampling": core.LengthBiased(), "reference": KIND == 3},
    ),
}


def check_slope(function, data):
    """Along a random direction, in reverse mode, against central differences."""
    flat, unflatten = ravel_pytree(data)
    direction = np.random.default_rng(0).normal(size=len(flat)) * np.minimum(np.abs(flat), 1)
    both = jax.jit(jax.value_and_grad(lambda flat: function(unflatten(flat))))
    rise = both(flat + 1e-5 * direction)[0] - both(flat - 1e-5 * direction)[0]
    assert_allclose(both(flat)[1] @ direction, rise / 2e-5, rtol=2e-6)


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_in_all_the_data_is_that_of_refitting(case):
    dist, response, options = CASES[case]

    def summary(data):
        x, y = data.pop("x"), response(data.pop("time"))
        fit = core.fit(x, y, dist=dist, **data, **options)
        return jnp.sin(ravel_pytree(fit.params)[0]).sum() + fit.loglik / 100

    check_slope(summary, DATA)


def test_the_covariance_a_fixed_scale_and_a_ridge_are_differentiable():
    def summary(data):
        fit = core.fit(X, right(TIME), mask=np.array([0, 1, 1], bool), **data)
        return fit.params.coef.sum() + jnp.log(fit.vcov[1, 1]) + fit.loglik / 100

    check_slope(summary, {"weights": DATA["weights"], "scale": 0.8, "ridge": 0.3})


def test_the_derivative_in_the_weights_is_dfbeta_and_the_second_is_that_of_refits():
    def params(weights):
        return ravel_pytree(core.fit(X, right(TIME), weights=weights).params)[0]

    dfbeta = jaxaft.fit("Surv(time, event) ~ .", frame(slopes=(0.8, -0.5))).residuals("dfbeta")
    slopes, ones = jax.jit(jax.jacfwd(params)), np.ones(60)
    assert_allclose(slopes(ones).T, dfbeta, atol=1e-9)
    bends = jax.jit(jax.hessian(lambda weights: params(weights)[1]))(ones)
    step = 1e-5 * (np.arange(60) == 7)
    assert_allclose(bends[7], (slopes(ones + step) - slopes(ones - step))[1] / 2e-5, atol=1e-8)


def test_failed_lanes_are_nan_and_add_nothing_once_masked(compilations):
    good = resamples(1, 60)[0] * (np.arange(60) > 0)
    weights = np.stack([good, good * ~EVENT, -good, good * np.nan, np.arange(60) == 1]) * 1.0

    @jax.jit
    def total(shift, weights):
        def loss(shift):
            fit = partial(core.fit, X + shift * X**2, right(TIME * jnp.exp(shift)))
            fits = jax.vmap(lambda w: fit(weights=w))(weights)
            values = fits.params.coef[:, 1] ** 2 + fits.loglik
            return jnp.where(fits.status == core.Status.CONVERGED, values, 0).sum(), values

        return jax.grad(loss, has_aux=True)(shift)

    slope, values = total(0.0, weights)
    assert np.isnan(values).tolist() == [False, True, True, True, True]
    assert_allclose(5 * slope, total(0.0, np.tile(weights[0], (5, 1)))[0])
    assert compilations().count("jit(total)") == 1


def test_single_precision_has_single_precision_derivatives():
    def slopes(dtype):
        x, time = (X + np.array([0, 2e3, 0])).astype(dtype), TIME.astype(dtype)
        slope = jax.grad(lambda w: core.fit(x, right(time), weights=w).params.coef[1])
        return np.asarray(jax.jit(slope)(np.ones(60, dtype)))

    expected = slopes(np.float64)
    with jax.enable_x64(False):
        actual = slopes(np.float32)
    assert actual.dtype == np.float32
    assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())


def test_a_biased_draw_moves_as_its_quantile_does():
    def mean(log_scale):
        params, x = core.Params(jnp.zeros(1), log_scale), jnp.ones((20_000, 1))
        return core.draw_times(jax.random.key(0), params, x, sampling=core.SizeBiased()).mean()

    def exact(log_scale):
        log_moment = core.Weibull().log_mgf
        return jnp.exp(log_moment(2 * jnp.exp(log_scale)) - log_moment(jnp.exp(log_scale)))

    assert_allclose(*(jax.jit(jax.grad(f))(-0.5) for f in (mean, exact)), rtol=0.03)
