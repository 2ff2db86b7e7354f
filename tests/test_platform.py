"""Nothing leaks or goes stale, and the caller's terminal and settings change nothing."""

import ast
import contextlib
import gc
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxaft
from jaxaft import core
from jaxaft.batching.devices import workers
from jaxaft.core.programs import Programs
from tests.samples import cohort, frame

FORMULA = "Surv(time, event) ~ a + b + c"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It asks the Linux kernel.")


@on_linux
def test_only_the_last_programs_keep_their_memory_maps():
    def maps():
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    solve = Programs(most=2).jit(lambda x: jnp.sort(jnp.cumsum(x)).max() + jnp.linalg.norm(x))
    counts = [(solve(np.ones(rows)).block_until_ready(), maps())[1] for rows in range(2, 24)]
    assert counts[-1] - counts[3] < 3 * (counts[1] - counts[0])


def test_every_jit_is_bounded():
    source = Path(jaxaft.__file__).parent
    unbounded = {
        path.name
        for path in source.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and ast.unparse(node) == "jax.jit"
    }
    # These make the bounded programs, or only trace.
    assert unbounded == {"programs.py", "compiling.py", "jobs.py"}


def test_compiling_ahead_of_time_keeps_the_callers_vmap():
    loss, penalty, lambdas = np.arange(4.0).reshape(2, 2), np.ones((2, 2)), np.ones((2, 3))
    compiled = jax.jit(jax.vmap(core.curves)).lower(loss, penalty, lambdas).compile()
    assert_array_equal(compiled(loss, penalty, lambdas), np.repeat(loss[:, None] + 1, 3, axis=1))


def test_a_function_that_reads_a_changed_variable_is_compiled_again():
    power = 1.0
    burr = core.Custom(
        lambda z: jnp.log(power) + z - (power + 1) * jax.nn.softplus(z),
        lambda z: -power * jax.nn.softplus(z),
    )
    first = jaxaft.fit(FORMULA, frame(), dist=burr).loglik
    power = 1e7
    assert_allclose(first, jaxaft.fit(FORMULA, frame(), dist="loglogistic").loglik)
    expected = jaxaft.fit(FORMULA, frame()).loglik
    assert_allclose(jaxaft.fit(FORMULA, frame(), dist=burr).loglik, expected, rtol=1e-6)

    def analysis(data):
        return power * data.x[:, 1].mean()

    def covariates(key, rows):
        return jnp.full(rows, power)

    means = []
    for power in (2.0, 3.0):  # noqa: B007
        table = jaxaft.simulate(
            jaxaft.Scenario(5, [0, 0], covariates=covariates), analysis, data_sets=2
        )
        means.append(table["mean"].iloc[-1])
    assert_allclose(means, [4, 9])


@dataclass(frozen=True)
class Burr(core.Distribution, core.Law):
    power: float
    name = "Burr"

    def law(self, scale, shape):
        return self

    def log_sf(self, z):
        return -self.power * jax.nn.softplus(z)

    def log_pdf(self, z):
        return jnp.log(self.power) + z + self.log_sf(z) - jax.nn.softplus(z)


def test_a_checkpoint_serves_only_its_own_job(tmp_path, monkeypatch):
    def losses(dist, folder=tmp_path):
        return jaxaft.select(FORMULA, frame(), dist=dist, checkpoint=folder).best_by_size["loss"]

    losses(Burr(0.3))
    assert_allclose(losses(Burr(1.0)), losses("loglogistic", None))
    first, second = tmp_path.iterdir()
    expected = losses(Burr(0.3)), losses(Burr(1.0))
    shutil.copy(first, second)
    jaxaft.fit(FORMULA, frame()).save(first)
    assert_allclose([losses(Burr(0.3)), losses(Burr(1.0))], expected)
    monkeypatch.setattr("jaxaft.selection.search.checkpoint.VERSION", "another")
    losses(Burr(1.0))
    assert len(list(tmp_path.iterdir())) == 3


@contextlib.contextmanager
def set_for_all_threads(settings):
    before = {name: jax.config.values[name] for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def a_study():
    data = frame().assign(rare=np.arange(60) == np.argmin(frame()["event"]))
    with pytest.warns(jaxaft.FitWarning):
        fit = jaxaft.fit(f"{FORMULA} + rare", data, robust=True)
    sel = jaxaft.select(FORMULA, frame(), bootstrap=8)
    free = jaxaft.size_biased_regression("whole ~ a", cohort(30))
    results = (
        *(fit.se, fit.predict_survival(data[1:3].assign(rare=False), 1.0), fit.bootstrap(8).se),
        *(fit.residuals(), sel.inclusion([2]), sel.ranking(2)["loss"], sel.coefficients().se),
        *(free.bootstrap(8).se, jaxaft.selection_curves([3, 1], [1, 2], n=9).envelope["cathetus"]),
        jaxaft.simulate(jaxaft.Scenario(20, [0, 1], censoring=0.2), data_sets=8)["mean"],
    )
    return np.hstack([np.ravel(result) for result in results])


def test_the_callers_settings_of_jax_change_nothing():
    settings = {
        "jax_numpy_rank_promotion": "raise",
        "jax_numpy_dtype_promotion": "strict",
        "jax_debug_nans": True,
        "jax_debug_infs": True,
        "jax_transfer_guard": "disallow",
        "jax_threefry_partitionable": False,
        "jax_default_prng_impl": "rbg",
    }
    with set_for_all_threads(settings):
        results = a_study()
    assert_array_equal(results, a_study())


def test_a_seed_draws_what_it_always_has():
    fit = jaxaft.fit("t ~ 1", {"t": np.arange(1.0, 10)}, dist="exponential")
    assert (9 * np.exp(fit.bootstrap(4).draws["Intercept"])).round().tolist() == [46, 58, 33, 46]


def test_resamples_differ_under_any_generator():
    key = jax.random.key(0, impl="rbg")
    together = jax.vmap(lambda index: core.bootstrap_weights(key, index, 30))(jnp.arange(3))
    assert_array_equal(together, [core.bootstrap_weights(key, index, 30) for index in range(3)])


@on_linux
def test_there_is_a_thread_for_each_core_that_may_be_used():
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, [min(allowed)])
        assert workers() == 1 or jax.default_backend() != "cpu"
    finally:
        os.sched_setaffinity(0, allowed)


def test_printed_text_is_ascii_but_for_the_users_own_names():
    data = frame().assign(σ=np.resize(["λ", "μ"], 60))
    sel = jaxaft.select(FORMULA, data, bootstrap=8)
    fit = jaxaft.fit(FORMULA, data)
    for result in (fit, sel, sel.average(), sel.average("AIC"), sel.coefficients()):
        assert str(result).isascii()
    assert "σ" in fit._repr_html_()
    assert "scale sigma, σ=λ" in str(jaxaft.fit(f"{FORMULA} + strata(σ)", data))


def test_no_error_or_warning_has_greek():
    for path in Path(jaxaft.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            is_warning = isinstance(node, ast.Call) and ast.unparse(node.func).endswith("warn")
            if is_warning or isinstance(node, ast.Raise):
                assert ast.unparse(node).isascii(), (path, node.lineno)


def test_refit_takes_a_criterion_as_model_at_does():
    sel = jaxaft.select(FORMULA, frame(slopes=(0.8, 0.22, 0)), k_best=1)
    for lam in ("BIC", "aic", 0.0, np.int64(16)):
        pd.testing.assert_series_equal(sel.refit(lam).coef, sel.refit(sel.model_at(lam)).coef)
    assert sel.refit("b").coef.index.tolist() == ["Intercept", "b"]
