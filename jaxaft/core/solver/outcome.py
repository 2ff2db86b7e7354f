"""Names how a climb ended, and gives its result in the caller's units."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from jaxaft.core.likelihood import Params
from jaxaft.core.numerics import apply, dot
from jaxaft.core.solver.coordinates import Coordinates
from jaxaft.core.solver.newton import Climb
from jaxaft.core.solver.problem import Problem
from jaxaft.core.status import Status, has_estimate, has_loglik

# On the way to infinity a variance grows about e times in a step. At a maximum it has settled.
_VARIANCE_GROWTH = 1.5


class Estimate(NamedTuple):
    """A fit. What its `status` leaves undetermined is NaN, and what runs off is ±inf."""

    params: Params
    loglik: Float[Array, ""]
    status: Int[Array, ""]
    """A `Status` code."""
    vcov: Float[Array, "m m"]
    """The inverse information over (β, log σ, shapes); 0 for what is masked, aliased or fixed."""
    aliased: Bool[Array, " p"]
    """Columns that earlier ones determine. They are fitted as if masked."""
    iterations: Int[Array, ""]
    drift: Params
    """The last Newton step. It is nearly 0 at a maximum, and otherwise shows what runs off."""


class Solution(NamedTuple):
    """What `solve` gives. Each view of it is computed only when it is asked for."""

    coordinates: Coordinates
    climb: Climb
    status: Int[Array, ""]
    boundary: Float[Array, ""]
    """The highest log-likelihood met at a boundary: infinite if it is unbounded, or −inf."""

    @property
    def loglik(self) -> Array:
        return jnp.where(has_loglik(self.status), self.climb.loglik, jnp.nan)

    def estimate(self, *, has_limits: bool = True) -> tuple[Estimate, Any]:
        """A coefficient that runs off stays where the climb left it, and its limit is ±inf.

        The limit is NaN if it is free to go either way, and 0 if it is finite.
        """
        climb, at = self.climb, self.coordinates
        values, unflatten = ravel_pytree(at.to_params(climb.theta))
        jacobian = jax.jacfwd(lambda theta: ravel_pytree(at.to_params(theta))[0])(climb.theta)
        vcov = dot(dot(jacobian, climb.last.inverse), jacobian.T)
        limits = self._limits(jacobian[at.coef], jnp.diag(vcov)[at.coef]) if has_limits else None
        values, vcov = (jnp.where(has_estimate(self.status), a, jnp.nan) for a in (values, vcov))
        drift = unflatten(lax.stop_gradient(apply(jacobian, climb.last.step)))
        rest = self.loglik, self.status, vcov, climb.aliased[at.coef], climb.iterations, drift
        return Estimate(unflatten(values), *rest), limits

    def _limits(self, jacobian: Array, variances: Array) -> Float[Array, " p"]:
        climb, jacobian, variances = lax.stop_gradient((self.climb, jacobian, variances))
        earlier = (dot(jacobian, climb.earlier_inverse) * jacobian).sum(axis=1)
        heading = apply(jacobian, climb.heading)
        moves = jnp.abs(heading) > _still(heading) * jnp.abs(jacobian).sum(axis=1)
        is_flat = (climb.last.skipped & ~climb.aliased)[self.coordinates.coef]
        is_lost = (variances > _VARIANCE_GROWTH * earlier) | is_flat | (moves & is_flat.any())
        limits = jnp.where(moves, jnp.sign(heading) * jnp.inf, jnp.nan)
        return jnp.where(is_lost & (self.status == Status.DIVERGING), limits, 0)


def _still(like: Array) -> float:
    """A last step that is shorter than this, 10⁻⁴ in double precision, has come to rest."""
    return float(jnp.finfo(like.dtype).eps) ** 0.25


def largest_move(problem: Problem, weights: Array, climb: Climb) -> Array:
    """How far the last step moved any row's z: about 0.01 to 1 on the way to infinity."""
    moves = jnp.abs(problem.columns.combine(climb.last.step[problem.coordinates.linear]))
    return jnp.where(problem.y.in_sample(weights) > 0, moves, 0).max()


def classify(at: Coordinates, climb: Climb, movement: Array) -> Array:
    """A `Status`: nothing moves at a maximum. `movement` is at least the `largest_move`."""
    step, skipped, index = climb.last.step, climb.last.skipped, at.inverse_scale
    flattened, at_limit = skipped & ~climb.aliased, at.at_limit(climb.theta)
    scale_movement = jnp.abs(step[index] / climb.theta[index]) + jnp.abs(step[at.gamma]).sum()
    lost_scale = ~(scale_movement <= _still(step)) | skipped[index] | flattened[at.gamma].any()
    # A shape that still moves is on a ridge, even if the intercept goes along with it.
    lost_scale |= ((jnp.abs(step) > _still(step)) | (skipped & ~at_limit))[at.shapes].any()
    runs_off = (movement > _still(step)) | flattened[at.coef].any()
    status = jnp.where(at_limit.any(), Status.SHAPE_AT_LIMIT, Status.CONVERGED)
    status = jnp.where(runs_off, Status.DIVERGING, status)
    status = jnp.where(lost_scale, Status.SCALE_DIVERGING, status)
    return jnp.where(climb.status == Status.CONVERGED, status, climb.status).astype(jnp.int32)
