"""Weibull fits by each peer, through its lowest-level call and on all cores.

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
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

CORES = os.cpu_count() or 1
Timed = tuple[float, np.ndarray]


class Fits(NamedTuple):
    """One data set, and a row of `masks` and of `weights` for each fit."""

    x: np.ndarray
    time: np.ndarray
    event: np.ndarray
    masks: np.ndarray
    weights: np.ndarray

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

    extreme = _survival.SurvregDistribution("extreme")
    inputs = [(np.log(t), e.astype(np.int32), x, w) for x, t, e, w in fits.each()]

    def fit(log_time: np.ndarray, event: np.ndarray, x: np.ndarray, weights: np.ndarray) -> float:
        try:
            data = _survival.SurvregData(log_time, event, x, weights=weights)
            result = _survival.survreg_fit_raw(data, extreme)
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
    job = {name: values.tolist() for name, values in fits._asdict().items()} | {"cores": CORES}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.json")
        path.write_text(json.dumps(job))
        command = ["Rscript", Path(__file__).with_name("survreg_fit.R"), path]
        one_thread_each = os.environ | {"OMP_NUM_THREADS": "1"}
        result = json.loads(subprocess.check_output(command, env=one_thread_each))
    return result["seconds"][0], fits.on_time_scale(result["loglik"])


def lifelines(fits: Fits) -> Timed:
    inputs = list(fits.each())
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        list(pool.map(_lifelines_fit, inputs[: 2 * CORES]))
        start = time.perf_counter()
        loglik = list(pool.map(_lifelines_fit, inputs))
        return time.perf_counter() - start, np.array(loglik)


def _lifelines_fit(arrays: tuple[np.ndarray, ...]) -> float:
    from lifelines import WeibullAFTFitter
    from lifelines.exceptions import ConvergenceError

    x, duration, event, weights = arrays
    frame = pd.DataFrame(x[:, 1:]).add_prefix("x").assign(t=duration, e=event, w=weights)
    with warnings.catch_warnings(action="ignore"):
        try:
            return WeibullAFTFitter().fit(frame, "t", "e", weights_col="w").log_likelihood_
        except ConvergenceError:
            return np.nan


def is_installed(peer: str) -> bool:
    return bool(shutil.which("Rscript") if peer == "survreg.fit" else find_spec(peer))
