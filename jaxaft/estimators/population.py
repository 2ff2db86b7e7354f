"""The population's intercept and mean, from residuals whose bias has a known order."""

from typing import NamedTuple

import numpy as np

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.estimators.influence import independent_totals
from jaxaft.estimators.linear import LinearFit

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
        ends = np.array([-margin + min(shift, 0), margin + max(shift, 0)])
        return (self.values[0] + ends * np.sqrt(self.covariance[0, 0])).tolist()


def estimate_population(fit: LinearFit, order: float) -> Population:
    design, residuals = fit.design, fit.residuals
    factors = fit.corrections(order, fit.residuals)
    total = design.weights @ factors
    shares = design.weights * factors / total
    shift, top = shares @ residuals, residuals.max()
    ratios = np.exp(residuals - top)
    log_mean, ratios = top + np.log(shares @ ratios), ratios / (shares @ ratios)

    terms = np.column_stack([residuals - shift, ratios - 1])
    # The residuals move with the coefficients, and so do factors that come from them.
    slopes = np.column_stack([np.ones(len(ratios)), ratios])
    own, slopes = fit.corrected_influence(order, terms, slopes)
    own = own / total - fit.influence @ (design.x.T @ (shares[:, None] * slopes))
    own += fit.influence[:, :1]
    influence = np.column_stack([own[:, 0], fit.influence[:, 1:], own[:, 1]])
    coef = fit.coef
    values = np.r_[coef[0] + shift, coef[1:], coef[0] + log_mean]
    parts = independent_totals(influence[:, :1], design)[:, 0]
    cubes = parts**3 / np.sqrt(design.weights) if design.spec.has_repeats else parts**3
    skewness = float(cubes.sum() / max((parts**2).sum() ** 1.5, 1e-300))
    return Population(values, fit.sandwich(influence), skewness)


def describe_weights(fit: LinearFit, order: float) -> tuple[str, bool]:
    """How even the corrections are, and whether a row dominates them."""
    design = fit.design
    factors = fit.corrections(order, fit.residuals)
    # A frequency weight stands for that many rows, each with the row's own factor.
    repeats = design.weights if design.spec.weight_kind == "frequency" else 1
    shares = design.weights * factors / (design.weights @ factors) / repeats
    text = (
        f"The weights that undo the bias leave an effective {1 / (repeats * shares**2).sum():,.0f} "
        f"of {messages.count(design.spec.events, 'exact time')}."
    )
    dominant = shares > max(_DOMINANT_SHARE, _DOMINANT_MULTIPLE / design.spec.events)
    if dominant.any():
        affected = fit.corrected_part
        text += (
            f" The short times in {design.frame.where(dominant)} hold "
            f"{(repeats * shares)[dominant].sum():.0%} of the weight, so the {affected} rest on "
            "them, and the intervals may be too narrow. A likelihood, with "
            "jaxaft.fit(..., sampling=), is steadier."
        )
    return text, bool(dominant.any())
