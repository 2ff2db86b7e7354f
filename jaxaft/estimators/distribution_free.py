"""The estimators that assume no distribution, for samples whose bias is a power of the time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxaft import batching, messages
from jaxaft.arrays import Floats
from jaxaft.design import Design, Specification, Times
from jaxaft.design.sampling import PREVALENT_COHORT
from jaxaft.design.surv import is_logarithm
from jaxaft.errors import FitError
from jaxaft.estimators.base import Estimator, Fitted
from jaxaft.estimators.divergence import undetermined_directions
from jaxaft.estimators.explanations import describe_aliased
from jaxaft.estimators.linear import GehanFit, InverseWeightedFit, LinearFit, LogRankFit
from jaxaft.estimators.model import Model, NoEstimate
from jaxaft.estimators.population import Population, describe_weights, estimate_population
from jaxaft.estimators.refitting import Refitter
from jaxaft.resampling import Refit

METHODS: dict[str, type[LinearFit]] = {
    "least_squares": LinearFit,
    "gehan": GehanFit,
    "logrank": LogRankFit,
    "inverse_weighting": InverseWeightedFit,
}


class Spread(NamedTuple):
    """What the residuals say of the errors."""

    scale: float
    population: Population | None
    """None unless the order of the bias is known."""


@dataclass(frozen=True)
class DistributionFree(Estimator):
    method: str = "least_squares"
    order: float | None = None

    def on(self, design: Design, weights: Floats | None = None) -> LinearFit:
        return METHODS[self.method](design, design.weights if weights is None else weights)

    def fit(self, design: Design) -> Fitted:
        spec, fit = design.spec, self.on(design)
        _check_design(design, fit)
        if fit.df_resid <= 0:
            raise FitError(
                f"The model has {len(spec.columns):,} columns but the data have only "
                f"{messages.count(spec.events, 'exact time')}, which leaves none to show the "
                "spread. Use fewer terms."
            )
        aliased, population = np.flatnonzero(fit.aliased).tolist(), None
        notes: list[str] = []
        problems = [describe_aliased(np.array(spec.columns)[aliased])] if aliased else []
        if self.order is not None:
            text, is_dominated = describe_weights(fit, self.order)
            (problems if is_dominated else notes).append(text)
            population = estimate_population(fit, self.order)
        directions = undetermined_directions(design.x, design.times.exact, fit.aliased)
        limits = dict.fromkeys(aliased, np.nan)
        lacking = NoEstimate(limits, tuple(aliased), directions, np.zeros(spec.rows, bool))
        covariance, df_resid = fit.covariance, spec.clusters - 1 if spec.clusters else fit.df_resid
        model = Model(None, spec, fit.coef, covariance, covariance, lacking, df_resid=df_resid)
        return Fitted(model, Spread(fit.scale, population), problems, notes)

    def refit(self, design: Design, model: Model) -> Refit:
        """Least squares runs in tiles, and the rest of a method one resample at a time."""
        as_exact = design.data._replace(y=Times(design.times.lower, np.ones(len(design.x), bool)))
        refitter = Refitter(as_exact, None, None, design.spec.rows)

        def run(_: int, weights: Floats) -> batching.Job[Floats]:
            each = [self.on(design, own) for own in weights]
            fitted = np.array([fit.fitted_weights for fit in each])
            fits = yield from refitter.fit(fitted)
            coef = fits.values[:, :-1]
            for lane in np.flatnonzero(np.isfinite(coef).all(axis=1)):
                coef[lane] = each[lane].refined(coef[lane], fits.held[lane, :-1])
            return refitter.draws(fits, fitted)[:, :-1]

        tile, call = refitter.layout
        return Refit(run, call if self.method == "least_squares" else tile, self.method)


def refuse_logarithm(spec: Specification) -> None:
    """Those who know least squares from `lm` would take the logarithm themselves."""
    if is_logarithm(spec.response):
        raise ValueError(
            f"The response {spec.names.decode(spec.response)} is a logarithm, and the method "
            "takes the logarithm again. Write the time or size itself."
        )


def _check_design(design: Design, fit: LinearFit) -> None:
    spec, times = design.spec, design.times
    refuse_logarithm(spec)
    if not spec.has_intercept:
        raise ValueError("The intercept takes up the sampling's bias. Remove the '0 +' or '- 1'.")
    if spec.scale or spec.fixed_scale:
        raise ValueError(
            "The slopes are free of the bias only if all rows share one error law, so this takes "
            "neither strata() nor scale=. jaxaft.fit(..., sampling=) does."
        )
    if times.exact.all():
        return
    censored = f"The time is censored in {design.frame.where(~times.exact)}"
    if not isinstance(fit, InverseWeightedFit):
        raise ValueError(
            f"{censored}, and {fit.title.lower()} is not valid under censoring. "
            f"{PREVALENT_COHORT}, or method='inverse_weighting' to assume no distribution."
        )
    if times.entry is None or times.upper is not None:
        raise ValueError(
            f"{censored}, so inverse weighting needs Surv(entry, time, event), with censoring on "
            f"the right only. {PREVALENT_COHORT}, which needs no entry times."
        )
