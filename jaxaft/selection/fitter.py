"""Fits subsets of one design under a group of weight vectors, from warm starts."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxaft import batching, core
from jaxaft.core.certificate import certify
from jaxaft.core.kernel import expand
from jaxaft.core.newton import MAX_ITERATIONS, maximise
from jaxaft.core.problem import Problem, prepare
from jaxaft.design import Design
from jaxaft.selection.candidates import Candidates, Flags

# A warm start that needs more was a poor one, and would hold up its whole tile.
_WARM_ITERATIONS = 12
_SINGLE_ROWS = 2**13
_SINGLE_EIGENVALUE = 2e-3


class Fits(NamedTuple):
    """Where `bound` is NaN, `theta` and `inverse` mean nothing."""

    loss: NDArray[np.float64]
    """NaN unless the fit converged."""
    bound: NDArray[np.float64]
    """A proven lower bound on the loss, or NaN."""
    status: NDArray[np.int32]
    theta: NDArray[np.float64]
    inverse: NDArray[np.float64]

    @np.errstate(over="ignore")
    def overwrite(self, rows: Flags, fits: "Fits") -> None:
        for field, values in zip(self, fits, strict=True):
            np.asarray(field)[rows] = values


@dataclass(frozen=True)
class _Converge:
    dist: core.Distribution

    def __call__(self, shared: tuple[Problem, Array], lane: tuple[Array, ...]) -> tuple[Array, ...]:
        (problem, table), (replicate, free, start, budget) = shared, lane
        weights = table[replicate]
        at = partial(expand, problem, self.dist, weights)
        solution = maximise(at, start, free, weights, max_iterations=budget)
        loss = jnp.where(solution.status == core.Status.CONVERGED, -2 * solution.loglik, jnp.nan)
        return loss, loss, solution.status, solution.theta, solution.last.inverse


@dataclass(frozen=True)
class _Screen:
    dist: core.Distribution

    def __call__(self, shared: tuple[Problem, Array], lane: tuple[Array, ...]) -> tuple[Array, ...]:
        (problem, table), (replicate, free, start) = shared, lane
        start, weights = (part.astype(problem.design.dtype) for part in (start, table[replicate]))
        limit, newton = certify(problem, self.dist, weights, start, free)
        proven = jnp.isfinite(limit)
        bound = jnp.where(proven, -2 * limit, jnp.nan).astype(float)
        theta = jnp.where(proven, start + newton.step, start)
        unfinished = jnp.int32(core.Status.NOT_CONVERGED)
        return jnp.full_like(bound, jnp.nan), bound, unfinished, theta, newton.inverse


class Fitter:
    """Holds the design on the device. Build and use it with 64-bit types enabled."""

    def __init__(self, design: Design, dist: core.Distribution, candidates: Candidates) -> None:
        self.event = design.event
        self._rows = batching.padded_rows(len(design.x), sizes_per_doubling=16)
        x, log_time, event = (
            batching.pad(array, self._rows, repeat=True)
            for array in (design.x, np.log(design.time), design.event)
        )
        self._problem = prepare(x, core.Response(log_time, event), dist)  # type: ignore[arg-type]
        self._dist = dist
        self._term_of_column = candidates.term_of_column
        self.cold_start = np.asarray(self._problem.start)
        size = len(self.cold_start)
        row_arrays = size if self._problem.pairs is None else 2
        self.layout = batching.choose_layout(8 * (row_arrays * self._rows + size**2))

    def place(self, weights: NDArray[np.float64], group_size: int) -> Array:
        """A group's weights, padded and on the device."""
        table = np.zeros((group_size, self._rows))
        table[: len(weights), : weights.shape[1]] = weights
        return jax.device_put(table)

    def screen(
        self, table: Array, replicate: NDArray[np.intp], terms: Flags, start: NDArray[np.float64]
    ) -> batching.Job[Fits]:
        """Bound each subset's loss from a single Newton step, where that is possible."""
        lanes = replicate, *self._masked(terms, start)
        shared = self._screened, table
        return Fits(*(yield batching.Batch(_Screen(self._dist), shared, lanes, self.layout)))

    def fit(
        self,
        table: Array,
        replicate: NDArray[np.intp],
        terms: Flags,
        start: NDArray[np.float64],
        warm: Flags,
        wanted: Flags,
    ) -> batching.Job[Fits]:
        """Fit the wanted subsets. If a warm start fails, the safe one is tried."""
        if not warm.all():
            start = np.where(warm[:, None], start, self.cold_start)
        budget = np.where(warm, _WARM_ITERATIONS, MAX_ITERATIONS) * wanted
        lanes = replicate, *self._masked(terms, start), budget
        shared = self._problem, table
        fits = Fits(*(yield batching.Batch(_Converge(self._dist), shared, lanes, self.layout)))
        if (again := np.isnan(fits.loss) & warm & wanted).any():
            retried = yield from self.fit(
                table, replicate[again], terms[again], start[again], ~warm[again], wanted[again]
            )
            fits.overwrite(again, retried)
        return fits

    def _masked(self, terms: Flags, start: NDArray) -> tuple[Flags, NDArray[np.float64]]:
        """The entries of θ that are free, and the start with the dropped ones at exactly 0."""
        free = np.ones(start.shape, bool)
        free[:, 1:-1] = terms[:, self._term_of_column]
        start = np.where(free, start, np.float64(0))
        if self._dist.fixed_scale is not None:
            # A start that came through single precision has rounded it.
            free[:, -1], start[:, -1] = False, self.cold_start[-1]
        return free, start

    @cached_property
    def _screened(self) -> Problem:
        """Single precision screens twice as fast, unless its rounding would spoil the bounds."""
        if self._rows > _SINGLE_ROWS:
            return self._problem
        problem = jax.device_get(self._problem)
        unit = problem.design / np.maximum(np.linalg.norm(problem.design, axis=0), 1)
        if np.linalg.eigvalsh(unit.T @ unit)[0] < _SINGLE_EIGENVALUE:
            return self._problem
        single = jax.tree.map(lambda a: a.astype(np.float32) if a.dtype == float else a, problem)
        return jax.device_put(single)
