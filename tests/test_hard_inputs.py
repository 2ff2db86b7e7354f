"""Inputs that trip survival software, through `fit` and `select` alike."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jaxaft
from tests.samples import frame, inspected

FORMULA = "Surv(time, event) ~ ."
INTERVALS = "Surv(lower, upper, type='interval2') ~ ."


def by_select(formula, data, **options):
    """The full model, after checking that the search gave it the same likelihood and notes."""
    sel = jaxaft.select(formula, data, **options)
    fit = sel.refit(sel.terms)
    assert_allclose(sel.best_by_size["loss"].iloc[-1], -2 * fit.loglik, rtol=1e-9, atol=1e-5)
    for phrase in re.findall(r"where \w+ is '\w+'|(?<=NaN: )'\w+'", " ".join(fit.notes)):
        assert phrase in " ".join(sel.notes)
    return fit


@pytest.fixture(params=[jaxaft.fit, by_select], ids=["fit", "select"])
def fit(request):
    def leaving_the_data_alone(formula, data, **options):
        before = data.copy() if isinstance(data, pd.DataFrame) else None
        try:
            return request.param(formula, data, **options)
        finally:
            if before is not None:
                pd.testing.assert_frame_equal(data, before)

    return leaving_the_data_alone


def assert_same(actual, expected):
    assert_allclose(
        [*actual.params, *actual.se, actual.bic],
        [*expected.params, *expected.se, expected.bic],
        rtol=1e-7,
    )


def test_the_units_of_covariates_and_times_change_no_z_value(fit):
    data, plain = frame(), fit(FORMULA, frame())
    for unit in (1e8, 1e-4):
        odd = fit(FORMULA, data.eval(f"a = 20000 + 10 * a\nb = b * 1e-6\ntime = time * {unit}"))
        assert_allclose((odd.coef / odd.se)[1:], (plain.coef / plain.se)[1:], rtol=1e-8)
        assert_allclose(odd.loglik, plain.loglik - plain.events * np.log(unit), rtol=1e-11)


def test_heavy_censoring_in_many_rows_recovers_the_truth(fit):
    result = fit(FORMULA, frame(60_000, censored=0.97))
    assert (abs(result.coef - [1, 0.8, -0.5, 0]) < 4 * result.se).all()


def test_one_last_event_has_no_estimate_until_the_scale_is_fixed(fit):
    data = pd.DataFrame(
        {"time": [5, 8, 9, 12, 15], "event": [0, 0, 0, 0, 1], "a": [1, -1, 2, -2, 0]}
    )
    with pytest.raises(jaxaft.FitError, match=r"scale goes to 0.*scale=1"):
        fit(FORMULA, data)
    assert np.isfinite(fit(FORMULA, data, scale=1).se).all()


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_reference_level_that_is_censored_on_one_side_is_named(fit, side):
    data = inspected(frame()).assign(c=np.resize(["p", "q", "r"], 60))
    data.loc[::3, ["lower", "upper"]] = (1, np.inf) if side == "right" else (0, 1)
    with pytest.warns(jaxaft.FitWarning, match="where c is 'p'"):
        result = fit(INTERVALS, data)
    assert result.coef[list(result.diverging)].tolist() == [
        np.inf * sign * (1 if side == "right" else -1) for sign in (1, -1, -1)
    ]
    others = jaxaft.fit(INTERVALS, data[data["c"] != "p"])
    assert_allclose(
        [*result.se[["a", "b"]], result.scale], [*others.se[["a", "b"]], others.scale], rtol=1e-7
    )


@pytest.mark.parametrize(
    "column", [0.0, 7.0, lambda data: data["a"]], ids=["zero", "constant", "twin"]
)
def test_an_aliased_column_is_named_and_an_unused_level_dropped(fit, column):
    data = frame().assign(b=pd.Categorical(np.resize(["p", "q"], 60), ["o", "p", "q"]), c=column)
    with pytest.warns(jaxaft.FitWarning, match="Aliased, and so NaN: 'c'"):
        assert fit(FORMULA, data).coef.index.tolist() == ["Intercept", "a", "b[T.q]", "c"]


def test_intervals_alone_converge(fit):
    data = pd.DataFrame(
        {"lower": [1, 10, 100] * 2, "upper": [10, 100, 1000] * 2, "a": [0] * 3 + [1] * 3}
    )
    assert_allclose(fit(INTERVALS, data, dist="lognormal").coef, [np.log(1000) / 2, 0], atol=1e-9)
    assert np.isfinite(jaxaft.fit(INTERVALS, data[:3].drop(columns="a")).se).all()


@pytest.mark.parametrize(
    ("lower", "upper", "supremum", "cause"),
    [
        ([1, 2, 3], [10, 12, 9], 0, "scale goes to 0"),
        ([0, 0, 3], [1, 2, np.inf], np.log(4 / 27), "scale goes to infinity"),
        ([0, 0, 2], [2, 2, np.inf], np.log(4 / 27), "do not determine the scale"),
    ],
)
def test_a_scale_with_no_estimate_is_an_error_in_fit_and_a_supremum_in_select(
    lower, upper, supremum, cause
):
    data = {"lower": lower * 2, "upper": upper * 2, "a": [0] * 3 + [1] * 3}
    with pytest.raises(jaxaft.FitError, match=cause):
        jaxaft.fit(INTERVALS, data)
    assert_allclose(jaxaft.select(INTERVALS, data).best_by_size["loss"], -4 * supremum, atol=1e-5)


def test_a_stratum_with_no_estimate_is_named():
    data = frame().assign(g=np.resize(["p", "q", "r"], 60))
    data.loc[data["g"] == "q", ["time", "event"]] = 1e-3, False
    with pytest.raises(jaxaft.FitError, match="scale goes to 0 where g is 'q'"):
        jaxaft.fit("Surv(time, event) ~ a + strata(g)", data)


def test_hairline_intervals_equal_exact_times(fit):
    data = frame(censored=0)
    exact, time = jaxaft.fit(FORMULA, data), data.pop("time")
    data = data.drop(columns="event").assign(lower=time, upper=time * (1 + 1e-12))
    result = fit(INTERVALS, data)
    assert_allclose([*result.params, *result.se], [*exact.params, *exact.se], rtol=1e-8)
    assert_allclose(result.loglik, exact.loglik + np.log(data["upper"] - time).sum(), rtol=1e-11)


def test_an_interval_far_in_a_tail_equals_its_nearer_end(fit):
    data = inspected(frame(3000))
    data.loc[:1, ["lower", "upper"]] = [[1e-40, 1e-30], [300, 1e300]]
    expected = data.assign(
        lower=data["lower"].replace(1e-40, 0), upper=data["upper"].replace(1e300, np.inf)
    )
    assert_same(fit(INTERVALS, data), jaxaft.fit(INTERVALS, expected))


def test_open_ends_may_be_zero_infinite_or_missing(fit):
    data = inspected(frame())
    blank = data.replace({"lower": {0: np.nan}, "upper": {np.inf: np.nan}}).astype(
        {"upper": "Float64"}
    )
    assert_same(fit(INTERVALS, blank), jaxaft.fit(INTERVALS, data))
    blank.loc[60] = [1, 1, 1, np.nan, np.nan]
    with pytest.warns(
        jaxaft.DataWarning, match=r"Dropped 1 of 61 .* both ends of the interval \(1\)"
    ):
        assert_same(fit(INTERVALS, blank), jaxaft.fit(INTERVALS, data))


def changed(data, **cells):
    data = data.copy()
    data.loc[[3, 8], list(cells)] = list(cells.values())
    return data


@pytest.mark.parametrize(
    ("formula", "data", "options", "message"),
    [
        (
            INTERVALS,
            changed(inspected(frame()), lower=5, upper=4),
            {},
            "above the upper bound 'upper' in rows 3 and 8",
        ),
        (
            INTERVALS,
            changed(inspected(frame()), lower=-1),
            {},
            "'lower' is negative in rows 3 and 8",
        ),
        (INTERVALS, inspected(frame()).assign(lower=1, upper=np.nan), {}, "no events"),
        (INTERVALS, inspected(frame()).assign(lower=0, upper=1), {}, "is left-censored"),
        (
            INTERVALS,
            changed(inspected(frame()).astype(object), upper="n/a"),
            {},
            "'n/a' in rows 3 and 8",
        ),
        (
            "Surv(e, time, event) ~ .",
            changed(frame().assign(e=0), e=2, time=2),
            {},
            "at or after the exit in rows 3 and 8",
        ),
        (
            "Surv(lower, upper) ~ .",
            inspected(frame(censored=0)).eval("lower = upper / 2"),
            {},
            "add type='interval2'",
        ),
        (
            FORMULA,
            changed(frame().assign(w=1), w=-1),
            {"weights": "w"},
            "'w' is negative or infinite in rows 3 and 8",
        ),
        (FORMULA, frame().assign(w=0), {"weights": "w"}, "0 or missing in every row"),
        (FORMULA, frame(), {"weights": "W"}, "no column 'W'"),
        (FORMULA, frame(), {"weights": np.ones(59)}, "60 values, one for each row"),
        (FORMULA, frame(), {"weights": frame()["time"][::-1]}, "index differs"),
        (FORMULA, frame(), {"weight_kind": "survey"}, "'frequency' or 'sampling'"),
        (FORMULA, frame(), {"cluster": np.ones(60)}, "need many clusters"),
        (FORMULA, frame(), {"scale": 0}, "a positive number"),
        (FORMULA, frame(), {"scale": "~ a", "dist": "exponential"}, "fixes the scale at 1"),
        (f"{FORMULA} + strata(a > 0)", frame(), {"scale": 2}, "both set the scale"),
    ],
)
def test_impossible_input_is_refused_with_its_rows(fit, formula, data, options, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, data, **options)


def test_rows_of_weight_zero_are_ignored_whatever_they_hold(fit):
    data = changed(
        frame().assign(w=1, c=np.resize(["p", "q"], 60)), w=0, time=-1, a=np.inf, c="odd"
    )
    assert_same(
        fit(FORMULA, data, weights="w"), jaxaft.fit(FORMULA, data.query("w > 0").drop(columns="w"))
    )


@pytest.mark.parametrize("dtype", [int, float, "Int8", "boolean", "Float64"])
def test_an_event_flag_of_any_type_gives_the_same_fit(fit, dtype):
    assert_same(fit(FORMULA, frame().astype({"event": dtype})), jaxaft.fit(FORMULA, frame()))


@pytest.mark.parametrize("codes", [(1, 2), ("Alive", "Dead")])
def test_the_remedy_for_a_coded_status_works_and_a_missing_one_is_not_censored(fit, codes):
    data = frame().rename(columns={"event": "vital status"})
    data["vital status"] = data["vital status"].map(dict(zip([False, True], codes, strict=True)))
    with pytest.raises(ValueError, match="as in Surv") as error:
        fit("Surv(time, `vital status`) ~ .", data)
    formula = str(error.value).partition("as in ")[2].removesuffix(".") + " ~ ."
    assert_same(fit(formula, data), jaxaft.fit(FORMULA, frame()))
    data["vital status"] = data["vital status"].mask(data.index < 2)
    with pytest.warns(jaxaft.DataWarning, match=r"vital status \(2\)"):
        assert_same(fit(formula, data), jaxaft.fit(FORMULA, frame()[2:]))


def test_odd_names_are_shown_as_typed(fit):
    names = {"a": "âge $ <b>", "b": "alk.phos", "c": "lambda"}
    data = frame().rename(columns=names)
    result = fit(FORMULA, data)
    assert result.coef.index.tolist() == ["Intercept", *names.values()]
    assert_same(jaxaft.fit(result.formula, data), jaxaft.fit(FORMULA, frame()))
    assert_allclose(result.predict_mean(data), result.predict_mean())


def test_timedeltas_are_days(fit):
    data = frame().assign(start=pd.Timestamp("2020-01-01", tz="UTC"))
    data["time"] = pd.to_timedelta(data["time"], unit="D")
    for formula in ("Surv(time, event) ~ a + b + c", "Surv(end - start, event) ~ a + b + c"):
        result = fit(formula, data.assign(end=data["start"] + data["time"]))
        assert_same(result, jaxaft.fit(FORMULA, frame()))
        assert "are in days" in str(result)
    assert_allclose(
        result.predict_survival(data, pd.Timedelta(hours=36)), result.predict_survival(data, 1.5)
    )


def test_empty_rows_and_a_repeated_shuffled_index_give_the_clean_result(fit):
    messy = frame().reindex(range(63)).sample(frac=1, random_state=0).set_axis(np.arange(63) % 5)
    with pytest.warns(jaxaft.DataWarning, match="Dropped 3 of 63"):
        assert_same(fit(FORMULA, messy), jaxaft.fit(FORMULA, frame()))


def test_a_result_shares_no_memory_with_the_callers_frame(fit):
    data = frame()
    result = fit("Surv(time, event) ~ a + np.exp(b) + c", data)
    before = result.residuals(), result.predict_remaining_life(None, "time")
    data.iloc[:, :4] = 1.0
    assert_allclose([result.residuals(), result.predict_remaining_life(None, "time")], before)


def test_polars_and_plain_arrays_give_the_same_fit(fit):
    data = frame()
    assert_same(
        fit(
            jaxaft.Surv(data["time"].to_numpy(), data["event"].tolist()),
            data.to_numpy(float)[:, :3],
        ),
        jaxaft.fit(FORMULA, data),
    )
    data["c"] = pd.Categorical(np.resize(["low", "high"], 60), ["none", "low", "high"])
    columns = {name: data[name].tolist() for name in data}
    columns["a"][0], columns["event"][1], columns["c"][2] = float("nan"), None, None
    table = pl.DataFrame(columns, schema_overrides={"c": pl.Enum(["none", "low", "high"])})
    with pytest.warns(jaxaft.DataWarning, match="Dropped 3 of 60"):
        result = fit(FORMULA, table)
    assert_same(result, jaxaft.fit(FORMULA, data[3:]))
    assert_allclose(result.predict_mean(table)[3:], result.predict_mean())
