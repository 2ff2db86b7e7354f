"""Computes what the plots of a fit show."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxaft import messages, plots
from jaxaft.arrays import Floats, Integers
from jaxaft.core import quantities, residuals
from jaxaft.design import Design, Times
from jaxaft.design.backends import as_column
from jaxaft.estimators import Model, by_row
from jaxaft.estimators.nonparametric import step_line, survival_curve
from jaxaft.results.evaluation import Query, evaluate
from jaxaft.results.residuals import with_hazards
from jaxaft.results.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AVERAGED_ROWS = 1000
_MAX_GROUPS = 12
_PLOTTED_POINTS = 512


def draw(model: Model, design: Design, kind: str, by: Any, ax: "Axes | None") -> "Figure":
    kinds = {"survival": survival, "bias": bias, "probability": probability}
    if kind not in kinds:
        raise ValueError(
            "kind= is 'survival', 'bias' or 'probability', or 'forest' or 'stationarity' "
            f"without by=, not {kind!r}."
        )
    if kind == "bias" and not model.spec.sampling:
        raise ValueError("kind='bias' is for a fit with sampling=. Use kind='survival'.")
    curves = {label: kinds[kind](model, design, rows) for label, rows in groups(design, by).items()}
    if kind == "probability":
        return plots.probability(curves, model.dist.name, ax)
    estimator = "Kaplan–Meier" if design.times.upper is None else "Turnbull"
    estimator = "Corrected for sampling" if model.spec.sampling else estimator
    return plots.survival(curves, model.dist.name, estimator, ax)


def forest(summary: Summary, ax: "Axes | None") -> "Figure":
    if (ratios := summary.quantile_ratios) is None:
        return plots.forest(summary.table, ax)
    names = [f"{name}, at the {quantile:g} quantile" for name, quantile in ratios.index]
    return plots.forest(pd.concat([summary.table, ratios.set_axis(names)]), ax)


def groups(design: Design, by: Any) -> dict[str, Integers]:
    """The rows under each label of a legend."""
    if by is None:
        return {"All rows": np.arange(design.spec.rows)}
    if isinstance(by, str):
        columns = design.frame.to_pandas()
        if by not in columns:
            raise ValueError(
                f"by={by!r} is not a column of the formula. "
                f"{messages.suggestion(by, columns.columns)} "
                "For any other column, pass its values."
            )
        values = columns[by]
    else:
        values = as_column(by)
        if len(values) not in (len(design.complete), design.spec.rows):
            raise ValueError(f"by= needs {len(design.complete):,} values, one for each row.")
        values = values[design.complete] if len(values) > design.spec.rows else values
        if isinstance(by, pd.Series) and not values.index.equals(design.frame.labels):
            raise ValueError(
                "by= is a Series whose index differs from the data's. Align the two, or pass "
                ".to_numpy() if its values are in the rows' order."
            )
    if values.nunique() > _MAX_GROUPS:
        raise ValueError(
            f"by= has {values.nunique():,} different values, and a plot can show {_MAX_GROUPS}. "
            "Group them first, as with pd.qcut(column, 3)."
        )
    codes, levels = pd.factorize(values, sort=True, use_na_sentinel=False)
    prefix = "" if values.name is None else f"{values.name} = "
    return {f"{prefix}{level}": np.flatnonzero(codes == i) for i, level in enumerate(levels)}


def survival(model: Model, design: Design, rows: NDArray) -> plots.Comparison:
    """A group's mean fitted curve, and its own curve, from its first entry."""
    # Unlike the design's own, these rows have no entry times under sampling.
    data, separated = design.pooled.take(rows), model.lacking.separated
    times, weights = data.y, data.weights
    start = 0.0 if times.entry is None else times.entry.min()
    stop = max(times.lower.max(), times.upper_bounds[times.has_event].max(initial=0))
    # Times are skewed, so half the points follow the data.
    crowded = np.quantile(times.finite_bound, np.linspace(0, 1, 128))
    grid = np.sort(np.r_[np.linspace(start, stop, 128), crowded])
    observed = step_line(times, weights, start)
    if times.sampling is not None:
        # The correction also undoes the tilt of the covariates.
        log_chance = by_row(residuals.log_chance, model, design.data.take(rows))
        weights = weights * np.exp(log_chance.min() - log_chance)

    if len(rows) > _AVERAGED_ROWS:
        # Evenly spaced by their fitted times, so that the mean has little error.
        order = np.argsort(model.predictors(data).location)
        marks = (np.arange(_AVERAGED_ROWS) + 0.5) * weights.sum() / _AVERAGED_ROWS
        rows = rows[order[np.searchsorted(np.cumsum(weights[order]), marks)]]
        data, weights = design.pooled.take(rows), np.ones(len(rows))
        times = data.y
    entry = np.zeros(len(rows)) if times.entry is None else times.entry
    entry = np.where(entry == entry.min(), start, entry)
    (curves,) = evaluate(model, Query(quantities.SURVIVAL, grid, entry), data)
    curves[separated[rows]] = ~times.has_event[separated[rows], None] | (grid == 0)
    # As in Kaplan and Meier's curve, each step counts the rows that have entered by then.
    entered = weights[:, None] * (entry[:, None] <= grid[:-1])
    before, after = ((entered * part).sum(axis=0) for part in (curves[:, :-1], curves[:, 1:]))
    fitted = np.r_[1, np.cumprod(after / np.maximum(before, 1e-300))]
    return plots.Comparison(observed, (grid, fitted))


def bias(model: Model, design: Design, rows: NDArray) -> plots.Comparison:
    """`survival`, and the curve that ignores the sampling."""
    times = design.data.take(rows).y._replace(entry=None, sampling=None)
    sampled = step_line(times, design.weights[rows])
    return survival(model, design, rows)._replace(sampled=sampled)


def probability(model: Model, design: Design, rows: NDArray) -> plots.Comparison:
    """The quantiles that a group's residuals should have, against those that they do have."""
    if model.dist.uses_scale and model.spec.scale:
        raise ValueError(
            "A gamma whose scale varies has no one law of residuals to plot against. "
            "Use fit.residuals('cox_snell'), or plot(kind='survival')."
        )
    rows = rows[~model.lacking.separated[rows]]
    sample = with_hazards(design.data).take(rows)
    at = model.predictors(sample)
    scale = np.exp(at.log_scale)

    def to_residual(time: Floats | None) -> Floats | None:
        """exp(z), which keeps an open end at 0 or infinity."""
        with np.errstate(divide="ignore", over="ignore"):
            return None if time is None else np.exp((np.log(time) - at.location) / scale)

    times, exact = sample.y, sample.y.exact
    ends: Any = {end: to_residual(getattr(times, end)) for end in ("lower", "upper", "entry")}
    errors = times._replace(**ends)
    if times.sampling is not None:
        errors = Times(np.exp(by_row(residuals.unbiased, model, sample)), exact)
    steps, after = survival_curve(errors, design.weights[rows])
    before = np.r_[1, after[:-1]]
    # Chosen by probability, since Turnbull's iterations leave traces of mass on flat stretches.
    marks = np.linspace(0.5, len(rows) - 0.5, _PLOTTED_POINTS) / max(len(rows), 1)
    falls = np.unique(np.searchsorted(1 - after, marks))
    falls = falls[falls < len(steps)]
    if len(falls) == 0:
        return plots.Comparison((steps[:0], steps[:0]))

    # Any one row's quantiles give those of the error.
    one_row = design.data.take(rows[:1])
    location, log_scale, _ = model.predictors(one_row)
    first_entry = 0.0 if errors.entry is None else errors.entry.min()
    given = np.exp(location) * first_entry ** np.exp(log_scale)
    levels = np.resize(1 - (before + after)[falls] / 2, _PLOTTED_POINTS)
    (quantiles,) = evaluate(model, Query(quantities.QUANTILE, levels, given), one_row)
    expected = (np.log(quantiles[0, : len(falls)]) - location) / np.exp(log_scale)
    return plots.Comparison((expected, np.log(steps[falls])))
