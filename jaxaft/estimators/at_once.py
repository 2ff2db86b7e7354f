"""Runs `solve` on one data set: in one compiled call if it is small, and in blocks if not."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxaft import batching, core
from jaxaft.arrays import Floats
from jaxaft.batching import sizes
from jaxaft.core.likelihood import Data
from jaxaft.core.solver import Effort, prepare, solve
from jaxaft.core.solver.stepping import Stepper
from jaxaft.estimators import collinearity, in_blocks


class Solved(NamedTuple):
    estimate: core.Estimate
    limits: Any
    """As in `Solution.estimate`, or None."""
    boundary: Any
    is_collinear: bool


def solve_rows(
    data: Data, dist: core.Distribution, fixed: Floats, start: core.Params | None
) -> Solved:
    """As NumPy arrays. A column of zeros is left out, and flagged as aliased."""
    (rows, columns), is_collinear = data.x.shape, collinearity.is_collinear(data.x)
    is_large = rows > sizes.AT_ONCE_ROWS or rows * columns > sizes.AT_ONCE_CELLS
    with batching.own_settings():
        # A reference sample ties all the rows together, so they cannot go in blocks.
        if is_large and data.y.reference is None:
            sample = in_blocks.pilot_sample(data, is_collinear)
            given = is_collinear, in_blocks.can_guide(sample), (sample, dist, fixed, start)
            pilot = jax.device_get(batching.one_off(_pilot, 0, 1)(*given))
            return Solved(*in_blocks.solve_in_blocks(data, sample, *pilot), -np.inf, is_collinear)
        length, width = sizes.shape_of_one_fit(rows, columns)
        work = length * max(dist.nodes, data.y.nodes) * sizes.PASSES_OF_A_FIT
        start = start and start._replace(coef=batching.pad(np.asarray(start.coef), width))  # type: ignore[arg-type]
        model = is_collinear, sizes.padded_data(data, length, width), dist, fixed, start
        compiled = batching.one_off(_solve, 0, work=work)
        result, limits, boundary = jax.tree.map(np.asarray, compiled(*model))
    real = np.r_[:columns, width : len(result.vcov)]
    params = result.params._replace(coef=result.params.coef[:columns])
    vcov, aliased = result.vcov[np.ix_(real, real)], result.aliased[:columns]
    result = result._replace(params=params, vcov=vcov, aliased=aliased)
    return Solved(result, limits, boundary.item(), is_collinear)


def _solve(
    is_collinear: bool, data: Data, dist: core.Distribution, fixed: Array, start: Any
) -> Any:
    problem = prepare(data, dist, fixed, is_collinear=is_collinear, has_pairs=sizes.pairs_pay(data))
    start = start and problem.coordinates.starting_at(start).start
    solution = solve(problem, data.weights, start=start, effort=Effort.BOUNDARIES)
    # Where the likelihood is concave, the data alone show what runs off.
    return *solution.estimate(has_limits=not problem.y.is_concave), solution.boundary


def _pilot(is_collinear: bool, is_guide: bool, model: tuple) -> tuple[Stepper, Any, Any]:
    """What it takes to fit more rows; and the sample's own θ and status, if it is to guide them."""
    sample, dist, fixed, start = model
    problem = prepare(sample, dist, fixed, is_collinear=is_collinear, has_pairs=False)
    stepper = Stepper.of(problem, sample.weights)
    if not is_guide:
        return stepper, None, core.Status.NOT_CONVERGED
    start = start and problem.coordinates.starting_at(start).start
    solution = solve(problem, sample.weights, start=start)
    return stepper, solution.climb.theta, solution.status
