"""The weights that turn a prevalent cohort's events into a sample of the population.

A case of length t is seen to end with a chance in proportion to w(t) = ∫₀ᵗ S_C, where S_C is the
Kaplan–Meier curve of censoring, measured from entry.
"""

import numpy as np

from jaxaft.arrays import Floats
from jaxaft.design import Times
from jaxaft.estimators.nonparametric import survival_curve


class InverseWeights:
    """For rows under some weights. Without censoring, w(t) is t."""

    def __init__(self, times: Times, weights: Floats) -> None:
        self._time, self._event, self._weights = times.lower, times.exact, weights
        self._after = times.lower - (0 if times.entry is None else times.entry)
        self._steps, survival = survival_curve(Times(self._after, ~times.exact), weights)
        starts, heights = np.r_[0, self._steps], np.r_[1, survival]
        areas = np.r_[0, np.cumsum(np.diff(starts) * heights[:-1])]
        self._at_steps, self._passed = areas[1:], np.searchsorted(self._steps, self._time)
        piece = self._passed
        self._chance = areas[piece] + heights[piece] * (self._time - starts[piece])
        self.factors: Floats = self._event / self._chance
        """1/w(t) for an event, and 0 for a censored row."""

    def influence(self, terms: Floats) -> Floats:
        """The derivative of Σ weight·factor·term in each row's weight, through the curve too."""
        own, count, weights = self.factors[:, None] * terms, len(self._steps), self._weights

        def beyond(places: np.ndarray, values: Floats) -> np.ndarray:
            """By step, the sum over the rows that are placed after it."""
            sums = np.column_stack([np.bincount(places, column, count + 1) for column in values.T])
            return np.cumsum(sums[::-1], axis=0)[::-1][1:]

        # More hazard at a step takes a share of the area after it from every longer event.
        weighted = weights[:, None] * own
        gain = beyond(self._passed, weighted)
        gain -= self._at_steps[:, None] * beyond(self._passed, weighted / self._chance[:, None])
        reached = np.searchsorted(self._steps, self._after, side="right")
        at_risk = beyond(reached, weights[:, None])
        leaving = np.bincount(reached, weights * ~self._event, count + 1)[1:, None]
        gain = np.divide(gain, at_risk - leaving, out=0 * gain, where=at_risk - leaving > 1e-9)
        gain = np.vstack([0 * own[0], gain])
        hazard = np.vstack([0, leaving / at_risk])
        compensator = np.cumsum(gain * hazard, axis=0)[reached]
        return own + (gain[reached] * ~self._event[:, None] - compensator)
