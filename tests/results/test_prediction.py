from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import jaxaft
from tests.samples import StudentT, frame

FORMULA = "Surv(time, event) ~ a + b"
NEW = pd.DataFrame({"a": [0.3, -1.0], "b": [0.0, 1.5]}, ["x", "y"])
TIMES = np.array([0.01, 1.0, 6.0])


@cache
def fitted(dist, scale=None):
    return jaxaft.fit(FORMULA, frame(200), dist=dist, scale=scale)


def scipy_law(dist, unit, scale, q):
    if dist == "gengamma":
        return stats.gengamma(q**-2, q / scale, scale=unit * abs(q) ** (2 * scale / q))
    return {
        "weibull": stats.weibull_min(1 / scale, scale=unit),
        "lognormal": stats.lognorm(scale, scale=unit),
        "loglogistic": stats.fisk(1 / scale, scale=unit),
        "gamma": stats.gamma(scale**-2, scale=unit * scale**2),
    }[dist]


@pytest.mark.parametrize("dist", ["weibull", "lognormal", "loglogistic", "gamma", "gengamma"])
def test_each_prediction_is_scipys(dist):
    for scale, q in [(0.1, 2.5), (0.8, -0.6), (0.95, 0.05)]:
        fit = jaxaft.Fit.with_params(
            fitted(dist), [0.5, 0.2, -0.1, np.log(scale), q][: len(fitted(dist).params)]
        )
        law = scipy_law(dist, np.exp(0.5 + 0.2 * 0.3), scale, q)
        new, times = NEW[:1], law.ppf([1e-4, 0.4, 0.9999])
        given = times[1]
        area = [
            integrate.quad(law.sf, 0, t, epsabs=0, points=times[times < t], limit=200)[0]
            for t in times
        ]
        for actual, expected in [
            (fit.predict_survival(new, times), law.sf(times)),
            (fit.predict_survival(new, times, given=given), [1, 1, 1e-4 / 0.6]),
            (fit.predict_cumulative_hazard(new, times), -law.logsf(times)),
            (fit.predict_hazard(new, times), law.pdf(times) / law.sf(times)),
            (fit.predict_quantile(new, [1e-4, 0.4, 0.9999]), times),
            (fit.predict_quantile(new, 0.5, given=given), law.isf(0.3)),
            (fit.predict_mean(new), law.mean()),
            (fit.predict_restricted_mean(new, times), area),
            (fit.predict_remaining_life(new, given), (law.mean() - area[1]) / 0.6),
            (fit.predict_remaining_life(new, 0), law.mean()),
        ]:
            assert_allclose(np.ravel(actual), expected, rtol=1e-7)


@pytest.mark.parametrize(("dist", "scale"), [("weibull", "~ b"), ("gengamma", None)])
def test_intervals_are_the_delta_methods(dist, scale):
    fit = fitted(dist, scale)
    values = fit.params.to_numpy()
    for method, arguments, options in [
        ("survival", [TIMES], {}),
        ("cumulative_hazard", [TIMES + 2], {"given": [1.0, 0.0]}),
        ("hazard", [TIMES], {}),
        ("quantile", [0.3], {"given": 1.0}),
        ("mean", [], {}),
        ("restricted_mean", [4.0], {}),
        ("remaining_life", [2.0], {}),
    ]:

        def predict(fit, level=None):
            result = getattr(fit, f"predict_{method}")(NEW, *arguments, level=level, **options)  # noqa: B023
            return np.log(-np.log(result)) if method == "survival" else np.log(result)  # noqa: B023

        estimate, *limits = predict(fit, 0.9).reshape(3, -1)
        slopes = np.array(
            [
                np.ravel(
                    predict(fit.with_params(values + h), 0.9)[0]
                    - predict(fit.with_params(values - h), 0.9)[0]
                )
                / 2e-5
                for h in 1e-5 * np.eye(len(values))
            ]
        )
        margin = stats.norm.isf(0.05) * np.sqrt(np.einsum("ic,ij,jc->c", slopes, fit.vcov, slopes))
        assert_allclose(np.sort(limits, axis=0), [estimate - margin, estimate + margin], rtol=1e-5)


def test_a_mean_that_does_not_exist_is_infinite():
    heavy = [
        fitted("loglogistic").with_params([0, 0, 0, 0.0]),
        fitted("gengamma").with_params([0, 0, 0, 0.0, -1.2]),
        jaxaft.fit(FORMULA, frame(200), dist=StudentT()),
    ]
    for fit in heavy:
        assert_array_equal(fit.predict_mean(NEW), np.inf)
        assert_array_equal(fit.predict_remaining_life(NEW, 2), np.inf)
    assert_array_equal(heavy[0].predict_mean(NEW, level=0.95).upper, np.inf)
    # With σ = 1, the log-logistic survival function is 1/(1 + t).
    assert_allclose(heavy[0].predict_restricted_mean(NEW, 1e6), np.log1p(1e6), rtol=1e-9)
    median_and_quartile = heavy[2].predict_quantile(NEW, [0.5, 0.75]).to_numpy()
    assert_allclose(np.diff(np.log(median_and_quartile)), heavy[2].scale * stats.t.ppf(0.75, 2))


def test_a_custom_distribution_equals_the_built_in_one():
    logistic = jaxaft.core.LogLogistic()
    own = jaxaft.fit(
        FORMULA, frame(200), dist=jaxaft.core.Custom(logistic.log_pdf, logistic.log_sf)
    )
    assert_allclose(own.vcov, fitted("loglogistic").vcov, rtol=1e-7)
    assert_allclose(own.predict_mean(NEW), fitted("loglogistic").predict_mean(NEW), rtol=1e-8)
    mismatched = jaxaft.core.Custom(jaxaft.core.LogNormal().log_pdf, logistic.log_sf)
    with pytest.raises(ValueError, match="do not describe one distribution"):
        jaxaft.fit(FORMULA, frame(), dist=mismatched)
    with pytest.raises(ValueError, match=r"Write them with jax\.numpy"):
        jaxaft.fit(FORMULA, frame(), dist=jaxaft.core.Custom(np.negative, np.exp))


def test_limits_stay_within_what_is_possible():
    fit = jaxaft.fit(FORMULA, frame(12))
    assert (fit.predict_restricted_mean(NEW, 0.05, level=0.9999).upper == 0.05).any()
    assert (fit.predict_quantile(NEW, 0.01, given=5, level=0.9999).lower == 5).any()


def test_time_zero_and_a_tiny_scale():
    fit = fitted("weibull")
    assert_array_equal(fit.predict_survival(NEW, 0, level=0.95), 1)
    assert_array_equal(fit.predict_hazard(NEW, 0), 0)
    assert_allclose(
        fitted("exponential").predict_hazard(NEW, 0), 1 / fitted("exponential").predict_mean(NEW)
    )
    sharp = fit.with_params([0, 1, 0, np.log(1e-4)])
    assert_allclose(
        sharp.predict_survival(NEW, [0.1, 1, np.exp(0.3)]), [[1, 1, np.exp(-1)], [1, 0, 0]]
    )


def test_rows_keep_their_order_and_labels_through_many_blocks():
    fit, new = fitted("weibull"), frame(40_001).set_axis(np.arange(40_001)[::-1] // 2)
    curves = fit.predict_survival(new, np.arange(1, 21))
    unit = np.exp(fit.coef["Intercept"] + new[["a", "b"]] @ fit.coef[1:]).to_numpy()[:, None]
    assert_allclose(
        curves, stats.weibull_min.sf(np.arange(1, 21) / unit, fit.shape), rtol=1e-9, atol=1e-300
    )
    assert curves.index.equals(new.index)
    assert list(curves.columns) == list(range(1, 21))
    assert fit.predict_mean(new[:0]).empty
    assert_allclose(fit.predict_mean(), fit.predict_mean(frame(200)))


def test_new_data_are_coded_as_the_fitted_data_were(veteran):
    order = ["squamous", "large", "smallcell", "adeno"]
    data = veteran.assign(grade=pd.Categorical(veteran["celltype"], order, ordered=True))
    terms = (
        "C(trt, contr.sum) * scale(karno) + I(center(karno) * center(karno)) + I(grade > 'large')"
    )
    fit = jaxaft.fit(
        f"Surv(time, status) ~ {terms} + I(karno > karno.median()) + offset(trt / 9)", data
    )
    rows = [3, 100, 120]
    new = data.iloc[rows].astype({"grade": str, "trt": float})
    assert_allclose(fit.predict_quantile(new), fit.predict_quantile().iloc[rows], rtol=1e-12)
    assert_allclose(fit.predict_quantile(data.iloc[3]), fit.predict_quantile().iloc[3], rtol=1e-12)


def test_a_missing_value_spoils_only_its_row_and_an_unseen_level_is_named(veteran):
    fit = jaxaft.fit("Surv(time, status) ~ celltype + bs(karno, df=3)", veteran)
    new = veteran[:4].assign(
        karno=[60, np.nan, 60, 60], celltype=["squamous", "large", None, "large"]
    )
    expected = fit.predict_mean(new.iloc[[0, 3]])
    assert_allclose(fit.predict_mean(new), [expected[0], np.nan, np.nan, expected[3]])
    assert fit.predict_remaining_life(new, [np.nan, 1, 1, 1]).isna().tolist() == [
        True,
        True,
        True,
        False,
    ]
    with pytest.raises(ValueError, match=r"'celltype' is 'oat' in row 2.*'adeno', 'large'"):
        fit.predict_mean(new.fillna({"celltype": "oat"}))
    with pytest.raises(ValueError, match="no column 'karno'"):
        fit.predict_mean(new.drop(columns="karno"))
    with pytest.raises(ValueError, match="'karno' holds numbers as text"):
        fit.predict_mean(new.assign(karno="60"))
    with pytest.warns(
        jaxaft.DataWarning, match="fitted from 10 to 99, and is extrapolated for 1 row"
    ):
        assert fit.predict_mean(new[:1].assign(karno=100)).item() > 0


def test_a_prediction_that_rests_on_a_lost_coefficient_is_nan(veteran):
    formula, large = "Surv(time, status) ~ celltype + karno", veteran["celltype"] == "adeno"
    data = veteran.assign(status=veteran["status"].mask(large, 0), twice=2 * veteran["karno"])
    with pytest.warns(jaxaft.FitWarning):
        fit = jaxaft.fit(f"{formula} + twice", data)
    expected = jaxaft.fit(formula, data[~large]).predict_mean(data[~large], level=0.95)
    assert_allclose(fit.predict_mean(data[~large], level=0.95), expected, rtol=1e-7)
    for new in (data[large], data[:1].assign(twice=0)):
        with pytest.warns(jaxaft.FitWarning, match="The prediction is NaN in row"):
            assert fit.predict_mean(new).isna().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda fit: fit.predict_survival(NEW, [1, -2]),
            "`times` must be finite and not negative, not -2",
        ),
        (lambda fit: fit.predict_survival(NEW, "5"), "`times` must be"),
        (lambda fit: fit.predict_survival(NEW, [[1, 2]]), "a number or a list"),
        (lambda fit: fit.predict_quantile(NEW, 50), "between 0 and 1, such as 0.5, not 50"),
        (lambda fit: fit.predict_mean(NEW, level=95), "level= lies between 0 and 1"),
        (
            lambda fit: fit.predict_remaining_life(NEW, "a"),
            "'a' is not a finite time of 0 or more in row 'y'",
        ),
        (lambda fit: fit.predict_remaining_life(NEW, [1, 2, 3]), "2 values, one for each row"),
    ],
)
def test_a_bad_request_gets_a_clear_error(call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted("weibull"))
