import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import jaxaft
from jaxaft.batching import sizes
from tests.samples import StudentT, cohort, frame, resamples

COHORT, WHOLE = "Surv(entry, time, event) ~ a + b + c", "whole ~ a + b + c"
LENGTH, SIZE, CURRENT = jaxaft.LengthBiased(), jaxaft.SizeBiased(), jaxaft.CurrentDuration()
POPULATION = frame(50, seed=7).assign(count=np.resize([1, 4], 50))


def test_a_size_biased_lognormal_is_the_ordinary_one_moved_by_k_variances():
    data = cohort()
    plain = jaxaft.fit(WHOLE, data, dist="lognormal")
    fit = jaxaft.fit(WHOLE, data, dist="lognormal", sampling=jaxaft.SizeBiased(order=2))
    assert_allclose(fit.coef, plain.coef - [2 * plain.scale**2, 0, 0, 0])
    assert_allclose([fit.scale, fit.loglik], [plain.scale, plain.loglik])
    for kind in ("cox_snell", "deviance"):
        assert_allclose(fit.residuals(kind), plain.residuals(kind), atol=1e-7)
    assert "Size-biased sample of order 2" in str(fit)


def test_length_bias_is_not_the_survival_function_of_the_size_biased_law():
    data = cohort()
    x, fit = np.c_[np.ones(200), data[["a", "b", "c"]]], jaxaft.fit(COHORT, data, sampling=LENGTH)

    def loss(values):
        law = stats.weibull_min(np.exp(-values[4]), scale=np.exp(x @ values[:4]))
        seen = np.where(data["event"], law.logpdf(data["time"]), law.logsf(data["time"]))
        return -(seen - np.log(law.mean())).sum()

    best = optimize.minimize(loss, np.r_[1.0, 0, 0, 0, 0])
    assert_allclose(fit.params, best.x, atol=1e-5)
    assert_allclose(fit.loglik, -best.fun)
    without_entry = jaxaft.fit("Surv(time, event) ~ a + b + c", data, sampling=LENGTH)
    assert_allclose(without_entry.params, fit.params)
    assert "delayed" not in str(fit)
    with pytest.raises(ValueError, match="needs Surv\\(entry, time, event\\)"):
        without_entry.residuals("martingale")
    hazards = fit.predict_cumulative_hazard(data[:1], data["time"][0], given="entry")
    assert_allclose(fit.residuals("cox_snell")[0], hazards)


def test_a_level_without_events_has_a_finite_mean_under_length_bias():
    data = cohort().assign(c=lambda data: ~data["event"] & (data.index < 40))
    fit = jaxaft.fit(COHORT, data, sampling=LENGTH)
    assert fit.diverging == ()
    assert fit.se["c"] < 1


def test_a_weight_function_with_jumps_and_bends_is_integrated_and_a_power_is_size_bias():
    data = cohort(60).query("whole > 0.5").assign(arm=lambda d: np.where(d["c"] > 0, "p", "q"))

    def weight(t, x):
        return (t > 0.5) * np.minimum(t, np.where(x.arm == "p", 3, 5)) * (1 + (t > 7))

    fit, total = jaxaft.fit(WHOLE, data, sampling=weight), 0
    units = np.exp(np.c_[np.ones(len(data)), data[["a", "b", "c"]]] @ fit.coef)
    for row, unit in zip(data.itertuples(), units, strict=True):

        def density(t, row=row, unit=unit, shape=fit.shape):
            return weight(t, row) * shape / t * (t / unit) ** shape * np.exp(-((t / unit) ** shape))

        total += np.log(density(row.whole) / integrate.quad(density, 0.5, 300, points=[3, 5, 7])[0])
    assert_allclose(fit.loglik, total, rtol=0, atol=1e-6)

    power, named = (
        jaxaft.fit(WHOLE, data, sampling=s) for s in (lambda t, x: t * x["a"] ** 2, SIZE)
    )
    assert_allclose(power.params, named.params, atol=1e-6)
    assert_allclose(power.vcov, named.vcov, atol=1e-6)
    assert_allclose(power.residuals("cox_snell"), named.residuals("cox_snell"), atol=1e-5)
    with pytest.raises(jaxaft.FitError, match=r"E\(w \| x\) is infinite"):
        jaxaft.fit(WHOLE, data, sampling=lambda t, x: np.exp(t / 100), dist="lognormal")


def test_a_reference_sample_sharpens_the_slopes_and_its_noise_is_counted():
    data = cohort(150)
    options = {"sampling": LENGTH, "population": POPULATION, "population_counts": "count"}
    fit, conditional = (
        jaxaft.fit(COHORT, data, **options),
        jaxaft.fit(COHORT, data, sampling=LENGTH),
    )
    repeated = POPULATION[:25].loc[POPULATION.index[:25].repeat(POPULATION["count"][:25])]
    counted = jaxaft.fit(COHORT, data, **options | {"population": POPULATION[:25]})
    assert_allclose(
        jaxaft.fit(COHORT, data, sampling=LENGTH, population=repeated).vcov, counted.vcov
    )
    assert (fit.se[1:] < conditional.se[1:]).all()
    assert (fit.n, "125 units of the population" in str(fit)) == (150, True)

    def moved(step):
        weights = 1 + step * (data.index == 3)
        return jaxaft.fit(COHORT, data, weights=weights, weight_kind="frequency", **options).params

    assert_allclose(fit.residuals("dfbeta").loc[3], (moved(1e-3) - moved(-1e-3)) / 2e-3, rtol=1e-4)
    robust = jaxaft.fit(COHORT, data, robust=True, **options)
    assert_allclose(fit.bootstrap(400).se[:4], robust.se, rtol=0.15)
    smaller = jaxaft.fit("Surv(entry, time, event) ~ a + b", data, **options)
    assert_allclose(
        fit.drop1()["statistic"]["c"], jaxaft.lr_test(smaller, fit).statistic, atol=1e-6
    )
    with pytest.raises(ValueError, match="differ in sampling= or population="):
        jaxaft.lr_test(smaller, conditional)


def test_a_sampled_fit_in_blocks_equals_one_at_once(monkeypatch):
    data = cohort(1001)
    expected = jaxaft.fit(COHORT, data, sampling=LENGTH)
    monkeypatch.setattr(sizes, "AT_ONCE_ROWS", 1000)
    monkeypatch.setattr(sizes, "PILOT_ROWS", 1024)
    monkeypatch.setattr(sizes, "BLOCK_BYTES", 2**15)
    actual = jaxaft.fit(
        COHORT,
        pd.concat([data, data[:50]]),
        weights=np.r_[[0.5] * 50, [1] * 951, [0.5] * 50],
        weight_kind="frequency",
        sampling=LENGTH,
    )
    assert_allclose(actual.params, expected.params, rtol=1e-6)
    assert_allclose(actual.se, expected.se, rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "sampling", "tolerance"),
    [(COHORT, LENGTH, 0.05), (WHOLE, SIZE, 0.05), ("entry ~ a + b + c", CURRENT, 0.15)],
)
def test_the_corrected_curve_is_the_populations_and_the_sampled_one_is_not(
    formula, sampling, tolerance
):
    fit, population = (
        jaxaft.fit(formula, cohort(4000), sampling=sampling),
        frame(10**5, (0.5, -0.3, 0), censored=0),
    )
    figure = fit.plot("bias")
    corrected, fitted, sampled = (
        np.abs(shares - stats.ecdf(population["time"]).sf.evaluate(times)).max()
        for times, shares in (line.get_data() for line in figure.axes[0].lines)
    )
    assert max(corrected, fitted) < tolerance
    assert sampled > (0.05 if sampling is CURRENT else 0.25)
    expected, observed = fit.plot("probability").axes[0].lines[0].get_data()
    assert np.abs(expected - observed)[np.abs(expected) < 1.5].max() < 0.25
    plt.close("all")


def test_the_stationarity_statistic_counts_each_cases_own_sign_with_ties_and_weights():
    data = cohort(80).assign(w=resamples(1, 80)[0])
    before, after = np.ceil(data["entry"]), np.ceil(data["time"] - data["entry"])
    data = data.assign(entry=before / 10, time=(before + after) / 10)
    a, v, event = (np.repeat(c.to_numpy(), data["w"]) for c in (before, after, data["event"]))
    longer, shorter = ((a > v) & event).sum(), np.where(event, a < v, a <= v).sum()
    expected = (longer - shorter) / np.sqrt(longer + shorter)
    test = jaxaft.stationarity_test("Surv(entry, time, event)", data, weights="w")
    assert_allclose([test.statistic, test.p], [expected, 2 * stats.norm.sf(abs(expected))])


def test_the_stationarity_test_keeps_its_level_when_censoring_depends_on_x():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(1000):
        x = rng.random(300) < 0.5
        # Length-biased exponential times, ten times as long and far less censored where x holds.
        whole = rng.gamma(2, size=300) * np.where(x, 10, 1)
        entry = whole * rng.random(300)
        end = entry + rng.exponential(np.where(x, 50, 0.3))
        data = {"entry": entry, "time": np.minimum(whole, end), "event": whole <= end}
        rejected.append(jaxaft.stationarity_test("Surv(entry, time, event)", data).p < 0.05)
    assert 0.03 < np.mean(rejected) < 0.07


def test_a_cohort_of_recent_onsets_is_pointed_to_delayed_entry():
    fit = jaxaft.fit(COHORT, cohort(400).query("entry < 3"), sampling=LENGTH)
    assert fit.stationarity_test().p < 1e-4
    assert "rising incidence" in " ".join(str(fit).split())
    assert "Use delayed entry" in " ".join(str(fit).split())
    assert len(fit.plot("stationarity").axes[0].lines) == 2
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(time, event) ~ a", {"sampling": SIZE}, r"censored in rows .*LengthBiased\(\)"),
        ("Surv(time, event) ~ a", {"sampling": CURRENT}, "needs every time to be exact"),
        ("Surv(entry, whole, 1) ~ a", {"sampling": SIZE}, "has entry times"),
        ("Surv(time, event, type='left') ~ a", {"sampling": LENGTH}, "left-censored in rows"),
        (WHOLE, {"sampling": jaxaft.SizeBiased}, r"takes jaxaft.SizeBiased\(order=1\)"),
        (WHOLE, {"sampling": "length"}, "sampling= takes"),
        (WHOLE, {"sampling": SIZE, "dist": "loglogistic", "scale": 1}, "finite mean.*at scale=1"),
        (WHOLE, {"sampling": SIZE, "dist": StudentT()}, "finite mean.*at any scale"),
        (WHOLE, {"sampling": lambda t, x: t > 2}, "is 0 in rows .*never have been drawn"),
        (WHOLE, {"sampling": lambda t, x: t - 0.01}, "negative or not a number in rows"),
        (WHOLE, {"sampling": lambda t, x: t * x["wide"]}, "no column 'wide'"),
        (WHOLE, {"sampling": lambda t, x: np.ceil(10 * t)}, "more than 16 places"),
        (WHOLE, {"population": POPULATION}, "needs sampling="),
        (WHOLE, {"sampling": SIZE, "population": POPULATION[["a"]]}, "population=.*no column 'b'"),
        (
            WHOLE,
            {"sampling": SIZE, "population": POPULATION, "population_counts": np.full(50, 0.02)},
            "not whole",
        ),
        ("I(1 + a * 0 + (a > 0)) ~ 1", {"sampling": CURRENT}, "durations look uniform"),
    ],
)
def test_what_a_scheme_cannot_describe_is_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        jaxaft.fit(formula, cohort(), **options)


def test_an_estimated_log_logistic_scale_stays_where_the_moment_exists():
    data = cohort().assign(whole=lambda data: data["whole"] ** 8)
    plain, fit = (jaxaft.fit(WHOLE, data, dist="loglogistic", sampling=s) for s in (None, SIZE))
    assert fit.scale < 1 < plain.scale
