"""Runs the core on one data set: in one compiled call if it is small, and in blocks if not."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxaft import batching, core
from jaxaft.core.estimate import conclude, estimate
from jaxaft.core.kernel import Expansion, expand
from jaxaft.core.newton import Newton, State
from jaxaft.core.problem import Coordinates, prepare, standardise
from jaxaft.design import Arrays

_AT_ONCE_ROWS = 2**16
_PILOT_ROWS = 2**15
_BLOCK_BYTES = 2**20
# No row's z is further than this from where the information was evaluated.
_SETTLED = 1e-5


def solve(
    arrays: Arrays, weights: NDArray, dist: core.Distribution, scale: float | None
) -> core.Estimate:
    """The estimate, as NumPy arrays. A column of zeros is left out, and flagged as aliased."""
    fixed = np.nan if scale is None else scale
    with jax.enable_x64(True):
        if len(weights) > _AT_ONCE_ROWS:
            return _solve_in_blocks(arrays, weights, dist, fixed)
        # A few shapes serve all small data sets, since compiling takes longer than fitting.
        rows, columns = arrays.covariates.x.shape
        length = batching.padded_rows(rows, sizes_per_doubling=1)
        length = next((size for size in (256, 1024, 4096) if size >= length), length)
        x = np.zeros((rows, columns | 7))
        x[:, :columns] = arrays.covariates.x
        padded = arrays.with_covariates(x=x).padded(length), batching.pad(weights, length)
        result = jax.tree.map(np.asarray, _solve_at_once(*padded, dist, fixed)[0])
    real = np.r_[:columns, x.shape[1] : len(result.vcov)]
    return result._replace(
        params=result.params._replace(coef=result.params.coef[:columns]),
        vcov=result.vcov[np.ix_(real, real)],
        aliased=result.aliased[:columns],
    )


@partial(jax.jit, static_argnames="dist")
def _solve_at_once(
    arrays: Arrays, weights: Array, dist: core.Distribution, scale: float
) -> tuple[core.Estimate, Array, Coordinates, Newton]:
    problem = prepare(arrays.for_core(), dist, scale, batched=False)
    newton = Newton.of(problem, dist, weights, problem.coordinates.free, confirmations=3)
    return *estimate(problem, dist, weights), problem.coordinates, newton


def _solve_in_blocks(
    arrays: Arrays, weights: NDArray, dist: core.Distribution, scale: float
) -> core.Estimate:
    """A sample gives the start, so that about three passes over all the rows are enough."""
    # With each column's extremes in the sample, its coordinates suit all the rows.
    extremes = _extreme_rows(arrays)
    sample = np.sort(np.random.default_rng(0).choice(len(weights), _PILOT_ROWS, replace=False))
    pilot_weights = np.append(weights[sample], np.zeros(len(extremes)))
    pilot, warm, coordinates, newton = _solve_at_once(
        arrays.take(np.append(sample, extremes)), pilot_weights, dist, scale
    )
    newton = replace(
        newton,
        total_weight=weights.sum(),
        mean_weight=weights.mean(),
        has_exact_times=np.any(weights[arrays.times.exact]),
    )
    block = batching.power_of_two(_BLOCK_BYTES / (8 * len(warm) * dist.nodes**0.5), 2**9, 2**14)

    def expand_block(theta: Array, start: int) -> Expansion:
        rows = batching.block_at(arrays, start, block)
        counted = batching.pad(weights[start : start + block], block)
        return jax.tree.map(np.asarray, _expand(rows, counted, coordinates, dist, theta))

    def climb(start: NDArray, is_warm: bool) -> core.Estimate:
        state = _begin(newton, start, is_warm)
        theta, running = start, True
        while running:
            parts = batching.in_parallel(
                partial(expand_block, theta), range(0, len(weights), block)
            )
            *sums, sharpest = zip(*parts, strict=True)
            whole = Expansion._make([*(np.sum(part, axis=0) for part in sums), np.max(sharpest)])
            state, theta, running = _advance(newton, state, whole)
        return jax.tree.map(np.asarray, _conclude(newton, state, coordinates, dist))

    start, cold = np.array(warm), np.array(coordinates.start)
    if dist.shape_limit is not None:
        # At its limit the shape has no slope to follow.
        start[-1] *= 0.9 if pilot.status.item() == core.Status.SHAPE_AT_LIMIT else 1
        cold[-1] = 1
    if pilot.status.item() <= core.Status.SHAPE_AT_LIMIT:
        result = climb(start, is_warm=True)
        if result.status != core.Status.NOT_CONVERGED:
            return result
    return climb(cold, is_warm=False)


def _extreme_rows(arrays: Arrays) -> NDArray[np.intp]:
    x, offset, x_scale = arrays.covariates
    time = arrays.times.anchor if offset is None else np.log(arrays.times.anchor) - offset
    columns = [*x.T, time, *(() if x_scale is None else x_scale.T)]
    return np.ravel(
        batching.in_parallel(lambda values: (values.argmin(), values.argmax()), columns)
    )


@partial(jax.jit, static_argnames="dist")
def _expand(
    arrays: Arrays, weights: Array, coordinates: Coordinates, dist: core.Distribution, theta: Array
) -> Expansion:
    return expand(standardise(arrays.for_core(), coordinates), dist, weights, theta)


@jax.jit
def _begin(newton: Newton, start: Array, is_warm: bool) -> State:
    state = newton.begin(start)
    return state._replace(waiting=state.waiting & ~jnp.asarray(is_warm))


@jax.jit
def _advance(newton: Newton, state: State, expansion: Expansion) -> tuple[State, Array, Array]:
    state = newton.advance(state, expansion)
    # A pass over the rows is dear, and after a short enough step another would change nothing.
    settled = (state.confirmed > 0) & (jnp.abs(state.step).sum() < _SETTLED)
    state = state._replace(confirmed=jnp.where(settled, newton.confirmations, state.confirmed))
    return state, newton.propose(state), newton.is_running(state)


@partial(jax.jit, static_argnames="dist")
def _conclude(
    newton: Newton, state: State, coordinates: Coordinates, dist: core.Distribution
) -> core.Estimate:
    return conclude(coordinates, dist, newton.finish(state), jnp.abs(state.step).sum())
