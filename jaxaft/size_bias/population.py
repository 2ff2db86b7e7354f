"""The population's intercept and mean, from residuals whose bias has a known order."""

from typing import NamedTuple

import numpy as np

from jaxaft.design import messages
from jaxaft.regression.model import Floats
from jaxaft.regression.residuals import independent_totals
from jaxaft.size_bias.estimators import Estimator

_DOMINANT_SHARE, _DOMINANT_MULTIPLE = 0.05, 10


class Population(NamedTuple):
    """The coefficients with the population's intercept, and then log E(T | x = 0)."""

    values: Floats
    covariance: Floats
    skewness: float
    """Of the intercept's estimate, which the short times give a long tail."""

    def intercept_limits(self, margin: float) -> list[float]:
        """Johnson's term for skewness lengthens the side of the tail.

        Shortening the other side too, as he does, covers less than no correction.
        """
        shift = self.skewness * (2 * margin**2 + 1) / 6
        reach = np.array([-margin + min(shift, 0), margin + max(shift, 0)])
        return (self.values[0] + reach * np.sqrt(self.covariance[0, 0])).tolist()


def estimate_population(estimator: Estimator, order: float) -> Population:
    design, residuals = estimator.design, estimator.residuals
    factors = estimator.corrections(order)
    total = design.weights @ factors
    shares = design.weights * factors / total
    shift, top = shares @ residuals, residuals.max()
    ratios = np.exp(residuals - top)
    log_mean, ratios = top + np.log(shares @ ratios), ratios / (shares @ ratios)

    terms = np.column_stack([residuals - shift, ratios - 1])
    # The residuals move with the coefficients, and so do factors that come from them.
    slopes = np.column_stack([np.ones(len(ratios)), ratios])
    if estimator.inverse_weights:
        own = estimator.inverse_weights.influence(terms)
    else:
        own, slopes = factors[:, None] * terms, slopes - order * terms
    own = own / total - estimator.influence @ (design.x.T @ (shares[:, None] * slopes))
    own += estimator.influence[:, :1]
    influence = np.column_stack([own[:, 0], estimator.influence[:, 1:], own[:, 1]])
    coef = estimator.coef
    values = np.r_[coef[0] + shift, coef[1:], coef[0] + log_mean]
    parts = independent_totals(influence[:, :1], design)[:, 0]
    cubes = parts**3 / np.sqrt(design.weights) if design.spec.has_repeats else parts**3
    skewness = float(cubes.sum() / max((parts**2).sum() ** 1.5, 1e-300))
    return Population(values, estimator.sandwich(influence), skewness)


def describe_weights(estimator: Estimator, order: float) -> tuple[str, bool]:
    """How even the corrections are, and whether a row dominates them."""
    design = estimator.design
    factors = estimator.corrections(order)
    # A frequency weight stands for that many rows, each with the row's own factor.
    repeats = design.weights if design.spec.weight_kind == "frequency" else 1
    shares = design.weights * factors / (design.weights @ factors) / repeats
    text = (
        f"The weights that undo the bias leave an effective {1 / (repeats * shares**2).sum():,.0f} "
        f"of {messages.count(design.spec.events, 'exact time')}."
    )
    dominant = shares > max(_DOMINANT_SHARE, _DOMINANT_MULTIPLE / design.spec.events)
    if dominant.any():
        affected = "estimates" if estimator.inverse_weights else "population's intercept and mean"
        text += (
            f" The short times in {design.frame.where(dominant)} hold "
            f"{(repeats * shares)[dominant].sum():.0%} of the weight, so the {affected} rest on "
            "them, and the intervals may be too narrow. A likelihood, with "
            "jaxaft.fit(..., sampling=), is steadier."
        )
    return text, bool(dominant.any())
