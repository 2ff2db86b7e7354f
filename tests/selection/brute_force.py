"""Every candidate by itertools and cold fits, and the envelope by comparing every pair of lines."""

from itertools import combinations

import jax
import numpy as np

from jaxaft import core
from jaxaft.design import Options, build_design, find_distribution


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
    names, (arrays, counts) = [tuple(term.name for term in models[i]) for i in order], design.pooled
    if loss == "least_squares":
        x, y = design.x, np.log(design.times.lower)
        return (
            names,
            masks.sum(1),
            np.array([[_log_rss(x[:, m], y, w) for m in masks] for w in weights]),
        )
    with jax.enable_x64(True):
        given, dist = (arrays, design.spec.fixed_scale, masks), find_distribution(dist)
        loss = [-2 * _logliks(*given, np.r_[w, counts[len(w) :]], dist) for w in weights]
    return names, masks.sum(1), np.array(loss)


def _log_rss(x, y, weights):
    x, y = x * np.sqrt(weights)[:, None], y * np.sqrt(weights)
    rss = ((y - x @ np.linalg.lstsq(x, y)[0]) ** 2).sum()
    return weights.sum() * np.log(rss / weights.sum()) if rss > 1e-15 else np.nan


@jax.jit(static_argnums=4)
def _logliks(arrays, scale, masks, weights, dist):
    x, y, offset, x_scale = arrays.for_core()
    options = {
        "dist": dist,
        "weights": weights,
        "offset": offset,
        "x_scale": x_scale,
        "scale": scale,
    }
    return jax.vmap(lambda mask: core.fit(x, y, mask=mask, **options).loglik)(masks)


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
