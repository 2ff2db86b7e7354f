"""`simulate`."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxaft import batching, messages
from jaxaft.core import programs
from jaxaft.design import check_numbers
from jaxaft.errors import FitWarning
from jaxaft.simulation.analyses import Fitting, Selecting
from jaxaft.simulation.scenario import Sample, Scenario, Settings, Source

_FIT = Fitting()
_MAX_DATA_SETS = 2**32


class _Moments(NamedTuple):
    """By statistic, over the data sets in which it is not NaN."""

    used: np.ndarray
    mean: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        count = (~np.isnan(values)).sum(axis=0)
        mean = np.nansum(values, axis=0) / np.maximum(count, 1)
        return cls(count, mean, np.nansum((values - mean) ** 2, axis=0))

    def merge(self, other: Self) -> Self:
        count, gap = self.used + other.used, other.mean - self.mean
        share = other.used / np.maximum(count, 1)
        squares = self.squares + other.squares + gap**2 * self.used * share
        # Written so, an infinite mean stays infinite.
        return type(self)(count, self.mean * (1 - share) + other.mean * share, squares)


@dataclass(frozen=True)
class _Study:
    source: Source
    analysis: Callable[[Sample], Any]
    fingerprint: str = ""
    """Of what the user's own analysis computes."""

    def __call__(self, shared: tuple[Settings, Any], index: Array) -> Array:
        values = _results(self, shared, index).values()
        return jnp.concatenate([jnp.ravel(jnp.asarray(value, float)) for value in values])

    def computes(self, shared: tuple[Settings, Any]) -> str:
        return batching.fingerprint(partial(_analyse, self), shared, np.uint32(0))

    def labels(self, shared: tuple[Settings, Any], names: tuple[str, ...]) -> list[tuple[str, str]]:
        """A statistic and a term for each number."""
        labels: list[tuple[str, str]] = []
        for name, value in jax.eval_shape(partial(_results, self), shared, np.uint32(0)).items():
            places = (", ".join(map(str, place)) for place in np.ndindex(value.shape))
            labels += ((name, term) for term in (names if value.shape == (len(names),) else places))
        return labels


def _analyse(study: _Study, shared: tuple[Settings, Any], index: Array) -> OrderedDict[str, Any]:
    data = study.source.draw(*shared, index)
    results = study.analysis(data)
    results = results._asdict() if hasattr(results, "_asdict") else results
    named = results if isinstance(results, Mapping) else {"value": results}
    leaves = (
        (f"{k}{jax.tree_util.keystr(path)}", leaf)
        for k, v in named.items()
        for path, leaf in jax.tree.leaves_with_path(v)
    )
    return OrderedDict([("censored", 1 - data.event.mean(dtype=float)), *leaves])


# The labels and the kernel share one trace.
_results = programs.jit("study")(_analyse)


def simulate(
    scenario: Scenario | Mapping[Any, Scenario],
    analysis: Fitting | Selecting | Callable[[Sample], Any] = _FIT,
    *,
    data_sets: int = 1000,
    seed: int = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Analyse many simulated data sets, in float64 and in constant memory.

    Each data set depends on the seed and its own number alone, not on the tiles or the devices.

    Parameters
    ----------
    scenario : Scenario, or a dict of them by label
    analysis : Fitting, Selecting or function
        Your own takes a `Sample`, is written in JAX, and gives an array or a dict of arrays. NaN
        marks a failure.
    data_sets : int
    seed : int
    progress : bool, optional

    Returns
    -------
    DataFrame
        A row for each statistic and term: its mean over the data sets, the mc_error of that mean,
        its sd, and how many data sets were used and how many failed. A dict adds the scenario.

    Examples
    --------
    >>> import jaxaft
    >>> scenario = jaxaft.Scenario(100, [1.0, 0.5], censoring=0.3)
    >>> table = jaxaft.simulate(scenario, data_sets=2000).set_index(["statistic", "term"])
    >>> table.loc[("estimate", "x1"), ["mean", "sd"]].round(1).tolist()
    [0.5, 0.1]
    """
    check_numbers({"data_sets": (data_sets, 1), "seed": (seed, 0)}, {})
    if data_sets > _MAX_DATA_SETS:
        raise ValueError("One seed gives up to 2^32 data sets. Use several seeds.")
    scenarios = scenario if isinstance(scenario, Mapping) else {None: scenario}
    is_valid = all(isinstance(each, Scenario) for each in scenarios.values())
    if not (scenarios and is_valid and callable(analysis)) or isinstance(analysis, type):
        raise TypeError(
            "simulate takes a jaxaft.Scenario or a dict of them, and then jaxaft.Fitting(), "
            "jaxaft.Selecting() or a function of one data set."
        )
    with batching.own_settings(), batching.Progress(data_sets * len(scenarios), progress) as bar:
        tables = [_run(each, analysis, data_sets, seed, bar) for each in scenarios.values()]
    table = pd.concat(tables, ignore_index=True)
    if isinstance(scenario, Mapping):
        labels = [label for label, part in zip(scenario, tables, strict=True) for _ in part.index]
        table.insert(0, "scenario", labels)
    if failed := sum(int(part["failed"].max()) for part in tables):
        messages.warn(
            f"The analysis failed in {messages.count(failed, 'data set')}. The means leave those "
            "out, and the column 'failed' counts them.",
            FitWarning,
        )
    is_infinite = ~np.isfinite(table["mean"]) & (table["used"] > 0)
    if len(infinite := table["statistic"][is_infinite].unique()):
        messages.warn(
            f"The mean of {messages.listing(infinite)} is not finite, since it is infinite in some "
            "data sets, as a coefficient is when a level has no events. To leave those data sets "
            "out and count them, make the value NaN there.",
            FitWarning,
        )
    return table


def _run(
    scenario: Scenario, analysis: Any, data_sets: int, seed: int, bar: batching.Progress
) -> pd.DataFrame:
    source, columns, lanes = scenario.source, len(scenario.names), 1
    if isinstance(analysis, Fitting | Selecting):
        analysis = analysis.under(source, scenario.is_collinear)
        lanes = analysis.lanes(columns) * analysis.dist.nodes
    study, shared = _Study(source, analysis), jax.device_put((scenario.settings, seed))
    if not isinstance(analysis, Fitting | Selecting):
        study = replace(study, fingerprint=study.computes(shared))
    layout = batching.choose_layout(8 * source.n * (lanes + columns**2), shares_data=False)
    step = 4 * layout.call

    def job(first: int) -> batching.Job[_Moments]:
        indices = np.arange(first, min(first + step, data_sets), dtype=np.uint32)
        values = yield batching.Batch(study, shared, indices, layout)
        bar.advance(data_sets=len(indices))
        with np.errstate(invalid="ignore"):
            return _Moments.of(values)

    def identity() -> Any:
        return shared, data_sets, step, study.computes(shared)

    labels = study.labels(shared, scenario.names)
    parts = batching.share_jobs(map(job, range(0, data_sets, step)), identity, _Moments._make)
    with np.errstate(invalid="ignore", divide="ignore"):
        count, mean, squares = reduce(_Moments.merge, parts)
        sd = np.sqrt(squares / np.where(count > 1, count - 1, np.nan))
    mean, mc_error = np.where(count > 0, mean, np.nan), sd / np.sqrt(np.maximum(count, 1))
    table = pd.DataFrame(labels, columns=["statistic", "term"])
    return table.assign(mean=mean, mc_error=mc_error, sd=sd, used=count, failed=data_sets - count)
