"""Coefficients and predictions that are averaged over models."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Flags, Floats
from jaxaft.batching import sizes
from jaxaft.core import quantities
from jaxaft.core.likelihood import Data
from jaxaft.design import Tabular
from jaxaft.errors import FitError, FitWarning
from jaxaft.estimators.model import is_determined, parameter_blocks, predictors
from jaxaft.results import NewRows, Predictions, Query, evaluate_at
from jaxaft.selection.planning import Plan
from jaxaft.selection.results import refits
from jaxaft.selection.results.findings import TermNames


class _Family(NamedTuple):
    """The models of one distribution, a row each."""

    dist: Any
    weights: Floats
    values: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Average(Predictions):
    """A weighted average over models, each fitted to the original data.

    Its predictions are those of a `Fit`, without `level=`: the weighted mean of the models' own.

    Attributes
    ----------
    weights : DataFrame
        terms and weight, the largest first. The weights sum to 1.
    coef : Series
        With 0 from each model that lacks the column. NaN if some model's estimate is infinite.
    se : Series
        Buckland's and Burnham and Anderson's unconditional error, from the variance within the
        models and between them. NaN under robust errors: use `Selection.coefficients` then.
    """

    weights: pd.DataFrame
    coef: pd.Series
    se: pd.Series
    _rule: str
    _plan: Plan
    _families: list[_Family]

    def __repr__(self) -> str:
        title = f"Average of {len(self.weights):,} models, weighted by {self._rule}"
        title = title if len(self.weights) > 1 else "One model. Its errors ignore the selection."
        table = pd.concat([self.coef, self.se], axis=1).to_string(float_format="{:#.4g}".format)
        return f"{messages.wrap(title)}\n\n{table}"

    def _read(self, new: Tabular) -> NewRows:
        return NewRows.read(new, self._plan.spec, self._plan.design)

    def _evaluate(self, query: Query, data: Data) -> list[Floats]:
        quantity, points, given, level = query
        if level is not None:
            raise ValueError("An average over models has no level=. A refit's intervals do.")
        count, columns = data.x.shape
        if quantity is quantities.LOCATION:
            coef = sum(family.weights @ family.values[:, :columns] for family in self._families)
            return [(data.x @ coef + data.offset_or_zero)[:, None]]
        if not self._plan.dists:
            raise ValueError(
                "Least squares fits no distribution, so an average of it has only predict_location."
            )
        total = np.zeros((count, len(points)))
        step = max(sizes.MOST_CELLS // total.size, 1)
        for dist, weights, values in self._families:
            for models in np.split(np.arange(len(weights)), range(step, len(weights), step)):
                at = predictors(parameter_blocks(self._plan.spec, dist), values[models], data)
                leaves, structure = jax.tree.flatten(at)
                at = jax.tree.unflatten(structure, map(np.ravel, np.broadcast_arrays(*leaves)))
                since = None if given is None else np.tile(given, len(models))
                (own,) = evaluate_at(dist, query._replace(given=since), at)
                total += np.tensordot(weights[models], own.reshape(len(models), count, -1), 1)
        return [total]

    def _is_determined(self, data: Data) -> Flags:
        """A row is lost if a diverging coefficient takes it far from any fitted event."""
        lost = np.isnan(self.coef.to_numpy())
        if not lost.any():
            return np.ones(len(data.x), bool)
        design = self._plan.rows
        events = design.x[design.times.has_event & (design.times.lower > 0)][:, lost]
        rebuilt = data.x[:, lost] @ np.linalg.pinv(events) @ events
        return is_determined(rebuilt - data.x[:, lost])


def average(
    plan: Plan, flags: Flags, names: list[TermNames], weights: Floats, rule: str
) -> Average:
    parts, spec, columns = refits.on_the_data(plan, flags), plan.spec, list(plan.spec.columns)
    coefs, variances, limits = np.zeros((3, len(flags), len(columns)))
    usable = np.zeros(len(flags), bool)
    for own, fits in parts:
        coefs[own] = fits.values[:, : len(columns)]
        variances[own] = fits.variances[:, : len(columns)]
        limits[own], usable[own] = fits.limits, np.isfinite(fits.values).all(axis=1)
    if not usable.any():
        raise FitError("None of the models to be averaged has a finite estimate on the data.")
    if not usable.all():
        messages.warn(
            f"The average leaves out {messages.count((~usable).sum(), 'model')} with no finite "
            f"estimate, and so {weights[~usable].sum() / weights.sum():.1%} of the weight.",
            FitWarning,
        )
    weights, coefs = weights / weights[usable].sum(), coefs[usable]
    coef = np.where(limits[usable].any(axis=0), np.nan, weights[usable] @ coefs)
    variance = weights[usable] @ (variances[usable] + (coefs - coef) ** 2)
    se = pd.Series(np.nan if spec.robust else np.sqrt(variance), columns, name="se")
    if len(lost := np.array(columns)[np.isnan(coef)]):
        messages.warn(
            f"Some models have no finite estimate for {messages.listing(lost)}, so the average is "
            "NaN there. The other coefficients stand.",
            FitWarning,
        )
    families = [
        _Family(plan.families[plan.split(flags[own])[1][0]], weights[own][kept], fits.values[kept])
        for own, fits in parts
        if (kept := usable[own]).any()
    ]
    table = pd.DataFrame({"terms": names, "weight": weights})[usable].reset_index(drop=True)
    return Average(table, pd.Series(coef, columns, name="coef"), se, rule, plan, families)
