"""What a summary reports where there is no one time ratio, or no term at all."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxaft

S = "Surv(time, status)"


@pytest.mark.parametrize(
    ("terms", "scale"), [("C(trt) + strata(trt)", None), ("trt", "~ trt"), ("C(trt)", "~ I(trt^2)")]
)
def test_a_term_that_is_in_the_scale_too_has_ratios_by_quantile(veteran, terms, scale, tmp_path):
    fit = jaxaft.fit(f"{S} ~ {terms}", veteran, scale=scale)
    summary = fit.summary()
    assert summary.table["time_ratio"].isna().all()
    assert summary.quantile_ratios["time_ratio"].round(3).tolist() == [0.496, 0.852, 1.202]
    # The arms share no parameter, so the variances of their log quantiles add.
    ends = fit.predict_quantile({"trt": [1, 2]}, [0.1, 0.5, 0.9], level=0.95)
    margins = np.linalg.norm(np.log(ends.upper / ends.estimate), axis=0)
    assert_allclose(np.log(summary.quantile_ratios.eval("upper / time_ratio")), margins, rtol=1e-6)
    fit.save(tmp_path / "fit", rows=False)
    assert str(jaxaft.load(tmp_path / "fit")) == str(fit)
    assert len(fit.plot("forest").axes[0].get_yticks()) == 3
    plt.close("all")


def test_other_terms_keep_their_one_ratio(veteran):
    fit = jaxaft.fit(f"{S} ~ karno + trt", veteran, scale="~ karno")
    summary = fit.summary()
    assert summary.table["time_ratio"].notna().tolist() == [False, False, True]
    times = fit.predict_quantile({"karno": [40, 75], "trt": 1}, [0.1, 0.5, 0.9]).to_numpy()
    assert_allclose(
        summary.quantile_ratios.loc["karno 75 vs 40", "time_ratio"], times[1] / times[0]
    )


def test_a_weibull_with_no_terms_gives_its_characteristic_life(veteran):
    fit = jaxaft.fit(f"{S} ~ 1", veteran)
    life = fit.predict_quantile(veteran[:1], 1 - np.exp(-1), level=0.95)
    row = fit.summary().distribution.loc["characteristic life, exp(Intercept)"]
    assert_allclose(row[["estimate", "lower", "upper"]], np.ravel(life))
    assert "120.7" in str(fit)
