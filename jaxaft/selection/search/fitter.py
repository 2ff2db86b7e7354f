"""Fits subsets of one design under a group of weight vectors, from warm starts."""

from collections.abc import Callable
from functools import cached_property

import jax
import numpy as np
from numpy.typing import NDArray

from jaxaft import batching, core
from jaxaft.arrays import Flags, Floats, Integers
from jaxaft.batching import sizes
from jaxaft.core.solver import MAX_ITERATIONS, Problem, can_certify, with_dtype
from jaxaft.design import Design
from jaxaft.estimators.refitting import prepare_tiles
from jaxaft.selection.planning import Candidates, Plan
from jaxaft.selection.search import lanes
from jaxaft.selection.search.lanes import Fits, Replicates

# A warm start that needs more was a poor one, and would hold up its whole tile.
_WARM_ITERATIONS = 12
# Below this, 1/σ takes such short steps that a warm fit would seem to have converged.
_LEAST_WARM_INVERSE_SCALE = 0.01
# Events for each column. With more, benchmarks/maxima.py rarely finds a warm start go astray.
_AMPLE_IN_ALL, _AMPLE_A_SCALE = 10, 5
# With more rows, or a smaller eigenvalue, single precision's rounding would spoil the bounds.
_SINGLE_ROWS, _SINGLE_EIGENVALUE = 2**13, 2e-3


def is_scarce(design: Design) -> bool:
    """Whether the events are so few, in all or for some σ, that a second maximum is likely."""
    events, x_scale = design.times.bounds_location_above, design.data.x_scale
    columns, count = design.x.shape[1] + 1, events.sum()
    if x_scale is not None:
        is_flag = ((x_scale == 0) | (x_scale == 1)).all(axis=0) & (np.ptp(x_scale, axis=0) > 0)
        in_level = events @ x_scale[:, is_flag]
        fewest = np.r_[count / x_scale.shape[1], in_level, count - in_level].min()
        if fewest < _AMPLE_A_SCALE * columns:
            return True
    return bool(count < _AMPLE_IN_ALL * columns)


class Fitter:
    """Holds the design on the device. Build and use it with 64-bit types enabled.

    With no distribution, the fits are by least squares.
    """

    def __init__(
        self,
        plan: Plan,
        dist: core.Distribution | None,
        candidates: Candidates,
        *,
        noise: bool,
        prunes: bool,
    ) -> None:
        design, (data, fixed) = plan.fitted, plan.reduced(dist)
        data = data.with_x(np.pad(data.x, [(0, 0), (0, 1)])) if noise else data
        self.problem, self.layout = problem, layout = prepare_tiles(data, dist, fixed)
        self.converge = lanes.least_squares if dist is None else lanes.converge
        self.has_noise, self._times, self._own_weights = noise, design.times, data.weights
        self._term_of_column = candidates.term_of_column
        at = problem.coordinates
        self.cold_start = np.asarray(at.start)
        self.is_treacherous = not problem.has_one_maximum and is_scarce(design)
        """Whether second maxima are common, so that a warm start or a bound may well mislead."""
        # A shape has several maxima in any data. Whitened models share no coordinates.
        self.starts_warm = dist is not None and not dist.parameters and problem.whitening is None
        self.screens = prunes and candidates.is_large and can_certify(problem) and self.starts_warm
        self._fit_layout = sizes.after_screen(layout) if self.screens else layout
        self._has_free_scale = np.asarray(at.free)[at.inverse_scale]

    def events(self, weights: Floats) -> Integers:
        """Each replicate's rows with an event; 0 if all its rows are left-censored."""
        times = self._times
        events = (weights[:, : len(times.lower)][:, times.bounds_location_above] > 0).sum(axis=1)
        return events if times.upper is None else events * times.is_informative(weights)

    def is_original(self, weights: Floats) -> Flags:
        return (weights == self._own_weights).all(axis=1)

    def place(self, weights: Floats, noise: Floats | None, group_size: int) -> Replicates:
        """A group's weights and any normal noise, padded and on the device."""
        padding = [(0, group_size - len(weights)), (0, len(self.problem.y) - weights.shape[1])]
        # No entry of the design may exceed 1.
        noise = None if noise is None else np.pad(np.clip(noise / 6, -1, 1), padding)
        return Replicates(*jax.device_put((np.pad(weights, padding), noise)))

    def screen(
        self, table: Replicates, replicate: Integers, terms: Flags, start: Floats
    ) -> batching.Job[Fits]:
        """Bound each subset's loss from a single Newton step, where that is possible."""
        given, shared = (replicate, *self._masked(terms, start)), (self._screened, table)
        return Fits(*(yield batching.Batch(lanes.screen, shared, given, self.layout)))

    def fit(
        self,
        table: Replicates,
        replicate: Integers,
        terms: Flags,
        start: Floats,
        warm: Flags,
        wanted: Flags,
        is_doubted: Callable[[Fits], Flags] | None = None,
    ) -> batching.Job[Fits]:
        """Fit the wanted subsets. Where a warm start fails or is doubted, `fit`'s are tried."""
        problem = self.problem
        if not self.starts_warm:
            warm = np.zeros_like(warm)
        elif self._has_free_scale and not (problem.is_concave and can_certify(problem)):
            warm = warm & (start[:, problem.coordinates.inverse_scale] > _LEAST_WARM_INVERSE_SCALE)
        if not warm.all():
            start = np.where(warm[:, None], start, self.cold_start)
        patience = _WARM_ITERATIONS * (1 if problem.is_concave else 3)
        budget = np.where(warm, patience, MAX_ITERATIONS) * wanted
        given = replicate, *self._masked(terms, start), budget, warm
        batch = batching.Batch(self.converge, (problem, table), given, self._fit_layout)
        fits = Fits(*(yield batch))
        again = np.isnan(fits.loss) & warm & wanted
        if is_doubted and not problem.has_one_maximum:
            again |= warm & wanted & is_doubted(fits)
        if again.any():
            cold = replicate[again], terms[again], start[again], ~warm[again], wanted[again]
            retried = yield from self.fit(table, *cold)
            # The higher maximum is the better bound, whichever of them stands.
            bound = np.where(fits.bound[again] < retried.bound, fits.bound[again], retried.bound)
            fits.overwrite(again, retried._replace(bound=bound))
        return fits

    def _masked(self, terms: Flags, start: NDArray) -> tuple[Flags, Floats]:
        """The columns in each model, and the starts."""
        masks = np.ones((len(terms), 1 + len(self._term_of_column)), bool)
        start = np.asarray(start, float)
        masks[:, 1:] = terms[:, self._term_of_column]
        if not self._has_free_scale:
            # A start that came through single precision has rounded it.
            index, start = self.problem.coordinates.inverse_scale, start.copy()
            start[:, index] = self.cold_start[index]
        return masks, start

    @cached_property
    def _screened(self) -> Problem:
        """Single precision screens twice as fast, unless its rounding would spoil the bounds."""
        if len(self.problem.y) > _SINGLE_ROWS:
            return self.problem
        problem = jax.device_get(self.problem)
        values = np.delete(problem.columns.values, [-2] if self.has_noise else [], axis=1)
        unit = values / np.maximum(np.linalg.norm(values, axis=0), 1)
        if np.linalg.eigvalsh(unit.T @ unit)[0] < _SINGLE_EIGENVALUE:
            return self.problem
        return jax.device_put(with_dtype(problem, np.float32))
