"""One maximum likelihood fit, in the caller's units."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxaft.core.distributions import WEIBULL, Distribution
from jaxaft.core.kernel import Expansion, expand
from jaxaft.core.likelihood import Params
from jaxaft.core.newton import MAX_ITERATIONS, Solution, maximise
from jaxaft.core.problem import Problem, prepare, to_params
from jaxaft.core.response import Response
from jaxaft.core.status import Status

# At a maximum the last step moves no row's z. Towards infinity it moves some by 0.1 to 1.
_STILL_MOVING = 0.02


class Estimate(NamedTuple):
    """A fit. Its numbers are NaN unless `status` is `CONVERGED` or `DIVERGING`."""

    params: Params
    loglik: Float[Array, ""]
    status: Int[Array, ""]
    """A `Status` code."""
    vcov: Float[Array, "p+1 p+1"]
    """The inverse information over (β, log σ); 0 for what is masked, aliased or fixed."""
    aliased: Bool[Array, " p"]
    """Columns that earlier ones determine. They are fitted as if masked."""
    iterations: Int[Array, ""]


@partial(jax.jit, static_argnames="dist")
def fit(
    x: ArrayLike,
    y: Response,
    *,
    dist: Distribution = WEIBULL,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    offset: ArrayLike | None = None,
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
    x = jnp.asarray(x)
    if x.ndim != 2 or x.shape[:1] != y.log_time.shape:
        raise ValueError(f"x must be (n, p) for y of shape (n,), not {x.shape} for {y[0].shape}.")
    dtype = jnp.result_type(x, y.log_time, jnp.float32)
    rows, columns = x.shape
    weights = jnp.ones(rows, dtype) if weights is None else jnp.asarray(weights, dtype)
    mask = jnp.ones(columns, bool) if mask is None else jnp.asarray(mask, bool)
    offset = jnp.zeros(rows, dtype) if offset is None else jnp.asarray(offset, dtype)

    finite = jnp.isfinite(x).all(axis=1) & jnp.isfinite(y.log_time + offset)
    valid = ((weights == 0) | (finite & (weights > 0) & jnp.isfinite(weights))).all()
    # A copy of a good row keeps NaN out of the matrix products, and a constant column constant.
    source = jnp.where(finite, jnp.arange(rows), finite.argmax())
    y = y._replace(log_time=y.log_time[source].astype(dtype))
    problem = prepare(x[source].astype(dtype), y, dist, offset[source])

    has_events = (y.event & (weights > 0)).any()
    budget = jnp.where(valid & has_events, max_iterations, 0)
    free = jnp.append(mask, dist.fixed_scale is None)
    tie = _intercept_tie(problem, mask)

    def tied(theta: Array) -> Array:
        return theta + problem.intercept * (tie * theta).sum()

    def expand_tied(theta: Array) -> Expansion:
        value, gradient, information = expand(problem, dist, weights, tied(theta))
        edge = (information * problem.intercept).sum(axis=1)
        edge += tie * (edge * problem.intercept).sum() / 2
        information += jnp.outer(tie, edge) + jnp.outer(edge, tie)
        return Expansion(value, gradient + tie * (gradient * problem.intercept).sum(), information)

    start = jnp.where(jnp.append(mask, True), problem.start, 0)
    if dist.fixed_scale is None:
        start /= 1 + jnp.abs(tie[-1])
    solution = maximise(expand_tied, start, free, weights, max_iterations=budget, confirmations=3)

    def natural(theta: Array) -> Array:
        coef, log_scale, _ = to_params(problem, tied(theta))
        return jnp.append(jnp.where(mask, coef, 0), log_scale)

    movement = jnp.matmul(problem.design, tied(solution.last.step), precision="highest")
    status = jnp.select(
        [~valid, ~has_events, _is_diverging(solution, jnp.where(weights > 0, movement, 0))],
        [Status.INVALID_DATA, Status.NO_EVENTS, Status.DIVERGING],
        solution.status,
    ).astype(jnp.int32)
    jacobian = jax.jacfwd(natural)(solution.theta)
    vcov = jnp.linalg.multi_dot([jacobian, solution.last.inverse, jacobian.T], precision="highest")
    values, loglik, vcov = (
        jnp.where(status <= Status.DIVERGING, result, jnp.nan)
        for result in (natural(solution.theta), solution.loglik, vcov)
    )
    params = Params(values[:-1], values[-1])
    return Estimate(params, loglik, status, vcov, solution.aliased[:-1], solution.iterations)


def _intercept_tie(problem: Problem, mask: Array) -> Array:
    """What a masked intercept must follow in θ to undo the centring; 0 if it is in the model.

    Not centring in the first place would give each mask its own design under vmap.
    """
    masked = problem.intercept & ~jnp.append(mask, True)
    return (masked * problem.design[0]).sum() * problem.centre / problem.spread


def _is_diverging(solution: Solution, movement: Array) -> Array:
    flattened = (solution.last.skipped & ~solution.aliased).any()
    moving = jnp.abs(movement).max() > _STILL_MOVING
    return (solution.status == Status.CONVERGED) & (flattened | moving)
