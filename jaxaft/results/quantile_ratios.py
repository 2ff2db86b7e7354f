"""Time ratios for a column that changes σ as well as the location, and so has no single one."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from jaxaft import messages
from jaxaft.arrays import Floats
from jaxaft.core import quantities
from jaxaft.core.likelihood import LOCATION, LOG_SCALE, Data, Predictors
from jaxaft.design import Design, Specification
from jaxaft.estimators import Model
from jaxaft.results.evaluation import Query, evaluate_at

QUANTILES = np.array([0.1, 0.5, 0.9])
# A numeric column with more values than this is compared between its quartiles.
_FEW_VALUES = 6
# Central differences over this step in log σ or a shape are right to 10⁻⁹.
_STEP = 1e-5


def shared_columns(spec: Specification) -> list[str]:
    """The stand-ins of the data's columns that both the location and the scale use."""
    if spec.scale is None:
        return []
    location = spec.names.positions(" ".join(spec.location.factors))
    scale = spec.names.positions(" ".join(spec.scale.factors))
    return [spec.names.stand_ins[position] for position in location if position in scale]


def without_one_ratio(spec: Specification) -> list[int]:
    """The location's columns whose exponential is a time ratio at one quantile at most."""
    shared = shared_columns(spec)
    terms = (t for t in spec.terms if any(name in " ".join(t.factors) for name in shared))
    return [column for term in terms for column in term.columns]


class Comparisons(NamedTuple):
    """Pairs of rows that differ in one column. The others are at their median or first level."""

    labels: tuple[str, ...]
    x: Floats
    """The second row of each pair less the first; likewise the offset."""
    offset: Floats
    x_scale: Floats
    """By pair and row."""

    @classmethod
    def of(cls, design: Design) -> Self | None:
        spec, frame, labels, pairs = design.spec, design.frame, [], []
        if not (shared := shared_columns(spec)):
            return None
        rows = {name: _telling_rows(design, name) for name in frame.columns}
        typical = {name: frame.columns[name][[row, row]] for name, (row, _) in rows.items()}
        for name in shared:
            first, *others = rows[name][1]
            for other in others:
                values = frame.columns[name][[first, other]]
                columns = typical | {name: values}
                pair = replace(frame, columns=columns, labels=pd.RangeIndex(2), gaps={})
                try:
                    pairs.append(spec.covariates(pair))
                except ValueError:
                    # The data lack this combination of levels.
                    continue
                shown = (messages.listing([value]) for value in values[::-1])
                labels.append(f"{spec.names.decode(name)} {' vs '.join(shown)}")
        if not pairs:
            return None
        x = np.array([pair.x[1] - pair.x[0] for pair in pairs])
        offset = np.array([np.diff(np.zeros(2) + pair.offset_or_zero).item() for pair in pairs])
        return cls(tuple(labels), x, offset, np.array([pair.x_scale for pair in pairs]))

    def table(self, model: Model, margin: float) -> pd.DataFrame:
        """By comparison and quantile: time_ratio, and its limits by the delta method."""
        location, scales = model.blocks[LOCATION], model.blocks[LOG_SCALE]
        log_scale = self.x_scale @ model.values[scales]
        errors, by_scale, by_shapes = _error_quantiles(model, log_scale)
        slopes = np.zeros((len(self.labels), len(QUANTILES), len(model.values)))
        slopes[..., location] = self.x[:, None]
        slopes[..., scales] = np.diff(by_scale[..., None] * self.x_scale[:, :, None], axis=1)[:, 0]
        slopes[..., scales.stop :] = np.moveaxis(np.diff(by_shapes, axis=2)[:, :, 0], 0, -1)
        shift = self.x @ model.values[location] + self.offset
        log_ratio = shift[:, None] + np.diff(errors, axis=1)[:, 0]
        se = np.sqrt(np.einsum("cqi,ij,cqj->cq", slopes, model.covariance, slopes))
        change = Data.of(self.x, x_scale=np.diff(self.x_scale, axis=1)[:, 0])
        log_ratio[~model.is_determined(change)] = np.nan
        with np.errstate(over="ignore"):
            ratios = np.exp([log_ratio, log_ratio - margin * se, log_ratio + margin * se])
        names = ["comparison", "quantile"]
        index = pd.MultiIndex.from_product([self.labels, QUANTILES], names=names)
        return pd.DataFrame(ratios.reshape(3, -1).T, index, ["time_ratio", "lower", "upper"])


def _telling_rows(design: Design, name: str) -> tuple[int, list[int]]:
    """A row with the column's typical value; and a row for each value that is to be compared."""
    values: Any = design.frame.columns[name]
    codes, levels = pd.factorize(values, sort=True)
    weights = design.weights * ~design.frame.gaps.get(name, np.False_)
    _, firsts = np.unique(codes, return_index=True)
    if values.dtype.kind not in "iufM" or len(levels) <= _FEW_VALUES:
        return firsts[0], firsts.tolist()
    shares = np.cumsum(np.bincount(codes, weights)) / (weights.sum() or 1)
    lower, median, upper = np.searchsorted(shares[:-1], [0.25, 0.5, 0.75])
    # A heavily tied value may fill both quartiles.
    lower = min(lower, len(levels) - 2)
    return firsts[median], firsts[[lower, max(upper, lower + 1)]].tolist()


def _error_quantiles(model: Model, log_scale: Floats) -> tuple[Floats, Floats, Floats]:
    """Of σW, on a new last axis; and their slopes in log σ and in each shape."""
    shapes = model.values[model.blocks[LOG_SCALE].stop :]
    units = _STEP * np.eye(1 + len(shapes))
    steps = np.vstack([0 * units[0], units, -units])
    scales = np.add.outer(steps[:, 0], log_scale).ravel()
    moved_shapes = np.repeat(shapes + steps[:, 1:], log_scale.size, axis=0)
    at = Predictors(0 * scales, scales, tuple(moved_shapes.T))
    (logs,) = evaluate_at(model.dist, Query(quantities.LOG_QUANTILE, QUANTILES), at)
    logs = logs.reshape(len(steps), *log_scale.shape, len(QUANTILES))
    slopes = np.subtract(*np.split(logs[1:], 2)) / (2 * _STEP)
    return logs[0], slopes[0], slopes[1:]
