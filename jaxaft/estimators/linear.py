"""The fits of log T that assume no distribution: coefficients, covariance and influence."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np
from jax import Array

from jaxaft import batching, core
from jaxaft.arrays import Flags, Floats
from jaxaft.batching import sizes
from jaxaft.core.least_squares import solve_least_squares
from jaxaft.core.likelihood import Data
from jaxaft.design import Design
from jaxaft.estimators.collinearity import is_collinear
from jaxaft.estimators.influence import independent_totals
from jaxaft.estimators.inverse_weighting import InverseWeights


def _solve(may_be_collinear: bool, data: Data, mask: Array) -> core.LeastSquares:
    return solve_least_squares(data.x, data.y, data.weights, mask, may_be_collinear)[0]


@dataclass(frozen=True, eq=False)
class LinearFit:
    """Least squares, of a design whose first column is the intercept. The others build on it."""

    design: Design
    weights: Floats
    title: ClassVar[str] = "Least squares"
    corrected_part: ClassVar[str] = "population's intercept and mean"
    """What rests on the `corrections`."""

    @property
    def fitted_weights(self) -> Floats:
        """Those of the least-squares fit."""
        return self.weights

    def refined(self, coef: Floats, aliased: Flags) -> Floats:
        """The method's coefficients, from those of least squares."""
        return coef

    def corrections(self, order: float, log_sizes: Floats) -> Floats:
        """What each row's weight is multiplied by, for its size to stand for the population's."""
        return np.exp(-order * (log_sizes - log_sizes.min()))

    def corrected_influence(
        self, order: float, terms: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        """Of each row on the terms' corrected sum; and the terms' slopes in the residuals."""
        return self.corrections(order, self.residuals)[:, None] * terms, slopes - order * terms

    @cached_property
    def _least_squares(self) -> Any:
        design, columns = self.design, self.design.x.shape[1]
        length, width = sizes.shape_of_one_fit(*design.x.shape)
        data = Data.of(design.x, design.log_times, weights=self.fitted_weights)
        data = sizes.padded_data(data, length, width)
        with batching.own_settings():
            solve = batching.one_off(_solve, 0, work=length * sizes.PASSES_OF_A_FIT)
            fit = jax.device_get(solve(is_collinear(design.x), data, np.arange(width) < columns))
        inverse = fit.inverse_gram[:columns, :columns]
        coef, aliased = fit.coef[:columns], fit.aliased[:columns]
        return fit._replace(coef=coef, inverse_gram=inverse, aliased=aliased)

    @property
    def aliased(self) -> Flags:
        return self._least_squares.aliased

    @property
    def df_resid(self) -> float:
        return self.design.spec.events - np.count_nonzero(~self.aliased)

    @cached_property
    def coef(self) -> Floats:
        """0 for an aliased column."""
        return self.refined(self._least_squares.coef, self.aliased)

    @cached_property
    def residuals(self) -> Floats:
        return self.design.log_times - np.einsum("np,p->n", self.design.x, self.coef)

    @cached_property
    def scale(self) -> float:
        mean_square = np.average(self.residuals**2, weights=self.fitted_weights)
        return float(np.sqrt(mean_square * self.design.spec.events / self.df_resid))

    @cached_property
    def influence(self) -> Floats:
        """The change in the coefficients per unit of each row's weight."""
        return self._estimating_terms() @ self._least_squares.inverse_gram

    def sandwich(self, influence: Floats) -> Floats:
        """With the usual small-sample factors: n/(n − p), or with G clusters G/(G − 1) too."""
        spec, parts = self.design.spec, independent_totals(influence, self.design)
        factor = spec.events / self.df_resid
        if spec.clusters:
            factor *= (spec.events - 1) / spec.events * spec.clusters / (spec.clusters - 1)
        return factor * parts.T @ parts

    @property
    def covariance(self) -> Floats:
        return self.sandwich(self.influence) if self.design.spec.robust else self._classical()

    def _classical(self) -> Floats:
        return self.scale**2 * self._least_squares.inverse_gram

    def _estimating_terms(self) -> Floats:
        return self.design.x * self.residuals[:, None]


class InverseWeightedFit(LinearFit):
    title = "Inverse-weighted least squares"
    corrected_part = "estimates"

    @cached_property
    def _inverse(self) -> InverseWeights:
        return InverseWeights(self.design.times, self.weights)

    @property
    def fitted_weights(self) -> Floats:
        return self.weights * self._inverse.factors

    def corrections(self, order: float, log_sizes: Floats) -> Floats:
        return self._inverse.factors

    def corrected_influence(
        self, order: float, terms: Floats, slopes: Floats
    ) -> tuple[Floats, Floats]:
        return self._inverse.influence(terms), slopes

    def _estimating_terms(self) -> Floats:
        return self._inverse.influence(super()._estimating_terms())


class GehanFit(LinearFit):
    """The scores of the ranks set the slopes, and the residuals then set the intercept."""

    title = "Gehan rank regression"
    _score_name = "gehan"

    def refined(self, coef: Floats, aliased: Flags) -> Floats:
        design, rows, slopes = self.design, self.weights > 0, 1 + np.flatnonzero(~aliased[1:])
        x = design.x[:, slopes] if rows.all() else design.x[np.ix_(rows, slopes)]
        means, residuals = np.average(x, 0, self.weights[rows]), design.log_times - design.x @ coef
        change = self._ranks(self.weights[rows]).solve(x - means, residuals[rows])
        coef = coef.copy()
        coef[slopes] += change
        coef[0] -= means @ change
        return coef

    def _ranks(self, weights: Floats) -> Any:
        # SciPy's optimisers take a third of a second to import.
        from jaxaft.estimators import rank

        return rank.Ranks(getattr(rank, self._score_name), weights)

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def _scores(self) -> Floats:
        ranks = self._ranks(self.weights)
        return ranks.row_scores(self.residuals) / np.float64(ranks.sensitivity(self.residuals))

    def _classical(self) -> Floats:
        variance = self.weights @ self._scores**2 / self.df_resid
        covariance = variance * self._least_squares.inverse_gram
        covariance[0, 0] += (self.scale**2 - variance) / self.design.spec.n
        return covariance

    def _estimating_terms(self) -> Floats:
        means = np.average(self.design.x, 0, self.weights)
        return (self.design.x - means) * self._scores[:, None] + np.outer(self.residuals, means)


class LogRankFit(GehanFit):
    title = "Log-rank regression"
    _score_name = "log_rank"
