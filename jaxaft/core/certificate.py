"""A proven upper limit on the log-likelihood, from one Newton step and no convergence.

The step changes a row's slope by f''·Δz to first order, and those new slopes make the gradient
vanish. So the rows' tangents with those slopes sum to a constant, which lies above a concave
log-likelihood everywhere. If each row does reach its new slope within 2·Δz, the constant exceeds
the present value by at most twice the decrement.

The proof needs a row's term to be a concave function of z plus a multiple of log(1/σ).

Sampling by a power of T adds a term that is linear in z for a given σ, but not concave in σ. The
limit is then on the nearby maximum, and is given only if σ barely moves and the likelihood curves
down in it.
"""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaft.core.distributions import Distribution
from jaxaft.core.kernel import expand, is_tame, rounding, total
from jaxaft.core.likelihood import row_loglik
from jaxaft.core.numerics import derivative
from jaxaft.core.problem import Problem, residuals
from jaxaft.core.sweep import Solve, solve

# The limit allows four times the gain that the step predicts, which covers this error in the step.
_STEP_ERROR = 0.05
_SAMPLED_SCALE_MOVE = 0.02


def can_certify(problem: Problem, dist: Distribution) -> bool:
    return is_tame(problem, dist) and problem.y.width is None


def certify(
    problem: Problem, dist: Distribution, weights: Array, theta: Array, free: Array
) -> tuple[Float[Array, ""], Solve]:
    """The limit over the `free` entries of θ, infinite if none is found; and the step."""
    eps, total_weight = float(jnp.finfo(theta.dtype).eps), total(weights)
    value, gradient, information, _ = expand(problem, dist, weights, theta)
    newton = solve(information, gradient, free, jnp.full_like(theta, total_weight))

    y = problem.y._replace(sampling=None)
    slope = derivative(partial(row_loglik, dist.law(None, None), y, weights))
    z, beyond = residuals(problem, theta), residuals(problem, theta + 2 * newton.step)
    move = jnp.abs(beyond - z) / 2
    reached = jnp.abs(slope(beyond) - slope(z)) >= jnp.abs(derivative(slope)(z)) * move
    # Rounding hides the change over a tiny move, and a long one comes from a floored pivot.
    holds = ((reached | (move < eps**0.4)) & (move <= 1)) | (weights == 0)
    proven = total(jnp.where(holds, 0, 1).astype(z.dtype)) == 0
    proven &= (jnp.abs(newton.step[-1]) < theta[-1] / 2) & ~newton.skipped[-1]
    if problem.y.sampling is not None:
        proven &= jnp.abs(newton.step[-1]) < _SAMPLED_SCALE_MOVE * theta[-1]
        # The sweep takes a pivot's size, so the last one's sign shows here.
        proven &= (information[-1] * newton.inverse[-1]).sum() > 0.5

    inflation = jnp.abs(jnp.diagonal(information) * jnp.diagonal(newton.inverse)).sum()
    proven &= eps * len(theta) * inflation < _STEP_ERROR
    if theta.dtype != jnp.float64:
        # A column that looks aliased in single precision may not be.
        proven &= ~newton.skipped.any()
    limit = value + 2 * newton.decrement + 4 * rounding(value, theta, total_weight)
    return jnp.where(proven, limit, jnp.inf), newton
