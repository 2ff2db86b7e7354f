import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import jaxaft
from jaxaft import Scenario, batching, simulate

PAPER = Scenario(30, [0.1, 0, 0, 0.9, 0.8], censoring=0.5)


def by_name(table):
    return table.set_index(["statistic", "term"]).sort_index()


def test_the_built_in_analyses_are_fit_and_select_on_the_same_data():
    data = [PAPER.draw(seed=3, index=index) for index in range(12)]
    fits = [jaxaft.fit("Surv(time, event) ~ .", rows) for rows in data]
    table, coef = simulate(PAPER, data_sets=12, seed=3), pd.DataFrame([fit.coef for fit in fits])
    estimates = table[table["statistic"] == "estimate"]
    assert_allclose(estimates[["mean", "mc_error", "sd"]].T, [coef.mean(), coef.sem(), coef.std()])
    covered = [fit.confint().loc["x3"].prod() > 0 for fit in fits]
    assert by_name(table).loc[("rejection", "x3"), "mean"] == pytest.approx(np.mean(covered))

    selections = [jaxaft.select("Surv(time, event) ~ .", rows) for rows in data]
    means = by_name(simulate(PAPER, jaxaft.Selecting(), data_sets=12, seed=3))["mean"]
    for rule in ("curve", "aic", "bic"):
        models = [sel.model if rule == "curve" else sel.model_at(rule) for sel in selections]
        assert_allclose(
            means[f"{rule}_finds_truth", ""], np.mean([m == ("x3", "x4") for m in models])
        )
        assert_allclose(means[f"{rule}_keeps", "x1"], np.mean(["x1" in m for m in models]))


def test_a_selections_own_bootstrap_is_selects_with_the_same_weights():
    scenario = Scenario(30, [0.1, 0.9])

    def weights(data):
        return jax.vmap(lambda i: jaxaft.core.bootstrap_weights(data.key, i, 30))(jnp.arange(8))

    counts = simulate(scenario, weights, data_sets=1)["mean"][1:].to_numpy().reshape(8, 30)
    sel = jaxaft.select("time ~ x1", scenario.draw(), bootstrap=counts)
    means = by_name(simulate(scenario, jaxaft.Selecting(bootstrap=8), data_sets=1))["mean"]
    assert_allclose(means["truth_probability", ""], sel.pairwise_inclusion().iloc[0, 0], atol=1e-6)


def test_censoring_is_calibrated_and_sampling_tilts_whole_units_only():
    options = {"covariates": pd.DataFrame({"g": [0, 1]}), "sampling": jaxaft.LengthBiased()}
    scenarios = {
        "whole": Scenario(100, [0, np.log(4)], censoring=0.6, **options),
        "fixed": Scenario(100, [0, np.log(4)], censoring=0.1, fixed_covariates=True, **options),
    }
    table = simulate(
        scenarios, lambda data: {"x": data.x.mean(0), "entry": data.entry.mean()}, data_sets=2000
    )
    means = table.set_index(["scenario", "statistic", "term"])["mean"].unstack(0)
    assert_allclose(means.loc[("censored", ""), ["whole", "fixed"]], [0.6, 0.1], atol=0.005)
    assert_allclose(means.loc[("x", "g"), ["whole", "fixed"]], [0.8, 0.5], atol=0.005)
    assert_allclose(means.loc[("entry", ""), ["whole", "fixed"]], [3.4, 2.5], rtol=0.015)


def test_failures_are_counted_and_tiles_change_nothing(monkeypatch):
    def half(data):
        return jnp.where(data.x[0, 1] > 0, data.x[0, 1] + 1e8, jnp.nan)

    scenario = Scenario(2, [0, 1], covariates=jax.random.normal)
    with pytest.warns(jaxaft.FitWarning, match=r"failed in \d\d\d data sets"):
        table = simulate(scenario, half)
    value = table.iloc[1]
    assert (value["used"] + value["failed"], abs(value["failed"] - 500) < 50) == (1000, True)
    assert abs(value["mean"] - 1e8 - np.sqrt(2 / np.pi)) < 3 * value["mc_error"]
    monkeypatch.setattr(batching, "choose_layout", lambda *_, **__: batching.Layout(3, 12))
    with pytest.warns(jaxaft.FitWarning):
        assert_frame_equal(simulate(scenario, half), table, rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censoring": 30}, "censoring is a share"),
        ({"censoring": 0.3, "sampling": jaxaft.SizeBiased()}, "needs LengthBiased"),
        ({"dist": "loglogistic", "sampling": jaxaft.SizeBiased()}, "lacks the moment"),
        ({"covariates": np.ones((5, 3))}, "coef needs 4 values"),
        ({"covariates": pd.DataFrame({"arm": ["a", "b"]})}, "'arm' holds text"),
        ({"dist": "gengamma"}, "shape is given"),
    ],
)
def test_a_scenario_that_cannot_be_drawn_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        simulate(Scenario(30, [0, 1], **options))
