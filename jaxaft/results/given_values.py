"""A fitted model at other values of its parameters, and its rows' terms there."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.core import residuals
from jaxaft.core.likelihood import Data
from jaxaft.design import Design, Tabular
from jaxaft.estimators import Model, NoEstimate, by_position, by_row
from jaxaft.results.new_rows import NO_POINT, NewRows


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
    reported = {position: str(limit) for position, limit in lacking.limits.items()}
    changes = {i: value for i, value in changes.items() if str(value) != reported.get(i)}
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
    first_shape = len(names) - len(dist.parameters)
    bounds = {place: own.bounds for place, own in enumerate(dist.parameters, first_shape)}
    for position, value in values.items():
        low, high = bounds.get(position) or (-np.inf, np.inf)
        if not (np.isfinite(value) and low <= value <= high):
            rule = "finite" if low == -np.inf else f"from {low:g} to {high:g}"
            raise ValueError(f"In {option}, {names[position]!r} must be {rule}, not {value:g}.")


def pointwise_loglik(model: Model, design: Design | None, new: Tabular) -> pd.Series:
    def evaluate(data: Data) -> list[Floats]:
        return [by_row(residuals.loglik, model, data)[:, None]]

    rows = NewRows.read(new, model.spec, design, with_times=True)
    if design and new is None:
        return pd.Series(_fitted_logliks(model, design), design.frame.labels, name="loglik")
    return rows.predict("loglik", NO_POINT, False, evaluate, model.is_determined)


def _fitted_logliks(model: Model, design: Design) -> Floats:
    """A separated row has a probability of 1 in the limit."""
    return np.where(model.lacking.separated, 0, by_row(residuals.loglik, model, design.data))


def total_loglik(model: Model, design: Design | None) -> float:
    """NaN without the rows, and with a reference sample, whose part is not a row's own."""
    if design is None or design.reference:
        return np.nan
    return float(design.weights @ _fitted_logliks(model, design))
