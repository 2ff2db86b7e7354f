import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

ROOT = Path(__file__).parents[1]


def python(*arguments):
    """A new process, which compiles as users' programs do."""
    env = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=env)


def test_fully_optimised_code_equals_numpy_on_a_large_odd_number_of_rows():
    script = """
import jax, numpy as np
from jaxaft import core
jax.config.update("jax_enable_x64", True)
x = np.random.default_rng(0).normal(size=(20_001, 4))
x[:, 0], y = 1, core.right_censored(np.exp(x[:, 0] + x[:, 1]), True)
fits = jax.vmap(lambda m: core.fit(x, y, dist=core.LogNormal(), mask=m))(np.tri(4, dtype=bool))
expected = [np.pad(np.linalg.lstsq(x[:, :k], y.log_time)[0], (0, 4 - k)) for k in (1, 2, 3, 4)]
print(np.abs(fits.params.coef - np.array(expected)).max())
"""
    assert float(python("-c", script).stdout) < 1e-10


def test_import_changes_no_jax_setting_makes_no_array_and_loads_no_plotting():
    script = """
import sys, jax
before = dict(jax.config.values)
import jaxaft
print(all(jax.config.values[name] == value for name, value in before.items()))
jax.config.update("jax_num_cpu_devices", 2)  # refused once any array has been made
print(len(jax.devices("cpu")), "matplotlib" in sys.modules)
"""
    assert python("-c", script).stdout.split() == ["True", "2", "False"]


def test_the_example_prints_its_report_and_saves_both_figures(tmp_path):
    output = python(ROOT / "examples/pbc.py", "--bootstrap", "20", "--output", tmp_path).stdout
    assert "chooses: bili + copper + stage" in output
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "pbc-curves.png",
        "pbc-stability.png",
    ]


@pytest.mark.filterwarnings("ignore::jaxaft.DataWarning")
@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_a_page_has_live_links_and_code_that_runs(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()
    monkeypatch.chdir(tmp_path)
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    exec(code.replace("bootstrap=1000", "bootstrap=20"), {})
    plt.close("all")


def test_the_regression_example_saves_its_plots_and_model(tmp_path):
    output = python(ROOT / "examples/breast_cancer.py", "--output", tmp_path).stdout
    assert "Years free, of the first 5" in output
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".jaxaft", ".png", ".png", ".png"]


def test_intervals_cover_at_their_stated_level():
    shares = example("coverage.py")["coverage"]("weibull", 4000)
    assert len(shares) == 11
    assert shares.between(0.93, 0.97).all()


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def test_least_squares_has_mandel_and_ritovs_errors():
    table = example("mandel_ritov.py")["table"](20_000, 0)
    # Three Monte Carlo errors.
    assert (table["LS"] / table["published LS"]).between(0.985, 1.015).all()
    assert table["coverage"].between(0.945, 0.955).all()


@pytest.mark.parametrize(("name", "data_sets"), [("LengthBiased", 1000), ("logrank", 2000)])
def test_a_literally_sampled_population_is_recovered(name, data_sets):
    table = example("biased_sampling.py")["study"](name, data_sets)
    assert (table["bias"].abs() < 3 * table["mc_error"]).all()
    assert table["coverage"].between(0.93, 0.97).all()


def test_the_stationarity_test_keeps_its_level_and_has_power():
    rejections = example("biased_sampling.py")["rejections"]
    assert 0.03 < rejections(0, 1000) < 0.07
    assert rejections(0.2, 50) > 0.8


def test_the_channing_example_lets_the_test_choose(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["channing.py", "--output", str(tmp_path)])
    example("channing.py")["main"]()
    plt.close("all")
    assert "Chosen: LengthBiased" in capsys.readouterr().out
    assert len(list(tmp_path.iterdir())) == 2


def test_resampling_with_replacement_doubles_a_noise_terms_statistic():
    at_aic = example("resampling_schemes.py")["noise_inclusion"](1000)["AIC"]
    expected = stats.chi2.sf(2 / np.array([1, 2, 2, 2, 2, 1.5, 1]), 1)
    assert_allclose(at_aic, expected, atol=0.04)


def test_a_neural_c_beats_the_linear_fit_on_held_out_rows():
    scores = example("neural_aft.py")["held_out_logliks"]()
    assert scores["neural"] > scores["linear"] + 0.3


def test_a_patients_influence_on_a_cathetus_is_that_of_refitting():
    table = example("influence.py")["influence"]()
    assert_allclose(table["gradient"], table["by refitting at 99%"], rtol=0.02)


def test_a_posterior_from_a_formula_agrees_with_the_likelihood():
    table = example("posterior.py")["compare"]()
    assert_allclose(
        table[["median", "2.5%", "97.5%"]], table[["estimate", "lower", "upper"]], atol=0.03
    )
    assert_allclose(table["at the mean"], table["median"], atol=0.01)


def test_a_ridge_is_tuned_through_the_fit():
    (first, worst), *_, (last, best) = example("tune_ridge.py")["tune"]()
    assert (last > 10 * first, best > worst + 0.1) == (True, True)


def test_the_papers_design_gives_the_known_rates_and_its_figures(tmp_path, monkeypatch):
    found = example("paper_table.py")["table"](1000, sizes=(30,))["{1,4,5}"].xs(
        0.5, level="censored"
    )
    assert_allclose(
        found[["curve", "aic", "bic"]], [[0.91, 0.60, 0.78], [0.34, 0.51, 0.57]], atol=0.05
    )
    arguments = ["--bootstrap", "20", "--figures", "1", "3", "--output", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["paper_figures.py", *arguments])
    example("paper_figures.py")["main"]()
    assert len(list(tmp_path.iterdir())) == 2
