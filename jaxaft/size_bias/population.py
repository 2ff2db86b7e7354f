"""The population's intercept and mean, from residuals whose bias has a known order."""

from typing import NamedTuple

import numpy as np

from jaxaft.design import messages
from jaxaft.regression.model import Floats
from jaxaft.size_bias.estimators import Estimator, corrections

_DOMINANT_SHARE, _DOMINANT_MULTIPLE = 0.05, 10


class Population(NamedTuple):
    """The coefficients with the population's intercept, and then log E(T | x = 0)."""

    values: Floats
    covariance: Floats


def estimate_population(estimator: Estimator, order: float) -> Population:
    design, residuals = estimator.design, estimator.residuals
    factors = corrections(design, estimator.method, order, residuals)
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
    return Population(values, estimator.sandwich(influence))


def describe_weights(estimator: Estimator, order: float) -> tuple[str, bool]:
    """How even the corrections are, and whether a row dominates them."""
    design = estimator.design
    factors = corrections(design, estimator.method, order, estimator.residuals)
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
