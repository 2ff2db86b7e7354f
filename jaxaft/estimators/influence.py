"""Each row's influence on a fit, and the sandwich covariance that is built from it."""

from collections.abc import Callable
from functools import partial

import numpy as np
from jax import Array

from jaxaft import batching, core
from jaxaft.arrays import Floats
from jaxaft.batching import sizes
from jaxaft.core import residuals
from jaxaft.core.likelihood import Data, Predictors
from jaxaft.core.likelihood.reference import reference_intercept
from jaxaft.core.quadrature import TILTED_NODES
from jaxaft.design import Design, Times
from jaxaft.estimators.model import Model
from jaxaft.estimators.triangle import blocks

_RowFunction = Callable[[core.Distribution, core.Response, Predictors], Array]


def _evaluate(
    function: _RowFunction, dist: core.Distribution, rows: tuple[Times, Predictors]
) -> Array:
    return function(dist, rows[0].response(), rows[1])


def by_row(function: _RowFunction, model: Model, data: Data) -> Floats:
    integrates = data.y.sampling is not None and function is not residuals.scores
    nodes = max(model.dist.nodes, data.y.nodes, TILTED_NODES // 16 if integrates else 1)
    work = nodes * sizes.PASSES_OF_A_FIT
    evaluate = batching.one_off(_evaluate, 0, work=work * len(data.x))
    rows = data.y, model.predictors(data)
    return batching.map_rows(partial(evaluate, function, model.dist), rows, work)


def sandwich(model: Model, design: Design) -> Floats:
    changes, rows = dfbeta(model, design), design.spec.rows
    own = independent_totals(changes[:rows], design)
    return own.T @ own + (changes[rows:].T * design.pooled.weights[rows:]) @ changes[rows:]


def independent_totals(values: Floats, design: Design) -> Floats:
    """Parts of the rows' weighted sum whose squares add up to its variance."""
    weights = np.sqrt(design.weights) if design.spec.has_repeats else design.weights
    values = values * weights[:, None]
    if design.cluster is None:
        return values
    return np.column_stack([np.bincount(design.cluster, column) for column in values.T])


def dfbeta(model: Model, design: Design) -> Floats:
    """The derivative of the estimates in each pooled row's weight."""
    slopes = by_row(residuals.scores, model, design.data)
    slopes[model.lacking.separated] = 0
    changes = _in_parameters(slopes, model, design.data)
    if design.reference:
        changes, own = _membership_scores(model, design), changes
        changes[: len(own)] += own
    for block in blocks(changes):
        block @= model.inverse_information
    return changes


def _membership_scores(model: Model, design: Design) -> Floats:
    """What telling the sample from the reference adds, net of estimating its intercept."""
    data = design.pooled
    weights, is_reference = data.weights, data.y.reference
    log_chance = by_row(residuals.log_chance, model, data)
    with batching.own_settings():
        intercept = batching.one_off(reference_intercept)(log_chance, is_reference, weights).item()
    sampled = np.exp(-np.logaddexp(0, -log_chance - intercept))
    slopes = _in_parameters(by_row(residuals.log_chance_slopes, model, data), model, data)
    slopes -= np.average(slopes, axis=0, weights=weights * sampled * (1 - sampled))
    return (1 - sampled - np.asarray(is_reference))[:, None] * slopes


def _in_parameters(slopes: Floats, model: Model, data: Data) -> Floats:
    """From slopes in a row's predictors to slopes in the parameters."""
    scores = np.empty((len(slopes), len(model.values)))
    for i, (design, part) in enumerate(model.designs(data)):
        np.multiply(design, slopes[:, i, None], out=scores[:, part])
    return scores
