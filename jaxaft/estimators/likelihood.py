"""Maximum likelihood: fits a design, finds what has no finite estimate, and says why."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np

from jaxaft import batching, core, messages
from jaxaft.arrays import Flags, Floats
from jaxaft.core.likelihood import LOG_SCALE, Data
from jaxaft.core.status import Status, has_estimate, is_maximum
from jaxaft.design import Design, check_scale, distributions
from jaxaft.errors import FitError
from jaxaft.estimators import explanations, influence, moments
from jaxaft.estimators.at_once import Solved, solve_rows
from jaxaft.estimators.base import Estimator, Fitted
from jaxaft.estimators.collinearity import describe_collinear
from jaxaft.estimators.divergence import find_divergence, undetermined_directions
from jaxaft.estimators.model import Model, NoEstimate, parameter_blocks
from jaxaft.estimators.refitting import Refitter
from jaxaft.resampling import Refit

# Another climb is higher if it gains more than this. Two climbs to one point agree far better.
_HIGHER = 1e-4


@dataclass(frozen=True, eq=False)
class Likelihood(Estimator):
    """Its values are by their position among the model's."""

    dist: core.Distribution
    fixed: Mapping[int, float] = field(default_factory=dict)
    start: Mapping[int, float] = field(default_factory=dict)

    def holding(self, values: Mapping[int, float]) -> Self:
        """With these fixed too. That is how a term is dropped, and a coefficient profiled."""
        return replace(self, fixed={**self.fixed, **values})

    def reduce(self, design: Design) -> tuple[Data, Floats]:
        """The pooled rows, with any fixed column in the offset; and the other fixed values."""
        data, columns = design.pooled, design.x.shape[1]
        values = self._among_nan(design, self.fixed)
        if design.spec.fixed_scale:
            values[columns] = np.log(design.spec.fixed_scale)
        if len(held := np.flatnonzero(~np.isnan(values[:columns]))):
            x, shift = data.x.copy(order="K"), np.einsum("np,p->n", data.x[:, held], values[held])
            x[:, held] = 0
            offset = shift + data.offset_or_zero if shift.any() else data.offset
            data = data.with_x(x)._replace(offset=offset)
        return data, values[columns:]

    def maximise(self, design: Design, separated: Flags | None = None) -> tuple[Solved, list[str]]:
        """Without any separated rows; and a note if `start` led to a lower maximum than need be."""
        data, fixed = self.reduce(design)
        if separated is not None:
            data = data._replace(weights=data.weights * ~separated)
        if not data.y.is_informative(data.weights):
            raise FitError(
                "There is no finite estimate: the terms separate the left-censored rows from the "
                "right-censored ones completely. Use fewer terms."
            )
        if not self.start:
            return solve_rows(data, self.dist, fixed, None), []
        start = self._among_nan(design, self.start)
        scales = parameter_blocks(design.spec, self.dist)[LOG_SCALE]
        start[list(self.fixed)] = np.nan
        parts: Any = np.split(start, [scales.start, scales.stop])
        own = solve_rows(data, self.dist, fixed, core.Params(*parts))
        usual = solve_rows(data, self.dist, fixed, None)
        # An aliased column would stay at its start, and shift the others.
        if not is_maximum(own.estimate.status) or self._held(own.estimate, design):
            return usual, []
        gain = usual.estimate.loglik - own.estimate.loglik
        note = (
            f"This is the maximum that start= leads to. The usual starts reach {gain:.3g} higher."
        )
        return own, [note] if is_maximum(usual.estimate.status) and gain > _HIGHER else []

    def fit(self, design: Design) -> Fitted:
        dist, spec, (rows, columns) = self.dist, design.spec, design.x.shape
        check_scale(dist, spec)
        moments.check_moment(dist, spec)
        if columns - sum(position < columns for position in self.fixed) > rows:
            raise FitError(
                f"The model has {columns:,} columns but the data have only "
                f"{messages.count(rows, 'complete row')}. Use fewer terms, or choose among small "
                "models with jaxaft.select(..., max_terms=3)."
            )
        (solved, notes), separated = self.maximise(design), np.zeros(rows, bool)
        aliased = self._held(solved.estimate, design)
        limits = dict.fromkeys(aliased, np.nan)
        # Steps can also run out on the way to infinity, where rows are separated only narrowly.
        may_diverge = solved.estimate.status in (Status.DIVERGING, Status.NOT_CONVERGED)
        is_held = np.asarray(solved.estimate.aliased)
        if may_diverge and (divergence := find_divergence(design.x, design.times, is_held)):
            separated, limits = divergence.rows, limits | divergence.limits
            solved, notes = self.maximise(design, separated)
        estimate, loglik = solved.estimate, float(solved.estimate.loglik)
        if not has_estimate(estimate.status):
            supremum = loglik if np.isfinite(loglik) else None
            raise FitError(explanations.explain_failure(design, dist, estimate), supremum)
        # What is seen of a tail can stop changing as the location runs off, with no row separated.
        if (design.times.entry is not None or spec.sampling) and solved.limits.any():
            lost = np.array(spec.columns)[solved.limits[:columns] != 0]
            raise FitError(explanations.explain_lost_columns(design, lost), loglik)

        values, covariance = np.hstack(jax.tree.leaves(estimate.params)), np.asarray(estimate.vcov)
        values[list(self.fixed)] = list(self.fixed.values())
        directions = self._directions(design, estimate, ~separated)
        lacking = NoEstimate(limits, tuple(aliased), directions, separated)
        model = Model(dist, spec, values, covariance, covariance, lacking, tuple(self.fixed))
        moments.check_tails(model, design)
        if spec.robust:
            model = replace(model, covariance=influence.sandwich(model, design))
        if solved.boundary > loglik + _HIGHER:
            notes.append(explanations.describe_boundary(dist, loglik, solved.boundary))
        return Fitted(model, loglik, self._problems(model, design, solved.is_collinear), notes)

    def refit(self, design: Design, model: Model) -> Refit:
        refitter = Refitter(*self.reduce(design), self.dist, rows := design.spec.rows)

        def run(_: int, weights: Floats) -> batching.Job[Floats]:
            weights[:, :rows] *= ~model.lacking.separated
            draws = refitter.draws((yield from refitter.fit(weights)), weights)
            failed = np.isnan(draws).all(axis=1, keepdims=True)
            draws[:, list(self.fixed)] = np.where(failed, np.nan, list(self.fixed.values()))
            return draws

        return Refit(run, refitter.layout.call, (distributions.identity(self.dist), model.values))

    def _among_nan(self, design: Design, given: Mapping[int, float]) -> Floats:
        *_, last = parameter_blocks(design.spec, self.dist).values()
        values = np.full(last.stop, np.nan)
        values[list(given)] = list(given.values())
        return values

    def _held(self, estimate: core.Estimate, design: Design) -> list[int]:
        """The columns of the location and of a scale model that earlier ones determine."""
        scales = len(design.spec.scale.columns) if design.spec.scale else 0
        variances = np.diag(estimate.vcov)[len(estimate.aliased) :][:scales]
        held = np.flatnonzero(np.append(estimate.aliased, variances == 0)).tolist()
        return [position for position in held if position not in self.fixed]

    def _directions(self, design: Design, estimate: core.Estimate, rows: Flags) -> Floats:
        held, positions = self._held(estimate, design), np.arange(len(estimate.vcov))
        directions = np.zeros((len(positions), len(held)))
        blocks = parameter_blocks(design.spec, self.dist)
        for name, matrix in design.data.designs.items() if held else ():
            is_free = ~np.isin(own := positions[blocks[name]], list(self.fixed))
            free_columns = matrix[:, is_free] if self.fixed else matrix
            block = undetermined_directions(free_columns, rows, np.isin(own[is_free], held))
            directions[np.ix_(own[is_free], np.isin(held, own))] = block
        return directions

    def _problems(self, model: Model, design: Design, is_collinear: bool) -> list[str]:
        lacking, problems = model.lacking, []
        if lacking.aliased:
            problems.append(explanations.describe_aliased(model.names[list(lacking.aliased)]))
        columns = model.spec.columns
        if is_collinear and (near := describe_collinear(self.reduce(design)[0].x, columns)[1]):
            problems.append(near)
        if lacking.diverging:
            cause = explanations.describe_separated(design, lacking.separated)
            problems.append(
                f"{cause} and there is no finite estimate for "
                f"{messages.listing(model.names[lacking.diverging], most=20)}. The other "
                "estimates stand. Leaving the term out would bias them: report its one limit, from "
                "confint(method='profile')."
            )
        for shape in self.dist.parameters:
            position = model.blocks[shape.name].start
            if shape.is_at_limit(model.values[position]) and position not in self.fixed:
                problems.append(explanations.describe_shape_limit(shape, model.values[position]))
        return problems
