"""Fits by each peer, through its lowest-level call and on all cores.

A peer gets only the columns and the rows of positive weight that a fit needs, cut out before its
clock starts. Each function returns the seconds taken and the log-likelihoods on the time scale,
with NaN where the peer reports a failure.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

CORES = os.cpu_count() or 1
ERRORS = {
    "weibull": "extreme",
    "lognormal": "gaussian",
    "loglogistic": "logistic",
    "exponential": "extreme",
}
FITTERS = {"weibull": "Weibull", "lognormal": "LogNormal", "loglogistic": "LogLogistic"}
Timed = tuple[float, np.ndarray]


class Fits(NamedTuple):
    """One data set, and a row of `masks` and of `weights` for each fit."""

    x: np.ndarray
    time: np.ndarray
    event: np.ndarray
    masks: np.ndarray
    weights: np.ndarray
    dist: str = "weibull"

    def first(self, count: int) -> "Fits":
        return self._replace(masks=self.masks[:count], weights=self.weights[:count])

    def each(self) -> Iterator[tuple[np.ndarray, ...]]:
        for mask, weights in zip(self.masks, self.weights, strict=True):
            rows = weights > 0
            yield self.x[np.ix_(rows, mask)], self.time[rows], self.event[rows], weights[rows]

    def on_time_scale(self, loglik: list[float | None]) -> np.ndarray:
        return np.array(loglik, float) - self.weights @ (self.event * np.log(self.time))


def rust_survival(fits: Fits) -> Timed:
    """It releases the interpreter lock, so threads reach every core."""
    from survival import _survival

    law = _survival.SurvregDistribution(ERRORS[fits.dist])
    inputs = [(np.log(t), e.astype(np.int32), x, w) for x, t, e, w in fits.each()]

    def fit(log_time: np.ndarray, event: np.ndarray, x: np.ndarray, weights: np.ndarray) -> float:
        try:
            data = _survival.SurvregData(log_time, event, x, weights=weights)
            result = _survival.survreg_fit_raw(data, law)
        except (ValueError, RuntimeError):
            return np.nan
        return result.loglik[-1] if result.converged else np.nan

    shares = np.array_split(np.arange(len(inputs)), 4 * CORES)
    with ThreadPoolExecutor(CORES) as pool:
        start = time.perf_counter()
        parts = list(pool.map(lambda share: [fit(*inputs[i]) for i in share], shares))
        seconds = time.perf_counter() - start
    return seconds, fits.on_time_scale([value for part in parts for value in part])


def r_survreg(fits: Fits) -> Timed:
    job = {name: np.asarray(values).tolist() for name, values in fits._asdict().items()}
    job |= {"cores": CORES, "error": ERRORS[fits.dist]}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.json")
        path.write_text(json.dumps(job))
        command = ["Rscript", Path(__file__).with_name("survreg_fit.R"), path]
        one_thread_each = os.environ | {"OMP_NUM_THREADS": "1"}
        result = json.loads(subprocess.check_output(command, env=one_thread_each))
    return result["seconds"][0], fits.on_time_scale(result["loglik"])


def lifelines(fits: Fits) -> Timed:
    inputs, fit = list(fits.each()), partial(_lifelines_fit, fits.dist)
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        list(pool.map(fit, inputs[: 2 * CORES]))
        start = time.perf_counter()
        loglik = list(pool.map(fit, inputs))
        return time.perf_counter() - start, np.array(loglik)


def lifelines_fitter(dist: str) -> Any:
    import lifelines

    return getattr(lifelines, f"{FITTERS[dist]}AFTFitter")()


def _lifelines_fit(dist: str, arrays: tuple[np.ndarray, ...]) -> float:
    from lifelines.exceptions import ConvergenceError

    x, duration, event, weights = arrays
    frame = pd.DataFrame(x[:, 1:]).add_prefix("x").assign(t=duration, e=event, w=weights)
    with warnings.catch_warnings(action="ignore"):
        try:
            return lifelines_fitter(dist).fit(frame, "t", "e", weights_col="w").log_likelihood_
        except ConvergenceError:
            return np.nan


def is_installed(peer: str) -> bool:
    return bool(shutil.which("Rscript") if peer == "survreg.fit" else find_spec(peer))
