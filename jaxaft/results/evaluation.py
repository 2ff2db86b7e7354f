"""Computes a quantity for any number of rows, under a distribution."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxaft import batching, core, messages, probability
from jaxaft.arrays import Floats
from jaxaft.core import quantities
from jaxaft.core.likelihood import Data, Predictors
from jaxaft.core.quantities import Quantity
from jaxaft.errors import FitWarning
from jaxaft.estimators import Model


class Query(NamedTuple):
    """What is asked of each row."""

    quantity: Quantity
    points: Floats
    """Times or probabilities."""
    given: Floats | None = None
    """The time that each row is known to have survived."""
    level: float | None = None


def evaluate(model: Model, query: Query, data: Data) -> list[Floats]:
    """The (rows, points) estimates; and with a level, their lower and upper limits."""
    margin = None if query.level is None else probability.margin(query.level, model.df_resid)
    covariance = None if margin is None else margin**2 * model.predictor_covariance(data)
    if covariance is not None and (lost := np.isnan(covariance[:, 0, 0]).sum()):
        messages.warn(
            f"The limits are NaN in {messages.count(lost, 'row')}, where rounding swamps the "
            "variance. Leave out any nearly aliased column, and center() any that is far from 0.",
            FitWarning,
        )
    at = model.predictors(data)
    if query.quantity is not quantities.LOCATION:
        return evaluate_at(model.dist, query, at, covariance)
    # It needs no distribution, and so nothing that must be compiled.
    shifts = [0] if covariance is None else [0, *np.outer([-1, 1], np.sqrt(covariance[:, 0, 0]))]
    return [(at.location + shift)[:, None] for shift in shifts]


def evaluate_at(
    dist: core.Distribution, query: Query, at: Predictors, covariance: Floats | None = None
) -> list[Floats]:
    quantity, points, given, _ = query
    width = 1 if len(points) == 1 else batching.padded_rows(len(points), sizes_per_doubling=8)
    cells = width * max(quantity.nodes, dist.nodes) * (1 if covariance is None else 4)
    compiled = batching.one_off(_evaluate, 0, work=len(at.location) * cells)
    function = partial(compiled, quantity, dist, batching.pad(points, width, repeat=True))
    results = batching.map_rows(function, (at, given, covariance), cells)
    return [values[:, : len(points)] for values in results]


def _evaluate(quantity: Quantity, dist: core.Distribution, points: Array, rows: Any) -> list[Array]:
    at, given = jax.tree.map(lambda leaf: leaf[:, None] if leaf.ndim else leaf, rows[:2])
    results = [quantity.estimate(dist, at, points, given)]
    if rows[2] is not None:
        results += quantity.limits(dist, at, points, given, rows[2])
    return results if given is None else [jnp.where(jnp.isnan(given), jnp.nan, r) for r in results]
