"""Profile-likelihood intervals."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from jaxaft import messages
from jaxaft.design import Design
from jaxaft.errors import FitWarning
from jaxaft.estimators import Likelihood, Model

_DOUBLINGS = 12


def profile_limits(
    estimator: Likelihood, model: Model, design: Design, loglik: float, column: int, margin: float
) -> list[float]:
    """The values of a coefficient at which the deviance has risen by margin²."""
    values = design.pooled.x[:, column]

    @cache
    def excess(coef: float) -> float:
        """The root of the deviance is nearly linear in the coefficient, so few fits are needed."""
        fall = loglik - estimator.holding({column: coef}).maximise(design)[0].estimate.loglik
        if np.isnan(fall):
            raise FloatingPointError
        return float(np.sqrt(2 * max(float(fall), 0))) - margin

    limit, centre = model.lacking.limits.get(column), model.values[column]
    step = margin * np.sqrt(model.inverse_information[column, column])
    if column in model.fixed:
        return [centre, centre]
    if limit is not None and np.isnan(limit):
        return [np.nan, np.nan]
    if limit is not None:
        # A coefficient that runs off one way still has a finite limit on the other side.
        scale = np.exp(model.predictors(design.data).log_scale).max()
        step = scale / np.abs(values[values != 0]).min()
        centre += np.sign(limit) * 20 * step
    search = partial(_crossing, excess, centre, name=model.names[column])
    return [limit if limit == side * np.inf else search(side * step) for side in (-1, 1)]


def _crossing(excess: Callable[[float], float], inside: float, step: float, name: str) -> float:
    # SciPy's optimisers take a third of a second to import.
    from scipy.optimize import brentq

    try:
        for doubling in range(_DOUBLINGS):
            outside = inside + 1.2 * step * 2**doubling
            if excess(outside) > 0:
                return brentq(excess, inside, outside, xtol=1e-8 * abs(step))
            inside = outside
    except (FloatingPointError, ValueError):
        text = f"A profile limit of {name!r} is NaN, since a fit near it failed."
        messages.warn(text, FitWarning)
        return np.nan
    return np.sign(step) * np.inf
