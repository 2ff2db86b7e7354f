"""Residuals, each row's influence, and the sandwich covariance that is built from it."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from jaxaft import batching, core
from jaxaft.core import residuals
from jaxaft.core.likelihood import Predictors
from jaxaft.design import Design, Times, messages
from jaxaft.regression.model import Floats, Model

_RowFunction = Callable[[core.Distribution, core.Response, Predictors], Array]
_KINDS: dict[str, _RowFunction] = {
    "standardised": residuals.standardised,
    "cox_snell": residuals.cox_snell,
    "martingale": residuals.martingale,
    "deviance": residuals.deviance,
}


@partial(jax.jit, static_argnums=(0, 1), compiler_options=batching.QUICK_COMPILE)
def _evaluate(
    function: _RowFunction, dist: core.Distribution, rows: tuple[Times, Predictors]
) -> Array:
    return function(dist, rows[0].response(), rows[1])


def _by_row(function: _RowFunction, model: Model, design: Design) -> Floats:
    rows = design.times, model.predictors(design.arrays.covariates)
    block = batching.power_of_two(2**13 / model.dist.nodes, 1, 2**13)
    return batching.map_rows(partial(_evaluate, function, model.dist), rows, block)


def of_kind(
    kind: str, model: Model, design: Design, separated: NDArray[np.bool_]
) -> pd.Series | pd.DataFrame:
    kind = kind.lower().replace("-", "_").replace("standardized", "standardised")
    if kind == "dfbeta":
        changes = _dfbeta(model, design, separated)
        changes[:, list(model.limits)] = np.nan
        estimated = model.estimated
        return pd.DataFrame(changes[:, estimated], design.frame.labels, model.names[estimated])
    if kind not in _KINDS:
        suggestion = messages.suggestion(kind, [*_KINDS, "dfbeta"])
        raise ValueError(f"There is no residual {kind!r}. {suggestion}")
    # In the limit, a separated row lies infinitely far from its fitted time, and fits perfectly.
    left = design.times.has_event[separated]
    limits = {"standardised": np.where(left, np.inf, -np.inf), "cox_snell": left}
    values = _by_row(_KINDS[kind], model, design)
    values[separated] = limits.get(kind, 0)
    return pd.Series(values, design.frame.labels, name=kind)


def sandwich(model: Model, design: Design, separated: NDArray[np.bool_]) -> Floats:
    changes = _dfbeta(model, design, separated)
    # A frequency weight stands for that many independent rows, unless they share a cluster.
    is_repeats = design.spec.weight_kind == "frequency" and design.cluster is None
    changes *= (np.sqrt(design.weights) if is_repeats else design.weights)[:, None]
    if design.cluster is not None:
        changes = np.column_stack([np.bincount(design.cluster, column) for column in changes.T])
    return changes.T @ changes


def _dfbeta(model: Model, design: Design, separated: NDArray[np.bool_]) -> Floats:
    """The derivative of the estimates in each row's weight."""
    slopes = _by_row(residuals.scores, model, design)
    slopes[separated] = 0
    changes = np.empty((len(slopes), len(model.values)))
    for start in range(0, len(slopes), 2**14):
        rows = slice(start, start + 2**14)
        designs = model.designs(design.arrays.take(rows).covariates)
        scores = np.hstack([a * slopes[rows, i, None] for i, (a, _) in enumerate(designs)])
        changes[rows] = scores @ model.inverse_information
    return changes
