"""One maximum likelihood fit, in the caller's units."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxaft.core.distributions import WEIBULL, Distribution, as_distribution
from jaxaft.core.kernel import Expansion, expand
from jaxaft.core.likelihood import Params
from jaxaft.core.newton import MAX_ITERATIONS, Newton, Solution
from jaxaft.core.problem import (
    Coordinates,
    Problem,
    Rows,
    prepare,
    residuals,
    shape_of,
    to_params,
    with_precision,
)
from jaxaft.core.response import Response
from jaxaft.core.sampling import Sampling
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


@partial(jax.jit, static_argnames="dist")
def fit(
    x: ArrayLike,
    y: Response,
    *,
    dist: Distribution = WEIBULL,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    x_scale: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    sampling: Sampling | None = None,
    reference: ArrayLike | None = None,
    max_iterations: ArrayLike = MAX_ITERATIONS,
) -> Estimate:
    """Maximise `loglik` by damped Newton steps, in the floating type of the data.

    Parameters
    ----------
    x : (n, p) array
        The design, with its own intercept column. It need not be centred or scaled.
    y : Response
    dist : Distribution
    weights : (n,) array, optional
        Integer weights equal repeated rows.
    mask : (p,) boolean array, optional
        The columns in the model. The others get a coefficient of 0.
    offset : (n,) array, optional
    x_scale : (n, s) array, optional
        A design for log σ, with its own intercept column or with a column per stratum.
    scale : float, optional
        Fixes σ.
    sampling, reference
        As in `loglik`.
    max_iterations : int

    Examples
    --------
    >>> import jax, jax.numpy as jnp
    >>> from jaxaft import core
    >>> y = core.right_censored([2.0, 3.0, 7.0], [True, False, True])
    >>> counts = jnp.array([[1, 1, 1], [3, 0, 2]])
    >>> fit = lambda w: core.fit(jnp.ones((3, 1)), y, dist=core.Exponential(), weights=w)
    >>> means = jnp.exp(jax.vmap(fit)(counts).params.coef[:, 0])  # exposure per event
    >>> [round(mean, 3) for mean in means.tolist()]
    [6.0, 4.0]
    """
    dist, x = as_distribution(dist), jnp.asarray(x)
    if x.ndim != 2 or x.shape[:1] != y.log_time.shape:
        raise ValueError(f"x must be (n, p) for y of shape (n,), not {x.shape} for {y[0].shape}.")
    if sum(given is not None for given in (x_scale, scale, dist.fixed_scale)) > 1:
        raise ValueError("Only one of x_scale=, scale= and the distribution can set σ.")
    dtype = jnp.result_type(x, y.log_time, jnp.float32)
    weights = jnp.ones(len(x), dtype) if weights is None else jnp.asarray(weights, dtype)
    offset, x_scale = (None if a is None else jnp.asarray(a, dtype) for a in (offset, x_scale))
    y = y.sampled(sampling, reference)
    rows = Rows(x.astype(dtype), y, offset, x_scale)

    finite = jnp.isfinite(rows.columns).all(axis=1)
    if x_scale is not None:
        finite &= jnp.isfinite(x_scale).all(axis=1)
    valid = ((weights == 0) | (finite & (weights > 0) & jnp.isfinite(weights))).all()
    if scale is not None:
        valid &= jnp.greater(scale, 0) & jnp.isfinite(scale)
    # A copy of a good row keeps NaN out of the matrix products, and a constant column constant.
    source = jnp.where(finite, jnp.arange(len(x)), finite.argmax())
    rows = with_precision(jax.tree.map(lambda leaf: leaf[source], rows), dtype)

    # Under sampling, a censored time is unlikely if the mean is far above it.
    informative = ((y.bounded_above | (y.sampling is not None)) & (y.in_sample(weights) > 0)).any()
    if y.width is not None:
        informative &= ((y.width >= 0) & (weights > 0)).any()
    budget = jnp.where(valid & informative, max_iterations, 0)
    mask = None if mask is None else jnp.asarray(mask, bool)
    result, _ = estimate(prepare(rows, dist, scale), dist, weights, mask, budget)
    status = jnp.where(informative, result.status, Status.NO_EVENTS)
    return result._replace(status=jnp.where(valid, status, Status.INVALID_DATA).astype(jnp.int32))


def estimate(
    problem: Problem,
    dist: Distribution,
    weights: Array,
    mask: Array | None = None,
    max_iterations: ArrayLike = MAX_ITERATIONS,
) -> tuple[Estimate, Array]:
    """`fit` on prepared data; and its θ."""
    coordinates = problem.coordinates
    at: Callable[[Array], Expansion] = partial(expand, problem, dist, weights)
    free, start = coordinates.free, coordinates.start
    if mask is not None:
        in_model = jnp.pad(mask, (0, len(free) - len(mask)), constant_values=True)
        tie = Tie.of(coordinates, in_model)
        at, free, start = tie.restrict(at), free & in_model, jnp.where(in_model, start, 0)
        start /= 1 + jnp.abs(tie.follows[len(mask)]) * free[len(mask)]
    newton = Newton.of(problem, dist, weights, free, max_iterations=max_iterations, confirmations=3)
    solution = ascend(newton, dist, at, start)
    if mask is not None:
        solution = tie.release(solution)

    moves = jnp.abs(residuals(problem, solution.last.step))
    movement = jnp.where(problem.y.in_sample(weights) > 0, moves, 0).max()
    result = conclude(coordinates, dist, solution, movement)
    if mask is not None:
        # Undoing the centring leaves rounding error where a masked intercept is 0.
        kept = in_model[: len(result.vcov)]
        params = result.params._replace(coef=result.params.coef * mask)
        result = result._replace(params=params, vcov=result.vcov * kept * kept[:, None])
    return result, solution.theta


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


def is_at_shape_limit(dist: Distribution, theta: Array) -> Array:
    if dist.shape_limit is None:
        return jnp.asarray(False)
    return jnp.abs(shape_of(dist, theta[-1])) > dist.shape_limit * (1 - 1e-5)  # type: ignore[arg-type]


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
            is_at_shape_limit(dist, theta),
        ],
        [solution.status, Status.SCALE_DIVERGING, Status.DIVERGING, Status.SHAPE_AT_LIMIT],
        Status.CONVERGED,
    ).astype(jnp.int32)

    values, unflatten = ravel_pytree(to_params(coordinates, dist, theta))
    jacobian = jax.jacfwd(lambda t: ravel_pytree(to_params(coordinates, dist, t))[0])(theta)
    vcov = jnp.linalg.multi_dot([jacobian, last.inverse, jacobian.T], precision="highest")
    drift = unflatten((jacobian * last.step).sum(axis=1))
    values, vcov = (jnp.where(status <= Status.DIVERGING, a, jnp.nan) for a in (values, vcov))
    loglik = jnp.where(status <= Status.SCALE_DIVERGING, solution.loglik, jnp.nan)
    aliased = solution.aliased[:index]
    return Estimate(unflatten(values), loglik, status, vcov, aliased, solution.iterations, drift)
