"""Times the methods for biased samples, against NumPy and against jaxaft's ordinary fits."""

import statistics
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from measure import timed
from workloads import FORMULA

import jaxaft
from jaxaft import core


def cohort(rows: int, slopes: list[float]) -> pd.DataFrame:
    """Length-biased Weibull times with σ = 0.7, censored during follow-up."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, len(slopes)))
    time = np.exp(x @ slopes) * rng.gamma(1.7, size=rows) ** 0.7
    end = time * rng.random(rows) + rng.exponential(2, rows)
    return pd.DataFrame(x).add_prefix("x").assign(time=np.minimum(time, end), event=time <= end)


def _ratio(label: str, base: Callable[[], Any], other: Callable[[], Any], rounds: int) -> float:
    """How many times as long `other` takes, warm. The two take turns."""
    cold = timed(base)[0], timed(other)[0]
    turns = [(timed(base)[0], timed(other)[0]) for _ in range(rounds)]
    first, second = map(statistics.median, zip(*turns, strict=True))
    print(
        f"  {label:<34}{first:9.4f} s and {second:9.4f} s warm: {second / first:5.1f}×   "
        f"({cold[0]:.1f} s and {cold[1]:.1f} s at first)",
        flush=True,
    )
    return second / first


def least_squares() -> bool:
    print("\ncore.least_squares, and a loop over numpy.linalg.lstsq: 10⁵ data sets of n = 200")
    rng, ratios, solve = np.random.default_rng(0), [], jax.jit(jax.vmap(core.least_squares))
    for columns in (2, 5):
        x, y = rng.random((10**5, 200, columns)), rng.normal(size=(10**5, 200))
        x[..., 0] = 1
        with jax.enable_x64(True):
            placed = jax.block_until_ready(jax.device_put((x, y)))

            def ours(placed: Any = placed) -> np.ndarray:
                return np.asarray(solve(*placed).coef)

            def loop(x: np.ndarray = x, y: np.ndarray = y) -> list[np.ndarray]:
                return [np.linalg.lstsq(*data)[0] for data in zip(x, y, strict=True)]

            ratio = _ratio(f"{columns} columns", ours, loop, 3)
            ratios.append(ratio * np.allclose(ours(), loop(), rtol=0, atol=1e-12))
    return min(ratios) >= 10


def ranks() -> bool:
    print("\nsize_biased_regression by least squares, and by ranks: n = 10⁵")
    ratios, peaks = [], []
    for terms in (1, 10):
        data = cohort(10**5, [0.3] * terms).drop(columns="event")
        fit = partial(jaxaft.size_biased_regression, "time ~ .", data)
        for method in ("gehan", "logrank"):
            ratios.append(_ratio(f"{method}, {terms} terms", fit, partial(fit, method=method), 3))
    for rows in (10**5, 10**6):
        data = cohort(rows, [0.3] * 10).drop(columns="event")
        tracemalloc.start()
        jaxaft.size_biased_regression("time ~ .", data, method="gehan")
        peaks.append(tracemalloc.get_traced_memory()[1] / (rows * 11 * 8))
        tracemalloc.stop()
        print(f"  n = {rows:>9,}: NumPy's peak memory is {peaks[-1]:.1f}× the design matrix")
    return max(ratios) < 200 and peaks[1] < 1.25 * peaks[0]


def length_bias() -> bool:
    print("\nAn ordinary Weibull job, and the same with sampling=LengthBiased()")
    select = partial(jaxaft.select, progress=False)
    jobs = {
        "fit, n = 300, 10 terms": (jaxaft.fit, 300, [0.3] * 10, 51),
        "fit, n = 10⁶, 20 terms": (jaxaft.fit, 10**6, [0.3] * 20, 3),
        "select, n = 30, 4 terms": (partial(select, bootstrap=1000), 30, [0, 0, 0.9, 0.8], 9),
        "select, n = 300, 17 terms": (
            partial(select, bootstrap=1000),
            300,
            [0.5, 0.3, 0.2, 0.1, 0.1] + [0] * 12,
            3,
        ),
    }
    ratios = []
    for label, (function, rows, slopes, rounds) in jobs.items():
        job = partial(function, FORMULA, cohort(rows, slopes))
        ratios.append(_ratio(label, job, partial(job, sampling=jaxaft.LengthBiased()), rounds))
    return max(ratios) <= 2


BIASED = {
    f"biased-{job.__name__.replace('_', '-')}": job for job in (least_squares, ranks, length_bias)
}
