"""Every candidate by itertools and `maximiser`, and the envelope by comparing all pairs."""

from itertools import combinations

import jax
import numpy as np

from jaxaft import core
from jaxaft.design import Options, build_design, find_distribution
from tests.selection import maximiser


def losses(formula, data, weights, dist="weibull", keep=(), max_terms=None, loss=None, **options):
    """The models in tie order, their sizes, and a row of losses for each row of weights."""
    design = build_design(formula, data, Options(**options))
    terms = design.spec.terms
    models = [
        model
        for count in range(1 + (len(terms) if max_terms is None else max_terms))
        for model in combinations(terms, count)
        if set(keep) <= {term.name for term in model}
        and all(margin in model for a in model for margin in terms if margin.factors < a.factors)
    ]
    masks = np.zeros((len(models), design.x.shape[1]), bool)
    for mask, model in zip(masks, models, strict=True):
        mask[[0, *(column for term in model for column in term.columns)]] = True
    order = sorted(range(len(models)), key=lambda i: (masks[i].sum(), tuple(~masks[i])))
    masks = masks[order]
    names, pooled = [tuple(term.name for term in models[i]) for i in order], design.pooled
    if loss == "least_squares":
        x, y = design.x, np.log(design.times.lower)
        return (
            names,
            masks.sum(1),
            np.array([[_log_rss(x[:, m], y, w) for m in masks] for w in weights]),
        )
    with jax.enable_x64(True):
        weights = [np.r_[w, pooled.weights[len(w) :]] for w in weights]
        found = maximiser.logliks(
            pooled, masks, weights, find_distribution(dist), design.spec.fixed_scale
        )
    return names, masks.sum(1), -2 * found


def _log_rss(x, y, weights):
    x, y = x * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    rss = ((y - x @ np.linalg.lstsq(x, y)[0]) ** 2).sum()
    return weights.sum() * np.log(rss / weights.sum()) if rss > 1e-15 else np.nan


def catheti(sizes, loss, lambda_max):
    """For each model, how long its line is the lowest."""
    firsts = [
        np.flatnonzero(of_size & (loss <= loss[of_size].min() + core.TIE_TOLERANCE))[0]
        for size in np.unique(sizes[np.isfinite(loss)])
        for of_size in [(sizes == size) & np.isfinite(loss)]
    ]
    lengths = np.zeros(len(loss))
    for i in firsts:
        knots = {j: (loss[j] - loss[i]) / (sizes[i] - sizes[j]) for j in firsts if j != i}
        start = max([0, *(knot for j, knot in knots.items() if sizes[j] > sizes[i])])
        stop = min([lambda_max, *(knot for j, knot in knots.items() if sizes[j] < sizes[i])])
        lengths[i] = max(stop - start, 0)
    return lengths
