"""Seeded data sets that are legal but hostile, and what jaxaft makes of each."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, optimize

import jaxaft

FORMULA = "Surv(lower, upper, type='interval2') ~ ."
DISTRIBUTIONS = "weibull", "lognormal", "loglogistic", "exponential"
TOLERANCE = 1e-5
_RESAMPLES = 3


class Case(NamedTuple):
    dist: str
    data: pd.DataFrame


def case(seed: int) -> Case:
    """5 to 50 rows, up to 95% censoring, ties, near-collinear columns, wild units, rare levels."""
    rng = np.random.default_rng(seed)
    rows, layout = rng.integers(5, 51), rng.choice(["two", "factor", "eight", "intervals"])
    x = rng.standard_t(rng.choice([1.5, 30]), (rows, {"two": 2, "eight": 7}.get(layout, 3)))
    if rng.random() < 0.3:
        x = x.round()
    if rng.random() < 0.4:
        x[:, 1] = x[:, 0] + 10 ** rng.uniform(-10, -1) * x[:, 1]
    slopes = rng.normal(size=x.shape[1]) * (rng.random(x.shape[1]) < 0.5)
    errors = rng.gumbel(size=rows) * rng.choice([-1, 1]) * 10 ** rng.uniform(-2, 0.7)
    log_time = np.tanh(x @ slopes / 10) * 10 + errors
    limit = rng.normal(size=rows) * rng.choice([0, 0.3, 2]) * log_time.std()
    limit += np.quantile(log_time - limit, 1 - rng.uniform(0, 0.95))
    event = log_time <= limit
    event[(log_time - limit).argmin()] = True
    log_time = np.where(event, log_time, limit)
    step = log_time.std() * rng.choice([0.2, 1, 3]) + 1e-3
    if rng.random() < 0.4:
        log_time = (log_time / step).round() * step
    lower, upper = log_time, np.where(event, log_time, np.inf)
    if layout == "intervals":
        kind = rng.choice(3, rows, p=rng.dirichlet([0.5] * 3)) * event
        kind[event.argmax()] = 1
        visit = np.floor(log_time / step) * step
        lower = np.choose(kind, [lower, visit, -np.inf])
        upper = np.where(kind == 0, upper, visit + step)

    units = 10 ** rng.uniform(-8, 8, x.shape[1] + 1)
    data = pd.DataFrame((x + rng.choice([0, 0, 1e3], x.shape[1])) * units[1:]).add_prefix("x")
    if layout != "two":
        levels = np.where(rng.random(rows) < rng.uniform(0, 0.3), "b", "a")
        levels[:3] = ["b", "a", "a" if layout == "eight" else "c"]
        data["level"] = rng.permutation(levels)
    data = data.assign(lower=np.exp(lower) * units[0], upper=np.exp(upper) * units[0])
    return Case(str(rng.choice(DISTRIBUTIONS, p=[0.4, 0.25, 0.25, 0.1])), data)


def fit_loglik(case: Case) -> float | str:
    """Or why there is none."""
    with warnings.catch_warnings(action="ignore", category=jaxaft.FitWarning):
        try:
            fit = jaxaft.fit(FORMULA, case.data, dist=case.dist)
        except jaxaft.FitError as error:
            return str(error)
    str(fit)
    return fit.loglik


def select(case: Case, search: Any) -> jaxaft.Selection | str:
    """Or why there is none."""
    try:
        selection = jaxaft.select(
            FORMULA, case.data, dist=case.dist, bootstrap=_RESAMPLES, search=search, progress=False
        )
    except jaxaft.FitError as error:
        return str(error)
    str(selection)
    return selection


def agree(pruned: jaxaft.Selection | str, exhaustive: jaxaft.Selection | str) -> bool:
    """On the envelopes of the data and of the resamples, and on the best of each size."""
    if pruned is exhaustive or isinstance(pruned, str) or isinstance(exhaustive, str):
        return pruned == exhaustive

    def heights(selection: jaxaft.Selection) -> np.ndarray:
        lambdas = np.linspace(0, selection.lambda_max, 50)
        part = selection._found.resampled
        models = part.segments.models
        resampled = [models.criterion(lam)[part.leading(lam)] for lam in lambdas if part.usable]
        return np.r_[selection.best_by_size["loss"], np.ravel(resampled)]

    ours, all_fitted = heights(pruned), heights(exhaustive)
    return ours.shape == all_fitted.shape and np.allclose(ours, all_fitted, 0, 2 * TOLERANCE)


def is_rightly_judged(case: Case, fitted: float | str) -> bool:
    """Whether `fit` says that σ goes to 0 just where it does."""
    if isinstance(fitted, str):
        return "goes to 0" not in fitted or _misfit(case) < 1e-7
    return case.dist == "exponential" or _misfit(case) > 1e-9


def _misfit(case: Case) -> float:
    """How near the full model can come to every time and interval, as a share of their spread.

    If this is 0, then σ goes to 0. A linear programme finds it, with no likelihood.
    """
    x = pd.get_dummies(case.data.iloc[:, :-2], drop_first=True).to_numpy(float)
    x = np.column_stack([np.ones(len(x)), (x - x[0]) / np.maximum(np.ptp(x, axis=0), 1e-300)])
    basis = linalg.orth(x, 1e-12)
    with np.errstate(divide="ignore"):
        bounds = np.log(np.r_[case.data["upper"], case.data["lower"]])
    finite, signs = np.isfinite(bounds), np.repeat([1, -1], len(x))
    bounds = (bounds - bounds[finite].mean()) / (np.ptp(bounds[finite]) or 1)
    sides = np.column_stack([np.vstack([basis, -basis]), -np.ones(len(bounds))])
    limits = [(None, None)] * basis.shape[1] + [(0, None)]
    cost = np.eye(len(limits))[-1]
    return optimize.linprog(cost, sides[finite], (signs * bounds)[finite], bounds=limits).fun
