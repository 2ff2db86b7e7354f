import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxaft
from tests.samples import frame, inspected

FORMULA = "Surv(time, event) ~ ."


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_each_group_has_its_kaplan_meier_and_its_mean_fitted_curve(veteran):
    fit = jaxaft.fit("Surv(time, status) ~ trt + karno", veteran)
    (ax,) = fit.plot("survival", by="trt").axes
    observed, fitted = (line.get_data() for line in ax.lines[2:])
    rows = veteran[veteran["trt"] == 2]
    expected = stats.ecdf(stats.CensoredData.right_censored(rows["time"], rows["status"] == 0)).sf
    assert_allclose(observed[1], expected.evaluate(observed[0]), atol=1e-9)
    assert_allclose(fitted[1], fit.predict_survival(rows, fitted[0]).mean())
    assert [text.get_text() for text in ax.get_legend().texts][:2] == ["trt = 1", "trt = 2"]


@pytest.mark.parametrize("kind", ["intervals", "delayed entry"])
def test_the_true_model_lies_on_its_checks(kind):
    data, rng = frame(4000, censored=0), np.random.default_rng(1)
    if kind == "intervals":
        visit = rng.lognormal(0.5, 1.5, 4000)
        before = data.pop("time") <= visit
        data = data.assign(lower=visit * ~before, upper=np.where(before, visit, np.inf))
        fit = jaxaft.fit("Surv(lower, upper, type='interval2') ~ a + b", data)
    else:
        data = data.assign(entry=rng.uniform(-1, 3, 4000).clip(0)).query("entry < time")
        fit = jaxaft.fit("Surv(entry, time, event) ~ a + b", data)
    observed, fitted = (line.get_data() for line in fit.plot("survival").axes[0].lines)
    # Turnbull's error falls as the cube root of n, and Kaplan and Meier's as the square root.
    noise = 4000 ** (-1 / 3) / 2 if kind == "intervals" else 4000**-0.5
    assert np.mean(np.abs(np.interp(observed[0], *fitted) - observed[1])) < noise
    expected, residual = fit.plot("probability").axes[0].lines[0].get_data()
    # A quantile's error is the curve's over the density, which is mostly above 1/4.
    assert np.median(np.abs(expected - residual)) < 4 * noise


def test_the_forest_shows_the_summarys_ratios_under_names_as_typed(tmp_path):
    name = r"$\bad{$ <b>"
    data = inspected(frame()).assign(c=0.0).rename(columns={"a": name})
    with pytest.warns(jaxaft.FitWarning):
        fit = jaxaft.fit("Surv(lower, upper, type='interval2') ~ .", data)
    figure, (left, right) = plt.subplots(1, 2)
    assert (
        fit.plot("forest", ax=left) is fit.plot(by=(data["b"] > 0).rename(name), ax=right) is figure
    )
    figure.savefig(tmp_path / "figure.png")
    assert [label.get_text() for label in left.get_yticklabels()] == [name, "b", "c"]
    limits = [segment[:, 0] for segment in left.collections[0].get_segments()]
    assert_allclose(limits, np.exp(fit.confint()[1:3]))
    assert left.texts[-1].get_text() == "no finite estimate"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "qq"}, "kind= is"),
        ({"by": "a"}, "pd.qcut"),
        ({"by": "sex"}, "not a column of the formula"),
    ],
)
def test_a_bad_request_gets_a_clear_error(options, message):
    with pytest.raises(ValueError, match=message):
        jaxaft.fit(FORMULA, frame()).plot(**options)
