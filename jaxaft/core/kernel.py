"""The log-likelihood's value, gradient and information in the solver's coordinates.

Autodiff differentiates one row's term in its predictors, and the design contracts the results.
Another kind of censoring or sampling is another row function, and nothing else here changes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaft.core.distributions import Distribution
from jaxaft.core.likelihood import row_loglik
from jaxaft.core.problem import Problem, weighted_gram
from jaxaft.core.sweep import Solve

_dot = partial(jnp.matmul, precision="highest")


class Expansion(NamedTuple):
    """A log-likelihood to second order. `information` is minus the Hessian."""

    value: Float[Array, ""]
    gradient: Float[Array, " k"]
    information: Float[Array, "k k"]


def _derivative(function: Callable[..., Array], index: int) -> Callable[..., Array]:
    """An elementwise partial derivative. One that is identically 0 costs nothing per fit."""

    def derivative(*args: Array) -> Array:
        def along(value: Array) -> Array:
            return function(*args[:index], value, *args[index + 1 :])

        return jax.jvp(along, (args[index],), (jnp.ones_like(args[index]),))[1]

    return derivative


def _row(problem: Problem, dist: Distribution, weights: Array) -> Callable[..., Array]:
    """The rows' terms in the predictors z = design @ θ and θ's last entry, which gives 1/σ."""
    return lambda z, last: row_loglik(dist, problem.y, weights, z, last / problem.spread[-1])


def _total(values: Array) -> Array:
    # On CPU a matrix product is faster than a reduction.
    return _dot(values, jnp.ones_like(values))


def expand(problem: Problem, dist: Distribution, weights: Array, theta: Array) -> Expansion:
    """Evaluate at θ."""
    design, row = problem.design, _row(problem, dist, weights)
    at = _dot(design, theta), theta[-1]
    by_z, by_last = _derivative(row, 0), _derivative(row, 1)
    is_last = (jnp.arange(len(theta)) == len(theta) - 1).astype(theta.dtype)
    gradient = _dot(by_z(*at), design) + is_last * _total(by_last(*at))
    edge = _dot(_derivative(by_z, 1)(*at), design)
    edge += is_last * _total(_derivative(by_last, 1)(*at)) / 2
    hessian = weighted_gram(problem, _derivative(by_z, 0)(*at))
    hessian += jnp.outer(is_last, edge) + jnp.outer(edge, is_last)
    return Expansion(_total(row(*at)), gradient, -hessian)


def gain_limit(
    problem: Problem, dist: Distribution, weights: Array, theta: Array, newton: Solve
) -> Float[Array, ""]:
    """A proven limit on how far the log-likelihood can rise from θ; infinite if none is found.

    The Newton step changes a row's slope by f''·Δz to first order, and those new slopes make the
    gradient vanish. So the rows' tangents with those slopes sum to a constant, which lies above
    a concave log-likelihood everywhere. If each row does reach its new slope within 2·Δz, the
    constant exceeds the present value by at most twice the decrement.

    The proof needs a row's term to be a concave function of z plus a multiple of log(1/σ).
    """
    slope = _derivative(_row(problem, dist, weights), 0)
    z, move, last = _dot(problem.design, theta), _dot(problem.design, newton.step), theta[-1]
    change = slope(z + 2 * move, last) - slope(z, last)
    reached = jnp.abs(change) >= jnp.abs(_derivative(slope, 0)(z, last) * move)
    # Rounding hides the change over a tiny move, and a long one comes from a floored pivot.
    holds = ((reached | (jnp.abs(move) < 1e-6)) & (jnp.abs(move) <= 1)) | (weights == 0)
    proven = (_total(jnp.where(holds, 0, 1).astype(z.dtype)) == 0) & (
        jnp.abs(newton.step[-1]) < last / 2
    )
    return jnp.where(proven & ~newton.skipped[-1], 2 * newton.decrement, jnp.inf)
