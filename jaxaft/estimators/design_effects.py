"""How much clusters or sampling weights inflate a likelihood ratio, parameter by parameter.

Dropping useless parameters costs −2 log-likelihood trace(V⁻¹R) on average, for V their model-based
covariance and R their robust one (Rao and Scott). That sum of design effects takes the place of
their number in an information criterion.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jaxaft.arrays import Flags, Floats
from jaxaft.core.likelihood import LOG_SCALE
from jaxaft.design import Design
from jaxaft.estimators.model import Model

# Past this, a few rows are the whole sample and the first-order correction means nothing.
_MOST_LEVERAGE = 0.5


class Effects(NamedTuple):
    """Each is a mean for one column or parameter, and is NaN if the fit does not show it."""

    intercept: float
    terms: Floats
    scale: float
    shape: float

    @classmethod
    def of(cls, model: Model, design: Design) -> Self:
        positions, spec = np.arange(len(model.values)), model.spec
        is_between = _constant_in_clusters(design)
        bias = np.full(len(positions), _leverage_bias(design))
        if spec.clusters:
            # With no cluster to spare, the sandwich is 0 and says nothing.
            spare = spec.clusters - is_between.sum()
            bias[np.flatnonzero(is_between)] = spec.clusters / spare if spare > 0 else np.inf

        def of_term(columns: tuple[int, ...]) -> float:
            effect = _mean_effect(model, np.array(columns), bias)
            if spec.clusters and not is_between[list(columns)].any():
                # An estimate from G clusters has a relative error of √(2/G). Within two of those
                # of 1, charging it would only make real terms harder to keep.
                return 1.0 if effect < 1 + 2 * (2 / spec.clusters / len(columns)) ** 0.5 else effect
            return effect

        return cls(
            _mean_effect(model, positions[: spec.has_intercept], bias),
            np.array([of_term(term.columns) for term in spec.terms]),
            _mean_effect(model, positions[model.blocks[LOG_SCALE]], bias),
            _mean_effect(model, positions[model.blocks[LOG_SCALE].stop :], bias),
        )

    @classmethod
    def shared(cls, each: Sequence[Self], terms: int) -> Self:
        """The mean over distributions, so that its noise favours none of them."""
        table = np.array([np.hstack(own) for own in each]).reshape(len(each), terms + 3)
        counts = np.isfinite(table).sum(axis=0)
        sums = np.where(np.isfinite(table), table, 0).sum(axis=0)
        mean = sums / np.where(counts > 0, counts, np.nan)
        return cls(mean[0], mean[1:-2], mean[-2], mean[-1])

    def completed(self) -> Self:
        """An unknown effect is like the others. None is below 1, which few clusters would give."""
        every = np.hstack(self)
        known = every[np.isfinite(every)]
        usual = known.mean() if len(known) else 1.0
        scale = usual if np.isnan(self.scale) else self.scale
        intercept = np.nan_to_num(self.intercept, nan=usual)
        shape = np.nan_to_num(self.shape, nan=scale)
        terms = np.nan_to_num(self.terms, nan=usual).clip(1)
        return type(self)(max(intercept, 1), terms, max(scale, 1), max(shape, 1))

    def total(self, model: Model) -> float:
        """The effective number of a model's parameters."""
        spec, by_position = model.spec, np.full(len(model.values), self.shape)
        by_position[: spec.has_intercept] = self.intercept
        by_position[model.blocks[LOG_SCALE]] = self.scale
        for term, effect in zip(spec.terms, self.terms, strict=True):
            by_position[list(term.columns)] = effect
        return float(by_position[model.shown].sum())


def _mean_effect(model: Model, positions: np.ndarray, bias: Floats) -> float:
    variances = np.diag(model.inverse_information)
    usable = [i for i in positions if variances[i] > 0 and i not in model.lacking.limits]
    if not usable:
        return np.nan
    unit = np.outer(*[variances[usable] ** -0.5] * 2)
    block = np.ix_(usable, usable)
    naive, robust = model.inverse_information[block] * unit, model.covariance[block] * unit
    effect = np.trace(np.linalg.lstsq(naive, robust)[0]) / len(usable)
    factor = bias[usable].mean()
    return np.inf if factor == np.inf else float(effect * factor)


def _constant_in_clusters(design: Design) -> Flags:
    """Such q columns are fitted to G values, whose squared residuals are (G − q)/G of the truth."""
    if design.cluster is None:
        return np.zeros(design.x.shape[1], bool)
    _, first, inverse = np.unique(design.cluster, return_index=True, return_inverse=True)
    return np.array([(column == column[first][inverse]).all() for column in design.x.T])


def _leverage_bias(design: Design) -> float:
    """The heaviest rows make up the sandwich, and the fit follows them: 1/(1 − their leverage)."""
    if design.spec.weight_kind != "sampling":
        return 1.0
    weights = design.weights
    leverage = design.x.shape[1] * np.average(weights, weights=weights**2) / weights.sum()
    return 1 / (1 - min(leverage, _MOST_LEVERAGE))
