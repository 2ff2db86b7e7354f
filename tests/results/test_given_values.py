"""`design_matrices`, `start=`, `fixed=`, and a fit at other values or on other rows."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats

import jaxaft
from jaxaft import core
from jaxaft.batching import sizes
from tests.samples import cohort, frame, inspected, resamples

FORMULA = "Surv(time, event) ~ a + b + c"


def test_design_matrices_are_the_fits_own_and_code_new_rows_alike(veteran, x64):
    formula = "Surv(time, status) ~ ns(karno, 2) + celltype + offset(trt / 9) + strata(trt)"
    d, fit = jaxaft.design_matrices(formula, veteran), jaxaft.fit(formula, veteran)
    assert (d.columns, d.terms) == (
        tuple(fit.coef.index),
        {"ns(karno, 2)": (1, 2), "celltype": (3, 4, 5)},
    )
    assert_allclose(core.fit(d.x, d.y, offset=d.offset, x_scale=d.x_scale).loglik, fit.loglik)
    new = veteran[100:103].assign(karno=lambda rows: rows["karno"].mask([False, True, False]))
    assert_allclose(d.transform(new), np.where([[0], [1], [0]], np.nan, d.x[100:103]))
    held_out = d.read(new)
    assert held_out.index.tolist() == [100, 102]
    jax.tree.map(assert_allclose, held_out.y, d.y[np.array([100, 102])])
    assert_allclose(fit.predict_location(), d.x @ fit.coef + d.offset)
    upper = fit.predict_location(veteran[:1], level=0.95).upper
    assert_allclose(
        upper - fit.predict_location()[:1],
        1.959964 * np.sqrt(d.x[0] @ fit.vcov.iloc[:6, :6] @ d.x[0]),
    )


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("Surv(`the time`, event == 1) ~ a", frame().rename(columns={"time": "the time"}), {}),
        (
            "Surv(lower, upper, type='interval2') ~ a",
            inspected(frame()).replace(np.inf, np.nan),
            {},
        ),
        ("Surv(entry, time, event) ~ a", cohort(), {}),
        ("Surv(entry, time, event) ~ a", cohort(), {"sampling": jaxaft.LengthBiased()}),
    ],
)
def test_pointwise_terms_sum_to_the_loglik_on_old_rows_and_new(formula, data, options, tmp_path):
    weights = 1 + np.arange(len(data)) % 3
    fit = jaxaft.fit(formula, data, weights=weights, **options)
    terms = fit.pointwise_loglik()
    assert_allclose(weights @ terms, fit.loglik)
    fit.save(tmp_path / "fit", rows=False)
    assert_series_equal(jaxaft.load(tmp_path / "fit").pointwise_loglik(data[::-7]), terms[::-7])


def test_new_rows_may_all_be_censored_or_lack_a_value():
    fit, new = (
        jaxaft.fit(FORMULA, frame()),
        frame(4).assign(event=[0, 0, np.nan, 0], a=[0, 1, 2, np.nan]),
    )
    expected = np.log(np.diag(fit.predict_survival(new, new["time"]))) * [1, 1, np.nan, 1]
    assert_allclose(fit.pointwise_loglik(new), expected)
    with pytest.raises(ValueError, match="no column 'time'"):
        fit.pointwise_loglik(new.drop(columns="time"))


def test_with_params_predicts_and_scores_at_those_values_and_refits_nothing(tmp_path):
    data, fit = frame(), jaxaft.fit(FORMULA, frame())
    other = fit.with_params({"a": 0.0, "log(scale)": 0.0})
    law = stats.expon(scale=np.exp(data[["b", "c"]] @ fit.coef[["b", "c"]] + fit.coef["Intercept"]))
    assert_allclose(other.predict_mean(), law.mean())
    assert_allclose(
        other.loglik,
        np.where(data["event"], law.logpdf(data["time"]), law.logsf(data["time"])).sum(),
    )
    assert_allclose(other.with_params(fit.params.to_numpy()).loglik, fit.loglik)
    other.save(tmp_path / "fit")
    for given in (other, jaxaft.load(tmp_path / "fit")):
        assert "given to with_params" in str(given)
        for refit in (given.drop1, given.bootstrap, lambda given=given: jaxaft.lr_test(given, fit)):
            with pytest.raises(ValueError, match="given to with_params"):
                refit()
    for values, cause in (
        ([1.0], "in the order of"),
        ({"aa": 1}, "Did you mean 'a'"),
        ({"a": np.nan}, "must be finite"),
    ):
        with pytest.raises(ValueError, match=cause):
            fit.with_params(values)


def test_drawn_times_follow_the_model_and_their_seed():
    fit, new = (
        jaxaft.fit(FORMULA, frame(), dist="loglogistic"),
        frame(5000).set_axis(np.arange(5000) * 2),
    )
    times = fit.draw_times(new, seed=3)
    assert (
        stats.kstest((np.log(times) - fit.predict_location(new)) / fit.scale, "logistic").pvalue
        > 0.01
    )
    assert_series_equal(fit.draw_times(new[:9], seed=3), times[:9])
    assert (fit.draw_times(new[:9]) != times[:9]).all()


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_fixed_coefficient_is_an_offset_in_everything(in_blocks, monkeypatch, tmp_path):
    if in_blocks:
        monkeypatch.setattr(sizes, "AT_ONCE_ROWS", 4)
        monkeypatch.setattr(sizes, "BLOCK_BYTES", 2**13)
    data, weights = frame(), resamples(4, 60)
    fit, same = (
        jaxaft.fit(FORMULA, data, fixed={"a": 0.5}),
        jaxaft.fit("Surv(time, event) ~ b + c + offset(a / 2)", data),
    )
    assert (fit.coef["a"], fit.se["a"], fit.df, fit.aliased) == (0.5, 0, same.df, ())
    assert "Fixed, and so not estimated: 'a'" in str(fit)
    fit.save(tmp_path / "fit")
    for own in (fit, jaxaft.load(tmp_path / "fit")):
        assert_allclose(own.predict_mean(level=0.9), same.predict_mean(level=0.9), rtol=1e-6)
        assert_frame_equal(own.drop1().drop("a"), same.drop1())
        assert_frame_equal(
            own.bootstrap(weights).draws.drop(columns="a"), same.bootstrap(weights).draws
        )
    assert_allclose(
        fit.confint(method="profile", columns="b"),
        same.confint(method="profile", columns="b"),
        rtol=1e-5,
    )
    whole = jaxaft.fit(FORMULA, data)
    assert_allclose(jaxaft.lr_test(fit, whole), jaxaft.lr_test(same, whole))
    with pytest.raises(ValueError, match="not nested"):
        jaxaft.lr_test(jaxaft.fit("Surv(time, event) ~ b", data), fit)


def test_any_parameter_can_be_fixed():
    data = frame(200).assign(g=lambda rows: rows["c"] > 0)
    weibull, fit = jaxaft.fit(FORMULA, data), lambda **options: jaxaft.fit(FORMULA, data, **options)
    assert_allclose(fit(dist="gengamma", fixed={"(shape)": 1}).aic, weibull.aic)
    assert_allclose(fit(fixed={"log(scale)": 0}).aic, fit(dist="exponential").aic)
    assert_allclose(fit(fixed={"Intercept": 0}).aic, jaxaft.fit(f"{FORMULA} - 1", data).aic)
    assert_allclose(fit(scale="~ b", fixed={"log(scale):b": 0}).aic, weibull.aic)
    for whole in (fit(scale="~ b"), jaxaft.fit(f"{FORMULA} + strata(g)", data)):
        for place in (-2, -1):
            scale = "~ b" if "strata" not in whole.formula else None
            held = jaxaft.fit(whole.formula, data, scale=scale, fixed=whole.params.iloc[[place]])
            assert_allclose(held.params, whole.params, rtol=1e-6)
            assert jaxaft.lr_test(held, whole).df == 1
    assert_allclose(fit(fixed=weibull.params).loglik, weibull.loglik)
    for fixed, cause in (
        ({"(shape)": 11}, "from -10 to 10"),
        ({"d": 0}, "no parameter 'd'"),
        ({"a": "0"}, "one number"),
    ):
        with pytest.raises(ValueError, match=cause):
            fit(dist="gengamma", fixed=fixed)


@pytest.mark.filterwarnings("ignore::jaxaft.FitWarning")
def test_a_start_never_changes_a_single_maximum():
    data = frame().assign(d=lambda rows: 2 * rows["a"])
    for formula, start in (
        (FORMULA, {"a": 0.7}),
        (FORMULA, {"a": 1e4, "log(scale)": -9}),
        (f"{FORMULA} + d", {"d": 0.1}),
    ):
        usual = jaxaft.fit(formula, data)
        for given in (start, usual.params):
            assert_allclose(jaxaft.fit(formula, data, start=given).params, usual.params, rtol=1e-7)


def test_a_start_chooses_among_maxima_and_the_summary_says_if_another_is_higher():
    cauchy = core.Custom(
        lambda z: -jax.numpy.log(np.pi * (1 + z**2)),
        lambda z: jax.numpy.log(0.5 - jax.numpy.arctan(z) / np.pi),
    )
    data = pd.DataFrame({"time": np.exp([0, 0.1, -0.1, 0.2, 0.05, 9, 9.1])})
    usual, far = (
        jaxaft.fit("time ~ 1", data, dist=cauchy, scale=0.1, start=start)
        for start in (None, {"Intercept": 9})
    )
    assert_array_equal(np.round([usual.coef.item(), far.coef.item()]), [0, 9])
    assert "The usual starts reach" in far.notes[-1]


def test_a_distribution_free_fit_is_a_fit_with_no_likelihood():
    fit = jaxaft.size_biased_regression("width ~ 1", {"width": [1.0, 2, 4]}, order=1)
    assert isinstance(fit, jaxaft.Fit)
    assert not hasattr(fit, "loglik")
    # The population has those sizes in the ratio 4 : 2 : 1.
    assert_allclose(fit.predict_restricted_mean({"a": [0]}, [3, 9]), [[11 / 7, 12 / 7]])
    assert_allclose(fit.draw_times({"a": np.zeros(9000)}).mean(), 12 / 7, rtol=0.02)
    assert_allclose(fit.predict_location(), np.log(2))
    for ask, cause in (
        (fit.drop1, "assumes no distribution"),
        (lambda: fit.predict_hazard(None, 1), "has no hazard"),
    ):
        with pytest.raises(ValueError, match=cause):
            ask()
