"""Bias and coverage of each estimator, in samples of 500 taken from a simulated population.

No formula for a biased law makes the data. Units are drawn afresh and kept with the chance that
the scheme gives them, or are given onsets and kept if they are alive on the day of the survey.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import jaxaft

ROWS, SCALE, LONGEST = 500, 0.5, 20.0
TERMS = "x + g"
TRUTH = pd.Series({"Intercept": 1.0, "x": 0.5, "g": -0.3})
NEW = pd.DataFrame({"x": [0.5], "g": [1.0]})
MEAN = math.exp(0.95) * math.gamma(1 + SCALE)
COHORT = "Surv(entry, seen, event)"
Units = dict[str, np.ndarray]


def population(rng: np.random.Generator, size: int) -> Units:
    """Weibull times, fewer than one in 10⁸ of them above `LONGEST`."""
    x, g = rng.random(size), 1.0 * (rng.random(size) < 0.5)
    time = np.exp(TRUTH["Intercept"] + TRUTH["x"] * x + TRUTH["g"] * g)
    return {"x": x, "g": g, "time": time * rng.exponential(size=size) ** SCALE}


def first_kept(draw: Callable[[], tuple[Units, np.ndarray]]) -> Units:
    parts: list[Units] = []
    while sum(len(part["time"]) for part in parts) < ROWS:
        units, kept = draw()
        parts.append({name: values[kept] for name, values in units.items()})
    return {name: np.concatenate([part[name] for part in parts])[:ROWS] for name in parts[0]}


def weighted(rng: np.random.Generator, chance: Callable[[np.ndarray, Any], np.ndarray]) -> Units:
    def draw() -> tuple[Units, np.ndarray]:
        units = population(rng, 4096)
        return units, rng.random(4096) < chance(units["time"], units)

    return first_kept(draw)


def prevalent(rng: np.random.Generator, growth: float = 0.0) -> Units:
    """The cases alive at the survey, then followed. Incidence rises at the rate `growth`."""

    def draw() -> tuple[Units, np.ndarray]:
        units = population(rng, 4096) | {"entry": rng.uniform(0, LONGEST, 4096)}
        had_onset = rng.random(4096) < np.exp(-growth * units["entry"])
        return units, had_onset & (units["entry"] < units["time"])

    cases = first_kept(draw)
    end = cases["entry"] + rng.uniform(0, 6, ROWS)
    return cases | {"seen": np.minimum(cases["time"], end), "event": cases["time"] <= end}


def detection(t: np.ndarray, x: Any) -> np.ndarray:
    """Nothing under 0.5 is seen, and the chance stops growing at a size that depends on g."""
    return (t > 0.5) * np.minimum(t / (4 + 2 * x["g"]), 1)


def likelihood(response: str, sampling: Any, data: Units, **options: Any) -> jaxaft.Fit:
    return jaxaft.fit(f"{response} ~ {TERMS}", data, sampling=sampling, **options)


def free(response: str, method: str, order: int | None, data: Units) -> jaxaft.SizeBiasedFit:
    return jaxaft.size_biased_regression(f"{response} ~ {TERMS}", data, method=method, order=order)


def full_likelihood(size: int, data: Units) -> jaxaft.Fit:
    reference = population(np.random.default_rng(data["time"].view(np.uint64)[:2]), size)
    return likelihood(COHORT, jaxaft.LengthBiased(), data, population=reference)


BY_LENGTH = partial(weighted, chance=lambda t, x: t / LONGEST)
BY_AREA = partial(weighted, chance=lambda t, x: (t / LONGEST) ** 2)
STUDIES = {
    "naive": (BY_LENGTH, partial(likelihood, "time", None)),
    "least squares": (BY_LENGTH, partial(free, "time", "least_squares", 1)),
    "gehan": (BY_LENGTH, partial(free, "time", "gehan", 1)),
    "logrank": (BY_LENGTH, partial(free, "time", "logrank", 1)),
    "SizeBiased(1)": (BY_LENGTH, partial(likelihood, "time", jaxaft.SizeBiased(1))),
    "SizeBiased(2)": (BY_AREA, partial(likelihood, "time", jaxaft.SizeBiased(2))),
    "w(t, x)": (partial(weighted, chance=detection), partial(likelihood, "time", detection)),
    "naive, cohort": (prevalent, partial(likelihood, "Surv(seen, event)", None)),
    "delayed entry": (prevalent, partial(likelihood, COHORT, None)),
    "LengthBiased": (prevalent, partial(likelihood, COHORT, jaxaft.LengthBiased())),
    "full, 500": (prevalent, partial(full_likelihood, 500)),
    "full, 15,000": (prevalent, partial(full_likelihood, 15_000)),
    "inverse weighting": (prevalent, partial(free, COHORT, "inverse_weighting", None)),
    "CurrentDuration": (prevalent, partial(likelihood, "entry", jaxaft.CurrentDuration())),
    "least squares, durations": (prevalent, partial(free, "entry", "least_squares", None)),
}


def estimates(fit: Any) -> pd.DataFrame:
    """The error and whether the interval holds the truth, for each quantity that is estimated."""
    table, truth = fit.confint().assign(estimate=fit.coef), TRUTH.copy()
    if isinstance(fit, jaxaft.SizeBiasedFit):
        # Without a distribution, the intercept is the mean of log T.
        truth["Intercept"] -= SCALE * np.euler_gamma
        if fit.order is None:
            table = table.drop("Intercept")
        elif fit.method != "inverse_weighting":
            table.loc["Intercept"] = fit.summary().distribution.iloc[-1]
    if getattr(fit, "order", 1):
        mean, lower, upper = np.log(fit.predict_mean(NEW, level=0.95)).ravel()
        table.loc["log mean"], truth["log mean"] = (lower, upper, mean), math.log(MEAN)
    truth = truth[table.index]
    covered = (table["lower"] <= truth) & (truth <= table["upper"])
    return pd.DataFrame({"error": table["estimate"] - truth, "covered": covered})


def study(name: str, data_sets: int) -> pd.DataFrame:
    (draw, fit), rng = STUDIES[name], np.random.default_rng(0)
    with warnings.catch_warnings(record=True) as flagged:
        warnings.simplefilter("always")
        results = pd.concat(estimates(fit(draw(rng))) for _ in range(data_sets))
    errors = results.groupby(level=0, sort=False)
    table = errors["error"].agg(bias="mean", mc_error="sem", sd="std")
    return table.assign(coverage=errors["covered"].mean(), flagged=len(flagged) / data_sets)


def rejections(growth: float, data_sets: int) -> float:
    """How often the stationarity test rejects at 5%."""
    rng = np.random.default_rng(0)
    tests = (jaxaft.stationarity_test(COHORT, prevalent(rng, growth)) for _ in range(data_sets))
    return float(np.mean([test.p < 0.05 for test in tests]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--data-sets", type=int, default=2000)
    options = parser.parse_args()
    for name in options.studies:
        print(name, study(name, options.data_sets).round(4).to_string(), "", sep="\n", flush=True)
    for growth in (0, 0.05, 0.1, 0.2):
        share = rejections(growth, options.data_sets)
        print(f"Incidence rising at a rate of {growth}: stationarity is rejected in {share:.1%}")
