"""The result of `size_biased_regression`: a `Fit` whose errors have its residuals' law."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxaft import messages, probability
from jaxaft.arrays import Floats
from jaxaft.core import quantities
from jaxaft.core.likelihood import Data
from jaxaft.design import Design, Specification, Times
from jaxaft.estimators import DistributionFree, step_line
from jaxaft.estimators.distribution_free import METHODS, Spread
from jaxaft.estimators.population import Population
from jaxaft.results.evaluation import Query
from jaxaft.results.fit import Fit
from jaxaft.results.records import read_model
from jaxaft.storage import Record, Schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_ESTIMATOR = Schema(DistributionFree, "method", "order")
_POPULATION = Schema(Population, "values", "covariance", "skewness")
_SPREAD = Schema(Spread, "scale", population=("population", _POPULATION))
# Rounding must not put a fitted row's own time before its step.
_SAME_ERROR = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class SizeBiasedFit(Fit):
    """The slopes of log T = x'β + ε, from a biased sample. Printing it shows its summary.

    The intercept is the sample's, except under inverse weighting. Predictions are the population's
    and need an `order`. They come from the corrected residuals, so survival is a step function and
    only the mean has limits. Whatever needs a likelihood is refused.
    """

    _estimator: DistributionFree
    _statistics: Spread

    _kind = "size_biased_fit"

    @property
    def method(self) -> str:
        return self._estimator.method

    @property
    def order(self) -> float | None:
        return self._estimator.order

    @property
    def scale(self) -> float:
        """The standard deviation of the residuals."""
        return self._statistics.scale

    @property
    def df_resid(self) -> float:
        """Of the t intervals: the exact times less the columns, or the clusters less 1."""
        return self._model.df_resid

    @property
    def population_intercept(self) -> float:
        """E(log T | x = 0) in the population."""
        return (self._statistics.population or _without_order()).values[0].item()

    def residuals(self) -> pd.Series:  # type: ignore[override]
        """log t − x'β − offset, over the fitted rows."""
        rows = self._rows
        values = rows.log_times - rows.x @ self._model.values
        return pd.Series(values, rows.frame.labels, name="residual")

    def plot(self, *, by: str | ArrayLike | None = None, ax: "Axes | None" = None) -> "Figure":  # type: ignore[override]
        """The distribution as sampled, against the corrected one. `by` is as in a `Fit`."""
        from jaxaft import plots
        from jaxaft.results import checks

        design, curves = self._rows, {}
        corrected = self._corrected_weights(np.log(design.times.lower))
        for label, rows in checks.groups(design, by).items():
            times = Times(design.times.lower[rows], design.times.exact[rows])
            sampled = step_line(times, design.weights[rows])
            curves[label] = plots.Comparison(step_line(times, corrected[rows]), sampled=sampled)
        return plots.survival(curves, "", "Corrected for sampling", ax)

    def _own_record(self, rows: bool) -> Record:
        return _ESTIMATOR.write(self._estimator) | _SPREAD.write(self._statistics)

    @property
    def _assumes_stationarity(self) -> bool:
        return self.method == "inverse_weighting"

    def _describe(self, level: float) -> tuple[tuple[str, ...], pd.DataFrame, Iterable[str]]:
        spec, population = self._model.spec, self._statistics.population
        rows = {"residual standard deviation": [self.scale, np.nan, np.nan, np.nan]}
        intercept = "The slopes are the population's, but the intercept is the sample's."
        if self.method == "inverse_weighting":
            intercept = "The slopes and the intercept are the population's."
        elif population is None:
            intercept += " Given order=, the population's is estimated too."
        else:
            value, se = self.population_intercept, np.sqrt(population.covariance[0, 0])
            limits = population.intercept_limits(probability.margin(level, self.df_resid))
            rows[f"population intercept, at order {self.order:g}"] = [value, se, *limits]
        kind = f"{messages.when(spec.clusters, 'cluster-')}robust" if spec.robust else "classical"
        errors = f"The standard errors are {kind}, with {self.df_resid:,.12g} degrees of freedom."
        size = spec.sample_size(with_events=False)
        size += messages.when(spec.events < spec.n, f", {messages.count(spec.events, 'event')}")
        heading = f"{METHODS[self.method].title} on the log scale", spec.title, size
        table = pd.DataFrame(list(rows.values()), list(rows), ["estimate", "se", "lower", "upper"])
        return heading, table, (intercept, errors)

    @np.errstate(divide="ignore")
    def _evaluate(self, query: Query, data: Data) -> list[Floats]:
        quantity, points, given, level = query
        if quantity is quantities.LOCATION:
            return super()._evaluate(query, data)
        location = self._model.predictors(data).location[:, None]
        if quantity is quantities.MEAN:
            return self._mean(data, location, level)
        errors, reached = self._error_law
        if quantity is quantities.DRAW and given is not None:
            return [np.exp(location + errors[np.searchsorted(reached, given[:, None])])]
        if level is None and given is None:
            if quantity is quantities.QUANTILE:
                return [np.exp(location + errors[np.searchsorted(reached, points)])]
            passed = np.searchsorted(errors, np.log(points) - location + _SAME_ERROR, side="right")
            survival = 1 - np.r_[0, reached][passed]
            if quantity is quantities.RESTRICTED_MEAN:
                shares = np.diff(reached, prepend=0)
                partial_means = np.r_[0, np.cumsum(shares * np.exp(errors - errors[-1]))]
                return [np.exp(location + errors[-1]) * partial_means[passed] + points * survival]
            if quantity in (quantities.SURVIVAL, quantities.CUMULATIVE_HAZARD):
                return [survival if quantity is quantities.SURVIVAL else 0 - np.log(survival)]
        raise ValueError(
            "A step function has no hazard, and takes neither given= nor level=. For those, assume "
            "a distribution with jaxaft.fit(..., sampling=)."
        )

    def _mean(self, data: Data, location: Floats, level: float | None) -> list[Floats]:
        values, covariance, _ = self._statistics.population or _without_order()
        log_mean = location + values[-1] - self._model.values[0]
        if level is None:
            return [np.exp(log_mean)]
        x = np.column_stack([data.x[:, 1:], data.x[:, 0]])
        se = np.sqrt(np.einsum("nk,nk->n", x @ covariance[1:, 1:], x))[:, None]
        margin = probability.margin(level, self.df_resid) * se
        return [np.exp(log_mean + side * margin) for side in (0, -1, 1)]

    def _corrected_weights(self, log_sizes: Floats) -> Floats:
        order = _without_order() if self.order is None else self.order
        return self._rows.weights * self._estimator.on(self._rows).corrections(order, log_sizes)

    @cached_property
    def _error_law(self) -> tuple[Floats, Floats]:
        """The residuals in order, and the population's share at or below each."""
        residuals = self.residuals().to_numpy()
        reached = np.cumsum(self._corrected_weights(residuals)[rising := np.argsort(residuals)])
        return residuals[rising], reached / reached[-1]


def read_size_biased_fit(
    record: Record, dists: tuple, spec: Specification, design: Design | None
) -> SizeBiasedFit:
    parts = _ESTIMATOR.read(record), read_model(record, None, spec), _SPREAD.read(record)
    return SizeBiasedFit(*parts, design, record["selected"], record["notes"])


def _without_order() -> NoReturn:
    raise ValueError(
        "The population's distribution depends on the order of the bias. Fit again with order=, "
        "such as order=1 if a unit's chance is in proportion to its size. For current durations, "
        "use jaxaft.fit(..., sampling=jaxaft.CurrentDuration())."
    )
