"""Every route to a fit gives one answer, on columns that are nearly or wholly dependent."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxaft
from jaxaft import core
from tests.samples import frame, resamples

pytestmark = [
    pytest.mark.usefixtures("x64"),
    pytest.mark.filterwarnings("ignore::jaxaft.FitWarning"),
]
GAPS = 1e-5, 1e-7, 1e-10, 0


def twins(gap):
    """b is a plus a trace of what matters. The second frame is the same model, well scaled."""
    data = frame(60, [0.5, 0.9, 0.3])
    near = data.assign(b=data["a"] + gap * data["b"])
    return near, near.assign(b=(near["b"] - near["a"]) / (gap or 1))


@pytest.mark.parametrize("gap", GAPS)
def test_every_route_agrees(gap):
    (near, plain), formula, weights = twins(gap), "Surv(time, event) ~ a + b + c", resamples(5, 60)
    expected, d = jaxaft.fit(formula, plain), jaxaft.design_matrices(formula, near)
    fit, sel = (
        jaxaft.fit(formula, near),
        jaxaft.select(formula, near, bootstrap=weights, keep=["a", "b", "c"]),
    )
    masked = jax.jit(jax.vmap(lambda mask: core.fit(d.x, d.y, mask=mask)))(
        np.array([[1, 1, 1, 1], [1, 0, 1, 1], [0, 1, 1, 1]])
    )
    direct = core.fit(d.x, d.y)
    logliks = fit.loglik, direct.loglik, masked.loglik[0], -sel.envelope["loss"].item() / 2
    assert_allclose(logliks, expected.loglik, atol=1e-4)
    others = [
        jaxaft.fit(f"Surv(time, event) ~ {terms}", rows).loglik
        for terms, rows in (("b + c", near), ("0 + a + b + c", plain))
    ]
    assert_allclose(masked.loglik[1:], others, atol=1e-4)
    assert_array_equal(direct.aliased, fit.coef.isna())
    assert_allclose(
        [direct.params.coef[3], direct.vcov[3, 3]],
        [expected.coef["c"], expected.se["c"] ** 2],
        rtol=1e-4,
    )

    slopes = jax.vmap(lambda w: core.fit(d.x, d.y, weights=w).params.coef[3])(weights)
    draws = [boot.draws["c"] for boot in (fit.bootstrap(weights), sel.coefficients())]
    assert_allclose([slopes, *draws], [expected.bootstrap(weights).draws["c"]] * 3, rtol=1e-4)


@pytest.mark.parametrize("gap", GAPS)
def test_every_least_squares_agrees(gap):
    (near, plain), formula, weights = twins(gap), "time ~ a + b + c", resamples(3, 60)
    x, y = np.c_[np.ones(60), plain[["a", "b", "c"]]], np.log(near["time"].to_numpy())
    coef = np.linalg.lstsq(x, y)[0]
    loss = 60 * np.log(np.mean((y - x @ coef) ** 2))
    sel = jaxaft.select(
        formula, near, loss="least_squares", keep=["a", "b", "c"], bootstrap=weights
    )
    fit, direct = sel.refit(), core.least_squares(jaxaft.design_matrices(formula, near).x, y)
    losses = (
        sel.envelope["loss"].item(),
        *(60 * np.log(rss / 60) for rss in (direct.rss, (fit.residuals() ** 2).sum())),
    )
    assert_allclose(losses, loss, atol=1e-3)
    assert_allclose([fit.coef["c"], direct.coef[3], sel.average().coef["c"]], coef[3], rtol=1e-4)
    expected = [np.linalg.lstsq(x * w[:, None] ** 0.5, y * w**0.5)[0][3] for w in weights]
    assert_allclose(
        [fit.bootstrap(weights).draws["c"], sel.coefficients().draws["c"]],
        [expected] * 2,
        rtol=1e-4,
    )


@pytest.mark.parametrize("gap", [1e-7, 0])
def test_a_simulation_agrees_with_its_own_data_set(gap):
    scenario = jaxaft.Scenario(60, [1, 0.5, 0, 0.3], covariates=twins(gap)[0][["a", "b", "c"]])
    data = scenario.draw()
    fit, sel = jaxaft.fit("time ~ a + b + c", data), jaxaft.select("time ~ a + b + c", data)

    def means(analysis):
        return jaxaft.simulate(scenario, analysis, data_sets=1).set_index("statistic")["mean"]

    assert_allclose(means(lambda d: core.fit(d.x, d.y).loglik)["value"], fit.loglik, atol=1e-6)
    assert_allclose(means(jaxaft.Fitting())["estimate"], fit.coef if gap else np.nan, rtol=1e-5)
    assert_array_equal(
        means(jaxaft.Selecting())["aic_keeps"][1:], np.isin(["a", "b", "c"], sel.model_at(2))
    )


def test_derivatives_follow_the_whitened_columns():
    near, plain = (
        jaxaft.design_matrices("Surv(time, event) ~ a + b + c", data) for data in twins(1e-7)
    )

    @jax.jit
    def slopes(x):
        def both(w):
            return jnp.array(
                [
                    core.fit(x, near.y, weights=w).params.coef[3],
                    core.least_squares(x, near.y.log_time, weights=w).coef[3],
                ]
            )

        return jax.jacrev(both)(jnp.ones(60))

    assert_allclose(slopes(near.x), slopes(plain.x), atol=1e-7)


def test_a_row_that_never_counts_cannot_make_columns_look_alike():
    d = jaxaft.design_matrices("Surv(time, event) ~ a + b + c", frame())
    x, weights = d.x.copy(), resamples(3, 60) * (np.arange(60) > 0)
    x[0, 1:3] = 1e18
    fits = [
        jax.vmap(lambda w, x=x: core.fit(x, d.y, weights=w).params.coef)(weights) for x in (x, d.x)
    ]
    assert_allclose(*fits, rtol=1e-9)
