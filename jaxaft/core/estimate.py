"""One maximum likelihood fit of prepared data, and its outcome in the caller's units."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxaft.core.distributions import Distribution
from jaxaft.core.kernel import Expansion, expand
from jaxaft.core.likelihood import Params
from jaxaft.core.newton import MAX_ITERATIONS, Newton, Solution
from jaxaft.core.problem import (
    Coordinates,
    Problem,
    residuals,
    shape_of,
    to_params,
)
from jaxaft.core.shrinkage import shrunk
from jaxaft.core.status import Status
from jaxaft.core.tie import Tie

# The likelihood can have a maximum on each side of the lognormal.
_SHAPE_STARTS = (1.0, -1.0)


class Estimate(NamedTuple):
    """A fit. What its `status` leaves undetermined is NaN."""

    params: Params
    loglik: Float[Array, ""]
    status: Int[Array, ""]
    """A `Status` code."""
    vcov: Float[Array, "m m"]
    """The inverse information over (β, log σ, shape); 0 for what is masked, aliased or fixed."""
    aliased: Bool[Array, " p"]
    """Columns that earlier ones determine. They are fitted as if masked."""
    iterations: Int[Array, ""]
    drift: Params
    """The last Newton step. It is nearly 0 at a maximum, and otherwise shows what runs off."""


def estimate(
    problem: Problem,
    dist: Distribution,
    weights: Array,
    mask: Array | None = None,
    max_iterations: ArrayLike = MAX_ITERATIONS,
) -> tuple[Estimate, Array]:
    """`fit` on prepared data; and its θ."""
    solution = maximise(problem, dist, weights, mask, max_iterations)
    return summarise(problem, dist, weights, mask, solution), solution.theta


def maximise(
    problem: Problem,
    dist: Distribution,
    weights: Array,
    mask: Array | None,
    max_iterations: ArrayLike,
    penalty: tuple[Array, Array] | None = None,
    start: Array | None = None,
) -> Solution:
    def at(theta: Array) -> Expansion:
        expansion = expand(problem, dist, weights, theta)
        return expansion if penalty is None else shrunk(expansion, penalty, theta)

    coordinates, restricted = problem.coordinates, at
    free, start = coordinates.free, coordinates.start if start is None else start
    if mask is not None:
        tie = Tie.of(coordinates, in_model := widened(mask, len(free)))
        restricted, free, start = tie.restrict(at), free & in_model, jnp.where(in_model, start, 0)  # type: ignore[assignment]
        start /= 1 + jnp.abs(tie.follows[len(mask)]) * free[len(mask)]
    newton = Newton.of(problem, dist, weights, free, max_iterations=max_iterations, confirmations=3)
    solution = ascend(newton, dist, restricted, start)
    return solution if mask is None else tie.release(solution)


def deviance(
    problem: Problem, dist: Distribution, weights: Array, free: Array, start: Array, budget: Array
) -> tuple[Array, Solution]:
    """−2·loglik with the intercept kept, or NaN; and the ascent, which stops once that is known."""
    newton = Newton.of(problem, dist, weights, free, max_iterations=budget)
    solution = ascend(newton, dist, partial(expand, problem, dist, weights), start)
    return jnp.where(solution.status == Status.CONVERGED, -2 * solution.loglik, jnp.nan), solution


def widened(mask: Array, size: int) -> Array:
    """Over all of θ. What follows the columns is always in the model."""
    return jnp.pad(mask, (0, size - len(mask)), constant_values=True)


def summarise(
    problem: Problem, dist: Distribution, weights: Array, mask: Array | None, solution: Solution
) -> Estimate:
    moves = jnp.abs(residuals(problem, solution.last.step))
    movement = jnp.where(problem.y.in_sample(weights) > 0, moves, 0).max()
    result = conclude(problem.coordinates, dist, solution, movement)
    if mask is None:
        return result
    # Undoing the centring leaves rounding error where a masked intercept is 0.
    kept = widened(mask, len(result.vcov))
    params = result.params._replace(coef=result.params.coef * mask)
    return result._replace(params=params, vcov=result.vcov * kept * kept[:, None])


def ascend(
    newton: Newton, dist: Distribution, at: Callable[[Array], Expansion], start: Array
) -> Solution:
    """Maximise from `start`. A shape is tried from several values, and the best result stands."""
    if dist.shape_limit is None:
        return newton.maximise(at, start)
    shapes = jnp.asarray(_SHAPE_STARTS, start.dtype)
    solutions = lax.map(lambda shape: newton.maximise(at, start.at[-1].set(shape)), shapes)
    best = jnp.where(solutions.status == Status.CONVERGED, solutions.loglik, -jnp.inf).argmax()
    return jax.tree.map(lambda leaf: leaf[best], solutions)


def is_at_limit(dist: Distribution, shape: Any) -> Any:
    return dist.shape_limit is not None and abs(shape) > dist.shape_limit * (1 - 1e-4)


def conclude(
    coordinates: Coordinates, dist: Distribution, solution: Solution, movement: Array
) -> Estimate:
    """Name the outcome, and return to the caller's units.

    `movement` is how far the last step moved any row's z: nothing at a maximum, and about 0.01 to 1
    on the way to infinity.
    """
    theta, last, index = solution.theta, solution.last, coordinates.precision_index
    still = float(jnp.finfo(theta.dtype).eps) ** 0.25
    flattened = last.skipped & ~solution.aliased
    gamma = slice(index + 1, len(theta) - (dist.shape_limit is not None))
    scale_movement = jnp.abs(last.step[index] / theta[index]) + jnp.abs(last.step[gamma]).sum()
    lost_scale = ~(scale_movement <= still) | last.skipped[index] | flattened[gamma].any()
    status = jnp.select(
        [
            solution.status != Status.CONVERGED,
            lost_scale,
            (movement > still) | flattened[:index].any(),
            is_at_limit(dist, shape_of(dist, theta[-1])),
        ],
        [solution.status, Status.SCALE_DIVERGING, Status.DIVERGING, Status.SHAPE_AT_LIMIT],
        Status.CONVERGED,
    ).astype(jnp.int32)

    values, unflatten = ravel_pytree(to_params(coordinates, dist, theta))
    jacobian = jax.jacfwd(lambda t: ravel_pytree(to_params(coordinates, dist, t))[0])(theta)
    vcov = jnp.linalg.multi_dot([jacobian, last.inverse, jacobian.T], precision="highest")
    drift = unflatten(lax.stop_gradient(jacobian * last.step).sum(axis=1))
    values, vcov = (jnp.where(status <= Status.DIVERGING, a, jnp.nan) for a in (values, vcov))
    loglik = jnp.where(status <= Status.SCALE_DIVERGING, solution.loglik, jnp.nan)
    aliased = solution.aliased[:index]
    return Estimate(unflatten(values), loglik, status, vcov, aliased, solution.iterations, drift)
