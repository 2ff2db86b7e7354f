"""Values that a caller gives for a model's parameters, and its rows' terms at those values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.core import Distribution, residuals
from jaxaft.core.likelihood import Data
from jaxaft.design import Design, Tabular
from jaxaft.estimators import Likelihood, Model, NoEstimate, by_row
from jaxaft.estimators.model import SCALE_NAME, parameter_names
from jaxaft.results.new_rows import NO_POINT, NewRows


def with_start_and_fixed(
    dist: Distribution, design: Design, start: Any, fixed: Any
) -> tuple[Likelihood, Design]:
    """A fixed σ goes into the design, as `scale=` does."""
    spec, names = design.spec, parameter_names(design.spec, dist)
    held = _by_position({} if fixed is None else fixed, names, "fixed=")
    starts = _by_position({} if start is None else start, names, "start=")
    # `params` reports NaN or infinity for what has no estimate, and that is no start.
    starts = {position: value for position, value in starts.items() if np.isfinite(value)}
    _check_values(held, names, dist, "fixed=")
    _check_values(starts, names, dist, "start=")
    if held and SCALE_NAME in fixed:
        if spec.fixed_scale or dist.fixed_scale:
            raise ValueError(f"The scale is fixed already. Leave {SCALE_NAME!r} out of fixed=.")
        spec = replace(spec, fixed_scale=np.exp(held.pop(len(spec.columns))).item())
    return Likelihood(dist, held, starts), replace(design, spec=spec)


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
    changes = {int(model.shown[i]): a for i, a in _by_position(given, names, "with_params").items()}
    # What `params` reports in place of an estimate may come back as it is.
    reported = {position: str(limit) for position, limit in lacking.limits.items()}
    changes = {i: value for i, value in changes.items() if str(value) != reported.get(i)}
    _check_values(changes, model.names, model.dist, "with_params")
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


def _by_position(given: Any, names: pd.Index, option: str) -> dict[int, float]:
    if not isinstance(given, Mapping | pd.Series):
        raise TypeError(
            f"{option} takes values by name, such as {{{names[-1]!r}: 0.0}}, not {given!r}."
        )
    for name, value in given.items():
        if name not in names:
            raise ValueError(
                f"In {option}, there is no parameter {name!r}. "
                f"{messages.suggestion(str(name), names)}"
            )
        if np.ndim(value) or np.asarray(value).dtype.kind not in "iuf":
            raise ValueError(f"In {option}, {name!r} takes one number, not {value!r}.")
    return {names.tolist().index(name): float(value) for name, value in given.items()}


def _check_values(values: dict[int, float], names: pd.Index, dist: Any, option: str) -> None:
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
