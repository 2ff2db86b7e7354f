"""Distributions that declare their shapes: the Burr XII, and a user's own with two."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import jaxaft
from jaxaft import core
from tests.samples import arrays, frame

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/sinh_arcsinh.py"))
FORMULA = "Surv(time, event) ~ a + b"


def burr_terms(z, shapes):
    law = stats.burr12(1, np.exp(shapes[0]))
    return law.logpdf(np.exp(z)) + z, law.logsf(np.exp(z))


def sinh_arcsinh_terms(z, shapes):
    angle = np.exp(shapes[1]) * np.arcsinh(z) - shapes[0]
    slope = np.exp(shapes[1]) * np.cosh(angle) / np.hypot(1, z)
    return stats.norm.logpdf(np.sinh(angle)) + np.log(slope), stats.norm.logsf(np.sinh(angle))


def sample(errors):
    rng = np.random.default_rng(0)
    data = frame(400, [0, 0, 0])
    time, limit = np.exp(1 + 0.8 * data["a"] + 0.5 * errors(rng, 400)), rng.exponential(20, 400)
    return data.assign(time=np.minimum(time, limit), event=time <= limit)


CASES = {
    "burr": (
        "burr",
        burr_terms,
        ["log_k"],
        lambda rng, n: np.log(stats.burr12(1, 0.6).rvs(n, rng)),
    ),
    "sinh-arcsinh": (
        EXAMPLE["SINH_ARCSINH"],
        sinh_arcsinh_terms,
        ["skew", "log_tail"],
        lambda rng, n: np.sinh((np.arcsinh(rng.normal(size=n)) + 0.4) / 0.7),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_law_with_shapes_needs_nothing_more_and_agrees_with_scipy(case, tmp_path):
    dist, terms, names, errors = CASES[case]
    data = sample(errors)
    x, log_time = np.c_[np.ones(400), data[["a", "b"]]], np.log(data["time"].to_numpy())

    def loss(values):
        log_pdf, log_sf = terms((log_time - x @ values[:3]) / np.exp(values[3]), values[4:])
        return -np.where(data["event"], log_pdf - values[3] - log_time, log_sf).sum()

    best = optimize.minimize(loss, np.r_[1, np.zeros(3 + len(names))], jac="3-point", tol=1e-7)
    fit = jaxaft.fit(FORMULA, data, dist=dist)
    assert (
        list(fit.params.index)
        == list(fit.vcov.index)
        == ["Intercept", "a", "b", "log(scale)", *names]
    )
    assert_allclose(fit.loglik, -best.fun, atol=1e-7)
    assert_allclose(fit.params, best.x, atol=1e-4)
    steps = 1e-4 * np.eye(len(best.x))
    bend = [
        [sum(i * j * loss(best.x + i * a + j * b) for i in (1, -1) for j in (1, -1)) for a in steps]
        for b in steps
    ]
    assert_allclose(fit.vcov, np.linalg.inv(np.array(bend) / 4e-8), rtol=2e-3, atol=1e-6)
    assert all(f"shape {name}" in str(fit) for name in names)

    def survival(values):
        return np.exp(terms((np.log(4) - x[:3] @ values[:3]) / np.exp(values[3]), values[4:])[1])

    estimate, lower, _ = fit.predict_survival(data[:3], 4.0, level=0.95)
    slopes = np.array(
        [np.log(np.log(survival(best.x + a)) / np.log(survival(best.x - a))) / 2e-4 for a in steps]
    )
    margin = stats.norm.ppf(0.975) * np.sqrt(np.diag(slopes.T @ fit.vcov.to_numpy() @ slopes))
    assert_allclose(
        [estimate, lower], [survival(best.x), survival(best.x) ** np.exp(margin)], rtol=1e-3
    )

    fit.save(tmp_path / "fit")
    own = {} if dist == "burr" else {"dist": dist}
    assert str(jaxaft.load(tmp_path / "fit", **own)) == str(fit)
    sel = jaxaft.select(FORMULA, data, dist=dist, bootstrap=4)
    assert sel.model == ("a",)
    assert_allclose(sel.best_by_size["loss"].iloc[-1], 2 * best.fun, atol=1e-5)
    average = sel.average(2.0, distance=0).predict_quantile(data[:3])
    assert_allclose(average, sel.refit(2.0).predict_quantile(data[:3]), rtol=1e-5)


@pytest.mark.parametrize("log_k", [-2.0, 0.7, 10.0])
def test_burrs_predictions_are_scipys(log_k):
    values = [0.2 * max(log_k, 0), np.log(0.1), log_k]
    fit = jaxaft.fit("Surv(time, event) ~ 1", sample(CASES["burr"][3]), dist="burr").with_params(
        values
    )
    law, new = stats.burr12(10, np.exp(log_k), scale=np.exp(values[0])), {"a": [0]}
    median = law.median()
    assert_allclose(fit.predict_quantile(new, [0.01, 0.5]).iloc[0], law.ppf([0.01, 0.5]), rtol=1e-9)
    assert_allclose(fit.predict_hazard(new, median), 2 * law.pdf(median), rtol=1e-9)
    before = integrate.quad(law.sf, 0, median)[0]
    assert_allclose(fit.predict_restricted_mean(new, median), before, rtol=1e-7)
    after = integrate.quad(
        lambda u: law.sf(np.exp(u)) * np.exp(u),
        np.log(median),
        60,
        limit=500,
        points=[np.log(median) + 1],
    )[0]
    assert_allclose(fit.predict_mean(new), before + after, rtol=1e-6)
    assert_allclose(fit.predict_remaining_life(new, median), 2 * after, rtol=1e-6)


def test_burr_on_weibull_times_ends_at_its_limit_with_the_weibulls_likelihood():
    data = sample(lambda rng, n: np.log(rng.uniform(size=n)))
    with pytest.warns(jaxaft.FitWarning, match="shape log_k is at the end of its range, 10"):
        fit = jaxaft.fit(FORMULA, data, dist="burr")
    assert_allclose(fit.loglik, jaxaft.fit(FORMULA, data).loglik, atol=0.01)

    def log_sf(z, log_k):
        return -jnp.exp(log_k) * jax.nn.softplus(z)

    unbounded = core.Custom(
        lambda z, log_k: log_sf(z, log_k) + log_k - jax.nn.softplus(-z),
        log_sf,
        shapes={"log_k": 0.0},
    )
    with pytest.raises(jaxaft.FitError, match=r"log_k runs off.*bounds=") as caught:
        jaxaft.fit(FORMULA, data, dist=unbounded)
    assert_allclose(caught.value.supremum, jaxaft.fit(FORMULA, data).loglik, atol=1e-4)


@pytest.mark.parametrize("seed", range(12))
def test_a_shape_on_its_way_to_a_limit_takes_no_coefficient_with_it(seed, x64):
    x, time, event = arrays(30, seed=seed)
    y = core.right_censored(time, event)
    fit = core.fit(x, y, dist=core.Burr())
    assert fit.status == (
        core.Status.CONVERGED if -5 < fit.params.shape < 9 else core.Status.SHAPE_AT_LIMIT
    )
    assert fit.loglik > core.fit(x, y).loglik - 1e-3


def test_size_biased_burr_times_are_drawn_and_fitted(x64):
    truth, x = core.Params(jnp.array([1.0, 0.5]), jnp.log(0.4), 0.7), arrays(20_000, [0])[0]
    options = {"dist": core.Burr(), "sampling": core.SizeBiased()}
    time = core.draw_times(jax.random.key(0), truth, x, **options)
    population = stats.burr12(2.5, np.exp(0.7), scale=np.e)
    harmonic_mean = 1 / np.mean(np.exp(0.5 * x[:, 1]) / time)
    assert_allclose(harmonic_mean, population.mean(), rtol=0.02)
    fit = core.fit(x[:3000], core.right_censored(time[:3000], True), **options)
    assert (np.abs(np.hstack(fit.params) - np.hstack(truth)) < 3 * np.sqrt(np.diag(fit.vcov))).all()


def test_a_custom_laws_shapes_are_checked_away_from_their_starts_and_bound_by_name():
    def log_sf(z, log_k):
        return -jnp.exp(log_k) * jax.nn.softplus(z)

    lacks_a_term = core.Custom(
        lambda z, log_k: log_sf(z, log_k) - jax.nn.softplus(-z), log_sf, shapes={"log_k": 0}
    )
    with pytest.raises(ValueError, match=r"do not describe one distribution.*log_k = 0\.3"):
        jaxaft.fit(FORMULA, frame(), dist=lacks_a_term)
    with pytest.raises(ValueError, match=r"cannot be differentiated twice in \(z, log_k\)"):
        jaxaft.fit(FORMULA, frame(), dist=core.Custom(jnp.sin, jnp.cos, shapes={"log_k": 0}))
    with pytest.raises(ValueError, match="needs a start inside"):
        core.Custom(log_sf, log_sf, shapes={"log_k": 3}, bounds={"log_k": (0, 1)})
    swapped = core.Custom(
        EXAMPLE["log_density"], EXAMPLE["log_survival"], shapes={"log_tail": 0, "skew": 0}
    )
    assert_allclose(
        swapped.law(1, (0.2, -1)).log_sf(0.5), sinh_arcsinh_terms(0.5, (-1, 0.2))[1], rtol=1e-5
    )


@dataclass(frozen=True, eq=True)
class Shifted(core.Distribution, core.Law):
    """A law that holds an array, as a spline would its knots."""

    shift: jax.Array
    name = "Shifted"
    leaves = ("shift",)

    def law(self, scale, shapes):
        return self

    def log_sf(self, z):
        return -jnp.exp(z - self.shift)

    def log_pdf(self, z):
        return z - self.shift + self.log_sf(z)


def test_a_distributions_leaves_are_data(x64, compilations):
    x, time, event = arrays()
    y = core.right_censored(time, event)
    plain, moved = (core.fit(x, y, dist=Shifted(np.float64(shift))) for shift in (0, 1))
    assert compilations().count("jit(_fit)") == 1
    assert_allclose(moved.params.coef[0], plain.params.coef[0] - np.exp(plain.params.log_scale))
    slope = jax.grad(lambda dist: core.fit(x, y, dist=dist).params.coef[0])(Shifted(0.0))
    assert_allclose(slope.shift, -np.exp(plain.params.log_scale))
    fit = jaxaft.fit("Surv(time, event) ~ .", frame(), dist=Shifted(np.ones(1)[0]))
    assert_allclose(fit.coef, moved.params.coef)


def test_the_example_runs(capsys):
    EXAMPLE["main"]()
    assert "shape log_tail" in capsys.readouterr().out
