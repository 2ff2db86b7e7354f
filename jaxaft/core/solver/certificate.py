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

from dataclasses import replace
from functools import partial

import jax.numpy as jnp
from jaxtyping import Array

from jaxaft.core.likelihood import row_loglik
from jaxaft.core.numerics import derivative
from jaxaft.core.solver.columns import total
from jaxaft.core.solver.kernel import expand, rounding
from jaxaft.core.solver.problem import Problem
from jaxaft.core.solver.sweep import sweep

# The limit allows four times the gain that the step predicts, which covers this error in the step.
_STEP_ERROR = 0.05
# Under sampling, σ may move by this share. That is a rule of thumb, and no proof.
_SAMPLED_SCALE_MOVE = 0.02
# Over a move below eps to this power, rounding hides the change in a row's slope.
_TINY_MOVE_POWER = 0.4


def can_certify(problem: Problem) -> bool:
    return problem.is_concave_in_beta and problem.y.parts <= {"log_time", "event", "sampling"}


def certify(
    problem: Problem, weights: Array, mask: Array, start: Array
) -> tuple[Array, Array, Array]:
    """The masked model's limit, or infinity; and the next θ and the inverse information."""
    at = problem.coordinates._replace(start=start).masked(mask)
    theta, eps, total_weight = at.start, float(jnp.finfo(start.dtype).eps), total(weights)
    value, gradient, information, _ = expand(problem, weights, theta)
    newton = sweep(information, gradient, at.free, jnp.full_like(theta, total_weight))

    y = replace(problem.y, sampling=None)
    slope = derivative(partial(row_loglik, problem.dist.law(None, ()), y, weights))
    z, beyond = problem.columns.combine(theta), problem.columns.combine(theta + 2 * newton.step)
    move = jnp.abs(beyond - z) / 2
    reached = jnp.abs(slope(beyond) - slope(z)) >= jnp.abs(derivative(slope)(z)) * move
    # A long move comes from a floored pivot.
    holds = ((reached | (move < eps**_TINY_MOVE_POWER)) & (move <= 1)) | (weights == 0)
    proven = total(jnp.where(holds, 0, 1).astype(z.dtype)) == 0
    proven &= (jnp.abs(newton.step[-1]) < theta[-1] / 2) & ~newton.skipped[-1]
    if problem.y.sampling is not None:
        proven &= jnp.abs(newton.step[-1]) < _SAMPLED_SCALE_MOVE * theta[-1]
        # The sweep takes a pivot's size, so this is 1 if the last pivot is positive, and −1 if not.
        proven &= (information[-1] * newton.inverse[-1]).sum() > 0.5

    inflation = jnp.abs(jnp.diagonal(information) * jnp.diagonal(newton.inverse)).sum()
    proven &= eps * len(theta) * inflation < _STEP_ERROR
    if theta.dtype != jnp.float64:
        # A column that looks aliased in single precision may not be.
        proven &= ~newton.skipped.any()
    limit = value + 2 * newton.decrement + 4 * rounding(value, theta, total_weight)
    theta = jnp.where(proven, theta + newton.step, theta)
    return jnp.where(proven, limit, jnp.inf), theta, newton.inverse
