import math
from itertools import permutations

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, stats

import jaxaft
from jaxaft.batching import sizes
from jaxaft.core.likelihood import Data
from jaxaft.core.solver import prepare, solve
from jaxaft.design import build_design
from jaxaft.estimators.nonparametric import survival_curve
from tests.samples import arrays, frame, inspected, resamples

FORMULA = "Surv(time, event) ~ ."
INTERVALS = "Surv(lower, upper, type='interval2') ~ ."
CRITICAL = stats.chi2.ppf(0.95, 1)


def test_frequency_weights_equal_repeated_rows_in_everything():
    data = frame().assign(w=resamples(1, 60)[0] * 2)
    repeated = data.loc[data.index.repeat(data["w"])].drop(columns="w")
    formula = "Surv(time, event) ~ center(a) + cr(b, df=3, constraints='center') + c"
    a, b = (
        jaxaft.fit(formula, data, weights="w", weight_kind="frequency", robust=True),
        jaxaft.fit(formula, repeated, robust=True),
    )
    for name in ("n", "events", "coef", "vcov", "loglik", "bic", "concordance"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=1e-7)
    assert_allclose(a.bootstrap(20).draws, b.bootstrap(20).draws, rtol=1e-6)
    a, b = (
        jaxaft.select(FORMULA, data, weights="w", bootstrap=30),
        jaxaft.select(FORMULA, repeated, bootstrap=30),
    )
    assert (a.terms, a.lambda_max) == (b.terms, 4 * math.log(120))
    pd.testing.assert_frame_equal(a.model_probabilities(), b.model_probabilities())


def test_a_constant_factor_in_sampling_weights_changes_nothing():
    weights = np.random.default_rng(0).uniform(1, 5, 60)
    a, b = (
        jaxaft.select(
            FORMULA, frame(), weights=factor * weights, weight_kind="sampling", bootstrap=30
        )
        for factor in (1, 1e6)
    )
    pd.testing.assert_frame_equal(a.model_probabilities(), b.model_probabilities())
    a, b = a.refit(), b.refit()
    assert_allclose([a.n, a.bic, *a.se], [60, b.bic, *b.se])
    assert "standard errors are robust" in str(a)
    for refused in (a.drop1, lambda: a.confint(method="profile"), lambda: jaxaft.lr_test(a, b)):
        with pytest.raises(ValueError, match="Likelihood ratios do not hold"):
            refused()
    assert_allclose(a.drop1(test="wald")["p"], a.summary().table["p"][1:])


def test_dfbeta_and_the_sandwich_are_derivatives_in_the_weights():
    data, options = inspected(frame(40)), {"scale": "~ a", "dist": "lognormal"}
    fit = jaxaft.fit(INTERVALS, data, cluster=np.arange(40) // 2, **options)
    slopes = np.array(
        [
            np.subtract(
                *(
                    jaxaft.fit(INTERVALS, data, weights=1 + h, **options).params
                    for h in (step, -step)
                )
            )
            / 2e-4
            for step in 1e-4 * np.eye(40)
        ]
    )
    assert_allclose(fit.residuals("dfbeta"), slopes, atol=1e-7)
    by_cluster = slopes[::2] + slopes[1::2]
    assert_allclose(fit.vcov, by_cluster.T @ by_cluster, atol=1e-7)


def test_the_bootstrap_refits_each_resample_and_draws_whole_clusters():
    data, weights = frame(), resamples(5, 60)
    draws = jaxaft.fit(FORMULA, data).bootstrap(weights).draws
    assert_allclose(
        draws, [jaxaft.fit(FORMULA, data, weights=w).params for w in weights], rtol=1e-8
    )
    # Copies in one cluster add no information.
    copies = jaxaft.fit(FORMULA, pd.concat([data, data]), cluster=np.tile(np.arange(60), 2))
    expected = jaxaft.fit(FORMULA, data, robust=True)
    assert_allclose(copies.vcov, expected.vcov, rtol=1e-8)
    result = copies.bootstrap(500, seed=3)
    assert_allclose(result.draws, expected.bootstrap(500, seed=3).draws, rtol=1e-6)
    assert_allclose(result.se[:4], expected.se, rtol=0.25)
    assert_allclose(result.confint(0.9).T, np.quantile(result.draws, [0.05, 0.95], axis=0))


def test_huge_frequencies_are_resampled_without_repeating_the_rows():
    fit = jaxaft.fit(
        FORMULA, frame(), weights=np.full(60, 1e9), weight_kind="frequency", robust=True
    )
    assert_allclose(fit.bootstrap(500).se[:4], fit.se, rtol=0.15)


def test_a_resample_that_loses_a_level_lacks_that_coefficient_alone():
    data = frame(censored=0)
    fit, weights = jaxaft.fit(FORMULA, data.assign(c=data.index < 2)), resamples(50, 60)
    lost = (weights[:, :2] == 0).all(axis=1)
    with pytest.warns(jaxaft.FitWarning, match=f"In {lost.sum()} resamples there is no finite"):
        draws = fit.bootstrap(weights).draws
    assert_array_equal(draws.isna(), np.outer(lost, draws.columns == "c"))


def test_profile_limits_have_their_closed_forms():
    data = frame(censored=0)
    fit = jaxaft.fit(FORMULA, data, dist="lognormal")
    # Least squares: the deviance is n·log(1 + (β − estimate)²/(n·se²)).
    margin = fit.se * np.sqrt(60 * np.expm1(CRITICAL / 60))
    assert_allclose(
        fit.confint(method="profile").T, [fit.coef - margin, fit.coef + margin], rtol=1e-7
    )
    assert_allclose(fit.confint(0.9).T, stats.norm.interval(0.9, fit.coef, fit.se))


def test_a_diverging_coefficient_has_a_finite_profile_limit():
    data = {"time": [2.0, 3.0, 7.0, 4.0, 5.0], "event": [1, 1, 1, 0, 0], "arm": [0, 0, 0, 1, 1]}
    with pytest.warns(jaxaft.FitWarning, match="no events where arm is 1"):
        fit = jaxaft.fit(FORMULA, data, dist="exponential")
    lower = optimize.brentq(lambda b: 6 * np.log(1 + 9 * np.exp(-b) / 12) - CRITICAL, -5, 5)
    assert_allclose(fit.confint(method="profile", columns="arm"), [[lower, np.inf]], rtol=1e-6)
    assert_allclose(
        fit.drop1().loc["arm", ["statistic", "df"]], [6 * np.log(21 / 12), 1], rtol=1e-6
    )
    assert fit.residuals("martingale").tolist()[3:] == [0, 0]


def test_nested_models_are_tested_and_others_refused():
    data = frame()
    full = jaxaft.fit("Surv(time, event) ~ a * b", data)
    small = jaxaft.fit("Surv(time, event) ~ b", data)
    test = jaxaft.lr_test(full, small)
    assert_allclose(test, [2 * (full.loglik - small.loglik), 2, stats.chi2.sf(test.statistic, 2)])
    assert_allclose(full.drop1().loc["a"], [*test, small.loglik, small.aic])
    exponential = jaxaft.fit("Surv(time, event) ~ b", data, dist="exponential")
    assert jaxaft.lr_test(exponential, full).df == 3
    for other, reason in [
        (jaxaft.fit("Surv(time, event) ~ c", data), "lacks a term"),
        (jaxaft.fit("Surv(time, event) ~ b", data, dist="lognormal"), "not a case of"),
        (jaxaft.fit("Surv(time, event) ~ b", data[1:]), "not on the same times"),
        (full, "same number of parameters"),
    ]:
        with pytest.raises(ValueError, match=reason):
            jaxaft.lr_test(other, full)
    with pytest.raises(ValueError, match="scale cannot take the form"):
        jaxaft.lr_test(small, jaxaft.fit("Surv(time, event) ~ a * b", data, scale=2))


def test_distributions_are_compared_on_the_same_rows():
    table = jaxaft.compare_distributions(FORMULA, frame(), dists=["lognormal", "weibull"])
    assert table.index.tolist() == ["weibull", "lognormal"]
    assert_allclose(table["aic"], [jaxaft.fit(FORMULA, frame(), dist=d).aic for d in table.index])
    data = {"time": [5, 8, 9, 12, 15], "event": [0, 0, 0, 0, 1]}
    with pytest.warns(jaxaft.FitWarning, match="note on 'weibull'"):
        table = jaxaft.compare_distributions(FORMULA, data, dists=["weibull", "exponential"])
    assert "scale goes to 0" in table["note"].iloc[-1]


def test_hazard_ratios_and_the_shape_are_the_weibulls_other_form():
    fit = jaxaft.fit(FORMULA, frame())
    summary, hazards = fit.summary(), fit.predict_hazard({"a": [0, 1], "b": 0, "c": 0}, 2.0)
    assert_allclose(summary.table.loc["a", "hazard_ratio"], hazards[1] / hazards[0])
    slope = np.array([0, -1, 0, 0, fit.coef["a"]]) / fit.scale
    limits = stats.norm.interval(
        0.95, -fit.coef["a"] / fit.scale, np.sqrt(slope @ fit.vcov @ slope)
    )
    assert_allclose(summary.table.loc["a", ["hazard_lower", "hazard_upper"]], np.exp(limits))
    scale, shape = summary.distribution[["estimate", "lower", "upper"]].to_numpy()
    assert_allclose(shape, 1 / scale[[0, 2, 1]])
    assert "hazard" not in str(jaxaft.fit(FORMULA, frame(), scale="~ a"))


def test_residuals_of_intervals_are_their_means_over_the_interval():
    data = inspected(frame())
    fit = jaxaft.fit(INTERVALS, data)
    unit = fit.predict_quantile(p=1 - np.exp(-1))
    start, stop = ((data[end] / unit) ** fit.shape for end in ("lower", "upper"))
    means = [
        a if a == b else stats.expon.expect(lb=a, ub=b, conditional=True)
        for a, b in zip(start, stop, strict=True)
    ]
    assert_allclose(fit.residuals("martingale"), 1 - np.array(means), atol=1e-8)
    assert_allclose(fit.residuals("martingale").sum(), 0, atol=1e-8)
    assert_allclose(fit.residuals("cox_snell"), np.where(stop == np.inf, start, means))
    row = ((start > 0) & (start < stop) & (stop < np.inf)).idxmax()
    a, b = start[row], stop[row]
    assert_allclose(fit.residuals("standardised")[row], np.log(a * b) / 2)
    best = np.log(b / a) / (b - a)
    gain = np.log(
        integrate.quad(stats.expon.pdf, best * a, best * b)[0] / (np.exp(-a) - np.exp(-b))
    )
    assert_allclose(fit.residuals("deviance")[row], np.sign(1 - best) * np.sqrt(2 * gain))


def test_splitting_follow_up_changes_neither_the_fit_nor_the_summed_residuals():
    data = frame()
    halves = pd.concat(
        [data.assign(entry=0, time=data["time"] / 2, event=False), data.eval("entry = time / 2")]
    )
    whole, split = jaxaft.fit(FORMULA, data), jaxaft.fit("Surv(entry, time, event) ~ .", halves)
    assert_allclose(split.vcov, whole.vcov, rtol=1e-7)
    assert_allclose([split.loglik, split.concordance], [whole.loglik, whole.concordance])
    assert_allclose(
        split.residuals("martingale").groupby(level=0).sum(), whole.residuals("martingale")
    )


def test_concordance_of_intervals_counts_the_pairs_whose_order_is_known():
    data = inspected(frame()).round({"a": 0})
    fit = jaxaft.fit("Surv(lower, upper, type='interval2') ~ a", data)
    lower, upper, score = data["lower"], data["upper"], fit.predict_mean()
    known = [
        (i, j)
        for i, j in permutations(range(60), 2)
        if upper[i] <= lower[j] and upper[i] < upper[j]
    ]
    assert_allclose(
        fit.concordance, np.mean([(1 + np.sign(score[j] - score[i])) / 2 for i, j in known])
    )


def test_turnbulls_curve_of_current_status_data_is_the_isotonic_regression():
    visits = np.repeat([1.0, 2, 3, 4], 5)
    failed = np.tile(np.arange(5), 4) < np.repeat([1, 3, 2, 4], 5)
    data = {"lower": visits * ~failed, "upper": np.where(failed, visits, np.inf)}
    curve = survival_curve(build_design(INTERVALS, data).times, np.ones(20))
    assert_allclose(curve, [[1, 2, 3, 4], [0.8, 0.5, 0.5, 0.2]], atol=1e-4)


@pytest.mark.parametrize(
    "case", ["plain", "rare level", "aliased", "no events in a level", "strata"]
)
@pytest.mark.filterwarnings("ignore::jaxaft.FitWarning")
def test_fitting_in_blocks_equals_fitting_at_once(case, monkeypatch):
    data = frame(3001).sort_values("time").assign(w=np.resize([1, 2, 3], 3001))
    data["c"] = {
        "rare level": data.index.isin(data.index[data["event"]][-2:]),
        "aliased": data["a"] + 2e4,
        "no events in a level": ~data["event"] & (data["c"] > 2),
    }.get(case, 2e4 + data["c"])
    formula = FORMULA + " + strata(b > 0) + offset(w / 9)" * (case == "strata")
    expected = jaxaft.fit(formula, data, weights="w")
    monkeypatch.setattr(sizes, "AT_ONCE_ROWS", 1000)
    monkeypatch.setattr(sizes, "PILOT_ROWS", 512)
    actual = jaxaft.fit(formula, data, weights="w")
    assert actual.notes == expected.notes
    assert_allclose(actual.params, expected.params, rtol=1e-7)
    assert_allclose(actual.se, expected.se, rtol=1e-5)
    assert_allclose(actual.loglik, expected.loglik, rtol=0, atol=1e-7)


def test_a_large_uncensored_lognormal_fit_is_least_squares():
    data = frame(200_001, censored=0)
    fit, x = (
        jaxaft.fit(FORMULA, data, dist="lognormal"),
        np.c_[np.ones(len(data)), data.iloc[:, :3]],
    )
    coef, (rss,), *_ = np.linalg.lstsq(x, np.log(data["time"]))
    assert_allclose(fit.coef, coef, rtol=0, atol=1e-9)
    assert_allclose(fit.se, np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * rss / len(x)), rtol=1e-6)


def test_a_lane_with_no_weight_does_not_hold_up_its_tile(x64):
    x, time, event = arrays()
    problem = prepare(Data.of(x, jaxaft.core.right_censored(time, event)), jaxaft.core.Weibull())
    run = jax.jit(lambda weights: solve(problem, weights).climb.iterations)
    assert run(np.zeros(len(x))) <= run(np.ones(len(x)))
