"""Each threshold of the solver has a stored data set that is fitted wrongly without it.

A file in tests/reference/thresholds/ has the model, its rows, any start and limit on the steps,
and the right status with the log-likelihood that must be reached.
"""

import json
from math import inf
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxaft
from jaxaft import core
from jaxaft.core.solver import coordinates, maxima, prepare, solve, thresholds
from jaxaft.design import Options, build_design, find_distribution
from jaxaft.estimators import Likelihood
from tests.samples import StudentT

FOLDER = Path(__file__).parents[1] / "reference/thresholds"
# The value that turns each rule off.
OFF = {
    thresholds: {
        "MAX_ITERATIONS": 100,
        "BACKTRACK": 1,
        "GAIN_TOLERANCE": 0,
        "LONGEST_MOVE": inf,
        "MOVE_PER_EXTENT": 0,
        "LARGEST_LOG_FALL": inf,
        "SETTLED": inf,
        "LONGEST_FREEZE": inf,
        "EXTRA_TRUST": inf,
        "PEAK_SHARE": -inf,
        "OVERFLOW_SHARE": inf,
        "FLAT_NOISE_POWER": 0,
        "SPENT_SHARE": inf,
        "EXACT_FIT": inf,
        "STALLED_POWER": 1,
        "UNEXPLAINED_GAIN": inf,
        "EXPLAINED_GAIN": 0,
        "RIDGE_STEPS": 10**6,
        "RIDGE_GAIN": -inf,
    },
    maxima: {
        "_LOG_SCALE_SHIFT": 0,
        "_Z_FACTORS": (1, 1),
        "_Z_FACTORS_UNDER_DELAYED_ENTRY": (1, 1, 1),
        "_Z_FACTOR_AT_LIMIT": 1,
    },
    coordinates: {"_LARGEST_FIRST_Z": 1000, "_MOMENT_MARGIN": 0},
}
SAMPLING = {"current_duration": jaxaft.CurrentDuration(), "size_biased": jaxaft.SizeBiased()}


def with_and_without(case, module, name):
    """The two statuses and log-likelihoods, from one compiled program."""
    options = Options(scale=case.get("scale"), sampling=SAMPLING.get(case.get("sampling")))
    rows = pd.DataFrame(case["rows"]).astype({"weight": float})
    weights = rows.pop("weight").to_numpy()
    dist = find_distribution(StudentT() if case["dist"] == "t" else case["dist"])
    data, fixed = Likelihood(dist).reduce(build_design(case["formula"], rows, options))

    def climb(data, value):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(module, name, value)
            problem, start = prepare(data, dist, fixed, has_pairs=False), case.get("start")
            start = start and problem.coordinates.starting_at(core.Params(*start)).start
            steps = case.get("steps", thresholds.MAX_ITERATIONS)
            solution = solve(problem, data.weights, start=start, max_iterations=steps)
        return solution.status, solution.loglik

    climb, data = jax.jit(climb), data._replace(weights=weights)
    results = (climb(data, np.float64(a)) for a in (getattr(module, name), OFF[module][name]))
    return [(core.Status(status).name, float(loglik)) for status, loglik in results]


def test_every_threshold_is_listed():
    assert {name for name in vars(thresholds) if name.isupper()} == set(OFF[thresholds])


@pytest.mark.parametrize(
    ("module", "name"), [pytest.param(m, name, id=name) for m in OFF for name in OFF[m]]
)
def test_a_stored_data_set_needs_it(module, name, x64):
    case = json.loads((FOLDER / f"{name.strip('_').lower()}.json").read_text())
    (status, loglik), (other_status, other_loglik) = with_and_without(case, module, name)
    assert status == case["status"]
    assert loglik > case["loglik"] - 1e-3 if "loglik" in case else np.isnan(loglik)
    assert other_status != status or other_loglik < loglik - 0.01
