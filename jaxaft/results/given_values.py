"""A fitted model at other values of its parameters, and its rows' terms there."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.core import residuals
from jaxaft.core.likelihood import Data
from jaxaft.design import Design
from jaxaft.estimators import Model, NoEstimate
from jaxaft.estimators.influence import by_row
from jaxaft.estimators.model import by_position


def with_values(model: Model, given: Any) -> Model:
    """`given` has some of the values by name, or all that are shown in order."""
    names, lacking = model.names[model.shown], model.lacking
    if not hasattr(given, "keys"):
        if np.shape(given) != names.shape:
            raise ValueError(
                f"with_params takes values by name, or {len(names)} in the order of fit.params: "
                f"{messages.listing(names, most=20)}. It got shape {np.shape(given)}."
            )
        given = pd.Series(np.asarray(given), names)
    changes = {int(model.shown[i]): a for i, a in by_position(given, names, "with_params").items()}
    # What `params` reports in place of an estimate may come back as it is.
    changes = {
        i: a for i, a in changes.items() if np.isfinite(a) or str(a) != str(lacking.limits.get(i))
    }
    check_values(changes, model.names, model.dist, "with_params")
    values = model.values.copy()
    values[list(changes)] = list(changes.values())
    if not changes.keys() & lacking.limits.keys():
        return replace(model, values=values)
    if unset := sorted(lacking.limits.keys() - changes.keys()):
        raise ValueError(
            "The parameters that have no estimate depend on each other, so give all or none of "
            f"them. with_params lacks {messages.listing(model.names[unset])}."
        )
    nothing = NoEstimate({}, (), lacking.directions[:, :0], np.zeros_like(lacking.separated))
    return replace(model, values=values, covariance=model.reported[1], lacking=nothing)


def check_values(values: dict[int, float], names: pd.Index, dist: Any, option: str) -> None:
    bounds = dict(
        enumerate((own.bounds for own in dist.parameters), len(names) - len(dist.parameters))
    )
    for position, value in values.items():
        low, high = bounds.get(position) or (-np.inf, np.inf)
        if not (np.isfinite(value) and low <= value <= high):
            rule = "finite" if low == -np.inf else f"from {low:g} to {high:g}"
            raise ValueError(f"In {option}, {names[position]!r} must be {rule}, not {value:g}.")


def row_logliks(model: Model, data: Data) -> Floats:
    """Given each row's covariates, and with no weight."""
    return by_row(residuals.loglik, model, data)


def total_loglik(model: Model, design: Design | None) -> float:
    """NaN without the rows, and with a reference sample, whose part is not a row's own."""
    if design is None or design.reference:
        return np.nan
    return float(
        design.weights @ np.where(model.lacking.separated, 0, row_logliks(model, design.data))
    )
