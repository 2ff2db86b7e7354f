"""Harrell's concordance, in O(n log n) time."""

import numpy as np

from jaxaft.arrays import Floats
from jaxaft.core import quantities
from jaxaft.design import Design, Times
from jaxaft.estimators import Model
from jaxaft.results.evaluation import Query, evaluate


def concordance(model: Model, design: Design) -> float:
    data, times, separated = design.data, design.times, model.lacking.separated
    score = np.asarray(model.predictors(data).location)
    if model.spec.scale_formula:
        score = np.log(evaluate(model, Query(quantities.QUANTILE, np.array([0.5])), data)[0][:, 0])
    score[separated] += np.where(times.has_event, -2, 2)[separated] * (np.ptp(score) + 1)
    # Rounding must not break a tie between rows with equal covariates.
    distinct, inverse = np.unique(score, return_inverse=True)
    gaps = np.diff(distinct, prepend=distinct[0]) > 1e-12 * np.abs(distinct).max()
    ranks = np.cumsum(gaps)[inverse]

    strata = [slice(None)] if model.spec.strata is None else data.x_scale.T > 0
    counts = [_count(data.take(rows).y, ranks[rows], design.weights[rows]) for rows in strata]
    agreeing, comparable = np.sum(counts, axis=0)
    return float(agreeing / comparable) if comparable > 0 else np.nan


def _count(times: Times, ranks: np.ndarray, weights: Floats) -> tuple[float, float]:
    """The weight of the pairs that the ranks order rightly, with ties as half; and of all pairs.

    Going back in time, rows join and leave the set that is known to outlive the present, and each
    event is compared with that set.
    """
    events, none = np.flatnonzero(times.has_event), np.zeros(len(ranks))
    # Each step: the time, its place among those at that time, the rank, and the two weights.
    steps: list[tuple] = [(times.lower, 2.0 * times.exact, ranks, weights, none)]
    steps.append(tuple(a[events] for a in (times.upper_bounds, none + 1, ranks, none, weights)))
    if times.entry is not None:
        steps.append((times.entry, none, ranks, -weights, none))
    time, place, *values = map(np.concatenate, zip(*steps, strict=True))
    order = np.lexsort((place, -time))
    ranks, joining, asking = (part[order] for part in values)

    def within_groups(groups: np.ndarray, joining: Floats, asking: Floats) -> float:
        running = np.cumsum(joining)
        starts = np.flatnonzero(np.diff(groups, prepend=-1))
        before = (running - joining)[starts]
        return (running * asking).sum() - (before * np.add.reduceat(asking, starts)).sum()

    comparable, agreeing = within_groups(np.zeros_like(ranks), joining, asking), 0.0
    # A pair is counted at the highest bit in which its ranks differ. Stable partitions keep the
    # ranks that share their higher bits together, and in time order.
    for bit in reversed(range(int(ranks.max()).bit_length())):
        high = (ranks >> bit) & 1 == 1
        agreeing += within_groups(ranks >> (bit + 1), joining * high, asking * ~high)
        order = np.argsort(high, kind="stable")
        ranks, joining, asking = ranks[order], joining[order], asking[order]
    return agreeing + within_groups(ranks, joining, asking) / 2, comparable
