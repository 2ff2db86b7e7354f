import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxaft
from tests.samples import frame

FORMULA = "Surv(time, event) ~ ."


def test_exponential_mean_is_exposure_per_event():
    data = {"time": [2.0, 3.0, 7.0], "event": [True, False, True]}
    fit = jaxaft.fit("Surv(time, event) ~ 1", data, dist="exponential")
    assert_allclose(fit.coef, [math.log(12 / 2)], rtol=1e-12)
    assert_allclose(fit.se, [2**-0.5], rtol=1e-10)
    assert (fit.scale, fit.df, list(fit.vcov)) == (1, 1, ["Intercept"])


def test_a_bare_response_has_no_censoring():
    data = frame()
    fit = jaxaft.fit("time ~ 1", data, dist=jaxaft.core.LogNormal())
    assert_allclose([*fit.coef, fit.scale], stats.norm.fit(np.log(data["time"])), rtol=1e-10)


@pytest.mark.parametrize("extra", [0.0, 7.0, "only", lambda data: data["a"] - 3 * data["b"]])
def test_an_aliased_column_is_named_and_the_rest_stands(extra):
    expected = jaxaft.fit(FORMULA, frame())
    with pytest.warns(jaxaft.FitWarning, match="Aliased, and so NaN: 'extra'"):
        fit = jaxaft.fit(FORMULA, frame().assign(extra=extra))
    assert fit.aliased == ("extra",)
    assert np.isnan([fit.coef["extra"], fit.se["extra"]]).all()
    assert_allclose(fit.coef[:-1], expected.coef, rtol=1e-9)
    assert_allclose([*fit.se[:-1], fit.aic], [*expected.se, expected.aic], rtol=1e-9)


@pytest.mark.parametrize(
    ("level", "limits"),
    [
        ("large", {"celltype[T.large]": np.inf}),
        (
            "adeno",
            {"Intercept": np.inf}
            | {f"celltype[T.{level}]": -np.inf for level in ("large", "smallcell", "squamous")},
        ),
    ],
)
def test_a_level_without_events_is_named_and_its_coefficients_marked(veteran, level, limits):
    formula, inside = "Surv(time, status) ~ celltype + karno", veteran["celltype"] == level
    with pytest.warns(jaxaft.FitWarning, match=f"no events where celltype is '{level}'"):
        fit = jaxaft.fit(formula, veteran.assign(status=veteran["status"].mask(inside, 0)))
    others = jaxaft.fit(formula, veteran[~inside])
    assert fit.coef[list(fit.diverging)].to_dict() == limits
    assert fit.se[list(limits)].isna().all()
    standing = fit.coef.index.difference(list(limits))
    assert_allclose(fit.coef[standing], others.coef[standing], rtol=1e-9)
    assert_allclose(fit.se[standing], others.se[standing], rtol=1e-9)
    assert_allclose([fit.loglik, fit.scale], [others.loglik, others.scale], rtol=1e-10)


def test_a_slope_within_a_level_without_events_has_no_sign(veteran):
    data = veteran.assign(status=veteran["status"].mask(veteran["celltype"] == "large", 0))
    with pytest.warns(jaxaft.FitWarning, match="no finite estimate"):
        fit = jaxaft.fit("Surv(time, status) ~ celltype * center(karno)", data)
    assert_allclose(fit.coef[list(fit.diverging)], [np.inf, np.nan])


def test_a_covariate_that_is_zero_at_every_event_diverges_only_if_it_has_one_sign():
    data = frame()
    dose = data["c"].mask(data["event"], 0)
    assert np.isfinite(jaxaft.fit(FORMULA, data.assign(c=dose)).se).all()
    with pytest.warns(jaxaft.FitWarning, match=r"no events in rows \d+, "):
        assert jaxaft.fit(FORMULA, data.assign(c=-abs(dose))).coef["c"] == -np.inf


def test_a_scale_that_goes_to_zero_is_an_error_whose_remedy_works():
    data = {"time": [5, 8, 9, 12, 15], "event": [0, 0, 0, 0, 1]}
    with pytest.raises(jaxaft.FitError, match=r"scale goes to 0.*dist='exponential'"):
        jaxaft.fit("Surv(time, event) ~ 1", data)
    assert_allclose(jaxaft.fit("Surv(time, event) ~ 1", data, dist="exponential").coef, np.log(49))


def test_more_columns_than_rows_is_an_error():
    with pytest.raises(jaxaft.FitError, match="7 columns but the data have only 5"):
        jaxaft.fit(FORMULA, frame(5, [0.0] * 6))


def test_the_summary_gives_time_ratios_with_wald_intervals():
    fit = jaxaft.fit(FORMULA, frame())
    table = fit.summary(level=0.9).table
    lower, upper = np.exp(stats.norm.interval(0.9, fit.coef[1:], fit.se[1:]))
    assert_allclose(
        table[["time_ratio", "lower", "upper"]][1:].T, [np.exp(fit.coef[1:]), lower, upper]
    )
    assert_allclose(table["p"], stats.chi2.sf((fit.coef / fit.se) ** 2, 1), rtol=1e-9)
    assert np.isnan(table.loc["Intercept", "time_ratio"])
    assert "lower 90%" in str(fit.summary(level=0.9))
    assert "selection" not in str(fit)
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.summary(level=95)


def test_names_stay_text_in_a_notebook():
    fit = jaxaft.fit("Surv(time, event) ~ `<b>a`", frame().rename(columns={"a": "<b>a"}))
    assert fit._repr_html_().count("&lt;b&gt;a") == 3
    assert "<b>" not in fit._repr_html_()


def test_a_result_cannot_be_changed():
    fit = jaxaft.fit(FORMULA, frame())
    coef, before = fit.coef, fit.coef.copy()
    coef.iloc[0] = 99
    pd.testing.assert_series_equal(fit.coef, before)
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.scale = 1


def test_fifty_row_counts_share_two_compilations(compilations):
    for rows in np.linspace(100, 1000, 50).astype(int):
        jaxaft.fit(FORMULA, frame(rows, [0.1] * 17))
    assert compilations() == ["jit(_solve)"] * 2
