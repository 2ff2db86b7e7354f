"""Nearly dependent columns give the fit of a well-scaled basis for the same space."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxaft
from tests.samples import frame, resamples

FORMULA = "Surv(time, event) ~ a + b + c"


def nearly_equal(gap, rows=60):
    clean = frame(rows, seed=1)
    return clean, clean.assign(b=clean["a"] + gap * clean["b"])


@pytest.mark.parametrize(("gap", "rows"), [(1e-4, 60), (3e-6, 60), (1e-9, 60), (1e-8, 70_000)])
def test_a_tiny_difference_is_fitted_as_a_column_of_its_own(gap, rows):
    clean, data = nearly_equal(gap, rows)
    with warnings.catch_warnings(record=True, action="always") as caught:
        expected, fit = jaxaft.fit(FORMULA, clean), jaxaft.fit(FORMULA, data)
    assert [str(w.message)[:19] for w in caught] == ["Nearly aliased: 'b'"] * (gap < 1e-6)
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-5)
    assert_allclose(
        fit.coef[1:] * [gap, gap, 1], expected.coef[["b", "b", "c"]] * [-1, 1, 1], 1e-3, 1e-6
    )
    assert_allclose(fit.se[["b", "c"]] * [gap, 1], expected.se[["b", "c"]], rtol=1e-5)
    assert_allclose(fit.predict_quantile(data[:9]), expected.predict_quantile(clean[:9]), 1e-5)


def test_limits_are_right_or_withheld():
    clean, data = nearly_equal(3e-6)
    expected = jaxaft.fit(FORMULA, clean).predict_quantile(level=0.95)
    assert_allclose(jaxaft.fit(FORMULA, data).predict_quantile(level=0.95), expected, rtol=1e-3)
    with pytest.warns(jaxaft.FitWarning, match="Nearly aliased"):
        fit = jaxaft.fit(FORMULA, nearly_equal(1e-10)[1])
    with pytest.warns(jaxaft.FitWarning, match="limits are NaN in 60 rows"):
        assert fit.predict_quantile(level=0.95).lower.isna().all()


def test_raw_powers_of_a_year_equal_orthogonal_ones():
    data = frame(60).assign(year=np.arange(60) % 20 + 2000)
    powers = "year + I(year**2) + I(year**3) + I(year**4)"
    with pytest.warns(jaxaft.FitWarning, match="Nearly aliased"):
        raw = jaxaft.fit(f"Surv(time, event) ~ {powers}", data)
    expected = jaxaft.fit("Surv(time, event) ~ poly(year, 4)", data)
    assert raw.loglik == pytest.approx(expected.loglik, abs=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_rounded_sum_is_aliased(dtype):
    data = frame(60).astype({"a": dtype, "b": dtype}).assign(c=lambda d: d["a"] + d["b"])
    with pytest.warns(jaxaft.FitWarning, match="Aliased, and so NaN: 'c'"):
        fit = jaxaft.fit(FORMULA, data)
    assert_allclose(fit.coef[:3], jaxaft.fit("Surv(time, event) ~ a + b", data).coef, atol=1e-6)


def test_resamples_and_selections_see_the_difference_too():
    (clean, data), weights = nearly_equal(3e-6), resamples(5, 60)
    draws = [jaxaft.fit(FORMULA, rows).bootstrap(weights).draws for rows in (clean, data)]
    assert_allclose(draws[1]["b"] * 3e-6, draws[0]["b"], atol=1e-7)
    sel = jaxaft.select(FORMULA, data, bootstrap=weights, noise=True, k_best=8)
    for terms, loss in sel.ranking(0)[["terms", "loss"]].to_numpy():
        assert loss == pytest.approx(-2 * sel.refit(terms).loglik, abs=1e-6)
    assert_allclose(sel.coefficients(0).draws, draws[1].iloc[:, :4], rtol=1e-6)
