import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jaxaft import core
from tests.samples import arrays

pytestmark = pytest.mark.usefixtures("x64")
X, TIME, EVENT = arrays(60, (0.8, -0.5, 0.1, 0, 0), correlation=0.6)
X = X * [1, 1e3, 1, 1e-3, 1, 1] + [0, 0, 50, 0, 0, 0]


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_path_meets_the_conditions_for_its_maximum(l1_ratio):
    y, weights = core.right_censored(TIME, EVENT), 1.0 + np.arange(60) % 2
    strengths, factors = np.geomspace(3, 1e-3, 12), np.array([1, 1, 1, 1, 0, 2])
    path = core.elastic_net_path(
        X, y, strengths, l1_ratio=l1_ratio, factors=factors, weights=weights
    )
    spread = np.sqrt(np.diag(np.cov(X.T, aweights=weights, ddof=0)))
    unit = np.where(spread > 0, spread, 1)

    def mean_loglik(u, log_scale):
        params = core.Params(u * jnp.exp(log_scale) / unit, log_scale)
        return core.loglik(params, X, y, weights=weights) / weights.sum()

    u = path.params.coef * unit / np.exp(path.params.log_scale)[:, None]
    value, (slope, scale_slope) = jax.jit(jax.vmap(jax.value_and_grad(mean_loglik, (0, 1))))(
        u, path.params.log_scale
    )
    strength = strengths[:, None] * factors * (spread > 0)
    slope -= strength * ((1 - l1_ratio) * u + l1_ratio * np.sign(u))
    assert not path.status.any()
    assert (np.abs(slope) <= 1e-7 + strength * l1_ratio * (u == 0)).all()
    assert_allclose(scale_slope, 0, atol=1e-7)
    assert_allclose(path.loglik, value * weights.sum())
    assert (u[0] != 0).sum() == (2 if l1_ratio else 6)


def linear(coef, x):
    return coef["intercept"] + x @ coef["slopes"]


@pytest.mark.parametrize(
    ("training", "tolerance"),
    [
        ({"optimizer": optax.lbfgs(), "steps": 40}, 1e-6),
        (
            {
                "optimizer": optax.adam(optax.cosine_decay_schedule(0.05, 4000)),
                "steps": 4000,
                "batch_size": 16,
            },
            0.03,
        ),
    ],
    ids=["full", "minibatch"],
)
def test_training_a_linear_c_finds_the_fit(training, tolerance):
    x, time, event = arrays()
    y, start = core.right_censored(time, event), {"intercept": 0, "slopes": np.zeros(3)}
    options = {"sampling": core.LengthBiased(), "weights": 1.0 * (np.arange(60) > 0)}
    expected = core.fit(x, y, **options).params
    x[0], key = np.nan, jax.random.key(0) if "batch_size" in training else None
    trained = core.train(linear, core.Params(start, 0), x[:, 1:], y, key=key, **training, **options)
    assert_allclose(
        np.hstack(jax.tree.leaves(trained.params)), np.hstack(expected[:2]), atol=tolerance
    )


def test_a_weight_table_of_a_cut_off_is_delayed_entry():
    x, time, _ = arrays()
    params, cut = core.Params(np.array([1.0, 0.5, 0, 0]), -0.3), time * np.linspace(0.1, 0.9, 60)

    def by_table(time):
        table = core.weighted(lambda t, cut: t > cut, time, cut, breaks=cut[:, None])
        return core.loglik(params, x, core.right_censored(time, True), sampling=table)

    def by_entry(time):
        return core.loglik(params, x, core.right_censored(time, True, entry=cut))

    actual, expected = (
        np.hstack(jax.jit(jax.value_and_grad(f))(time)) for f in (by_table, by_entry)
    )
    assert_allclose(actual, expected, rtol=1e-4)


def test_the_soft_envelope_is_akaike_weights_and_tends_to_the_exact_one():
    loss, masks = (
        jnp.array([9.0, 4, np.nan, 3]),
        np.array([[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1]]),
    )
    sizes, lambdas = masks.sum(axis=1), np.array([0.5, 2, 7])
    akaike = np.exp(-np.array([11, 8, np.inf, 9]) / 2)
    assert_allclose(core.soft_envelope(loss, sizes, lambdas).shares[1], akaike / akaike.sum())
    cold = core.soft_envelope(loss, sizes, lambdas, 0.01)
    assert_allclose(cold.value, core.k_rank_curves(loss, sizes, lambdas)[:, 0])
    resampled = jnp.stack([loss, loss * np.nan])
    assert_allclose(
        core.soft_inclusion(resampled, sizes, masks, lambdas, 0.01), masks[[3, 1, 0]], atol=1e-12
    )
    slopes = jax.grad(lambda a: core.soft_inclusion(a, sizes, masks, lambdas)[1, 2])(resampled)
    shares = akaike / akaike.sum()
    assert_allclose(slopes, [shares[3] * (shares - [0, 0, 0, 1]) / 2, np.zeros(4)], atol=1e-12)
