import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import jaxaft
from jaxaft import storage
from jaxaft.design import Options, build_design
from jaxaft.resampling.resamples import Resamples
from jaxaft.resampling.schemes import Scheme
from tests.samples import frame
from tests.selection import brute_force
from tests.selection.test_options import WEIGHTS, everything, select
from tests.selection.test_search import ALL, correlated

DATA = correlated(0)


def formula(terms):
    return f"Surv(time, event) ~ {' + '.join(terms) or 1}"


def draws(kind="cases", size=None, stratify=None, count=400, **options):
    data = DATA.assign(site=np.arange(60) // 5, arm=np.arange(60) < 20, w=np.resize([1, 3], 60))
    design = build_design("Surv(time, event) ~ a", data, Options(**options))
    resamples = Resamples(design, count, 0, None, Scheme.of(kind, size, stratify, design, data))
    weights = np.vstack(list(resamples.groups(128)))
    assert_array_equal(weights, np.vstack(list(resamples.groups(64))))
    return weights, resamples.left_out(weights)


def test_each_scheme_draws_what_it_says():
    by_event, _ = draws(stratify="event")
    assert set(by_event @ DATA["event"]) == {42}
    assert set(by_event.sum(axis=1)) == {60}
    fewer, _ = draws(size=0.5, stratify="arm")
    assert (set(fewer[:, :20].sum(axis=1)), set(fewer.sum(axis=1))) == ({10}, {30})
    assert fewer.max() > 1
    subsample, left_out = draws("subsample")
    assert (set(subsample.ravel()), set(subsample.sum(axis=1))) == ({0, 1}, {38})
    assert_array_equal(left_out, 1 - subsample)
    assert stats.kstest(draws("exponential")[0].ravel(), "expon").pvalue > 0.001
    clusters = draws("subsample", 6, "arm", cluster="site")[0].reshape(-1, 12, 5)
    assert (np.ptp(clusters, axis=2).max(), set(clusters[:, :4, 0].sum(axis=1))) == (0, {2})


def test_frequency_weights_are_resampled_as_repeated_rows():
    counts = np.resize([1, 3], 60)
    subsample, left_out = draws("subsample", 50, weights="w")
    assert (subsample <= counts).all()
    assert_array_equal(subsample + left_out, np.broadcast_to(counts, subsample.shape))
    assert_allclose(draws("exponential", weights="w")[0][:, 1::2].var(), 3, rtol=0.05)
    assert_allclose(draws(weights="w")[1][:, 1::2].mean(), 3 * (1 - 1 / 120) ** 120, rtol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resample": "jackknife"}, "Unknown resample"),
        ({"resample": "exponential", "stratify": "event"}, "keep every row"),
        ({"resample": "subsample", "resample_size": 60}, "from 2 to 59"),
        ({"stratify": "a"}, "Most strata of 'a' hold a single unit"),
        ({"stratify": "event", "cluster": np.arange(60) // 5}, "varies within the cluster"),
        ({"stratify": "event", "bootstrap": WEIGHTS}, "need a count"),
        ({"noise": True, "bootstrap": 0}, "needs resamples"),
        ({"noise": True, "weights": np.full(60, 2)}, "a value of its own for each unit"),
    ],
)
def test_a_scheme_that_cannot_work_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jaxaft.select(ALL, DATA, **{"bootstrap": 10} | options)


def test_probabilities_their_errors_and_pairs_are_means_over_the_resamples():
    sel, (models, sizes, loss) = select(0), everything(0)
    shares = np.array([brute_force.catheti(sizes, row, sel.lambda_max) for row in loss[1:]])
    shares /= sel.lambda_max
    top = sel.model_probabilities(errors=True)
    assert_allclose(
        top["mc_error"],
        shares[:, list(map(models.index, top["terms"]))].std(0) / 15**0.5,
        atol=1e-6,
    )
    flags = np.array([[term in model for term in sel.terms] for model in models])
    pairs = np.einsum("bm,mi,mj->bij", shares, flags, flags)
    assert_allclose(
        sel.pairwise_inclusion(errors=True), [pairs.mean(0), pairs.std(0) / 15**0.5], atol=1e-6
    )
    held = flags[(loss[1:] + 2 * sizes).argmin(axis=1)] * 1.0
    assert_allclose(sel.pairwise_inclusion("AIC"), held.T @ held / 15)
    assert_allclose(sel.inclusion(2, errors=True).mc_error, [held.std(axis=0) / 15**0.5])


def test_the_noise_term_is_redrawn_in_each_resample_and_changes_nothing_else():
    seven = formula("abcdefg")
    sel, lambdas = jaxaft.select(seven, DATA, bootstrap=WEIGHTS, noise=True), np.linspace(0, 6, 25)
    kept = []
    for index, weights in enumerate(WEIGHTS):
        data = DATA.assign(h=np.random.default_rng([0, index, 2]).standard_normal(60))
        models, sizes, (loss,) = brute_force.losses(ALL, data, [weights])
        kept.append(["h" in models[np.argmin(loss + lam * sizes)] for lam in lambdas])
    inclusion = sel.inclusion(lambdas)
    assert_allclose(inclusion.pop("(noise)"), np.mean(kept, axis=0))
    assert_frame_equal(inclusion, jaxaft.select(seven, DATA, bootstrap=WEIGHTS).inclusion(lambdas))
    assert "(noise)" in str(sel)
    assert "(noise)" in [t.get_text() for t in sel.plot("inclusion").legends[0].texts]
    plt.close("all")


def test_each_resample_refits_its_own_choice_and_is_scored_on_the_rows_it_lacks():
    sel, (models, sizes, loss) = select(0), everything(0)
    coefs, scores = [], []
    for weights, row in zip(WEIGHTS, loss[1:], strict=True):
        fit = jaxaft.fit(formula(models[np.argmin(row + 2 * sizes)]), DATA, weights=weights)
        out = DATA[weights == 0]
        law = stats.weibull_min(fit.shape, scale=fit.predict_quantile(out, 1 - 1 / np.e))
        scores.append(
            np.where(out["event"], law.logpdf(out["time"]), law.logsf(out["time"])).mean()
        )
        coefs.append(fit.coef)
    draws = sel.coefficients("AIC").draws
    assert_allclose(draws, pd.DataFrame(coefs).reindex(columns=draws.columns).fillna(0), atol=1e-7)
    curve = sel.out_of_bag([2.0, 12.0])
    assert_allclose(curve.iloc[0, :3], [np.mean(scores), stats.sem(scores), np.median(scores)])
    assert_allclose(curve["shortfall"], curve["loglik"].max() - curve["loglik"], atol=1e-12)
    assert len(sel.plot("out_of_bag").axes) == 1
    plt.close("all")
    with pytest.raises(ValueError, match="leave no row out"):
        jaxaft.select(ALL, DATA, bootstrap=5, resample="exponential").out_of_bag()


@pytest.mark.parametrize("by", ["stability", "BIC"])
def test_an_average_is_the_weighted_mean_of_refits(by):
    sel, new = select(0), DATA[:3]
    average = sel.average(by, distance=5)
    expected = sel.model_probabilities() if by == "stability" else sel.models_within(5, "BIC")
    weights, fits = expected.iloc[:, -1].to_numpy(), list(map(sel.refit, expected["terms"]))
    assert_allclose(average.weights["weight"], weights)
    coef, se = (
        pd.DataFrame([getattr(fit, name) for fit in fits])
        .reindex(columns=average.coef.index)
        .fillna(0)
        .to_numpy()
        for name in ("coef", "se")
    )
    assert_allclose(average.coef, weights @ coef, atol=1e-7)
    assert_allclose(average.se**2, weights @ (se**2 + (coef - weights @ coef) ** 2), atol=1e-7)
    for predict in (
        lambda m: m.predict_survival(new, [1, 4], given=0.5),
        lambda m: m.predict_mean(new),
    ):
        assert_allclose(
            predict(average), np.tensordot(weights, list(map(predict, fits)), 1), rtol=1e-6
        )


def test_criterion_weights_leave_out_under_one_percent_by_default():
    (models, sizes, loss), kept = everything(0), select(0).average("AIC").weights["terms"]
    weights = np.exp(-(loss[0] + 2 * sizes - loss[0].min()) / 2)
    assert 0.99 < weights[list(map(models.index, kept))].sum() / weights.sum() < 1


def test_a_level_without_events_is_nan_in_an_average_and_the_rest_stands():
    data = DATA.assign(h=~DATA["event"] & (DATA.index < 30))
    sel = jaxaft.select(ALL, data, bootstrap=WEIGHTS)
    with pytest.warns(jaxaft.FitWarning, match="no finite estimate for 'h'"):
        average = sel.average("AIC", distance=4)
    assert average.coef.isna().tolist() == [False] * 8 + [True]
    with pytest.warns(jaxaft.FitWarning, match="prediction is NaN"):
        assert average.predict_mean().isna().equals(data["h"])
    with pytest.warns(jaxaft.FitWarning, match="no finite estimate for some of 'h'"):
        assert sel.coefficients(2).draws["a"].notna().all()


def test_a_killed_job_resumes_from_its_checkpoint_with_the_same_result(tmp_path, monkeypatch):
    def run(data=DATA, bootstrap=100, **options):
        return jaxaft.select(
            "time ~ . - event", data, loss="least_squares", bootstrap=bootstrap, **options
        )

    def killed_after_two(path, *content):
        if len(written) == 2:
            raise KeyboardInterrupt
        written.append(path)
        write(path, *content)

    expected, written, write = run(), [], storage.write
    monkeypatch.setattr(storage, "write", killed_after_two)
    with pytest.raises(KeyboardInterrupt):
        run(checkpoint=tmp_path)
    # One of the two is damaged, and so only the other is taken.
    written[0].write_bytes(b"torn")
    monkeypatch.setattr(storage, "write", lambda *a: (written.append(a[0]), write(*a)))
    resumed = run(checkpoint=tmp_path)
    assert (len(written), written.count(written[1])) == (2 + 3, 1)
    assert str(resumed) == str(expected) == str(run(checkpoint=tmp_path))
    assert_frame_equal(resumed.model_probabilities(), expected.model_probabilities())
    other = frame(60, [0] * 8)
    assert str(run(other, checkpoint=tmp_path)) == str(run(other))
    assert len(written) == 5 + 4
