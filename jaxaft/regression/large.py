"""Fits many rows by driving Newton's steps from the host, with blocks of rows on all cores.

A sample gives the start. After a pass over all the rows it also supplies the terms beyond the
second order, so a few passes are enough. No compiled shape depends on the number of rows.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from jaxaft import batching, core
from jaxaft.core import Status
from jaxaft.core.estimate import conclude
from jaxaft.core.kernel import Expansion, expand
from jaxaft.core.newton import Newton, State
from jaxaft.core.problem import Coordinates, standardise
from jaxaft.design import Arrays

_PILOT_ROWS = 2**15
# A call takes many rows, to hide its dispatch, and goes through them in slices that stay in cache.
_CALL_BYTES = 2**23
_SLICE_ROWS = 2**8
# Within this of a pass, the sample's own error changes the information by under a part in 10⁶.
_NEAR = 1e-4
_Weighted = tuple[Arrays, NDArray]


class Pilot(NamedTuple):
    """A fit, and what it takes to carry it on with more rows."""

    estimate: core.Estimate
    theta: Array
    coordinates: Coordinates
    newton: Newton


def pilot_sample(arrays: Arrays, weights: NDArray) -> _Weighted:
    """A sample that holds each column's extremes, so that its coordinates suit all the rows."""
    x, offset, x_scale = arrays.covariates
    time = arrays.times.anchor if offset is None else np.log(arrays.times.anchor) - offset
    columns = [*x.T, time, *(() if x_scale is None else x_scale.T)]
    extremes = np.ravel(batching.in_parallel(lambda a: (a.argmin(), a.argmax()), columns))
    drawn = max(_PILOT_ROWS - len(extremes), _PILOT_ROWS // 2)
    sample = np.sort(np.random.default_rng(0).choice(len(weights), drawn, replace=False))
    rows = np.append(sample, extremes)
    by_column = jax.tree.map(lambda leaf: leaf.T.take(rows, axis=-1).T, arrays)
    return by_column, np.append(weights[sample] * (len(weights) / drawn), 0.0 * extremes)


class _Likelihood:
    """Evaluates over all the rows, or close to the last such pass, over the sample alone."""

    def __init__(
        self, whole: _Weighted, sample: _Weighted, dist: core.Distribution, pilot: Pilot
    ) -> None:
        self._whole, self._sample, self._dist = whole, sample, dist
        self._coordinates = pilot.coordinates
        self._block = batching.power_of_two(
            _CALL_BYTES / (8 * len(pilot.theta)), _SLICE_ROWS, _PILOT_ROWS
        )
        self._anchor = np.full(len(pilot.theta), np.inf)
        self._at_anchor: tuple[Expansion, Expansion]

    def __call__(self, theta: NDArray, near: float = _NEAR) -> Expansion:
        move = theta - self._anchor
        if not np.abs(move).max() < near:
            self._anchor = theta
            self._at_anchor = self._sum(self._whole, theta), self._sum(self._sample, theta)
            return self._at_anchor[0]
        value, gradient, information, _ = map(np.subtract, *self._at_anchor)
        sample, bend = self._sum(self._sample, theta), information @ move
        return Expansion(
            sample.value + value + (gradient - bend / 2) @ move,
            sample.gradient + gradient - bend,
            sample.information + information,
            self._at_anchor[0].sharpest,
        )

    def _sum(self, rows: _Weighted, theta: NDArray) -> Expansion:
        def expand_block(start: int) -> Expansion:
            by_column = jax.tree.map(np.transpose, batching.block_at(rows[0], start, self._block))
            weights = batching.pad(rows[1][start : start + self._block], self._block)
            return jax.device_get(
                batching.repeated(_expand, 4)(
                    by_column, weights, self._coordinates, theta, self._dist
                )
            )

        parts = batching.in_parallel(expand_block, range(0, len(rows[1]), self._block))
        return _combine(jax.tree.map(lambda *leaves: np.stack(leaves), *parts))


@np.errstate(all="ignore")
def solve(
    whole: _Weighted, sample: _Weighted, dist: core.Distribution, pilot: Pilot
) -> core.Estimate:
    """Call it with 64-bit types enabled."""
    (arrays, weights), likelihood = whole, _Likelihood(whole, sample, dist, pilot)
    newton = replace(
        pilot.newton,
        total_weight=weights.sum(),
        mean_weight=weights.mean(),
        has_exact_times=np.any(weights * arrays.times.has_density),
        confirmations=2,
    )

    begin, advance = (batching.one_off(step, is_small=True) for step in (_begin, _advance))
    finish = batching.one_off(_conclude, 3, is_small=True)

    def climb(theta: Any, *, is_warm: bool, steps: float = np.inf, near: float = _NEAR) -> Any:
        state, running = begin(newton, theta, is_warm), True
        while running and state.iterations < steps:
            state, theta, running = jax.device_get(advance(newton, state, likelihood(theta, near)))
        return state, theta

    warm, cold = np.array(pilot.theta), np.array(pilot.coordinates.start)
    if dist.shape_limit is not None:
        # At its limit the shape has no slope to follow.
        warm[-1] *= 0.9 if pilot.estimate.status == Status.SHAPE_AT_LIMIT else 1
        cold[-1] = 1
    if pilot.estimate.status <= Status.SHAPE_AT_LIMIT:
        # Only a start comes of this, so the sample may stand in at any distance.
        _, warm = climb(warm, is_warm=True, steps=2, near=np.inf)
        estimate = finish(newton, climb(warm, is_warm=True)[0], pilot.coordinates, dist)
        if estimate.status.item() != Status.NOT_CONVERGED:
            return jax.device_get(estimate)
    return jax.device_get(finish(newton, climb(cold, is_warm=False)[0], pilot.coordinates, dist))


def _expand(
    by_column: Arrays,
    weights: Array,
    coordinates: Coordinates,
    theta: Array,
    dist: core.Distribution,
) -> Expansion:
    def expand_slice(start: Array) -> Expansion:
        arrays, counted = jax.tree.map(
            lambda leaf: lax.dynamic_slice_in_dim(leaf, start, _SLICE_ROWS, axis=-1).T,
            (by_column, weights),
        )
        return expand(standardise(arrays.for_core(), coordinates), dist, counted, theta)

    return _combine(lax.map(expand_slice, jnp.arange(0, len(weights), _SLICE_ROWS)))


def _combine(parts: Expansion) -> Expansion:
    *sums, sharpest = parts
    return Expansion._make([*(part.sum(axis=0) for part in sums), sharpest.max()])


def _begin(newton: Newton, start: Array, is_warm: bool) -> State:
    state = newton.begin(start)
    return state._replace(waiting=state.waiting & ~jnp.asarray(is_warm))


def _advance(newton: Newton, state: State, expansion: Expansion) -> tuple[State, Array, Array]:
    state = newton.advance(state, expansion)
    return state, newton.propose(state), newton.is_running(state)


def _conclude(
    newton: Newton, state: State, coordinates: Coordinates, dist: core.Distribution
) -> core.Estimate:
    return conclude(coordinates, dist, newton.finish(state), jnp.abs(state.step).sum())
