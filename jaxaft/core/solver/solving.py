"""`solve`: the one route from a problem to its maximum."""

from enum import Enum, auto

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxaft.core.solver.kernel import Expansion, expand
from jaxaft.core.solver.maxima import best_of_starts
from jaxaft.core.solver.newton import Newton
from jaxaft.core.solver.outcome import Solution, classify, largest_move
from jaxaft.core.solver.problem import Problem
from jaxaft.core.solver.shrinkage import Penalty
from jaxaft.core.solver.thresholds import MAX_ITERATIONS
from jaxaft.core.status import Status

# The log-likelihood is known after one step that gains nothing. Two more bring θ to rest.
_CONFIRMATIONS_OF_THETA = 3


class Effort(Enum):
    """How much is wanted. It is static, so that a search compiles no more than it needs."""

    LOGLIK = auto()
    """The value alone. The caller must see to it that the weights leave some events."""
    ESTIMATE = auto()
    BOUNDARIES = auto()
    """The estimate, and how high the likelihood is at each boundary."""


def restrict(
    problem: Problem, weights: Array, mask: Array | None = None, penalty: Penalty | None = None
) -> Problem:
    """The problem of one fit. Only a problem with a `whitening` may have its intercept masked."""
    coordinates = problem.coordinates if mask is None else problem.coordinates.masked(mask)
    if problem.whitening is None:
        return problem._replace(coordinates=coordinates)
    ridge = None if penalty is None else penalty.curvature
    columns, coordinates = problem.whitening.apply(
        problem.columns, coordinates, weights > 0, ridge, problem.needs_whitening(mask)
    )
    return problem._replace(columns=columns, coordinates=coordinates, whitening=None)


def solve(
    problem: Problem,
    weights: Array,
    *,
    mask: Array | None = None,
    start: Array | None = None,
    is_warm: Array | bool = True,
    penalty: Penalty | None = None,
    max_iterations: ArrayLike = MAX_ITERATIONS,
    effort: Effort = Effort.ESTIMATE,
) -> Solution:
    """Maximise the weighted likelihood of the masked model, less any penalty.

    A `start` is a θ of the problem. Where it `is_warm`, no other start is tried.
    """
    if start is not None:
        problem = problem._replace(coordinates=problem.coordinates._replace(start=start))
    own = restrict(problem, weights, mask, penalty)
    coordinates = own.coordinates

    def at(theta: Array) -> Expansion:
        expansion = expand(own, weights, theta)
        return expansion if penalty is None else penalty.subtract(expansion, coordinates, theta)

    is_informative = effort is Effort.LOGLIK or own.y.is_informative(weights)
    # Only a θ that has come to rest can tell a maximum from a boundary.
    is_value_enough = effort is Effort.LOGLIK and own.has_one_maximum
    confirmations = 1 if is_value_enough else _CONFIRMATIONS_OF_THETA
    newton = Newton.of(own, weights, max_iterations * is_informative, confirmations)
    if own.has_one_maximum:
        climb = newton.maximise(at, coordinates.start)
        status = climb.status
        if not is_value_enough:
            status = classify(coordinates, climb, largest_move(own, weights, climb))
        solution = Solution(coordinates, climb, status, jnp.full_like(climb.loglik, -jnp.inf))
    else:
        is_alone = start is not None and is_warm
        solution = best_of_starts(newton, own, weights, at, is_alone, effort is Effort.BOUNDARIES)
    status = jnp.where(is_informative, solution.status, jnp.int32(Status.NO_EVENTS))
    return solution._replace(status=status)
