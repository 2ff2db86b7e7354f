"""Rank estimators for uncensored log times, in O(n log n) time an evaluation and linear memory.

Without censoring, the Gehan and log-rank equations are both the slope of a convex function: the
residuals' sum, weighted by scores of their ranks. Its minimum is found by a bundle method.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import digamma

from jaxaft.arrays import Floats
from jaxaft.errors import FitError

_MAX_EVALUATIONS = 5000
Scores = Callable[[Floats, float], Floats]
"""The sum of the scores up to a rank, among so many rows. They have mean 0 and variance near 1."""


def gehan(rank: Floats, count: float) -> Floats:
    return -(3**0.5) * rank * (count - rank) / count


def log_rank(rank: Floats, count: float) -> Floats:
    above = np.maximum(count - rank, 0)
    return above * (digamma(above + 1) - digamma(count + 1))


class Ranks(NamedTuple):
    """A rank score function on rows of positive weight."""

    scores: Scores
    weights: Floats

    def solve(self, x: Floats, residuals: Floats) -> Floats:
        """What to add to the slopes that left these residuals. `x` is centred, and of full rank."""
        sensitivity = self.sensitivity(residuals)
        if x.shape[1] == 0 or not 0 < sensitivity < np.inf:
            return np.zeros(x.shape[1])
        # In these units the function is near half the squared distance, in standard errors.
        root = np.linalg.inv(np.linalg.qr(x * np.sqrt(self.weights)[:, None], mode="r"))
        whitened, start = root.T @ x.T, residuals * sensitivity
        # With equal weights, the scores in order are the same at every evaluation.
        fixed = self._totals(self.weights) if np.ptp(self.weights) == 0 else None

        def evaluate(point: Floats) -> tuple[float, Floats]:
            moved, totals = start - point @ whitened, np.empty(len(start))
            order = np.argsort(moved)
            totals[order] = self._totals(self.weights[order]) if fixed is None else fixed
            return (totals * moved).sum(), -whitened @ totals

        return root @ _minimise(evaluate, x.shape[1], 1e-16 * len(x) ** 2) / sensitivity

    def row_scores(self, residuals: Floats) -> Floats:
        """Tied rows share their scores."""
        distinct, tie = np.unique(residuals, return_inverse=True)
        # The minimum lies where some residuals meet, and rounding must not order those.
        tie = np.cumsum(np.diff(distinct, prepend=distinct[0]) > 1e-7 * residuals.std())[tie]
        weights = np.bincount(tie, self.weights)
        return (self._totals(weights) / weights)[tie]

    def sensitivity(self, residuals: Floats) -> float:
        """How fast a row's score rises with its residual, on average."""
        order = np.argsort(residuals)
        values, weights = residuals[order], self.weights[order]
        below = np.r_[0, np.cumsum(weights)]
        count, own = below[-1], np.minimum(weights, 1)
        quartiles = values[np.searchsorted(below[1:], [count / 4, 3 * count / 4])]
        spread = np.sqrt(np.cov(values, aweights=weights, ddof=0))
        bandwidth = 2 * count ** (-1 / 3) * min(spread, np.ptp(quartiles) / 1.349 or spread)
        if bandwidth == 0:
            return np.inf

        def score_at(rank: Floats) -> Floats:
            return (self.scores(rank, count) - self.scores(rank - own, count)) / own

        highest = below[np.searchsorted(values, values + bandwidth, side="right")]
        lowest = below[np.searchsorted(values, values - bandwidth)] + own
        rise = np.average(score_at(highest) - score_at(lowest), weights=weights)
        return float(rise / (2 * bandwidth))

    def _totals(self, ordered_weights: np.ndarray) -> Floats:
        ranks = np.cumsum(ordered_weights)
        return np.diff(self.scores(ranks, ranks[-1]), prepend=0)


def _minimise(
    evaluate: Callable[[Floats], tuple[float, Floats]], size: int, slack: float
) -> Floats:
    """A convex, piecewise linear function's minimum, from its values and slopes.

    Each step minimises the highest of the tangents so far, plus half the squared distance.
    """
    centre, stride = np.zeros(size), 1.0
    lowest, slope = evaluate(centre)
    slopes, gaps, expected = slope[None], np.zeros(1), slope @ slope
    for _ in range(_MAX_EVALUATIONS):
        if expected <= slack + 1e-14 * abs(lowest):
            return centre
        # Lawson and Hanson's least-distance problem, in a unit that makes it that step.
        unit = 10 * expected**0.5
        cuts = slopes.T * stride**0.5 / unit
        system = np.vstack([cuts, np.ones(len(gaps)), 1 - gaps / unit**2])
        shares = nnls(system, np.r_[np.zeros(size + 1), 1], maxiter=100 * len(gaps))[0]
        shares /= shares.sum()
        pull = cuts @ shares
        step = -(stride**0.5) * unit * pull * (1 - gaps @ shares / unit**2) / (1 + pull @ pull)
        expected = shares @ (gaps - slopes @ step)

        value, slope = evaluate(centre + step)
        kept = (shares > 0) | (np.arange(len(gaps)) > len(gaps) - 4 * size - 8)
        slopes = np.vstack([slopes[kept], slope])
        gaps = np.r_[gaps[kept], lowest - value + slope @ step]
        if lowest - value > 0.1 * expected:
            stride *= 2 if lowest - value > 0.9 * expected else 1
            gaps += value - lowest - slopes @ step
            centre, lowest = centre + step, value
        gaps = np.maximum(gaps, 0)
    raise FitError("The rank estimate did not settle. Use method='least_squares', or fewer terms.")
