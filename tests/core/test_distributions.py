import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from jaxaft import core
from jaxaft.core.distributions import as_distribution
from jaxaft.core.distributions.log_gamma import LogGamma
from jaxaft.core.likelihood import Data
from jaxaft.core.solver import prepare
from jaxaft.core.solver.kernel import expand
from tests.samples import StudentT, arrays, frame, inspected, resamples

pytestmark = pytest.mark.usefixtures("x64")
# Each with the law of T/exp(μ) at σ = 0.8, and its shape.
LAWS = {
    "weibull": (core.Weibull(), stats.weibull_min(1 / 0.8), None),
    "lognormal": (core.LogNormal(), stats.lognorm(0.8), None),
    "loglogistic": (core.LogLogistic(), stats.fisk(1 / 0.8), None),
    "gamma": (core.Gamma(), stats.gamma(1 / 0.64, scale=0.64), None),
    "gengamma": (core.GeneralisedGamma(), stats.gengamma(4, -0.5 / 0.8, scale=4**1.6), -0.5),
}


@jax.jit
def log_gamma_tails(z, q):
    return LogGamma(q).log_tails(z)


def test_log_gamma_tails_are_scipys():
    q, z = np.meshgrid([-10, -3, -1, -0.3, -0.03, 0.03, 0.3, 1, 3, 10], np.linspace(-9, 9, 73))
    below, above = (f(q**-2, np.exp(q * z) / q**2) for f in (special.gammainc, special.gammaincc))
    for actual, expected in zip(
        log_gamma_tails(z, q), np.where(q > 0, [below, above], [above, below]), strict=True
    ):
        known = expected > 1e-300
        assert_allclose(actual[known], np.log(expected[known]), rtol=1e-11, atol=1e-10)


def test_log_gamma_is_smooth_through_the_normal():
    z = np.array([-30.0, -2.0, 0.0, 0.5, 3.0, 30.0])
    assert_allclose(
        log_gamma_tails(z, 0.0), [stats.norm.logcdf(z), stats.norm.logsf(z)], atol=1e-11
    )

    def log_sf(q):
        return log_gamma_tails(z[1:-1], q)[1]

    # The first term of the Edgeworth expansion: W has mean −Q/2 and third cumulant −Q.
    slope = -stats.norm.pdf(z) / stats.norm.sf(z) * (z**2 + 2) / 6
    assert_allclose(jax.jacfwd(log_sf)(0.0), slope[1:-1], rtol=1e-9)
    curvature = jax.jit(jax.jacfwd(jax.jacfwd(log_sf)))
    for q in (0.0, 1e-9, -1e-4, 0.15, 0.1**0.5):
        differences = (log_sf(q + 1e-3) - 2 * log_sf(q) + log_sf(q - 1e-3)) / 1e-6
        assert_allclose(curvature(q), differences, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", LAWS)
def test_every_kind_of_censoring_with_delayed_entry_is_scipys(name):
    (dist, law, shape), data = LAWS[name], inspected(frame())
    x, lower, upper = arrays()[0], data["lower"].to_numpy(), data["upper"].to_numpy()
    entry = np.where(lower > 0, lower, upper) * np.resize([0, 0.5], 60)
    params = core.Params(np.array([1.0, 0.5, -0.3, 0.1]), np.log(0.8), shape)
    unit = np.exp(x @ params.coef)
    a, b = np.maximum(lower, entry) / unit, upper / unit
    chance = np.where(a > 1, law.sf(a) - law.sf(b), law.cdf(b) - law.cdf(a))
    chance[lower == upper] = law.pdf(b[lower == upper]) / unit[lower == upper]
    terms = chance / law.sf(entry / unit)
    y = core.interval_censored(lower, upper, entry=entry)
    value, gradient = jax.jit(jax.value_and_grad(core.loglik), static_argnames="dist")(
        params, x, y, dist=dist
    )
    assert_allclose(value, np.log(terms).sum(), rtol=1e-10)
    assert np.isfinite(np.hstack(jax.tree.leaves(gradient))).all()


@pytest.mark.parametrize("name", LAWS)
def test_a_narrow_or_remote_interval_loses_no_digits(name):
    dist, _, shape = LAWS[name]
    law = dist.law(jnp.asarray(0.8), () if shape is None else (jnp.asarray(shape),))
    log_pdf = jax.jit(law.log_pdf)

    @jax.jit
    def loglik(location, lower, upper):
        params = core.Params(location[None], np.log(0.8), shape)
        return core.loglik(params, np.ones((1, 1)), core.interval_censored(lower, upper), dist=dist)

    def relative_density(share, z, gap):
        return np.exp(log_pdf(z + gap * share) - log_pdf(z))

    derivatives = jax.jit(lambda *a: (jax.jacfwd(loglik)(*a), jax.jacfwd(jax.jacfwd(loglik))(*a)))
    for z in (-9.0, -0.001, 2.0, 6.0):
        for width in (1e-12, 1e-7, 0.003, 0.005, 0.1):
            lower = np.array([np.exp(0.8 * z)])
            upper = lower * (1 + width)
            gap, peak = np.log1p((upper - lower) / lower).item() / 0.8, log_pdf(z)
            area = integrate.quad(relative_density, 0, 1, (z, gap), epsrel=1e-13)[0]
            assert_allclose(loglik(0.0, lower, upper), peak + np.log(gap * area), rtol=1e-10)
            if width == 1e-12:
                exact = derivatives(0.0, lower, lower)
                assert_allclose(derivatives(0.0, lower, upper), exact, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize(
    "dist",
    [core.Gamma(), core.GeneralisedGamma(), as_distribution(StudentT())],
    ids=lambda d: d.name,
)
def test_the_kernel_with_every_predictor_equals_finite_differences_of_the_loglik(dist):
    x, data, weights = arrays()[0], inspected(frame()), jnp.asarray(resamples(1, 60)[0], float)
    y = core.interval_censored(data["lower"].to_numpy(), data["upper"].to_numpy(), entry=0.01)
    problem = prepare(Data.of(x, y, x[:, 3], x[:, :2]), dist)
    theta = np.array([0.3, 1.0, -0.5, 0.2, 2.0, 0.1, 0.3, 0.6])[: len(problem.coordinates.start)]

    @jax.jit
    def whole(theta):
        params = problem.coordinates.to_params(theta)
        return core.loglik(
            params, x, y, dist=dist, weights=weights, offset=x[:, 3], x_scale=x[:, :2]
        )

    def differences(function):
        return [
            (function(theta + step) - function(theta - step)) / 2e-5
            for step in 1e-5 * np.eye(len(theta))
        ]

    at = jax.jit(lambda theta: expand(problem, weights, theta))
    assert_allclose(at(theta).value, whole(theta), rtol=1e-12)
    assert_allclose(at(theta).gradient, differences(whole), rtol=1e-6)
    assert_allclose(
        -at(theta).information, differences(lambda t: at(t).gradient), rtol=1e-6, atol=1e-7
    )


def test_a_scale_design_needs_no_intercept_and_strata_are_separate_fits():
    x, time, event = arrays(120)
    y, groups = core.right_censored(time, event), np.eye(2)[np.arange(120) % 2]
    both = core.fit(groups, y, x_scale=groups)
    for level, rows in enumerate(groups.T):
        alone = core.fit(np.ones((120, 1)), y, weights=rows)
        assert_allclose(both.params.log_scale[level], alone.params.log_scale, rtol=1e-9)
        assert_allclose(both.vcov[level::2, level::2], alone.vcov, rtol=1e-7)
    bare = core.fit(groups, y, x_scale=x[:, 1:3])
    score = jax.grad(core.loglik)(bare.params, groups, y, x_scale=x[:, 1:3])
    assert_allclose(np.hstack(score[:2]), 0, atol=1e-8)


@pytest.mark.parametrize(
    ("lower", "upper", "supremum"),
    [
        ([1, 2, 3], [10, 12, 9], 0),
        ([0, 0, 3], [1, 2, np.inf], np.log(4 / 27)),
        ([0, 0, 2], [2, 2, np.inf], np.log(4 / 27)),
    ],
    ids=["to zero", "to infinity", "one inspection time"],
)
def test_a_scale_with_no_estimate_still_gives_the_supremum(lower, upper, supremum):
    result = core.fit(
        np.ones((3, 1)), core.interval_censored(np.array(lower, float), np.array(upper, float))
    )
    assert result.status == core.Status.SCALE_DIVERGING
    assert_allclose(result.loglik, supremum, atol=1e-6)
    assert np.isnan(result.params.log_scale)
